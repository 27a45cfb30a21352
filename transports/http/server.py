"""Listening, and stopping within seconds whatever the clients do."""

import asyncio
import errno
import socket
from collections.abc import AsyncIterator
from contextlib import AbstractContextManager, asynccontextmanager, nullcontext
from typing import Any

import uvicorn
from uvicorn.protocols.http.auto import AutoHTTPProtocol

from tallyboard.board.dispatch import Dispatcher
from tallyboard.kernel import Refusal, limits
from tallyboard.transports.http import app
from tallyboard.transports.http.gate import is_loopback

_GRACE_S = 2
# Left alone, the kernel buffers megabytes for a reader that has stopped, and hides that it has.
_SEND_BUFFER_BYTES = 64 * limits.KIB
# What may wait behind that before a reader counts as stalled.
_UNSENT_BYTES = 8 * limits.KIB


class _Protocol(AutoHTTPProtocol):  # type: ignore[misc, valid-type]
    """Drops a stalled reader. An ordinary close would wait for it to read, and keep its descriptor."""

    _stalled: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:
        super().connection_made(transport)
        transport.set_write_buffer_limits(_UNSENT_BYTES)

    def pause_writing(self) -> None:
        super().pause_writing()
        self._stalled = self.loop.call_later(app.STALL_S, self.transport.abort)

    def resume_writing(self) -> None:
        super().resume_writing()
        if self._stalled is not None:
            self._stalled.cancel()


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config) -> None:
        super().__init__(config)
        self.listening = asyncio.Event()

    def capture_signals(self) -> AbstractContextManager[Any]:  # type: ignore[override]
        # uvicorn would raise the signal again as it ends, before the board is closed.
        return nullcontext()

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        self.listening.set()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        # uvicorn would cancel the requests of slow clients, and log a traceback for each.
        deadline = asyncio.get_running_loop().call_later(_GRACE_S, self._hang_up)
        try:
            await super().shutdown(sockets)
        finally:
            deadline.cancel()

    def _hang_up(self) -> None:
        for connection in list(self.server_state.connections):
            connection.transport.abort()


def bind(host: str, port: int) -> socket.socket:
    if not is_loopback(host):
        raise Refusal(
            "invalid",
            f"{host} is not a loopback address, and tokens would cross the network in the clear. "
            "Use 127.0.0.1, ::1 or localhost, and an SSH tunnel from other machines.",
        )
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        cause = "is in use" if error.errno == errno.EADDRINUSE else f"cannot be used ({error.strerror})"
        raise Refusal(
            "unavailable", f"Port {port} on {host} {cause}. Choose another with --port, or any with --port 0."
        ) from None
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SEND_BUFFER_BYTES)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


@asynccontextmanager
async def serving(
    dispatcher: Dispatcher, listener: socket.socket, *, tool_set: str = "all", is_open: bool = False
) -> AsyncIterator[str]:
    """Serves for as long as the block lasts, and gives the URL."""
    routes = app.Routes(dispatcher, tool_set, is_open)
    server = _Server(
        uvicorn.Config(
            routes.app,
            http=_Protocol,
            ws="none",
            lifespan="on",
            log_config=None,
            access_log=False,
            server_header=False,
            proxy_headers=False,
            timeout_keep_alive=75,
            timeout_graceful_shutdown=_GRACE_S + 1,
        )
    )
    host, port = listener.getsockname()[:2]
    running = asyncio.create_task(server.serve([listener]))
    running.add_done_callback(lambda _: server.listening.set())
    try:
        await server.listening.wait()
        if running.done():
            raise Refusal("internal", "The server could not start. Its log has the details.")
        dispatcher.tidy()
        yield f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    finally:
        routes.end()
        server.should_exit = True
        await running
