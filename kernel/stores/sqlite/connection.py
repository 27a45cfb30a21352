"""What the kernel and the projections do with a transaction, in SQLite's terms."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from tallyboard.kernel import journal, limits
from tallyboard.kernel.artifacts.router import Placement
from tallyboard.kernel.cache import Caches
from tallyboard.kernel.clock import Clock
from tallyboard.kernel.storage import END, Row, Table, View, named_indexes
from tallyboard.kernel.stores import errors
from tallyboard.kernel.stores.fulltext import NEEDS_VACUUM, Fts5
from tallyboard.kernel.stores.sqlite.errors import code, is_failure

_SCRUB_WAIT_MS = 2000
_CACHE_KIB = 2048
_BULK_CACHE_KIB = 16_384
# For every connection, since whichever closes last checkpoints. On macOS a plain fsync stops at the
# drive's cache.
DURABLE = "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA checkpoint_fullfsync = ON"
_WRITER_PRAGMAS = (
    "journal_mode = WAL",
    "secure_delete = ON",
    f"journal_size_limit = {16 * limits.MIB}",
    "temp_store = MEMORY",
)


class SqliteConnection:
    caches: Caches | None = None

    def __init__(self, raw: sqlite3.Connection, clock: Clock, artifacts: Placement | None = None) -> None:
        self.raw = raw
        # For statements that are run to their end, which can share a cursor.
        self._execute = raw.cursor().execute
        self._artifacts = artifacts
        self.wall_ms = clock

    def one(self, sql: str, *params: Any) -> Row | None:
        row: Row | None = self.raw.execute(sql, params).fetchone()
        return row

    def all(self, sql: str, *params: Any) -> list[Row]:
        return self._execute(sql, params).fetchall()

    def stream(self, sql: str, *params: Any) -> Iterator[Row]:
        return self.raw.execute(sql, params)

    def run(self, sql: str, *params: Any) -> None:
        self._execute(sql, params).fetchall()

    def many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        self.raw.executemany(sql, rows)

    def journal(self) -> tuple[View, int]:
        return self, END

    def excerpt(self, artifact: str, start: int, size: int) -> bytes:
        return self._artifacts.excerpt(self, artifact, start, size) if self._artifacts else b""

    def full_text(self, name: str) -> Fts5:
        return Fts5(self, name)

    def create_full_text(self, name: str) -> None:
        self.full_text(name).create()

    def is_failure(self, error: BaseException) -> bool:
        return is_failure(error)

    def contained(self) -> AbstractContextManager[None]:
        return nullcontext()

    def tables(self) -> set[str]:
        return {name for (name,) in self.all("SELECT name FROM sqlite_master WHERE type = 'table'")}

    def create(self, table: Table, *, append_only: bool = False) -> None:
        layout = "" if table.columns.startswith(f"{table.key} INTEGER") else " WITHOUT ROWID"
        self.run(f"CREATE TABLE {table.name} ({table.columns}, PRIMARY KEY ({table.key})){layout}")
        for called, index in named_indexes(table).items():
            self.run(f"CREATE INDEX {called} ON {table.name} {index}")
        # The last one is for INSERT OR REPLACE, which fires no delete trigger by default.
        replaces = f"WHEN NEW.{table.key} <= (SELECT max({table.key}) FROM {table.name})"
        for change, when in (("UPDATE", ""), ("DELETE", ""), ("INSERT", replaces)) if append_only else ():
            self.run(
                f"CREATE TRIGGER {table.name}_no_{change.lower()} BEFORE {change} ON {table.name} {when} "
                f"BEGIN SELECT RAISE(ABORT, 'the {table.name} is append-only'); END"
            )


class Writing(SqliteConnection):
    """The one connection that writes."""

    def __init__(self, raw: sqlite3.Connection, clock: Clock, artifacts: Placement) -> None:
        super().__init__(raw, clock, artifacts)
        for pragma in _WRITER_PRAGMAS:
            raw.execute(f"PRAGMA {pragma}")
        self._caches = Caches()
        self._version: list[Row] | None = None
        self._busy_timeout_ms: int | None = None

    def begin(self, bulk: bool, cached: bool, may_wait: bool) -> None:
        # Only a program that ignores our lock, such as the sqlite3 shell, can hold SQLite's now.
        self._wait_at_most(limits.LOCK_WAIT_S * 1000 if may_wait else 0)
        if bulk:
            # Savepoints are faster in memory, but a bulk change must not grow there.
            self.run("PRAGMA temp_store = FILE")
            self.run(f"PRAGMA cache_size = -{_BULK_CACHE_KIB}")
        self._execute("BEGIN IMMEDIATE")
        # It changes with the commits of every other connection.
        version = self._execute("PRAGMA data_version").fetchall()
        if version != self._version or not cached:
            self._version = version
            self._caches.clear()
        self.caches = self._caches if cached else None

    def commit(self) -> None:
        try:
            self._execute("COMMIT")
        except sqlite3.Error as error:
            # A failed write leaves no commit record. After a failed sync there may be one.
            if code(error) == sqlite3.SQLITE_IOERR and error.sqlite_errorcode != sqlite3.SQLITE_IOERR_WRITE:
                raise errors.outcome_unknown(error) from error
            raise
        except Exception as error:
            # From a signal's handler, which runs only once the commit has returned.
            raise errors.outcome_unknown(type(error).__name__) from error

    def end(self, bulk: bool, is_committed: bool) -> None:
        self.caches = None
        if not is_committed:
            self._caches.clear()
        if self.raw.in_transaction:
            self.raw.rollback()
        if bulk:
            self.run("PRAGMA temp_store = MEMORY")
            self.run(f"PRAGMA cache_size = -{_CACHE_KIB}")

    def scrub(self) -> bool:
        self._wait_at_most(limits.LOCK_WAIT_S * 1000)
        if journal.meta(self, NEEDS_VACUUM):
            self.run("PRAGMA temp_store = FILE")
            try:
                self.run("VACUUM")
            finally:
                self.run("PRAGMA temp_store = MEMORY")
            journal.set_meta(self, NEEDS_VACUUM, None)
        self._wait_at_most(_SCRUB_WAIT_MS)
        # A reader in the way is reported in the row, not as an error.
        return not self.all("PRAGMA wal_checkpoint(TRUNCATE)")[0][0]

    def _wait_at_most(self, timeout_ms: int) -> None:
        if timeout_ms != self._busy_timeout_ms:
            self.run(f"PRAGMA busy_timeout = {timeout_ms}")
            self._busy_timeout_ms = timeout_ms
