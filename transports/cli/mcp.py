"""`mcp`."""

import asyncio
from contextlib import AsyncExitStack

import click

from tallyboard.board.protocol.gateway import Gateway
from tallyboard.fleet.admin import log
from tallyboard.kernel import Refusal
from tallyboard.kernel.clock import system_clock
from tallyboard.transports.cli.invocation import Invocation, command
from tallyboard.transports.cli.options import TOOL_SETS

_REOPENINGS = 30
_REOPEN_PAUSE_S = 2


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

    Callers share a process if they have the same board, installed code, user, umask, priority, namespaces and
    sandbox, and agree in `HOME`, `TZ`, `TMPDIR`, the XDG folders, `PYTHONPATH`, proxies, certificates, and
    the variables that begin with `PG`, `KRB5`, `AWS_` or `TALLYBOARD_`, except those that name a caller.
    Apart from its first caller's `PATH` and locale, it gets next to no other variables. Git runs with all of
    each caller's own. After an upgrade, or an edit of a plug-in, newcomers get a new process. It exits 3
    seconds after its last client.

    A shared process that a signal has stopped for 3 seconds, or that is silent for 30, is killed. Reads,
    waits, claims, renewals and releases that it had not answered are sent again, as are writes with a `key`.
    Other writes get `outcome_unknown`, and so does one that is sent again and cannot reach the board. Hooks
    wait for the next process. After four such losses in quick succession, `mcp` serves its client itself. A
    command that looks at the past, or keeps running, always opens the board itself.
    """
    from tallyboard.transports.shared import alone, pipe

    # With a shared process it never comes this far: launch.py takes it. But that may have served a while.
    own = pipe.of_this_process()
    run.location = own.location or run.location
    with log.recording("mcp", run.location, run.place):
        session = run.session(operator=False, via="mcp-stdio")
        async with AsyncExitStack() as stack:
            board = await (
                _reopen(run, stack) if own.location else stack.enter_async_context(run.open("implied"))
            )
            await alone.serve(board, session, run.place, own, tools, channel, run.clock or system_clock)


async def _reopen(run: Invocation, stack: AsyncExitStack) -> Gateway:
    """A client does not start its server again, so a database that is down is worth waiting for."""
    for _ in range(_REOPENINGS):
        try:
            return await stack.enter_async_context(run.open())
        except Refusal as refusal:
            if refusal.code not in ("unavailable", "busy"):
                raise
        await asyncio.sleep(_REOPEN_PAUSE_S)
    return await stack.enter_async_context(run.open())


COMMANDS = (mcp,)
