"""Adding a whole plan beside what the board has of it already."""
