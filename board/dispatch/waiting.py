"""Calls that wait for the board to change, and the one loop that serves them all."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any

from tallyboard.board.dispatch.call import Call
from tallyboard.board.protocol.operation import Command
from tallyboard.board.render.answer import Answer
from tallyboard.kernel import Context, Event, Refusal, limits
from tallyboard.kernel.kernel import Kernel

log = logging.getLogger("tallyboard")

# One try, given any shorter time that it may wait for the lock.
Attempt = Callable[[Call, float | None], Awaitable[Answer]]


class Waiter:
    """A waiting call. An `exclusive` one takes what it finds, so those behind hold still while it tries."""

    def __init__(self, exclusive: bool, notify: Callable[[], None]) -> None:
        self.exclusive = exclusive
        self.probe: Callable[[Context], bool] | None = None
        # Whether the board has changed since its probe last ran.
        self.stale = True
        self.woken = asyncio.Event()
        self.has_tried = asyncio.Event()
        self._notify = notify

    async def until(self, probe: Callable[[Context], bool], wait_s: float) -> None:
        self.probe, self.stale = probe, True
        self.woken.clear()
        self.has_tried.set()
        self._notify()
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
        self._notified = False
        self._last_seq = 0

    @property
    def count(self) -> int:
        return len(self._line)

    @property
    def is_idle(self) -> bool:
        """Whether every waiter has been probed since the last change, and sleeps on."""
        is_asleep = all(one.probe and not one.stale and not one.woken.is_set() for one in self._line)
        return is_asleep and (self._server is None or self._server.done())

    async def answer(self, call: Call, attempt: Attempt) -> Answer:
        """Try, and while the answer names something to wait for and the caller has time, try again."""
        loop = asyncio.get_running_loop()
        give_up_at = loop.time() + timeout_s(call)
        answer = await attempt(call, None)
        if answer.reply.retry_when is None or not timeout_s(call):
            return answer
        call = call._replace(first=answer)
        async with self._place(exclusive=isinstance(call.operation, Command)) as waiter:
            while answer.reply.retry_when is not None and not self.ending and loop.time() < give_up_at:
                await waiter.until(partial(_probe, call, answer.reply.retry_when), give_up_at - loop.time())
                left_s = max(limits.LATE_S / 2, give_up_at - loop.time())
                answer = await attempt(call, min(left_s, limits.LOCK_WAIT_S))
        return answer

    @asynccontextmanager
    async def _place(self, exclusive: bool) -> AsyncIterator[Waiter]:
        waiter = Waiter(exclusive, self._notify)
        self._line[waiter] = None
        try:
            async with self._kernel.follower.listen(self._on_events):
                yield waiter
        finally:
            del self._line[waiter]
            waiter.has_tried.set()

    def end(self) -> None:
        """Let every waiting call answer now, as if its time were up."""
        self.ending = True
        for waiter in self._line:
            waiter.woken.set()
        if self._server is not None:
            self._server.cancel()

    def _on_events(self, events: Sequence[Event[Any]]) -> None:
        # Every waiter listens, so each batch comes here once for each of them.
        is_new, self._last_seq = events[-1].seq != self._last_seq, events[-1].seq
        if is_new and any(map(self._kernel.rules.wakes, events)):
            for waiter in self._line:
                waiter.stale = True
            self._notify()

    def _notify(self) -> None:
        self._notified = True
        if not self.ending and (self._server is None or self._server.done()):
            self._server = asyncio.create_task(self._serve())

    async def _serve(self) -> None:
        while self._notified:
            self._notified = False
            line = [waiter for waiter in self._line if waiter.stale and waiter.probe]
            for waiter in line:
                waiter.stale = False
            while line:
                try:
                    woken, line = await self._kernel.read(partial(_first_to_wake, line))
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


def timeout_s(call: Call) -> float:
    return call.operation.timeout_s(call.arguments) if call.operation.timeout_s else 0


def _probe(call: Call, retry_when: Callable[[Context], bool], ctx: Context) -> bool:
    try:
        later = ctx.called_by(call.admit(ctx))
        call.authorize(later)
        return retry_when(later)
    except Refusal:
        # Such as a revoked token: the next try tells the caller.
        return True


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
