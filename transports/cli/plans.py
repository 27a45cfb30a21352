"""`import`."""

COMMANDS = ()
