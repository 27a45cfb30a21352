"""`call`."""

import sys

import click

from tallyboard.board.protocol.request import decode
from tallyboard.kernel import Refusal, limits
from tallyboard.transports.cli import output
from tallyboard.transports.cli.invocation import Invocation, command


@command()
@click.argument("tool")
@click.argument("arguments", metavar="[JSON]", default="")
@click.option("--agent", help="Who is calling. Default: TALLYBOARD_AGENT.")
async def call(run: Invocation, tool: str, arguments: str, agent: str | None) -> None:
    """Call a tool as an agent would, and print its reply as JSON.

    JSON is the tool's arguments, or - to read them from standard input.
    """
    try:
        given = decode(sys.stdin.buffer.read(4 * limits.REQUEST_BYTES) if arguments == "-" else arguments)
        if agent is not None and isinstance(given, dict):
            given["agent"] = agent
        async with run.reach() as dispatcher:
            reply, _ = await run.call(dispatcher, run.session(operator=False), tool, given)
    except Refusal as refusal:
        reply = refusal.reply()
    output.json(reply)
    if not reply["ok"]:
        raise click.exceptions.Exit(1)


COMMANDS = (call,)
