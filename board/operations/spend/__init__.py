"""Reporting usage, and reading what was spent."""
