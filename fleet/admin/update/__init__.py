"""Upgrades this installation from the source that it came from."""
