"""A board in a folder."""
