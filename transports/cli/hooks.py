"""`hook` and `guard`."""

COMMANDS = ()
