"""Group commit: the commands that wait together share one transaction and one sync to disk."""

import asyncio
import queue
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass, field
from typing import Any, TypeVar

from tallyboard.kernel import limits
from tallyboard.kernel.locking import MustWait, WriteLock
from tallyboard.kernel.refusal import Refusal
from tallyboard.kernel.storage import Store
from tallyboard.kernel.stores import errors
from tallyboard.kernel.transaction import Transaction

T = TypeVar("T")

# After this long the rest of a group waits for the next commit, so that other processes get their turn.
_GROUP_MS = 250


@dataclass(slots=True)
class _Job:
    work: Callable[[Transaction], Any]
    future: asyncio.Future[Any]
    give_up_at: float
    is_small: bool
    result: Any = None
    error: Exception | None = None
    settled: bool = False
    has_begun: bool = False
    # Whoever takes it first decides whether the work runs or its caller gives up.
    turn: threading.Lock = field(default_factory=threading.Lock)


class Writer:
    """No transaction awaits anything, so no cancellation can cut one in half.

    Small commands are decided on the event loop if the lock is free, since a second thread would fight
    the loop for the interpreter after every statement. All that may wait is left to the writer's thread.
    """

    def __init__(self, lock: WriteLock, committed: Callable[[], None], store: Store) -> None:
        # Whether the loop may wait for the disk too, as it may if it serves no streams.
        self.syncs_on_loop = False
        self._lock = lock
        self._store = store
        self._committed = committed
        self._loop = asyncio.get_running_loop()
        self._waiting: deque[_Job] = deque()
        self._groups: queue.SimpleQueue[tuple[list[_Job], Iterator[None]] | None] = queue.SimpleQueue()
        self._idle = asyncio.Event()
        self._idle.set()
        self._closed = False
        # Whether the store has answered the latest try at the lock.
        self._is_answering = False
        # The first transaction opens connections and files.
        self._has_committed = False
        self._thread = threading.Thread(target=self._serve, name="tallyboard-writer", daemon=True)
        self._thread.start()

    async def submit(self, work: Callable[[Transaction], T], wait_s: float, *, is_small: bool = False) -> T:
        """Returns once the work is durable. Work that is cancelled before its turn is not done."""
        if self._closed:
            raise Refusal("unavailable", "This board has been closed. Open it again.")
        future: asyncio.Future[T] = self._loop.create_future()
        job = _Job(work, future, time.monotonic() + wait_s, is_small)
        self._waiting.append(job)
        if self._idle.is_set():
            self._idle.clear()
            # Callers that are ready in this turn of the loop still join the group.
            self._loop.call_soon(self._send)
        # It may be queued behind a group that waits longer, or for a store that does not answer.
        limit_s = wait_s + min(max(wait_s, limits.SHORT_LOCK_WAIT_S), limits.LATE_S)
        timer = self._loop.call_later(limit_s, self._give_up, job, limit_s)
        try:
            return await future
        finally:
            timer.cancel()

    def _give_up(self, job: _Job, wait_s: float) -> None:
        """Work that has begun may yet commit, so its caller waits for the store's own time limits."""
        if not job.future.done() and job.turn.acquire(blocking=False):
            where, is_busy = self._store.location, self._store.is_local or self._is_answering
            refusal = errors.busy(where) if is_busy else errors.no_answer(where, wait_s)
            errors.note_unwritten(refusal)
            job.future.set_exception(refusal)

    @property
    def is_idle(self) -> bool:
        return self._idle.is_set()

    async def close(self) -> None:
        self._closed = True
        await self._idle.wait()
        self._groups.put(None)

    def _send(self) -> None:
        size = min(len(self._waiting), limits.GROUP_COMMANDS)
        group = [job for _ in range(size) if not (job := self._waiting.popleft()).future.done()]
        if not group:
            if self._waiting:
                self._send()
            else:
                self._idle.set()
        elif self._store.is_local and self._has_committed and all(job.is_small for job in group):
            self._decide_here(group)
        else:
            self._groups.put((group, self._transact(group)))

    def _decide_here(self, group: list[_Job]) -> None:
        steps = self._transact(group, at_once=True)
        try:
            next(steps, None)
            if self.syncs_on_loop:
                next(steps, None)
        except MustWait:
            self._groups.put((group, self._transact(group)))
        except BaseException:
            # An interrupt between the steps has left the work decided, but not committed.
            steps.close()
            self._deliver(group)
            raise
        else:
            if self.syncs_on_loop:
                self._deliver(group)
            else:
                self._groups.put((group, steps))

    def _serve(self) -> None:
        while (handed := self._groups.get()) is not None:
            group, steps = handed
            for _ in steps:
                pass
            self._loop.call_soon_threadsafe(self._deliver, group)

    def _transact(self, group: list[_Job], *, at_once: bool = False) -> Generator[None, None, None]:
        """Pauses once, before the commit, so that another thread can wait for the disk."""
        # Short tries, so that jobs which were cancelled meanwhile do not hold up a shutdown.
        wait_s = min(limits.SHORT_LOCK_WAIT_S, min(job.give_up_at for job in group) - time.monotonic())
        is_decided = False
        try:
            with self._lock.transaction(max(0.0, wait_s), at_once=at_once) as transaction:
                self._is_answering = True
                began = self._lock.stalls.now()
                for job in group:
                    self._run(transaction, job)
                    if self._lock.stalls.since(began) >= _GROUP_MS:
                        break
                is_decided = True
                yield
        except MustWait:
            raise
        except BaseException as error:
            self._is_answering = busy = isinstance(error, Refusal) and error.code == "busy"
            # A signal's handler may raise anything, at any point, also just after the commit.
            is_unknown = self._is_interrupt(error) or (
                at_once and is_decided and not isinstance(error, Refusal)
            )
            cause = errors.outcome_unknown(type(error).__name__) if is_unknown else _deliverable(error)
            for job in group:
                job.error = cause.replace() if isinstance(cause, Refusal) else cause
                job.settled = not busy or job.give_up_at <= time.monotonic()
            if self._is_interrupt(error):
                raise
        else:
            self._is_answering, self._has_committed = False, True

    def _run(self, transaction: Transaction, job: _Job) -> None:
        job.settled, job.error = True, None
        if job.future.cancelled() or not (job.turn.acquire(blocking=False) or job.has_begun):
            return
        job.has_begun = True
        try:
            job.result = job.work(transaction)
        except BaseException as error:
            if transaction.db.is_failure(error) or self._is_interrupt(error):
                raise
            job.error = _deliverable(error)

    def _is_interrupt(self, error: BaseException) -> bool:
        """From a signal's handler, since no plug-in runs on the loop. It must reach the program."""
        return not isinstance(error, Exception) and threading.current_thread() is not self._thread

    def _deliver(self, group: list[_Job]) -> None:
        self._waiting.extendleft(job for job in reversed(group) if not job.settled)
        for job in group:
            if not job.settled or job.future.done():
                continue
            if job.error is None:
                job.future.set_result(job.result)
            else:
                job.future.set_exception(job.error)
        self._committed()
        # After the callers have run, so that their next commands go out as one group.
        self._loop.call_soon(self._send)


def _deliverable(error: BaseException) -> Exception:
    """A future refuses StopIteration, and SystemExit from a plug-in must end neither thread nor process."""
    if isinstance(error, Exception) and not isinstance(error, StopIteration):
        return error
    wrapped = RuntimeError(f"a command raised {type(error).__name__}")
    wrapped.__cause__ = error
    return wrapped
