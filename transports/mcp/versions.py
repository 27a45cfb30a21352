"""Letting a client fall back to the handshake, after it has tired of waiting for the answer to its probe.

The SDK fixes the protocol by the first request. A client whose server was slow to start would get no tools.
"""

from typing import Any

from anyio import EndOfStream
from anyio.abc import ObjectReceiveStream
from mcp import types
from mcp.server.lowlevel import Server
from mcp.shared.message import SessionMessage

Incoming = SessionMessage | Exception

_PROBE = "server/discover"


class _Connection(ObjectReceiveStream[Incoming]):
    """The client's messages, up to a handshake that follows nothing but probes."""

    def __init__(self, read: Any, first: Incoming | None) -> None:
        self.handshake: Incoming | None = None
        self._read = read
        self._first = first
        # None before the first request.
        self._only_probed: bool | None = None if first is None else False

    async def receive(self) -> Incoming:
        if (item := self._first) is not None:
            self._first = None
            return item
        received: Incoming = await self._read.receive()
        if isinstance(received, SessionMessage) and isinstance(received.message, types.JSONRPCRequest):
            if self._only_probed and received.message.method == "initialize":
                self.handshake = received
                raise EndOfStream
            self._only_probed = received.message.method == _PROBE and self._only_probed is not False
        return received

    async def aclose(self) -> None:
        """The client's stream may be needed again."""


async def serve_any(server: Server[Any], read: Any, write: Any) -> None:
    options, probing = server.create_initialization_options(), _Connection(read, None)
    async with read, write:
        await server.run(probing, write.clone(), options)
        if probing.handshake is not None:
            await server.run(_Connection(read, probing.handshake), write.clone(), options)
