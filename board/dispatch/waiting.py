"""The one loop that serves every wait in a process."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any

from tallyboard.kernel import Context, Event
from tallyboard.kernel.kernel import Kernel

log = logging.getLogger("tallyboard")


class Waiter:
    """A parked call. An `exclusive` one takes what it finds, so those behind it hold still while it tries."""

    def __init__(self, exclusive: bool, stir: Callable[[], None]) -> None:
        self.exclusive = exclusive
        self.probe: Callable[[Context], bool] | None = None
        # Whether the board has changed since its probe last ran.
        self.stale = True
        self.woken = asyncio.Event()
        self.has_tried = asyncio.Event()
        self._stir = stir

    async def until(self, probe: Callable[[Context], bool], wait_s: float) -> None:
        self.probe, self.stale = probe, True
        self.woken.clear()
        self.has_tried.set()
        self._stir()
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(wait_s):
                    await self.woken.wait()
        finally:
            self.probe = None


class Waiting:
    """Probes are reads, run in order of arrival. Only a waiter whose probe holds goes for the lock."""

    def __init__(self, kernel: Kernel) -> None:
        self.ending = False
        self._kernel = kernel
        self._line: dict[Waiter, None] = {}
        self._server: asyncio.Task[None] | None = None
        self._stirred = False
        self._last_heard = 0

    @asynccontextmanager
    async def place(self, exclusive: bool) -> AsyncIterator[Waiter]:
        waiter = Waiter(exclusive, self._stir)
        self._line[waiter] = None
        try:
            async with self._kernel.follower.listen(self._heard):
                yield waiter
        finally:
            del self._line[waiter]
            waiter.has_tried.set()

    def end(self) -> None:
        """Let every parked call answer now, as if its time were up."""
        self.ending = True
        for waiter in self._line:
            waiter.woken.set()
        if self._server is not None:
            self._server.cancel()

    def _heard(self, events: Sequence[Event[Any]]) -> None:
        # Every waiter listens, so each batch comes here once for each of them.
        is_new, self._last_heard = events[-1].seq != self._last_heard, events[-1].seq
        if is_new and any(map(self._kernel.rules.wakes, events)):
            for waiter in self._line:
                waiter.stale = True
            self._stir()

    def _stir(self) -> None:
        self._stirred = True
        if not self.ending and (self._server is None or self._server.done()):
            self._server = asyncio.create_task(self._serve())

    async def _serve(self) -> None:
        while self._stirred:
            self._stirred = False
            line = [waiter for waiter in self._line if waiter.stale and waiter.probe]
            for waiter in line:
                waiter.stale = False
            while line:
                try:
                    woken, line = await self._kernel.peek(partial(_first_to_wake, line))
                except Exception as error:
                    # Each finds out for itself what is wrong, and tells its caller.
                    log.warning("cannot look at the board for those who wait: %s", error)
                    woken, line = line, []
                for waiter in woken:
                    if waiter.probe is None:
                        continue
                    waiter.has_tried.clear()
                    waiter.woken.set()
                    if waiter.exclusive:
                        await waiter.has_tried.wait()


def _first_to_wake(line: list[Waiter], ctx: Context) -> tuple[list[Waiter], list[Waiter]]:
    """Those whose probes hold, up to the first exclusive one; and those not yet looked at."""
    woken = []
    for index, waiter in enumerate(line):
        probe = waiter.probe
        if probe is not None and probe(ctx):
            woken.append(waiter)
            if waiter.exclusive:
                return woken, line[index + 1 :]
    return woken, []
