"""A private copy of the projections that can be moved to any position, forward or back."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from tallyboard.kernel import journal, schema, settings
from tallyboard.kernel.clock import system_clock
from tallyboard.kernel.event import Event
from tallyboard.kernel.past.snapshots import LEAST_GAP, Snapshots, gap
from tallyboard.kernel.refusal import Refusal
from tallyboard.kernel.registry import load_rules
from tallyboard.kernel.replay import Progress, replay
from tallyboard.kernel.rules import Rules
from tallyboard.kernel.storage import Db, Store, View
from tallyboard.kernel.stores import errors
from tallyboard.kernel.stores.sqlite.connection import SqliteConnection
from tallyboard.kernel.stores.sqlite.errors import on_scratch

Observer = Callable[[Db, Event[Any]], None]
# Called before each step of a replay, which it may end by raising.
Check = Callable[[], None]

# A step back is a rollback to the last savepoint, then a replay of at most this many events.
_STEP = 512


class Replica:
    """Since its last snapshot it is one open transaction, with a savepoint every few events."""

    def __init__(
        self, store: Store, rules: Rules, shape: str, snapshots: Snapshots, observe: Observer
    ) -> None:
        self.shape = shape
        self._store = store
        self._rules = rules
        self._snapshots = snapshots
        self._observe = observe
        self._seq = 0
        # The last event that it took in. A database can lose events while it is open, as in a failover.
        self._taken: tuple[int, bytes | None] = (0, None)
        # The positions of its savepoints.
        self._marks: list[int] = []
        # A draft may write text, which a rollback leaves behind in pages that were free.
        self._may_hold_text = False
        self.db = _empty()

    def move(self, seq: int, check: Check, progress: Progress | None) -> Rules:
        """Gives the rules that held there."""
        try:
            self._move(seq, check, progress)
            return load_rules(self._rules.catalog, settings.rows(self.db))
        except sqlite3.OperationalError as error:
            raise errors.no_scratch(error) from error

    @contextmanager
    def draft(self) -> Iterator[SqliteConnection]:
        """Whatever the block changes is undone."""
        # Without its marks, a copy that could not undo the block starts afresh.
        marks, self._marks = self._marks, []
        changes = self.db.raw.total_changes
        with on_scratch():
            self.db.run("SAVEPOINT draft")
            try:
                yield self.db
            finally:
                self._may_hold_text |= self.db.raw.total_changes != changes
                # A failed write may have ended the whole transaction.
                if self.db.raw.in_transaction:
                    self.db.run("ROLLBACK TO draft")
                    self.db.run("RELEASE draft")
                    self._marks = marks

    def close(self) -> None:
        self.db.raw.close()

    def _move(self, seq: int, check: Check, progress: Progress | None) -> None:
        with self._store.reading() as view:
            spacing = gap(journal.head(view).seq)
            if not self._is_on_journal(view):
                self._marks.clear()
        self._go_near(seq)
        will_save = self._seq // spacing < seq // spacing
        if will_save and self._may_hold_text:
            self._marks.clear()
            self._go_near(seq)
        start = self._seq
        while self._seq < seq:
            check()
            last = self._step(min(seq, self._seq - self._seq % _STEP + _STEP))
            if self._seq % spacing == 0:
                self.db.run("COMMIT")
                self._marks.clear()
                self._snapshots.save(self.db.raw, last.seq, last.hash)
            # Savepoints slow a replay, and the next snapshot would end them.
            if not self._marks or (self._seq % _STEP == 0 and self._seq > seq - seq % spacing):
                self._mark()
            if progress and seq - start > 8 * LEAST_GAP:
                progress(self._seq - start, seq - start)

    def _step(self, seq: int) -> Event[Any]:
        # A short transaction each time, since a long one would hold up erasure.
        with self._store.reading() as view:
            if not self._is_on_journal(view):
                raise Refusal("unavailable", "The journal lost events while its past was read. Try again.")
            events = journal.without_text(view, self._seq, seq)
        replay(self.db, self._rules, events)
        for event in {event.actor: event for event in events}.values():
            self._observe(self.db, event)
        self._seq, self._taken = seq, (seq, events[-1].hash)
        return events[-1]

    def _is_on_journal(self, view: View) -> bool:
        seq, event_hash = self._taken
        return journal.hash_at(view, seq) == event_hash

    def _go_near(self, seq: int) -> None:
        """To the closest position at or before `seq` that needs no replay."""
        while self._marks and self._marks[-1] > seq:
            self._marks.pop()
        if self._marks and self._seq > seq:
            self._seq = self._marks[-1]
            self.db.run(f"ROLLBACK TO at_{self._seq}")
        if self._marks and seq - self._seq <= LEAST_GAP:
            return
        start = self._snapshots.latest(seq)
        while not (self._marks and start <= self._seq) and not self._start(start):
            start = self._snapshots.latest(start - 1)

    def _start(self, seq: int) -> bool:
        with self._store.reading() as view:
            event_hash = journal.hash_at(view, seq)
        db = _empty()
        if seq == 0:
            journal.create(db)
            schema.create(db, self._rules)
        elif event_hash is None or not self._snapshots.load(seq, event_hash, db.raw):
            db.raw.close()
            return False
        self.close()
        self.db, self._seq, self._taken, self._marks = db, seq, (seq, event_hash), []
        self._may_hold_text = False
        self._mark()
        return True

    def _mark(self) -> None:
        self.db.run(f"SAVEPOINT at_{self._seq}")
        self._marks.append(self._seq)


def _empty() -> SqliteConnection:
    # With no name, SQLite keeps the database in a temporary file that nothing can outlive.
    return SqliteConnection(sqlite3.connect("", isolation_level=None, cached_statements=512), system_clock)
