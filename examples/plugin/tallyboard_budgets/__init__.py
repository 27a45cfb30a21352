"""Agents report what tasks cost, and a topic stops at its budget."""
