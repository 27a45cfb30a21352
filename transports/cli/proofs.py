"""`checkpoint`, `prove` and `backup`."""

COMMANDS = ()
