"""What happens around every hold of the write lock: the checks, what is due, and telling of the commit."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from tallyboard.kernel.chain import Head
from tallyboard.kernel.clock import Clock
from tallyboard.kernel.present import Present
from tallyboard.kernel.refusal import Refusal
from tallyboard.kernel.stalls import STALL_MS, Stalls
from tallyboard.kernel.storage import Connection, Store, View
from tallyboard.kernel.stores import errors
from tallyboard.kernel.transaction import Transaction, overdue


class WritesStopped(Refusal):
    """One of the checks refused."""


class MustWait(Exception):
    """A transaction that was wanted at once might take long. It has not begun."""


class WriteLock:
    def __init__(self, store: Store, present: Present, clock: Clock) -> None:
        # Run at the start of each write transaction. One that refuses stops writes, and reads go on.
        self.checks: list[Callable[[View], None]] = []
        # Told, on the thread that made a commit, its head and the seconds from the lock until it was durable.
        self.observers: list[Callable[[Head, float], None]] = []
        self.stalls = Stalls(clock)
        self.has_failed = False
        self._store = store
        self._present = present

    @contextmanager
    def transaction(
        self, wait_s: float, *, bulk: bool = False, at_once: bool = False
    ) -> Iterator[Transaction]:
        """A `bulk` one may change tables, and appends nothing that is due, as that could call a plug-in.

        One that is wanted `at_once` waits for no lock, no plug-in and nothing that is due.
        """
        if at_once and self._present.last_rules.has_plug_ins:
            raise MustWait
        # A store may read its clock as it gives the lock.
        seen_ms, has_begun = self._present.time.latest_ms, False
        try:
            with self.held(0 if at_once else wait_s, bulk=bulk) as db:
                began = time.perf_counter()
                self._check(db)
                ctx, is_set_back = self._present.context(db, seen_ms)
                transaction = Transaction(db, ctx)
                if at_once and (ctx.rules.has_plug_ins or any(overdue(ctx))):
                    raise MustWait
                if not (bulk or ctx.rules.missing):
                    if is_set_back:
                        transaction.note_clock_set_back()
                    # While others were committing, the board was busy but not stalled.
                    transaction.note_stall(min(self.stalls.take_wait(), ctx.now_ms - ctx.head.board_ms))
                    if not at_once:
                        transaction.append_due()
                has_begun = True
                yield transaction
        except Refusal as refusal:
            if at_once and not has_begun and refusal.code == "busy":
                raise MustWait from None
            # A server whose writes are stopped stays ready, so that callers can read and learn why.
            self.has_failed |= refusal.code != "busy" and not isinstance(refusal, WritesStopped)
            raise
        self._present.likely_head = transaction.ctx.head
        for observe in self.observers:
            observe(transaction.ctx.head, time.perf_counter() - began)

    @contextmanager
    def held(self, wait_s: float, *, bulk: bool) -> Iterator[Connection]:
        """Time in which nobody could write must cost nobody a claim, so waits and long holds are noted."""
        asked = self.stalls.now()
        try:
            with self._store.writing(wait_s, bulk=bulk, cached=not bulk) as db:
                taken = self.stalls.now()
                self.stalls.note_wait(asked)
                yield db
                self.stalls.take_wait()
                if (held_ms := self.stalls.since(taken)) >= STALL_MS:
                    # A board that may not be written to has no claims to keep.
                    with suppress(Refusal):
                        self._check(db)
                        Transaction(db, self._present.context(db)[0]).note_stall(held_ms)
        except Refusal as refusal:
            self.stalls.note_wait(asked)
            errors.note_unwritten(refusal)
            raise

    def _check(self, view: View) -> None:
        try:
            for check in self.checks:
                check(view)
        except Refusal as refusal:
            raise WritesStopped(refusal.code, refusal.cause, refusal.details, remedy=refusal.remedy) from None
