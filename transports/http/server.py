"""Listening, and stopping within seconds whatever the clients do."""

import asyncio
import errno
import math
import socket
from collections.abc import AsyncIterator
from contextlib import AbstractContextManager, asynccontextmanager, nullcontext
from typing import Any

import uvicorn
from uvicorn.protocols.http.auto import AutoHTTPProtocol

from tallyboard.board.dispatch.dispatcher import Dispatcher
from tallyboard.board.workspace.hosts import is_loopback
from tallyboard.kernel import Refusal, limits
from tallyboard.transports.http import app
from tallyboard.transports.http.bind import LOCAL, Binding
from tallyboard.transports.http.rate_limit import LOCAL_CAPS, Caps
from tallyboard.transports.http.request_log import Write

# A shared server goes on answering this long after /readyz has begun to fail.
DRAIN_S = 1
# How long a connection may go without whole headers, or more of a body. Longer than proxies keep theirs.
IDLE_S = 75

_GRACE_S = 2
_GOODBYE_S = 0.5
# Left alone, the kernel buffers megabytes for a reader that has stopped, and hides that it has.
_SEND_BUFFER_BYTES = 64 * limits.KIB
# What may wait behind that before a reader counts as stalled.
_UNSENT_BYTES = 8 * limits.KIB


class _Protocol(AutoHTTPProtocol):  # type: ignore[misc, valid-type]
    """Drops a stalled reader, and a request that never ends. An ordinary close would wait for the peer."""

    _stalled: asyncio.TimerHandle | None = None
    _idle: asyncio.TimerHandle | None = None
    # None except within a request's headers.
    _header_bytes: int | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:
        super().connection_made(transport)
        transport.set_write_buffer_limits(_UNSENT_BYTES)
        self._time_idling()

    def connection_lost(self, error: Exception | None) -> None:
        super().connection_lost(error)
        for timer in filter(None, (self._idle, self._stalled)):
            timer.cancel()

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        self._time_idling()
        if self._header_bytes is not None:
            self._header_bytes += len(data)
            if self._header_bytes > limits.HEADERS_BYTES:
                self.transport.abort()

    def on_message_begin(self) -> None:
        self._header_bytes = 0
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        self._header_bytes = None
        super().on_headers_complete()

    def shutdown(self) -> None:
        super().shutdown()
        if self.scheme == "https" and self.transport.is_closing():
            # TLS would wait for an idle peer to say goodbye too.
            self.loop.call_later(_GOODBYE_S, self.transport.abort)

    def _time_idling(self) -> None:
        is_open = self.cycle is not None and not self.cycle.response_complete
        if is_open and self._idle is not None:
            self._idle.cancel()
            self._idle = None
        # An upload from a machine that has vanished would keep its file and its place for ever.
        if self._idle is None and (not is_open or self.cycle.more_body):
            self._idle = self.loop.call_later(IDLE_S, self.transport.abort)

    def pause_writing(self) -> None:
        super().pause_writing()
        self._drop_if_stalled()

    def _drop_if_stalled(self, unsent_before: float = math.inf) -> None:
        """A slow link may need far longer for a large reply, and is kept while it takes any of it."""
        if (unsent := self.transport.get_write_buffer_size()) < unsent_before:
            self._stalled = self.loop.call_later(app.STALL_S, self._drop_if_stalled, unsent)
        else:
            self.transport.abort()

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


def bind(host: str, port: int, binding: Binding = LOCAL) -> socket.socket:
    if not (is_loopback(host) or binding.is_shared):
        raise Refusal("invalid", f"{host} is not a loopback address, and the server is not a shared one.")
    try:
        listener = socket.create_server(
            (host, port),
            family=socket.AF_INET6 if ":" in host else socket.AF_INET,
            dualstack_ipv6=host == "::" and socket.has_dualstack_ipv6(),
        )
    except OSError as error:
        if error.errno == errno.EADDRNOTAVAIL or (error.errno or 0) < 0:
            raise Refusal(
                "invalid", f"{host} is not an address of this machine. Give one, or --host 0.0.0.0 for all."
            ) from None
        cause = "is in use" if error.errno == errno.EADDRINUSE else f"cannot be used ({error.strerror})"
        raise Refusal(
            "unavailable", f"Port {port} on {host} {cause}. Choose another with --port, or any with --port 0."
        ) from None
    if not binding.is_shared:
        # Over a real network, so small a buffer would slow every download.
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SEND_BUFFER_BYTES)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


@asynccontextmanager
async def serving(
    dispatcher: Dispatcher,
    listener: socket.socket,
    *,
    tool_set: str = "all",
    is_open: bool = False,
    binding: Binding = LOCAL,
    caps: Caps = LOCAL_CAPS,
    log_request: Write | None = None,
) -> AsyncIterator[str]:
    """Serves for as long as the block lasts, and gives the URL."""
    routes = app.Routes(dispatcher, tool_set, is_open, binding, caps, log_request)
    certificate = binding.certificate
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
            ssl_context_factory=(lambda *_: certificate.context) if certificate else None,
            timeout_keep_alive=IDLE_S,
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
        dispatcher.start_upkeep()
        yield binding.url(host, port)
        if binding.is_shared:
            routes.draining = True
            await asyncio.sleep(DRAIN_S)
    finally:
        routes.end()
        server.should_exit = True
        await running
