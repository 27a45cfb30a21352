"""`hook`."""

import asyncio

import click

from tallyboard.fleet.clients.hooks.events import EVENTS
from tallyboard.transports.cli.invocation import Invocation, command


@command()
@click.argument("client", type=click.Choice(list(EVENTS)))
@click.option("--event", metavar="NAME", help="The client's name for the event, where its JSON has none.")
async def hook(run: Invocation, client: str, event: str | None) -> None:
    """Answer a client's hook, whose JSON comes on standard input."""
    from tallyboard.fleet.clients.hooks.main import run as run_hook

    # The usual spelling never comes this far: launch.py takes it.
    await asyncio.to_thread(run_hook, client, event, run.location)


COMMANDS = (hook,)
