"""`doctor`, `support-bundle`, `service`, `logs` and `completion`."""

COMMANDS = ()
