"""The operations on tasks."""
