"""One process's hold on a board: it opens the store, and runs writes and queries against it."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, nullcontext, suppress
from functools import partial
from typing import Any, TypeVar

from tallyboard.kernel import chain, erasure, journal, limits, schema, settings
from tallyboard.kernel.clock import Clock
from tallyboard.kernel.event import Event
from tallyboard.kernel.locking import WriteLock, WritesStopped
from tallyboard.kernel.present import Present
from tallyboard.kernel.refusal import Refusal
from tallyboard.kernel.registry import load_rules
from tallyboard.kernel.replay import Progress
from tallyboard.kernel.rules import Catalog, Context, Rules
from tallyboard.kernel.scope import BOARD, Caller
from tallyboard.kernel.storage import Connection, Db, Store, no_board
from tallyboard.kernel.stores import errors
from tallyboard.kernel.transaction import Transaction, Write, overdue
from tallyboard.kernel.wake import Follower
from tallyboard.kernel.writer import Writer

T = TypeVar("T")

Admit = Callable[[Context], Caller]

_READER_THREADS = 4
# Whoever holds the lock at start-up may be rebuilding a long journal.
_REBUILD_WAIT_S = 600


class _WriteFirst(Exception):
    """A read found something to write. Unless its answer would be wrong without, it may go on regardless."""

    def __init__(self, wait_s: float, *, is_needed: bool = False) -> None:
        self.wait_s = wait_s
        self.is_needed = is_needed


def _as_the_board(ctx: Context) -> Caller:
    return BOARD


class Kernel:
    def __init__(self, store: Store, catalog: Catalog, clock: Clock) -> None:
        self.store = store
        self.clock = clock
        self.is_new = False
        self._catalog = catalog
        self._present = Present(catalog)
        self.lock = WriteLock(store, self._present, clock)
        self.follower = Follower(store, clock, self._time_to_deadline)
        self._readers = ThreadPoolExecutor(_READER_THREADS, "tallyboard-reader")
        self.writer = Writer(self.lock, self.follower.notify, store)

    @property
    def rules(self) -> Rules:
        """The rules as last seen. A context has the current ones."""
        return self._present.last_rules

    async def open(self, name: str | None, founder: Caller = BOARD, progress: Progress | None = None) -> None:
        """Get ready for use. Without a `name` for a new board, it must exist."""
        self.is_new = await self.in_thread(lambda: self._open(name, founder, progress))

    async def close(self) -> None:
        self.follower.stop()
        await self.writer.close()
        await asyncio.to_thread(self._readers.shutdown)
        await self.store.close()

    async def write(self, write: Write[T], wait_s: float | None = None) -> T:
        result, has_work_left = await self.writer.submit(
            lambda t: (t.run(write), t.ctx.has_work_left),
            wait_s or limits.LOCK_WAIT_S,
            is_small=write.is_small,
        )
        if has_work_left:
            await self._finish_batches()
        return result

    async def reconfigure(self, write: Write[T]) -> T:
        """A write that may switch policies. Switching one off calls no plug-in, so it always works.

        It has a transaction to itself, since a new policy's projections are built in it.
        """

        def run() -> tuple[T, bool]:
            with self.lock.transaction(limits.LOCK_WAIT_S, bulk=True) as transaction:
                result = transaction.run(write, hooks=False)
                schema.follow_switches(transaction.db, self._catalog)
            return result, transaction.ctx.has_work_left

        result, has_work_left = await asyncio.to_thread(run)
        self.follower.notify()
        if has_work_left:
            await self._finish_batches()
        return result

    async def write_best_effort(self, change: Callable[[Db, int], None]) -> None:
        """Change a side table, given the wall time. Such a change may be lost."""
        with suppress(Exception):
            await self.writer.submit(
                lambda t: change(t.db, t.ctx.wall_ms), limits.SHORT_LOCK_WAIT_S, is_small=True
            )

    async def read(
        self,
        query: Callable[[Context], T],
        admit: Admit = _as_the_board,
        *,
        catch_up: bool = False,
        is_small: bool = False,
    ) -> T:
        """With `catch_up`, first write what is due, and what policies make of the caller's being there.

        A query that `is_small` reads a row or two, which on a local store is cheaper than a thread.
        """
        written: list[Event[Any]] = []
        try:
            return await self._run(partial(self._read, query, admit, catch_up, None), is_small)
        except _WriteFirst as first:
            with suppress(WritesStopped if first.is_needed else Refusal):
                arrival = Write(admit, lambda ctx, outcome: ctx.written, lambda ctx, refusal: [])
                written = await self.write(arrival, first.wait_s)
        return await self._run(partial(self._read, query, admit, False, written), is_small)

    def rebuild(self, progress: Progress | None = None) -> chain.Head:
        """Drop every projection and build it again. The board need not have been opened."""
        # On this thread, so that an interrupt ends it at once.
        with self.lock.held(limits.LOCK_WAIT_S, bulk=True) as db:
            schema.rebuild(db, self._catalog, progress)
            return journal.head(db)

    async def maintain(self, work: Callable[[Store], None]) -> None:
        """Run work that takes the write lock for itself, such as scrubbing the files."""
        began = self.lock.stalls.now()
        try:
            await asyncio.to_thread(work, self.store)
        finally:
            if self.lock.stalls.note_wait(began):
                with suppress(Refusal):
                    await self.writer.submit(lambda t: None, limits.LOCK_WAIT_S)

    async def check(self) -> None:
        """Refuse unless the board could take a write now."""
        async with self.time_limit(limits.LATE_S):
            await self.in_thread(self.store.check)
            await self.read(lambda ctx: ctx.rules.require_complete())
            if self.lock.has_failed:
                await self.writer.submit(_trial_write, limits.SHORT_LOCK_WAIT_S)
                self.lock.has_failed = False

    @asynccontextmanager
    async def time_limit(self, seconds: float) -> AsyncIterator[None]:
        """For a block that may be cut short anywhere, which a write may not."""
        try:
            async with asyncio.timeout(seconds) as timeout:
                yield
        except TimeoutError:
            if not timeout.expired():
                raise
            raise errors.no_answer(self.store.location, seconds) from None

    async def in_thread(self, work: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._readers, work)

    async def _finish_batches(self) -> None:
        # The command has committed, and any later call goes on with what is left.
        with suppress(Refusal):
            while await self.writer.submit(lambda t: t.has_batches_due, limits.LOCK_WAIT_S):
                pass

    async def _run(self, read: Callable[[], T], is_small: bool) -> T:
        if self.store.is_local:
            return read() if is_small else await self.in_thread(read)
        # A server that has stopped answering keeps every thread, so the time in the queue counts too.
        async with self.time_limit(limits.LOCK_WAIT_S + limits.LATE_S):
            return await self.in_thread(read)

    def _read(
        self, query: Callable[[Context], T], admit: Admit, catch_up: bool, written: list[Event[Any]] | None
    ) -> T:
        """`written` is None on the first try."""
        with self.store.reading() as view:
            ctx, is_set_back = self._present.context(view)
            if catch_up and is_set_back:
                raise _WriteFirst(limits.SHORT_LOCK_WAIT_S)
            if catch_up and any(overdue(ctx)):
                raise _WriteFirst(limits.LOCK_WAIT_S, is_needed=True)
            try:
                ctx.caller = admit(ctx)
            except Refusal:
                # It may rest on what is due, such as a token's expiry, which no clock must undo.
                if written is None and any(overdue(ctx)):
                    raise _WriteFirst(limits.SHORT_LOCK_WAIT_S) from None
                raise
            if catch_up and any(next(on_call(ctx), None) for _, on_call in ctx.rules.on_call):
                # A caller that has joined expects others to find its name.
                raise _WriteFirst(limits.LOCK_WAIT_S if ctx.caller.joins else limits.SHORT_LOCK_WAIT_S)
            ctx.written = written or []
            return query(ctx)

    async def _time_to_deadline(self) -> int | None:
        def left_ms(ctx: Context) -> int | None:
            return min((at_ms - ctx.now_ms for _, at_ms in ctx.rules.deadlines(ctx.view)), default=None)

        return await self.read(left_ms, catch_up=True)

    def _open(self, name: str | None, founder: Caller, progress: Progress | None) -> bool:
        with self.store.reading() as view:
            exists = journal.exists(view)
        if not exists and name is None:
            raise no_board(self.store.location)
        created = not exists and self._create(name or "", founder)
        with errors.after("The board was made, but could not be opened.") if created else nullcontext():
            self._make_ready(progress)
        return created

    def _create(self, name: str, founder: Caller) -> bool:
        with self.store.writing(limits.LOCK_WAIT_S) as db:
            if journal.exists(db):
                return False
            rules = load_rules(self._catalog)
            journal.create(db)
            schema.create(db, rules)
            ctx = Context(db, BOARD, 0, db.wall_ms(), chain.NO_HEAD, rules, [])
            draft = settings.CREATED({"id": secrets.token_hex(16), "name": name, "format": chain.FORMAT})
            Transaction(db, ctx).record(draft, founder)
        return True

    def _make_ready(self, progress: Progress | None) -> None:
        with self.store.reading() as view:
            stale = self._is_stale(view)
        if stale:
            with self.lock.held(_REBUILD_WAIT_S, bulk=True) as db:
                if self._is_stale(db):
                    schema.rebuild(db, self._catalog, progress)
        with self.store.reading() as view:
            self._present.rules(view)
        # What a crash left undone must not keep a read-only board from being read.
        with suppress(Refusal):
            erasure.finish(self.store)

    def _is_stale(self, db: Connection) -> bool:
        rules = schema.current_rules(db, self._catalog)
        schema.refuse_if_newer(db, rules)
        return not schema.is_current(db, rules)


def _trial_write(transaction: Transaction) -> None:
    """About as large as a few commands, since a nearly full disk may still take one row."""
    journal.set_meta(transaction.db, "trial", secrets.token_hex(128 * limits.KIB))
    journal.set_meta(transaction.db, "trial", None)
