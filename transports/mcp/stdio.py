"""One client that writes and reads lines, whose agents' claims are kept alive while it stays."""

import asyncio
from collections.abc import AsyncIterator, Callable
from typing import Any, NamedTuple

import anyio
from anyio.abc import ObjectSendStream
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
from tallyboard.transports.mcp.server import Router, make_server
from tallyboard.transports.mcp.versions import serve_any


class Client(NamedTuple):
    lines: AsyncIterator[bytes]
    # Takes a whole line, and never waits.
    send: Callable[[bytes], None]
    is_there: Callable[[], bool]


class _Output(ObjectSendStream[SessionMessage]):
    """Replies go straight out, which spares each a change of tasks."""

    def __init__(self, client: Client) -> None:
        self._client = client

    async def send(self, item: SessionMessage) -> None:
        await self.write(item.message.model_dump_json(by_alias=True, exclude_unset=True) + "\n")

    def clone(self) -> "_Output":
        return self

    async def aclose(self) -> None:
        """The connection is not ours to close."""

    async def write(self, text: str) -> None:
        self._client.send(text.encode())

    async def flush(self) -> None:
        """With `write`, it is also the file to which the SDK writes its refusals of malformed lines."""


async def serve(
    dispatcher: Gateway,
    session: Session,
    tool_set: str,
    route: Router,
    client: Client,
    clock: Clock,
    pusher: HookHandler | None,
) -> None:
    server = make_server(dispatcher, tool_set, lambda ctx: session, route)
    write: Any = _Output(client)
    lines: Any = message_limits.checked(client.lines, lambda error: write.send(SessionMessage(error)))
    async with stdio_server(lines, write) as (read, refusals), refusals, anyio.create_task_group() as group:
        group.start_soon(keep_alive, dispatcher, session, clock, client.is_there)
        if pusher is not None:
            ready = asyncio.Event()

            async def initialized(ctx: Any, params: Any) -> None:
                ready.set()

            server.add_notification_handler(
                "notifications/initialized", types.NotificationParams, initialized
            )
            group.start_soon(channel.push_mail, pusher, write.send, ready)
            options = server.create_initialization_options(experimental_capabilities={channel.CAPABILITY: {}})
            # Only the revisions with a handshake let a server speak unasked.
            await serve_loop(server, read, write, lifespan_state=None, init_options=options)
        else:
            await serve_any(server, read, write)
        group.cancel_scope.cancel()
