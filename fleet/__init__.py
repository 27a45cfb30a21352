"""What runs agents on a machine, as a client of the board."""
