"""The tokens that a coding agent has used, read from its JSON output and from its own records."""
