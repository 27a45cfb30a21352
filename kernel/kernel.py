"""One process's hold on a board: it opens the store, and runs commands and queries against it."""

from __future__ import annotations

import asyncio
import secrets
import time
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from typing import Any, TypeVar

from tallyboard.kernel import chain, erasure, journal, limits, schema, settings
from tallyboard.kernel.clock import BoardTime, Clock, Moment
from tallyboard.kernel.event import Event
from tallyboard.kernel.protocols import Context, Decision
from tallyboard.kernel.refusal import Refusal
from tallyboard.kernel.registry import Catalog, Rules
from tallyboard.kernel.replay import Progress
from tallyboard.kernel.scope import BOARD, Caller
from tallyboard.kernel.stalls import STALL_MS, Stalls
from tallyboard.kernel.storage import Connection, Db, Store, View, no_board
from tallyboard.kernel.stores import errors
from tallyboard.kernel.transaction import KERNEL, Command, Transaction, overdue
from tallyboard.kernel.wake import Follower
from tallyboard.kernel.writer import Writer

T = TypeVar("T")

Admit = Callable[[Context], Caller]

_READER_THREADS = 4
# Whoever holds the lock at start-up may be rebuilding a long journal.
_REBUILD_WAIT_S = 600


class _Behind(Exception):
    """A read found something to write first. It waits this long for the lock, and then goes on without."""

    def __init__(self, wait_s: float) -> None:
        self.wait_s = wait_s


class _Overdue(Exception):
    """A read found a deadline passed. Its answer would be wrong until that is written."""


class _RefusedEarly(Exception):
    """A caller was refused while something was due, such as its token's expiry, which must not be undone."""

    def __init__(self, refusal: Refusal) -> None:
        self.refusal = refusal


class _WritesStopped(Refusal):
    """One of the write checks refused."""


@dataclass
class _Arrival:
    """A command that only lets policies hear of a reading caller."""

    admit: Admit
    policy: str = KERNEL

    def decide(self, ctx: Context) -> Decision[None]:
        yield from ()

    def answer(self, ctx: Context, outcome: Any) -> list[Event[Any]]:
        return ctx.written

    def refused(self, ctx: Context, refusal: Refusal) -> list[Event[Any]]:
        return []


class Kernel:
    def __init__(self, store: Store, catalog: Catalog, clock: Clock) -> None:
        self.store = store
        self.clock = clock
        self.is_new = False
        self.stalls = Stalls(clock)
        # Told, on the writer's thread, the seconds from taking the lock until a commit was durable.
        self.on_commit: Callable[[float], None] | None = None
        # Run at the start of each write transaction. One that refuses stops writes, and reads go on.
        self.write_checks: list[Callable[[View], None]] = []
        # Told the head after each commit, on the thread that made it.
        self.commit_observers: list[Callable[[chain.Head], None]] = []
        self.follower = Follower(store, clock, self._time_to_deadline)
        self._catalog = catalog
        self._time = BoardTime()
        self._head = chain.NO_HEAD
        self._known: tuple[str | None, Rules] = (None, Rules(catalog))
        self._readers = ThreadPoolExecutor(_READER_THREADS, "tallyboard-reader")
        self._writer = Writer(self._begin, self.follower.nudge, store)
        self._write_failed = False

    @property
    def rules(self) -> Rules:
        """The rules as last seen. A context has the current ones."""
        return self._known[1]

    async def open(self, name: str | None, founder: Caller = BOARD, progress: Progress | None = None) -> None:
        """Get ready for use. Without a `name` for a new board, it must exist."""
        self.is_new = await self.in_thread(lambda: self._open(name, founder, progress))

    async def close(self) -> None:
        self.follower.stop()
        await self._writer.close()
        await asyncio.to_thread(self._readers.shutdown)
        await self.store.close()

    async def write(self, command: Command[T], wait_s: float | None = None) -> T:
        result, has_work_left = await self._writer.submit(
            lambda t: (t.run(command), t.ctx.has_work_left), wait_s or limits.LOCK_WAIT_S
        )
        await self._finish_batches(has_work_left)
        return result

    async def _finish_batches(self, has_work_left: bool) -> None:
        # The command has committed, and any later call goes on with what is left.
        with suppress(Refusal):
            while has_work_left:
                has_work_left = await self._writer.submit(lambda t: t.has_batches_due, limits.LOCK_WAIT_S)

    async def reconfigure(self, command: Command[T]) -> T:
        """Run a command that may switch policies. Switching one off calls no plug-in, so it always works.

        It has a transaction to itself, since a new policy's projections are built in it.
        """

        def run() -> tuple[T, bool]:
            with self._locked(limits.LOCK_WAIT_S, bulk=True) as db:
                self._check_writes(db)
                transaction = Transaction(db, self._context(db)[0])
                result = transaction.run(command, hooks=False)
                schema.follow_switches(db, self._catalog)
            self._committed(transaction.ctx.head)
            return result, transaction.ctx.has_work_left

        result, has_work_left = await asyncio.to_thread(run)
        self.follower.nudge()
        await self._finish_batches(has_work_left)
        return result

    def rebuild(self, progress: Progress | None = None) -> chain.Head:
        """Drop every projection and build it again. The board need not have been opened."""
        # On this thread, so that an interrupt ends it at once.
        with self._locked(limits.LOCK_WAIT_S, bulk=True) as db:
            schema.rebuild(db, self._catalog, progress)
            return journal.head(db)

    async def read(self, query: Callable[[Context], T], admit: Admit | None = None) -> T:
        """Run a query once what is due has been written and the caller has been heard."""
        written: list[Event[Any]] = []
        arrival = _Arrival(admit or (lambda ctx: BOARD))
        try:
            return await self._answered(lambda: self._read(query, admit, None))
        except _Overdue:
            with suppress(_WritesStopped):
                written = await self.write(arrival)
        except _Behind as behind:
            with suppress(Refusal):
                written = await self.write(arrival, behind.wait_s)
        try:
            return await self._answered(lambda: self._read(query, admit, written))
        except _RefusedEarly as early:
            raise early.refusal from None

    async def peek(self, query: Callable[[Context], T], admit: Admit | None = None) -> T:
        """Run a query against the journal as it stands."""
        try:
            return await self._answered(lambda: self._read(query, admit, []))
        except _RefusedEarly as early:
            with suppress(Refusal):
                await self._writer.submit(lambda t: None, limits.SHORT_LOCK_WAIT_S)
            raise early.refusal from None

    async def glance(self, query: Callable[[Context], T], admit: Admit | None = None) -> T:
        """A peek at a row or two, which on a local store costs less than the hop to a thread."""
        if self.store.is_local:
            with suppress(_RefusedEarly):
                return self._read(query, admit, [])
        return await self.peek(query, admit)

    async def jot(self, change: Callable[[Db, int], None]) -> None:
        """Change a side table, given the wall time. Such a change may be lost."""
        with suppress(Exception):
            await self._writer.submit(lambda t: change(t.db, t.ctx.wall_ms), limits.SHORT_LOCK_WAIT_S)

    async def check(self) -> None:
        """Refuse unless the board could take a write now."""
        async with self.time_limit(limits.LATE_S):
            await self.in_thread(self.store.check)
            await self.peek(lambda ctx: ctx.rules.require_complete())
            if self._write_failed:
                await self._writer.submit(_trial_write, limits.SHORT_LOCK_WAIT_S)
                self._write_failed = False

    async def maintain(self, work: Callable[[Store], None]) -> None:
        """Run work that takes the write lock for itself, such as scrubbing the files."""
        began = self.stalls.now()
        try:
            await asyncio.to_thread(work, self.store)
        finally:
            if self.stalls.note_wait(began):
                with suppress(Refusal):
                    await self._writer.submit(lambda t: None, limits.LOCK_WAIT_S)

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

    async def _answered(self, read: Callable[[], T]) -> T:
        if self.store.is_local:
            return await self.in_thread(read)
        # A server that has stopped answering keeps every thread, so the time in the queue counts too.
        async with self.time_limit(limits.LOCK_WAIT_S + limits.LATE_S):
            return await self.in_thread(read)

    async def in_thread(self, work: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._readers, work)

    def _open(self, name: str | None, founder: Caller, progress: Progress | None) -> bool:
        with self.store.reading() as view:
            exists = journal.exists(view)
        if not exists and name is None:
            raise no_board(self.store.location)
        created = not exists and self._create(name or "", founder)
        with errors.after("The board was made, but could not be opened.") if created else nullcontext():
            self._make_ready(progress)
        return created

    def _make_ready(self, progress: Progress | None) -> None:
        with self.store.reading() as view:
            stale = self._is_stale(view)
        if stale:
            with self._locked(_REBUILD_WAIT_S, bulk=True) as db:
                if self._is_stale(db):
                    schema.rebuild(db, self._catalog, progress)
        with self.store.reading() as view:
            self._rules(view)
        # What a crash left undone must not keep a read-only board from being read.
        with suppress(Refusal):
            erasure.finish(self.store)

    def _is_stale(self, db: Connection) -> bool:
        rules = schema.current_rules(db, self._catalog)
        schema.refuse_if_newer(db, rules)
        return not schema.is_current(db, rules)

    def _create(self, name: str, founder: Caller) -> bool:
        with self.store.writing(limits.LOCK_WAIT_S) as db:
            if journal.exists(db):
                return False
            rules = Rules(self._catalog)
            journal.create(db)
            schema.create(db, rules)
            ctx = Context(db, BOARD, 0, db.wall_ms(), chain.NO_HEAD, rules, [])
            draft = settings.CREATED({"id": secrets.token_hex(16), "name": name, "format": chain.FORMAT})
            Transaction(db, ctx).record(draft, founder)
        return True

    def _rules(self, db: Connection) -> Rules:
        shape, rows = schema.fingerprint(db), settings.rows(db)
        known_shape, rules = self._known
        if shape != known_shape or rows != rules.setting_rows:
            rules = Rules(self._catalog, rows)
            schema.refuse_if_newer(db, rules)
            if not schema.is_current(db, rules):
                raise Refusal(
                    "unavailable",
                    "This board's projections were built by other code than this process runs. "
                    "Restart it, or run `tallyboard rebuild`.",
                )
            self._known = (shape, rules)
        return rules

    def _context(self, db: Connection, seen_ms: int | None = None) -> tuple[Context, Moment]:
        rules, head = self._rules(db), journal.head(db, self._head)
        seen_ms = self._time.latest_ms if seen_ms is None else seen_ms
        now = self._time.read(head, db.wall_ms(), seen_ms)
        return Context(db, BOARD, now.board_ms, now.wall_ms, head, rules, []), now

    def _check_writes(self, view: View) -> None:
        try:
            for check in self.write_checks:
                check(view)
        except Refusal as refusal:
            raise _WritesStopped(refusal.code, refusal.message, refusal.details) from None

    def _committed(self, head: chain.Head) -> None:
        self._head = head
        for observe in self.commit_observers:
            observe(head)

    @contextmanager
    def _locked(self, wait_s: float, bulk: bool = False) -> Iterator[Connection]:
        """Time in which nobody could write must cost nobody a claim, so waits and long holds are noted."""
        asked = self.stalls.now()
        try:
            with self.store.writing(wait_s, bulk=bulk, cached=not bulk) as db:
                taken = self.stalls.now()
                self.stalls.note_wait(asked)
                yield db
                self.stalls.take_wait()
                if (held_ms := self.stalls.since(taken)) >= STALL_MS:
                    # A board that may not be written to has no claims to keep.
                    with suppress(Refusal):
                        self._check_writes(db)
                        Transaction(db, self._context(db)[0]).note_stall(held_ms)
        except Refusal:
            self.stalls.note_wait(asked)
            raise

    @contextmanager
    def _begin(self, wait_s: float) -> Iterator[Transaction]:
        # A store may read its clock as it gives the lock.
        seen_ms = self._time.latest_ms
        try:
            with self._locked(wait_s) as db:
                began = time.perf_counter()
                self._check_writes(db)
                ctx, now = self._context(db, seen_ms)
                transaction = Transaction(db, ctx)
                if not ctx.rules.missing:
                    if now.set_back:
                        transaction.note_clock_set_back()
                    # While others were committing, the board was busy but not stalled.
                    transaction.note_stall(min(self.stalls.take_wait(), ctx.now_ms - ctx.head.board_ms))
                    transaction.append_due()
                yield transaction
            self._committed(transaction.ctx.head)
            if self.on_commit:
                self.on_commit(time.perf_counter() - began)
        except Refusal as refusal:
            # A server whose writes are stopped stays ready, so that callers can read and learn why.
            self._write_failed |= refusal.code != "busy" and not isinstance(refusal, _WritesStopped)
            raise

    def _read(
        self, query: Callable[[Context], T], admit: Admit | None, written: list[Event[Any]] | None
    ) -> T:
        with self.store.reading() as view:
            ctx, now = self._context(view)
            if written is None and now.set_back:
                raise _Behind(limits.SHORT_LOCK_WAIT_S)
            if written is None and any(overdue(ctx)):
                raise _Overdue
            if admit:
                try:
                    ctx.caller = admit(ctx)
                except Refusal as refusal:
                    if any(overdue(ctx)):
                        raise _RefusedEarly(refusal) from None
                    raise
                if written is None and any(next(hear(ctx), None) for _, hear in ctx.rules.on_call):
                    # A caller that has joined expects others to find its name.
                    raise _Behind(limits.LOCK_WAIT_S if ctx.caller.joins else limits.SHORT_LOCK_WAIT_S)
            ctx.written = written or []
            return query(ctx)

    async def _time_to_deadline(self) -> int | None:
        def left_ms(ctx: Context) -> int | None:
            return min((at_ms - ctx.now_ms for _, at_ms in ctx.rules.deadlines(ctx.view)), default=None)

        return await self.read(left_ms)


def _trial_write(transaction: Transaction) -> None:
    """About as large as a few commands, since a nearly full disk may still take one row."""
    journal.set_note(transaction.db, "trial", secrets.token_hex(128 * limits.KIB))
    journal.set_note(transaction.db, "trial", None)
