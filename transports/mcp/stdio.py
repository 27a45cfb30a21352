"""One client on standard input and output, whose agents' claims are kept alive while it stays."""

import asyncio
import signal
from typing import Any

import anyio
from mcp import types
from mcp.server.runner import serve_loop
from mcp.server.stdio import stdio_server
from mcp.shared.message import SessionMessage

from tallyboard.board.dispatch.keepalive import keep_alive
from tallyboard.board.protocol.gateway import Gateway
from tallyboard.board.protocol.session import Session
from tallyboard.fleet.clients.hooks.handler import HookHandler
from tallyboard.kernel.clock import Clock
from tallyboard.transports.mcp import channel, message_limits
from tallyboard.transports.mcp.server import make_server
from tallyboard.transports.mcp.versions import serve_any


async def serve_stdio(
    dispatcher: Gateway,
    session: Session,
    tool_set: str,
    handler: HookHandler,
    clock: Clock,
    pushes: bool = False,
) -> None:
    session.keeps_alive = True
    # A bad token should stop the start, not fail every call.
    await dispatcher.tools(session, tool_set)
    dispatcher.tidy()
    server = make_server(dispatcher, tool_set, lambda ctx: session, handler.call)
    # An orderly end would wait for the thread that reads standard input, and a board survives a sudden one.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    lines: Any = message_limits.lines(
        message_limits.take_stdin(), lambda error: write.send(SessionMessage(error))
    )
    async with stdio_server(lines) as (read, write), anyio.create_task_group() as group:
        group.start_soon(keep_alive, dispatcher, session, clock)
        if pushes:
            ready = asyncio.Event()

            async def initialized(ctx: Any, params: Any) -> None:
                ready.set()

            server.add_notification_handler(
                "notifications/initialized", types.NotificationParams, initialized
            )
            group.start_soon(channel.push_mail, handler, write.send, ready)
            options = server.create_initialization_options(experimental_capabilities={channel.CAPABILITY: {}})
            # Only the revisions with a handshake let a server speak unasked.
            await serve_loop(server, read, write, lifespan_state=None, init_options=options)
        else:
            await serve_any(server, read, write)
        group.cancel_scope.cancel()
