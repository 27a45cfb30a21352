"""Rules about what may be written to the board, and by whom."""
