"""A board in one schema of a PostgreSQL database. `?board=NAME` in the URL picks the schema."""

import asyncio
import hashlib
import itertools
import re
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from typing import Any

import psycopg
from psycopg import errors
from psycopg.pq import TransactionStatus

from tallyboard.kernel import erasure
from tallyboard.kernel.artifacts.database import DatabaseArtifacts
from tallyboard.kernel.artifacts.placement import Placement
from tallyboard.kernel.clock import Clock
from tallyboard.kernel.refusal import Refusal
from tallyboard.kernel.storage import Artifacts, Row, Table, View
from tallyboard.kernel.stores import faults
from tallyboard.kernel.stores.fulltext import TextSearch
from tallyboard.kernel.stores.postgres_url import PostgresUrl

_TYPES = {"INTEGER": "BIGINT", "BLOB": "BYTEA", "TEXT": 'TEXT COLLATE "C"'}
# A frozen process loses the lock after this long, before those who wait for it give up.
_IDLE_IN_WRITE_MS = 8000
_POLL_S = 1.0
_CONNECT_S = 10
_SCRUB_WAIT_S = 2
# VACUUM keeps every row that a transaction from before the erasure could still see.
_SEES_ERASED_ROWS = """
    SELECT 1 FROM pg_stat_activity a, meta m
    WHERE m.name = ? AND a.datname = current_database()
    AND greatest(age(a.backend_xmin), age(a.backend_xid)) >= age(m.xmin)"""

_cursor_numbers = itertools.count()


@lru_cache(maxsize=1024)
def _translate(sql: str) -> bytes:
    return sql.replace(" AS BLOB)", " AS BYTEA)").replace("%", "%%").replace("?", "%s").encode()


class PostgresConnection:
    def __init__(self, raw: psycopg.Connection[Row], clock: Clock | None, artifacts: Placement) -> None:
        self.raw = raw
        self._artifacts = artifacts
        self.changed = False
        self._clock = clock

    def one(self, sql: str, *params: Any) -> Row | None:
        return self.raw.execute(_translate(sql), params).fetchone()

    def all(self, sql: str, *params: Any) -> list[Row]:
        return self.raw.execute(_translate(sql), params).fetchall()

    def stream(self, sql: str, *params: Any) -> Iterator[Row]:
        with self.raw.cursor(f"stream_{next(_cursor_numbers)}") as cursor:
            yield from cursor.execute(_translate(sql), params)

    def run(self, sql: str, *params: Any) -> None:
        self.changed |= sql.startswith("INSERT INTO journal")
        self.raw.execute(_translate(sql), params)

    def many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        self.raw.cursor().executemany(_translate(sql), rows)

    def script(self, sql: str) -> None:
        """Several statements in one round trip."""
        self.raw.execute(sql.encode(), prepare=False)

    def wall_ms(self) -> int:
        if self._clock:
            return self._clock()
        return int(self.all("SELECT floor(extract(epoch FROM clock_timestamp()) * 1000)")[0][0])

    def excerpt(self, artifact: str, start: int, size: int) -> bytes:
        return self._artifacts.excerpt(self, artifact, start, size)

    def full_text(self, name: str) -> TextSearch:
        return TextSearch(self, name)

    def create_full_text(self, name: str) -> None:
        self.full_text(name).create()

    def tables(self) -> set[str]:
        sql = "SELECT tablename FROM pg_tables WHERE schemaname = current_setting('search_path')"
        return {name for (name,) in self.all(sql)}

    def create(self, table: Table, *, append_only: bool = False) -> None:
        columns = re.sub(r"\b(INTEGER|BLOB|TEXT)\b", lambda match: _TYPES[match[0]], table.columns)
        name = table.name
        statements = [f"CREATE TABLE {name} ({columns}, PRIMARY KEY ({table.key}))"]
        statements += [f"CREATE INDEX {name}_{n} ON {name} {index}" for n, index in enumerate(table.indexes)]
        # The planner's statistics would keep samples of text after it is erased.
        blobs = re.findall(r"(\w+) BLOB", table.columns)
        statements += [f"ALTER TABLE {name} ALTER {column} SET STATISTICS 0" for column in blobs]
        if append_only:
            statements += [
                f"CREATE OR REPLACE FUNCTION {name}_refuse() RETURNS trigger LANGUAGE plpgsql "
                f"AS $$ BEGIN RAISE EXCEPTION 'the {name} is append-only'; END $$",
                f"CREATE TRIGGER {name}_append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON {name} "
                f"EXECUTE FUNCTION {name}_refuse()",
            ]
        self.script(";".join(statements))


class PostgresStore:
    def __init__(self, url: str, *, clock: Clock | None = None) -> None:
        self._url = PostgresUrl.parse(url)
        name, self.location = self._url.board, self._url.shown
        self._placement = Placement(self, DatabaseArtifacts(self._transaction))
        self.artifacts: Artifacts = self._placement
        self._schema = f"tallyboard_{name}" if name else "tallyboard"
        # An advisory lock rather than a row's, so that it also covers making the board.
        self._lock_id = int.from_bytes(hashlib.sha256(self._schema.encode()).digest()[:7])
        self._clock = clock
        self._idle: list[PostgresConnection] = []
        self._schema_known = self._made_schema = False

    @contextmanager
    def writing(self, wait_s: float, *, bulk: bool = False) -> Iterator[PostgresConnection]:
        self._make_schema()
        begin = (
            f"BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL lock_timeout = {max(1, int(wait_s * 1000))};"
            f"SET LOCAL idle_in_transaction_session_timeout = {0 if bulk else _IDLE_IN_WRITE_MS};"
            f"SELECT pg_advisory_xact_lock({self._lock_id})"
        )
        with self._transaction(begin) as db:
            db.changed = False
            yield db
            try:
                db.script(f"NOTIFY {self._schema}; COMMIT" if db.changed else "COMMIT")
            except psycopg.OperationalError as error:
                raise faults.outcome_unknown(self._url.explain(error)) from error

    @contextmanager
    def reading(self) -> Iterator[PostgresConnection]:
        with self._transaction("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY") as view:
            yield view

    async def fetch(self, sql: str, *params: Any) -> list[Row]:
        def read() -> list[Row]:
            with self.reading() as view:
                return view.all(sql, *params)

        return await asyncio.to_thread(read)

    def watch(self, changed: Callable[[], None], stop: threading.Event) -> None:
        while not stop.is_set():
            with suppress(psycopg.Error), self._connect() as raw:
                raw.execute(f"LISTEN {self._schema}".encode())
                while not stop.is_set():
                    # A notification can be lost, so its absence is a hint too.
                    changed()
                    list(raw.notifies(timeout=_POLL_S, stop_after=1))
            stop.wait(_POLL_S)

    def scrub(self) -> bool:
        """Rewrites the tables that held the text. PostgreSQL's own log and backups are out of reach."""
        with self._transaction("SELECT 1") as db:
            tables = ", ".join(("texts", DatabaseArtifacts.TABLE.name, *TextSearch.names(db)))
            give_up_at = time.monotonic() + _SCRUB_WAIT_S
            while db.one(_SEES_ERASED_ROWS, erasure.PENDING):
                if time.monotonic() > give_up_at:
                    return False
                time.sleep(0.05)
            db.script(f"SET lock_timeout = {_SCRUB_WAIT_S * 1000}")
            try:
                db.script(f"VACUUM FULL {tables}")
            except errors.LockNotAvailable:
                return False
            finally:
                db.script("RESET lock_timeout")
        return True

    def check(self) -> None:
        with self._transaction("BEGIN") as db:
            if db.all("SHOW transaction_read_only")[0][0] == "on":
                raise faults.read_only(self.location)

    def inspect(self, view: View) -> None:
        """The server looks after its own files, with data checksums and `pg_amcheck`."""

    def is_failure(self, error: BaseException) -> bool:
        # Class 54 is one statement over a limit, although psycopg counts it as operational.
        return not (getattr(error, "sqlstate", None) or "").startswith("54") and isinstance(
            error,
            psycopg.OperationalError
            | psycopg.InterfaceError
            | errors.IdleInTransactionSessionTimeout
            | errors.InsufficientPrivilege
            | errors.ReadOnlySqlTransaction,
        )

    def discard(self) -> None:
        if self._made_schema:
            with suppress(Refusal), self._transaction("SELECT 1") as db:
                db.script(f"DROP SCHEMA {self._schema} CASCADE")

    async def close(self) -> None:
        while self._idle:
            self._idle.pop().raw.close()

    def _make_schema(self) -> None:
        if self._schema_known:
            return
        with self._transaction("BEGIN") as db:
            if not db.one("SELECT 1 FROM pg_namespace WHERE nspname = ?", self._schema):
                # Another process may get there first.
                with suppress(errors.UniqueViolation, errors.DuplicateSchema):
                    db.script(f"CREATE SCHEMA {self._schema}")
                    db.create(DatabaseArtifacts.TABLE)
                    db.script("COMMIT")
                    self._made_schema = True
            elif DatabaseArtifacts.TABLE.name not in db.tables():
                db.create(DatabaseArtifacts.TABLE)
                db.script("COMMIT")
        self._schema_known = True

    def _connect(self) -> psycopg.Connection[Row]:
        raw = psycopg.connect(
            self._url.for_libpq, autocommit=True, connect_timeout=_CONNECT_S, client_encoding="utf8"
        )
        raw.execute(f"SET search_path = {self._schema}; SET synchronous_commit = on".encode())
        return raw

    def _begin(self, begin: str) -> PostgresConnection:
        while True:
            try:
                db, fresh = self._idle.pop(), False
            except IndexError:
                db, fresh = PostgresConnection(self._connect(), self._clock, self._placement), True
            try:
                db.script(begin)
            except psycopg.Error:
                # An idle connection may have died with a restart of the server.
                broken = db.raw.broken
                self._put_back(db)
                if fresh or not broken:
                    raise
            else:
                return db

    def _put_back(self, db: PostgresConnection) -> None:
        try:
            if db.raw.info.transaction_status != TransactionStatus.IDLE:
                db.script("ROLLBACK")
            self._idle.append(db)
        except psycopg.Error:
            db.raw.close()

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[PostgresConnection]:
        """Whatever the block has not committed is rolled back."""
        db = None
        try:
            db = self._begin(begin)
            yield db
        except errors.LockNotAvailable as error:
            raise faults.busy(self.location) from error
        except errors.DiskFull as error:
            raise faults.disk_full(self.location) from error
        except psycopg.Error as error:
            if db is not None and not self.is_failure(error):
                raise
            raise Refusal(
                "unavailable",
                f"Cannot use PostgreSQL at {self.location} ({self._url.explain(error)}), "
                "and nothing was written. Check the server and the URL, then try again.",
            ) from error
        finally:
            if db is not None:
                self._put_back(db)
