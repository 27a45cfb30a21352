"""`web`."""

COMMANDS = ()
