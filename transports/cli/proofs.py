"""`checkpoint`, `prove` and `backup`."""

from tallyboard.transports.cli.verify import verify

COMMANDS = (verify,)
