"""Follows the journal for everyone in this process who waits, whichever process wrote to it."""

import asyncio
import logging
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any

from tallyboard.kernel import chain, journal
from tallyboard.kernel.clock import Clock
from tallyboard.kernel.event import Event
from tallyboard.kernel.refusal import Refusal
from tallyboard.kernel.storage import Store

log = logging.getLogger("tallyboard")

Listener = Callable[[Sequence[Event[Any]]], None]

# Timers stand still while a laptop sleeps, so deadlines are compared with the clock this often.
TICK_S = 0.2


class Follower:
    """Reads each new event once and hands it to every listener. It runs only while there are any.

    `catch_up` appends what is due and gives the milliseconds to the next deadline, if there is one.
    """

    def __init__(self, store: Store, clock: Clock, catch_up: Callable[[], Awaitable[int | None]]) -> None:
        self._store = store
        self._clock = clock
        self._catch_up = catch_up
        self._listeners: dict[object, Listener] = {}
        self._starting = asyncio.Lock()
        self._notified = asyncio.Event()
        self._stop: Callable[[], None] | None = None
        self._position = 0

    def notify(self) -> None:
        self._notified.set()

    @asynccontextmanager
    async def listen(self, listener: Listener) -> AsyncIterator[None]:
        """`listener` gets at least every event committed after this block is entered."""
        handle = object()
        self._listeners[handle] = listener
        try:
            async with self._starting:
                if self._stop is None:
                    await self._start()
            yield
        finally:
            del self._listeners[handle]
            if not self._listeners:
                self.stop()

    async def has_caught_up(self) -> bool:
        """Whether the listeners, if there are any, have been handed every event."""
        return not self._listeners or await self._last_seq() == self._position

    async def _last_seq(self) -> int:
        seq: int = (await self._store.fetch("SELECT max(seq) FROM journal"))[0][0]
        return seq

    def stop(self) -> None:
        if self._stop is not None:
            self._stop()
            self._stop = None

    async def _start(self) -> None:
        self._position = await self._last_seq()
        loop = asyncio.get_running_loop()
        stopped = threading.Event()

        def changed() -> None:
            with suppress(RuntimeError):  # The loop has closed.
                loop.call_soon_threadsafe(self.notify)

        watch = threading.Thread(
            target=self._store.watch, args=(changed, stopped), name="tallyboard-watch", daemon=True
        )
        watch.start()
        tasks = (loop.create_task(self._follow()), loop.create_task(self._keep_time()))

        def stop() -> None:
            stopped.set()
            for task in tasks:
                task.cancel()

        self._stop = stop

    async def _follow(self) -> None:
        while True:
            self._notified.clear()
            try:
                records = await journal.fetch(self._store, self._position)
                events = [chain.unseal(record) for record in records]
            except Refusal as refusal:
                log.warning("cannot follow the journal: %s", refusal)
                await asyncio.sleep(5 * TICK_S)
                continue
            if events:
                self._position = events[-1].seq
                for listener in list(self._listeners.values()):
                    listener(events)
            if len(events) < journal.BATCH:
                await self._notified.wait()

    async def _keep_time(self) -> None:
        checked_position, last_ms, due_ms = -1, 0, None
        while True:
            now_ms = self._clock()
            if checked_position != self._position or now_ms < last_ms or (due_ms and now_ms >= due_ms):
                position = self._position
                try:
                    left_ms = await self._catch_up()
                    checked_position, due_ms = position, None if left_ms is None else now_ms + left_ms
                except Exception as error:
                    log.warning("cannot append what is due: %s", error)
                    await asyncio.sleep(5 * TICK_S)
            last_ms = now_ms
            await asyncio.sleep(TICK_S)
