"""One client on standard input and output, whose agents' claims are kept alive while it stays."""

import signal

import anyio
from mcp.server.stdio import stdio_server

from tallyboard.board.dispatch import Dispatcher
from tallyboard.board.keepalive import keep_alive
from tallyboard.board.session import Session
from tallyboard.transports.mcp.server import make_server


async def serve_stdio(dispatcher: Dispatcher, session: Session, tool_set: str) -> None:
    session.keeps_alive = True
    # A bad token should stop the start, not fail every call.
    await dispatcher.kernel.peek(session.authenticate)
    dispatcher.tidy()
    server = make_server(dispatcher, tool_set, lambda ctx: session)
    # An orderly end would wait for the thread that reads standard input, and a board survives a sudden one.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    async with stdio_server() as (read, write), anyio.create_task_group() as group:
        group.start_soon(keep_alive, dispatcher.kernel, session)
        await server.run(read, write, server.create_initialization_options())
        group.cancel_scope.cancel()
