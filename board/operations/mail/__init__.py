"""The operations on mail and threads."""
