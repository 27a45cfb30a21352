"""A board in one schema of a PostgreSQL database. `?board=NAME` in the URL picks the schema.

Nothing that matters is kept in a session, so a pooler may give each transaction another.
"""

import asyncio
import hashlib
import logging
import secrets
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import psycopg

from tallyboard.kernel import journal, limits
from tallyboard.kernel.artifacts.database import DatabaseArtifacts
from tallyboard.kernel.artifacts.router import Placement
from tallyboard.kernel.cache import Caches
from tallyboard.kernel.clock import Clock
from tallyboard.kernel.refusal import Refusal
from tallyboard.kernel.storage import Artifacts, Row, Table, View, scalar
from tallyboard.kernel.stores import errors
from tallyboard.kernel.stores.postgres.connection import NOW_MS, PostgresConnection, Writing
from tallyboard.kernel.stores.postgres.pool import Exhausted, Pool
from tallyboard.kernel.stores.postgres.scrub import scrub
from tallyboard.kernel.stores.postgres.url import PostgresUrl
from tallyboard.kernel.stores.postgres.wire import Wire, is_failure

log = logging.getLogger("tallyboard")

# A frozen process loses the lock after this long, before those who wait for it give up.
_IDLE_IN_WRITE_MS = 8000
# That spares a bulk write, and one that froze halfway through a message. Those who wait end these.
_SILENT_HOLDER_S = 30
# How long the server may take over a statement, beyond any wait for a lock.
_WRITE_ANSWER_S = 10
_READ_ANSWER_S = 30
_BULK_ANSWER_S = 120
# How long to try to learn what became of a commit.
_SETTLE_S = 5
_POLL_S = 1.0
_POLL_WITHOUT_NOTIFY_S = 0.1

# The latest commits. They tell a writer which caches others have outdated, and whether its own commit held.
_COMMITS = Table("commits", "number INTEGER, token INTEGER NOT NULL, written TEXT NOT NULL", "number")
_KEPT_COMMITS = 65_536
_TRIM_EVERY = 1024
_ANY_CACHE = "*"
_COMMITS_SINCE = f"""
    SELECT tableoid, number, token, written, ({NOW_MS}) FROM commits
    WHERE number >= least(CAST(? AS BIGINT), (SELECT max(number) FROM commits))
    ORDER BY number DESC LIMIT 32"""

# A merge join would read all of `texts` up to the page of the journal that is wanted.
_SETTINGS = """
    SELECT set_config('search_path', ?, true), set_config('synchronous_commit', ?, true),
    set_config('lock_timeout', ?, true), set_config('idle_in_transaction_session_timeout', ?, true),
    set_config('enable_mergejoin', 'off', true), set_config('random_page_cost', '1.1', true),
    set_config('jit', 'off', true)"""
# The writer looks up a few rows by key, and planning that would take longer than doing it.
_WRITERS_PLANS = """
    SELECT set_config('plan_cache_mode', 'force_generic_plan', true),
    set_config('enable_seqscan', 'off', true), set_config('enable_hashjoin', 'off', true)"""
_END_SILENT_HOLDER = """
    SELECT pg_terminate_backend(a.pid) FROM pg_locks l JOIN pg_stat_activity a ON a.pid = l.pid
    WHERE l.locktype = 'advisory' AND l.granted AND l.objsubid = 1 AND a.datname = current_database()
    AND (CAST(l.classid AS BIGINT) << 32) + CAST(l.objid AS BIGINT) = ?
    AND a.wait_event_type = 'Client' AND a.state_change < clock_timestamp() - ? * interval '1 second'
    AND to_regclass('journal') IS NOT NULL"""


class _Commit(NamedTuple):
    number: int
    token: int


class _Unanswered(Exception):
    """A commit was sent, and no word came of it."""

    def __init__(self, commit: _Commit, cause: str) -> None:
        self.commit = commit
        self.cause = cause


class PostgresStore:
    is_local = False

    def __init__(self, url: str, *, clock: Clock | None = None) -> None:
        self._url = PostgresUrl.parse(url)
        name, self.location = self._url.board, self._url.shown
        self._placement = Placement(self, DatabaseArtifacts(self._short_transaction))
        self.artifacts: Artifacts = self._placement
        self._schema = f"tallyboard_{name}" if name else "tallyboard"
        # An advisory lock rather than a row's, so that it also covers making the board.
        self._lock_id = int.from_bytes(hashlib.sha256(self._schema.encode()).digest()[:7])
        self._clock = clock
        self._pool = Pool(self._url)
        self._writer = Writing(clock, self._placement)
        self._caches = Caches()
        # The commit after which the caches were last true.
        self._latest: _Commit | None = None
        # Of the table of commits, once it is known to exist. A board made in this one's place has another.
        self._identity: int | None = None
        self._made_schema = False

    @contextmanager
    def writing(
        self, wait_s: float, *, bulk: bool = False, cached: bool = False
    ) -> Iterator[PostgresConnection]:
        try:
            with self._locked(wait_s, bulk, cached) as db:
                yield db
        except _Unanswered as unanswered:
            self._settle(unanswered)

    @contextmanager
    def reading(self) -> Iterator[PostgresConnection]:
        def begin(wire: Wire, gated: bool = True) -> None:
            wire.timeout_s = limits.LOCK_WAIT_S + limits.LATE_S
            wire.queue("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
            if gated:
                # Waits for a rebuild to end. Unlike a query, these take no snapshot.
                wire.queue(f"SET LOCAL lock_timeout = {limits.LOCK_WAIT_S * 1000}")
                wire.queue(f"LOCK TABLE {self._schema}.{journal.META.name} IN ACCESS SHARE MODE")
            self._queue_settings(wire, limits.LOCK_WAIT_S, idle_ms=0)
            try:
                wire.exchange()
            except (psycopg.errors.UndefinedTable, psycopg.errors.InvalidSchemaName):
                wire.reset()
                begin(wire, gated=False)
            wire.timeout_s = _READ_ANSWER_S

        with self._explained(), self._pool.lend(self._pool.readers, limits.LOCK_WAIT_S, begin) as wire:
            yield self._on(wire)

    async def fetch(self, sql: str, *params: Any) -> list[Row]:
        def read() -> list[Row]:
            with self._short_transaction() as db:
                return db.all(sql, *params)

        return await asyncio.to_thread(read)

    def watch(self, changed: Callable[[], None], stop: threading.Event) -> None:
        while not stop.is_set():
            if self._pool.behind_pooler:
                stop.wait(_POLL_WITHOUT_NOTIFY_S)
            else:
                with suppress(psycopg.Error), self._pool.connect() as raw:
                    raw.execute(f"LISTEN {self._schema}".encode())
                    while not stop.is_set():
                        # A notification can be lost, so its absence is a hint too.
                        changed()
                        list(raw.notifies(timeout=_POLL_S, stop_after=1))
                stop.wait(_POLL_S)
            changed()

    def scrub(self) -> bool:
        return scrub(self._short_transaction)

    def check(self) -> None:
        with self._short_transaction() as db:
            if scalar(db, "SHOW transaction_read_only") == "on":
                raise errors.read_only(self.location)

    def inspect(self, view: View, tables: Iterable[Table]) -> None:
        """The server looks after its own files, with data checksums and `pg_amcheck`."""

    def discard(self) -> None:
        if self._made_schema:
            with suppress(Refusal), self._short_transaction() as db:
                db.run("SELECT pg_advisory_xact_lock(?)", self._lock_id)
                # Another process may have made its board here meanwhile.
                if not journal.exists(db):
                    db.run(f"DROP SCHEMA {self._schema} CASCADE")
                    self._identity = None

    async def close(self) -> None:
        self._pool.close()

    @contextmanager
    def _locked(self, wait_s: float, bulk: bool = False, cached: bool = False) -> Iterator[Writing]:
        if self._identity is None:
            self._make_schema()
        found: list[Row] = []

        def begin(wire: Wire) -> None:
            wire.timeout_s = wait_s + limits.LATE_S
            wire.queue("BEGIN ISOLATION LEVEL READ COMMITTED")
            self._queue_settings(wire, wait_s, idle_ms=0 if bulk else _IDLE_IN_WRITE_MS)
            wire.queue(_WRITERS_PLANS)
            wire.queue("SELECT pg_advisory_xact_lock(?)", (self._lock_id,))
            if wait_s > limits.LOCK_WAIT_S:
                # From here on everyone waits with it, as when a frozen reader is in a rebuild's way.
                wire.queue(f"SET LOCAL lock_timeout = {limits.LOCK_WAIT_S * 1000}")
            with suppress(psycopg.errors.UndefinedTable):
                found[:] = wire.ask(_COMMITS_SINCE, (self._latest.number if self._latest else None,))
            wire.timeout_s = _BULK_ANSWER_S if bulk else _WRITE_ANSWER_S

        db = self._writer
        try:
            with self._explained(), self._pool.lend(self._pool.writer, wait_s, begin) as wire:
                if not found or found[0][0] != self._identity:
                    raise errors.replaced(self.location)
                latest = _Commit(*found[0][1:3])
                self._catch_up(found, cached)
                db.start(wire, bulk, self._caches if cached else None, found[0][4])
                yield db
                self._latest = self._commit(db, latest)
        except Refusal as refusal:
            if refusal.code == "busy" and not found:
                self._end_silent_holder()
            raise

    def _catch_up(self, commits: list[Row], cached: bool) -> None:
        """`commits` go from the latest back to this writer's own, if that is among the last few."""
        outdated = {name for row in commits[:-1] for name in row[3].split()}
        if not cached or commits[-1][1:3] != self._latest or _ANY_CACHE in outdated:
            self._caches.clear()
        elif len(commits) > 1:
            self._caches.forget(outdated)
        self._caches.outdated.clear()
        self._latest = None

    def _commit(self, db: Writing, latest: _Commit) -> _Commit:
        wire = db.wire
        if not db.has_written:
            return latest
        commit = _Commit(latest.number + 1, secrets.randbits(62) | 1 << 62)
        # This also fails an aborted transaction, whose COMMIT would roll back without a word.
        outdated = " ".join(db.caches.outdated) if db.caches else _ANY_CACHE
        wire.queue("INSERT INTO commits VALUES (?, ?, ?)", (*commit, outdated))
        if commit.number % _TRIM_EVERY == 0:
            wire.queue("DELETE FROM commits WHERE number <= ?", (commit.number - _KEPT_COMMITS,))
        before = wire.queued
        wire.queue("COMMIT")
        # Within the transaction, it would make all the server's boards take turns to commit.
        wire.queue(f"NOTIFY {self._schema}")
        try:
            wire.exchange()
        except psycopg.Error as error:
            if wire.done > before:
                return commit
            if wire.closed or wire.done == before:
                raise _Unanswered(commit, self._url.explain(error)) from error
            raise
        return commit

    def _settle(self, unanswered: _Unanswered) -> None:
        """Returns if the commit held. Once the lock can be had again, that can no longer change."""
        give_up_at = time.monotonic() + _SETTLE_S
        number, token = unanswered.commit
        while True:
            try:
                with self._locked(limits.SHORT_LOCK_WAIT_S) as db:
                    sql = "SELECT number, token FROM commits WHERE number >= ? ORDER BY number LIMIT 1"
                    row = db.one(sql, number)
                    # A commit of this one waits for the replicas, as the lost one may not have.
                    db.has_written = True
                break
            except (Refusal, _Unanswered):
                if time.monotonic() > give_up_at:
                    raise errors.outcome_unknown(unanswered.cause) from None
                time.sleep(0.1)
        if row is not None and row[0] != number:
            raise errors.outcome_unknown(unanswered.cause)
        if row != (number, token):
            raise self._unavailable(unanswered.cause)

    def _end_silent_holder(self) -> None:
        with suppress(Refusal), self._short_transaction() as db:
            if db.all(_END_SILENT_HOLDER, self._lock_id, _SILENT_HOLDER_S):
                log.warning("ended a connection that held the write lock of %s in silence", self.location)

    def _make_schema(self) -> None:
        wanted = (DatabaseArtifacts.TABLE, _COMMITS)
        with self._short_transaction() as db:
            if not {table.name for table in wanted} <= db.tables():
                # Not the write lock, which a long replay may hold.
                db.run("SELECT pg_advisory_xact_lock(?)", -self._lock_id)
                if not db.one("SELECT 1 FROM pg_namespace WHERE nspname = ?", self._schema):
                    db.run(f"CREATE SCHEMA {self._schema}")
                    self._made_schema = True
                present = db.tables()
                for table in wanted:
                    if table.name not in present:
                        db.create(table)
                db.run("INSERT INTO commits SELECT 0, 0, '' WHERE NOT EXISTS (SELECT 1 FROM commits)")
            identity = scalar(db, "SELECT tableoid FROM commits LIMIT 1")
        self._identity = identity

    def _queue_settings(self, wire: Wire, wait_s: float, idle_ms: int) -> None:
        wait_ms = max(1, int(wait_s * 1000))
        wire.replan_if_due()
        wire.queue(_SETTINGS, (self._schema, self._pool.synchronous_commit, str(wait_ms), str(idle_ms)))

    def _on(self, wire: Wire) -> PostgresConnection:
        db = PostgresConnection(self._clock, self._placement)
        db.wire = wire
        return db

    @contextmanager
    def _short_transaction(self) -> Iterator[PostgresConnection]:
        """A short transaction without the write lock. It changes nothing that the writer caches."""

        def begin(wire: Wire) -> None:
            wire.timeout_s = limits.LOCK_WAIT_S + limits.LATE_S
            wire.queue("BEGIN ISOLATION LEVEL READ COMMITTED")
            self._queue_settings(wire, limits.LOCK_WAIT_S, _IDLE_IN_WRITE_MS)
            wire.exchange()

        with self._explained(), self._pool.lend(self._pool.short, limits.LOCK_WAIT_S, begin) as wire:
            yield self._on(wire)
            wire.ask("COMMIT")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (psycopg.errors.LockNotAvailable, psycopg.errors.DeadlockDetected) as error:
            raise errors.busy(self.location) from error
        except Exhausted:
            raise Refusal(
                "busy",
                f"This process's connections to {self.location} are all in use.",
                remedy="Try again; if this lasts for reads, raise readers= in the URL.",
            ) from None
        except psycopg.errors.DiskFull as error:
            raise errors.disk_full(self.location) from error
        except psycopg.errors.ReadOnlySqlTransaction as error:
            raise errors.read_only(self.location) from error
        except psycopg.Error as error:
            if not is_failure(error):
                raise
            raise self._unavailable(self._url.explain(error)) from error

    def _unavailable(self, cause: str) -> Refusal:
        return Refusal(
            "unavailable",
            f"Cannot use PostgreSQL at {self.location} ({cause}).",
            remedy="Check the server and the URL, then try again.",
        )
