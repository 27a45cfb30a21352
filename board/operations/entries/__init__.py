"""The operations on entries."""
