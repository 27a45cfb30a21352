"""A serving process's end of one connection. Only asyncio is imported, so that heartbeats begin early."""

import asyncio
import json
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from tallyboard.transports.shared import address, wire

_GONE_S = 5 * wire.BEAT_S


class Link:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer
        self._heard_at = time.monotonic()
        self._beat: asyncio.TimerHandle | None = None

    def is_there(self) -> bool:
        """False while the caller's process is stopped."""
        return time.monotonic() - self._heard_at < _GONE_S

    async def receive(self) -> bytes:
        """The next line that is no heartbeat. Empty once the caller has gone, or has said all."""
        with suppress(OSError, ValueError):
            # A caller that does not read its answers gets no more of them.
            await self._writer.drain()
            while (line := await self._reader.readline()).endswith(b"\n"):
                self._heard_at = time.monotonic()
                if len(line) > 1:
                    return b"" if line[:1] == wire.END else line[:-1]
        return b""

    def send(self, lines: bytes) -> None:
        if not self._writer.is_closing():
            self._writer.write(lines)

    def beat(self) -> None:
        """From the event loop, so that it stops when the process can serve nobody."""
        if not self._writer.transport.get_write_buffer_size():
            self.send(b"\n")
        self._beat = asyncio.get_running_loop().call_later(wire.BEAT_S, self.beat)

    async def close(self) -> None:
        if self._beat is not None:
            self._beat.cancel()
        self._writer.close()
        with suppress(OSError):
            await self._writer.wait_closed()


Serve = Callable[[dict[str, Any], Link], Awaitable[None]]


async def accept(serve: Serve, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    link = Link(reader, writer)
    try:
        try:
            pid = address.peer(writer.get_extra_info("socket"))
            async with asyncio.timeout(wire.FROZEN_S):
                greeting = dict(json.loads(await link.receive()))
        except (OSError, ValueError, TypeError, RecursionError):
            return
        # A hook's question needs no likeness, since it is answered for the client's own connection.
        if "question" in greeting or _is_alike(greeting, pid):
            await serve(greeting, link)
        else:
            decline(link)
    finally:
        await link.close()


def _is_alike(greeting: dict[str, Any], pid: int) -> bool:
    with suppress(OSError):
        address.require_alike(pid)
        return greeting.get("version") == wire.VERSION
    return False


def decline(link: Link) -> None:
    """The caller then opens the board itself, and so meets any fault just as it would have alone."""
    link.send(wire.line(wire.WELCOME, {}))
