"""`mcp` and `hook`: what a client starts."""

from tallyboard.transports.cli.mcp import mcp

COMMANDS = (mcp,)
