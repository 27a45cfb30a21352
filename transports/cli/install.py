"""`install` and `uninstall`."""

COMMANDS = ()
