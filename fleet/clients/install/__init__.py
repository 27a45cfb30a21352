"""Sets clients up to use the board."""
