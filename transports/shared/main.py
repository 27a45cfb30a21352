"""The life of a shared process. It is started with its socket's name, and with that name's lock held."""

import asyncio
import gc
import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, suppress
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any

from tallyboard.board import event_loop
from tallyboard.fleet.clients.hooks import seats
from tallyboard.transports.shared import address, link, wire

if TYPE_CHECKING:
    from tallyboard.transports.shared.host import Host

# After its last agent. A client that starts its server again then finds it warm.
LINGER_S = 3.0
# A process that hangs with no agent to end it ends itself. A board survives that.
_HUNG_S = round(2 * wire.FROZEN_S)
# They start when needed. With asyncio's few, some agents' slow git would hold up the rest.
_THREADS = 256
_OBJECTS_BETWEEN_COLLECTIONS = 50_000


class _Socket:
    """One that this process listens on, for as long as it holds the lock of that name."""

    def __init__(self, name: str, lock: int) -> None:
        self.name = name
        self._lock: int | None = lock
        self.listener = seats.listen(name)

    @property
    def is_ours(self) -> bool:
        return self._lock is not None

    def give_up(self) -> None:
        """Once the lock is released, or its file has been deleted, the name may be another's."""
        if self._lock is not None:
            with suppress(OSError):
                if os.fstat(self._lock).st_nlink:
                    seats.remove(self.name + seats.LOCK)
            os.close(self._lock)
            self._lock = None


class _Process:
    def __init__(self, door: _Socket, stack: AsyncExitStack) -> None:
        self._door, self._stack = door, stack
        # Its agents' hooks must still find it when newcomers go to a successor.
        own, lock = "", None
        # A sweep may have the new file's lock for a moment.
        while lock is None:
            lock = seats.hold((own := address.own_name(door.name)) + seats.LOCK)
        self._for_hooks = _Socket(own, lock)
        self._opening: asyncio.Task[Host | None] | None = None
        self._agents = self._callers = 0
        self._changed = asyncio.Event()

    async def run(self) -> None:
        loop = asyncio.get_running_loop()
        loop.set_default_executor(ThreadPoolExecutor(_THREADS))
        watchdog = asyncio.create_task(_put_off_the_alarm())
        listen = partial(asyncio.start_unix_server, limit=wire.LINE_BYTES, backlog=1024)
        accept, sockets = partial(link.accept, self._serve), (self._door, self._for_hooks)
        servers = [await listen(accept, sock=one.listener) for one in sockets]
        leave_at = loop.time() + LINGER_S
        while self._agents or loop.time() < leave_at:
            had_agents = self._agents
            await self._change(None if had_agents else leave_at)
            leave_at = loop.time() + LINGER_S if had_agents else leave_at
        # Whoever has connected and is not yet served finds the connection closed, and starts another.
        for one, server in zip(sockets, servers, strict=True):
            one.give_up()
            server.close()
        while self._callers:
            await self._change(None)
        # Closing may hang too.
        watchdog.cancel()

    async def _change(self, until: float | None) -> None:
        self._changed.clear()
        with suppress(TimeoutError):
            async with asyncio.timeout_at(until):
                await self._changed.wait()

    async def _serve(self, greeting: dict[str, Any], caller: link.Link) -> None:
        wants = greeting.get("wants")
        # Hooks' questions and `doctor` are about those whom it serves already.
        is_agent, is_newcomer = wants == "mcp", wants not in (None, "status")
        if (is_newcomer and not self._door.is_ours) or not (is_agent or self._opening):
            return
        self._count(is_agent, 1)
        try:
            if wants:
                caller.beat()
            self._opening = self._opening or asyncio.create_task(self._open(greeting))
            if (host := await asyncio.shield(self._opening)) is None:
                self._door.give_up()
                link.decline(caller)
            elif wants == "status":
                is_outdated = not self._door.is_ours or await host.is_outdated()
                status = {"agents": self._agents, "name": self._door.name, "is_outdated": is_outdated}
                caller.send(wire.line(wire.WELCOME, {"location": "", **status}))
            elif is_newcomer and await host.is_outdated():
                # Its agents stay, as with processes of their own. A newcomer tries again, and gets a new one.
                self._door.give_up()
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
            host: Host = await self._stack.enter_async_context(module.opened(greeting, self._for_hooks.name))
            return host
        return None


async def _put_off_the_alarm() -> None:
    while True:
        signal.alarm(_HUNG_S)
        await asyncio.sleep(wire.BEAT_S)


async def _run(door: _Socket) -> None:
    async with AsyncExitStack() as stack:
        await _Process(door, stack).run()


def main(name: str, lock: int) -> None:
    # Only now, when its parent has gone: whoever ends a process tree follows the sessions begun in it.
    os.setsid()
    os.set_inheritable(lock, False)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGCHLD, signal.SIGALRM):
        signal.signal(number, signal.SIG_DFL)
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    # Not closed, which would wait for threads that a caller has abandoned.
    event_loop.fastest().run_until_complete(_run(_Socket(name, lock)))
    os._exit(0)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
