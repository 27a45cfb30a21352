"""An event loop that also wakes inside a sandbox that forbids the network."""

import asyncio
import os
import socket
from contextlib import suppress


class EventLoop(asyncio.SelectorEventLoop):
    """Threads wake asyncio's own with `send`, which Codex's sandbox refuses. It would then sleep for ever."""

    _csock: socket.socket | None

    def _write_to_self(self) -> None:
        if (waker := self._csock) is not None:
            # It is full, and so will wake the loop, or the loop has closed.
            with suppress(OSError):
                os.write(waker.fileno(), b"\0")


def fastest() -> asyncio.AbstractEventLoop:
    """For a server. uvloop is not there for every interpreter."""
    try:
        import uvloop
    except ImportError:
        return asyncio.new_event_loop()
    return uvloop.new_event_loop()
