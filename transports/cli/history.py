"""`why` and `report`."""

COMMANDS = ()
