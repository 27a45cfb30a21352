"""Coding clients: setting them up, and their hooks."""
