"""A private copy of the projections that can be moved to any position, forward or back."""

import sqlite3
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from tallyboard.kernel import chain, journal, schema, settings
from tallyboard.kernel.clock import system_clock
from tallyboard.kernel.event import Event
from tallyboard.kernel.past.snapshots import LEAST_GAP, Snapshot, Snapshots, gap
from tallyboard.kernel.refusal import Refusal
from tallyboard.kernel.registry import load_rules
from tallyboard.kernel.replay import Progress, replay
from tallyboard.kernel.rules import Rules
from tallyboard.kernel.storage import Db, Store
from tallyboard.kernel.stores import errors
from tallyboard.kernel.stores.sqlite.connection import SqliteConnection
from tallyboard.kernel.stores.sqlite.errors import on_scratch

Observer = Callable[[Db, Event[Any]], None]

# A step back is a rollback to the last savepoint, then a replay of at most this many events.
_STEP = 512


class _Mark(NamedTuple):
    seq: int
    hash: bytes


class Copy:
    """Since its last snapshot it is one open transaction, with a savepoint every few events."""

    def __init__(
        self, store: Store, rules: Rules, shape: str, snapshots: Snapshots, observe: Observer
    ) -> None:
        self.shape = shape
        self._store = store
        self._rules = rules
        self._snapshots = snapshots
        self._observe = observe
        self._seq = self._head_seq = 0
        self._marks: list[_Mark] = []
        self._started_from: Snapshot | None = None
        self.db = _empty()

    def move(self, seq: int, stop: threading.Event, progress: Progress | None) -> Rules:
        """Gives the rules that held there."""
        try:
            self._move(seq, stop, progress)
            return load_rules(self._rules.catalog, settings.rows(self.db))
        except sqlite3.DatabaseError as error:
            if self._started_from is None or isinstance(error, sqlite3.OperationalError):
                raise errors.no_scratch(error) from error
            self._snapshots.discard(self._started_from)
            self._marks.clear()
            return self.move(seq, stop, progress)

    @contextmanager
    def draft(self) -> Iterator[SqliteConnection]:
        """Whatever the block changes is undone."""
        # Without its marks, a copy that could not undo the block starts afresh.
        marks, self._marks = self._marks, []
        with on_scratch():
            self.db.run("SAVEPOINT draft")
            try:
                yield self.db
            finally:
                # A failed write may have ended the whole transaction.
                if self.db.raw.in_transaction:
                    self.db.run("ROLLBACK TO draft")
                    self.db.run("RELEASE draft")
                    self._marks = marks

    def close(self) -> None:
        self._leave()
        self.db.raw.close()

    def _move(self, seq: int, stop: threading.Event, progress: Progress | None) -> None:
        self._go_near(seq)
        start = self._seq
        if start == seq:
            return
        with self._store.reading() as view:
            self._head_seq = journal.head(view).seq
        while self._seq < seq:
            if stop.is_set():
                raise Refusal("unavailable", "This board has been closed. Open it again.")
            last = self._step(min(seq, self._seq - self._seq % _STEP + _STEP))
            if last.seq % _STEP == 0:
                if last.seq % gap(self._head_seq) == 0:
                    self._save(_Mark(last.seq, last.hash))
                self._mark(last.hash)
            if progress and seq - start > 8 * LEAST_GAP:
                progress(self._seq - start, seq - start)

    def _step(self, seq: int) -> Event[Any]:
        # A short transaction each time, since a long one would hold up erasure.
        with self._store.reading() as view:
            events = journal.without_text(view, self._seq, seq)
        replay(self.db, self._rules, events)
        for event in {event.actor: event for event in events}.values():
            self._observe(self.db, event)
        self._seq = seq
        return events[-1]

    def _save(self, mark: _Mark) -> None:
        """The copy must stand at the mark. It loses its savepoints."""
        self.db.run("COMMIT")
        self._marks.clear()
        self._snapshots.save(self.db.raw, mark.seq, mark.hash, self._head_seq)

    def _leave(self) -> None:
        """Whoever came far will look nearby again, perhaps from another process."""
        behind = [mark for mark in self._marks if mark.seq <= self._seq - _STEP]
        if behind and self._seq - behind[0].seq > LEAST_GAP:
            with suppress(sqlite3.Error):
                self.db.run(f"ROLLBACK TO at_{behind[-1].seq}")
                self._save(behind[-1])
        self._marks.clear()

    def _go_near(self, seq: int) -> None:
        """To the closest position at or before `seq` that needs no replay."""
        if self._marks and seq < self._marks[0].seq:
            self._leave()
        while self._marks and self._marks[-1].seq > seq:
            self._marks.pop()
        if self._marks and self._seq > seq:
            self._seq = self._marks[-1].seq
            self.db.run(f"ROLLBACK TO at_{self._seq}")
        if self._marks and seq - self._seq <= LEAST_GAP:
            return
        for snapshot in self._snapshots.up_to(seq):
            if self._marks and snapshot.seq <= self._seq:
                return
            with self._store.reading() as view:
                is_ours = journal.hash_at(view, snapshot.seq) == snapshot.hash
            if is_ours and self._start(snapshot):
                return
        if not self._marks:
            self._start(None)

    def _start(self, snapshot: Snapshot | None) -> bool:
        db = _empty()
        if snapshot is None:
            journal.create(db)
            schema.create(db, self._rules)
        elif not self._snapshots.load(snapshot, db.raw):
            db.raw.close()
            return False
        with suppress(sqlite3.Error):
            self.close()
        self.db, self._started_from, self._seq = db, snapshot, snapshot.seq if snapshot else 0
        self._mark(snapshot.hash if snapshot else chain.NO_HEAD.hash)
        return True

    def _mark(self, event_hash: bytes) -> None:
        self.db.run(f"SAVEPOINT at_{self._seq}")
        self._marks.append(_Mark(self._seq, event_hash))


def _empty() -> SqliteConnection:
    # With no name, SQLite keeps the database in a temporary file that nothing can outlive.
    return SqliteConnection(sqlite3.connect("", isolation_level=None, cached_statements=512), system_clock)
