"""The life of a shared process. It is started with its socket's name, and with that name's lock held."""

import asyncio
import gc
import os
import signal
import socket
import sys
from contextlib import AsyncExitStack, suppress
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any

from tallyboard.board import event_loop
from tallyboard.fleet.clients.hooks import seats
from tallyboard.transports.shared import link, wire

if TYPE_CHECKING:
    from tallyboard.transports.shared.host import Host

# After its last agent. A client that starts its server again then finds it warm.
LINGER_S = 3.0
_CLOSING_S = 30
_OBJECTS_BETWEEN_COLLECTIONS = 50_000


class _Process:
    def __init__(self, name: str, lock: int, stack: AsyncExitStack) -> None:
        self._name, self._stack = name, stack
        self._lock: int | None = lock
        self._opening: asyncio.Task[Host | None] | None = None
        self._agents = self._callers = 0
        self._changed = asyncio.Event()

    async def run(self, listener: socket.socket) -> None:
        accept = partial(link.accept, self._serve)
        server = await asyncio.start_unix_server(accept, sock=listener, limit=wire.LINE_BYTES, backlog=1024)
        loop = asyncio.get_running_loop()
        leave_at = loop.time() + LINGER_S
        while self._agents or loop.time() < leave_at:
            had_agents = self._agents
            await self._change(None if had_agents else leave_at)
            leave_at = loop.time() + LINGER_S if had_agents else leave_at
        # Whoever has connected and is not yet served finds the connection closed, and starts another.
        self._give_up_name()
        server.close()
        while self._callers:
            await self._change(None)
        # A board survives a sudden end, and nothing else would end a process that hangs on its way out.
        signal.alarm(_CLOSING_S)

    async def _change(self, until: float | None) -> None:
        self._changed.clear()
        with suppress(TimeoutError):
            async with asyncio.timeout_at(until):
                await self._changed.wait()

    def _give_up_name(self) -> None:
        """Only once, since by then the name may be another's."""
        if self._lock is not None:
            with suppress(OSError):
                seats.remove(self._name + seats.LOCK)
            os.close(self._lock)
            self._lock = None

    async def _serve(self, greeting: dict[str, Any], caller: link.Link) -> None:
        is_agent = greeting.get("wants") == "mcp"
        if self._lock is None or not (is_agent or self._opening):
            return
        self._count(is_agent, 1)
        try:
            if "wants" in greeting:
                caller.beat()
            self._opening = self._opening or asyncio.create_task(self._open(greeting))
            if (host := await asyncio.shield(self._opening)) is None:
                self._give_up_name()
                link.decline(caller)
            elif "wants" in greeting and await host.is_outdated():
                # Its agents are told so by each call. A newcomer tries again, and gets a new process.
                self._give_up_name()
            else:
                await host.serve(greeting, caller)
        finally:
            self._count(is_agent, -1)

    def _count(self, is_agent: bool, change: int) -> None:
        self._agents += change * is_agent
        self._callers += change
        self._changed.set()

    async def _open(self, greeting: dict[str, Any]) -> "Host | None":
        """The first agent says where the board is, since a command line would show a URL's password."""
        with suppress(Exception):
            # In a thread, so that heartbeats go on.
            module = await asyncio.to_thread(import_module, f"{__package__}.host")
            host: Host = await self._stack.enter_async_context(module.opened(greeting))
            return host
        return None


async def _run(name: str, lock: int, listener: socket.socket) -> None:
    async with AsyncExitStack() as stack:
        await _Process(name, lock, stack).run(listener)


def main(name: str, lock: int) -> None:
    # Only now, when its parent has gone: whoever ends a process tree follows the sessions begun in it.
    os.setsid()
    os.set_inheritable(lock, False)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGCHLD, signal.SIGALRM):
        signal.signal(number, signal.SIG_DFL)
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    listener = seats.listen(name)
    # Not closed, which would wait for threads that a caller has abandoned.
    event_loop.fastest().run_until_complete(_run(name, lock, listener))
    os._exit(0)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
