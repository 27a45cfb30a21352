"""`mcp`."""

import asyncio
import gc
from importlib import import_module

import click

from tallyboard.fleet.admin import log
from tallyboard.fleet.clients import processes
from tallyboard.kernel.clock import system_clock
from tallyboard.transports.cli.invocation import Invocation, command
from tallyboard.transports.cli.options import TOOL_SETS


@command()
@click.option(
    "--tools",
    type=TOOL_SETS,
    default="all",
    show_default=True,
    help="Which tools MCP offers. Fewer cost a model fewer tokens.",
)
@click.option("--channel", is_flag=True, help="Push mail into a running Claude Code.")
async def mcp(run: Invocation, tools: str, channel: bool) -> None:
    """Serve one MCP client on standard input and output.

    \f
    A message over 4 MiB, or nested more than 128 deep, gets a JSON-RPC error whose `data` is the refusal. In
    a reply, an agent's own `<bb:body` or `</bb:body` has its `<` written as `&lt;`.

    Nothing acknowledges a push by `--channel`, so the next hook names those messages again, without their
    text. Mail for sub-agents is not pushed, and waiting for mail renews no claim.
    """
    from tallyboard.fleet.clients.hooks import socket_server
    from tallyboard.fleet.clients.hooks.handler import HookHandler

    with log.recording("mcp", run.location, run.place):
        session = run.session(operator=False, via="mcp-stdio")
        family = processes.family(processes.ancestors())
        async with run.open("implied") as dispatcher:
            handler = HookHandler(
                dispatcher, session, run.clock or system_clock, family[0].key if family else ""
            )
            with socket_server.take(family, run.place.root) as taken:
                session.generated_name = taken.generated_name if taken else session.generated_name
                async with socket_server.answering(taken, handler):
                    # Hooks are answered during this import, since a client sends its first one early.
                    stdio = await asyncio.to_thread(import_module, "tallyboard.transports.mcp.stdio")
                    # Or a full collection, perhaps under the write lock, would look through all of it.
                    gc.freeze()
                    await stdio.serve_stdio(
                        dispatcher, session, tools, handler, run.clock or system_clock, channel
                    )


COMMANDS = (mcp,)
