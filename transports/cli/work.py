"""`work`."""

COMMANDS = ()
