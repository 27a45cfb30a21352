"""A board in a folder, shared by any number of processes with no daemon."""

import asyncio
import os
import shutil
import sqlite3
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import aiosqlite

from tallyboard.kernel import chain, journal, limits, settings
from tallyboard.kernel.artifacts.local import LocalArtifacts, sync_folder
from tallyboard.kernel.artifacts.placement import Placement
from tallyboard.kernel.clock import Clock, system_clock
from tallyboard.kernel.refusal import Refusal
from tallyboard.kernel.storage import Artifacts, Row, Table, View, no_board
from tallyboard.kernel.stores import faults, integrity
from tallyboard.kernel.stores.filelock import FileLock
from tallyboard.kernel.stores.fulltext import NEEDS_VACUUM, Fts5
from tallyboard.kernel.stores.memo import Memo, Statements

DATABASE = "board.db"

_POLL_S = 0.02
# Each poll wakes a core, so a board that has gone quiet is polled less often.
_QUIET_POLL_S = 0.05
_QUIET_AFTER_POLLS = 100
_SCRUB_WAIT_MS = 2000
_LOW_DISK_BYTES = limits.MIB
_CACHE_KIB = 2048
_BULK_CACHE_KIB = 16_384
_WRITER_PRAGMAS = (
    "journal_mode = WAL",
    "synchronous = FULL",
    # On macOS a plain fsync stops at the drive's cache.
    "fullfsync = ON",
    "secure_delete = ON",
    f"journal_size_limit = {16 * limits.MIB}",
)
_KERNEL_TABLES = (journal.JOURNAL, journal.TEXTS, journal.META, *settings.PROJECTION.tables)
_FAILURES = {
    sqlite3.SQLITE_BUSY,
    sqlite3.SQLITE_CANTOPEN,
    sqlite3.SQLITE_CORRUPT,
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_NOMEM,
    sqlite3.SQLITE_NOTADB,
    sqlite3.SQLITE_PERM,
    sqlite3.SQLITE_PROTOCOL,
    sqlite3.SQLITE_READONLY,
}


def _code(error: BaseException) -> int:
    # Python's own error, which has no code. Only UTF-8 is ever written.
    if isinstance(error, sqlite3.OperationalError) and str(error).startswith("Could not decode to UTF-8"):
        return sqlite3.SQLITE_CORRUPT
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


class SqliteConnection(Statements):
    def __init__(self, raw: sqlite3.Connection, clock: Clock, artifacts: Placement | None = None) -> None:
        self.raw = raw
        self._artifacts = artifacts
        self.wall_ms = clock

    def one(self, sql: str, *params: Any) -> Row | None:
        row: Row | None = self.raw.execute(sql, params).fetchone()
        return row

    def all(self, sql: str, *params: Any) -> list[Row]:
        return self.raw.execute(sql, params).fetchall()

    def stream(self, sql: str, *params: Any) -> Iterator[Row]:
        return self.raw.execute(sql, params)

    def run(self, sql: str, *params: Any) -> None:
        self.raw.execute(sql, params)

    def many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        self.raw.executemany(sql, rows)

    def excerpt(self, artifact: str, start: int, size: int) -> bytes:
        return self._artifacts.excerpt(self, artifact, start, size) if self._artifacts else b""

    def full_text(self, name: str) -> Fts5:
        return Fts5(self, name)

    def create_full_text(self, name: str) -> None:
        self.full_text(name).create()

    def tables(self) -> set[str]:
        return {name for (name,) in self.all("SELECT name FROM sqlite_master WHERE type = 'table'")}

    def create(self, table: Table, *, append_only: bool = False) -> None:
        layout = "" if table.columns.startswith(f"{table.key} INTEGER") else " WITHOUT ROWID"
        self.run(f"CREATE TABLE {table.name} ({table.columns}, PRIMARY KEY ({table.key})){layout}")
        for number, index in enumerate(table.indexes):
            self.run(f"CREATE INDEX {table.name}_{number} ON {table.name} {index}")
        # The last one is for INSERT OR REPLACE, which fires no delete trigger by default.
        replaces = f"WHEN NEW.{table.key} <= (SELECT max({table.key}) FROM {table.name})"
        for change, when in (("UPDATE", ""), ("DELETE", ""), ("INSERT", replaces)) if append_only else ():
            self.run(
                f"CREATE TRIGGER {table.name}_no_{change.lower()} BEFORE {change} ON {table.name} {when} "
                f"BEGIN SELECT RAISE(ABORT, 'the {table.name} is append-only'); END"
            )


class _Writing(Memo, SqliteConnection):
    """The one connection that writes."""

    def __init__(self, raw: sqlite3.Connection, clock: Clock, artifacts: Placement) -> None:
        super().__init__(raw, clock, artifacts)
        self.start_memo()
        self._version = None

    def begin(self) -> None:
        self.raw.execute("BEGIN IMMEDIATE")
        # It changes with the commits of every other connection.
        version = self.raw.execute("PRAGMA data_version").fetchone()
        if version != self._version:
            self._version = version
            self.forget()


class SqliteStore:
    is_local = True

    def __init__(self, folder: Path, *, create: bool, clock: Clock | None = None) -> None:
        self.location = str(folder)
        self._placement = Placement(self, LocalArtifacts(folder / "artifacts"))
        self.artifacts: Artifacts = self._placement
        self._folder = folder
        self._path = folder / DATABASE
        self._clock = clock or system_clock
        self._turn = threading.Lock()
        self._lock: FileLock | None = None
        self._writer: _Writing | None = None
        self._readers: list[SqliteConnection] = []
        self._tail: asyncio.Task[aiosqlite.Connection] | None = None
        self._made_folder = self._made_file = False
        with self._explained():
            try:
                self._path.stat()
            except FileNotFoundError:
                if not create:
                    raise no_board(self.location) from None
                self._make_files()
            self._inode = self._path.stat().st_ino

    @contextmanager
    def writing(self, wait_s: float, *, bulk: bool = False) -> Iterator[SqliteConnection]:
        with self._explained(), self._locked(wait_s) as db:
            if bulk:
                # Savepoints are faster in memory, but a bulk change must not grow there.
                db.run("PRAGMA temp_store = FILE")
                db.run(f"PRAGMA cache_size = -{_BULK_CACHE_KIB}")
            try:
                db.begin()
                yield db
                self._commit(db)
            except BaseException:
                db.forget()
                raise
            finally:
                if db.raw.in_transaction:
                    db.raw.rollback()
                if bulk:
                    db.run("PRAGMA temp_store = MEMORY")
                    db.run(f"PRAGMA cache_size = -{_CACHE_KIB}")

    @contextmanager
    def reading(self) -> Iterator[SqliteConnection]:
        with self._explained():
            try:
                view = self._readers.pop()
            except IndexError:
                view = SqliteConnection(self._connect(), self._clock, self._placement)
                view.run("PRAGMA query_only = ON")
            try:
                view.run("BEGIN")
                yield view
            except sqlite3.OperationalError as error:
                # Otherwise the statement is at fault.
                if str(error).startswith(("no such column", "no such table")):
                    integrity.require_columns(view, _KERNEL_TABLES, self.location)
                raise
            finally:
                view.raw.rollback()
                self._readers.append(view)

    async def fetch(self, sql: str, *params: Any) -> list[Row]:
        if self._tail is None:
            self._tail = asyncio.create_task(self._connect_async())
        with self._explained():
            # Shielded, because a connection that is opened and then forgotten hangs the exit.
            connection = await asyncio.shield(self._tail)
            return [tuple(row) for row in await connection.execute_fetchall(sql, params)]

    def watch(self, changed: Callable[[], None], stop: threading.Event) -> None:
        while not stop.is_set():
            with suppress(sqlite3.Error), closing(self._connect()) as raw:
                seen, unchanged = None, 0
                while not stop.is_set():
                    version = raw.execute("PRAGMA data_version").fetchone()
                    unchanged += 1
                    if version != seen:
                        seen, unchanged = version, 0
                        changed()
                    time.sleep(_POLL_S if unchanged < _QUIET_AFTER_POLLS else _QUIET_POLL_S)
            stop.wait(1)

    def scrub(self) -> bool:
        with self._explained(), self._locked(limits.LOCK_WAIT_S) as db:
            db.forget()
            if journal.note(db, NEEDS_VACUUM):
                db.run("PRAGMA temp_store = FILE")
                try:
                    db.run("VACUUM")
                finally:
                    db.run("PRAGMA temp_store = MEMORY")
                journal.set_note(db, NEEDS_VACUUM, None)
            db.run(f"PRAGMA busy_timeout = {_SCRUB_WAIT_MS}")
            try:
                # A reader in the way is reported in the row, not as an error.
                return not db.all("PRAGMA wal_checkpoint(TRUNCATE)")[0][0]
            finally:
                db.run(f"PRAGMA busy_timeout = {limits.LOCK_WAIT_S * 1000}")

    def check(self) -> None:
        with self._explained():
            self._require_same_file()
            if not (os.access(self._folder, os.W_OK) and os.access(self._path, os.W_OK)):
                raise faults.read_only(self.location)
            if shutil.disk_usage(self._folder).free < _LOW_DISK_BYTES:
                raise faults.disk_full(self.location)

    def inspect(self, view: View, tables: Iterable[Table]) -> None:
        integrity.inspect(view, tables, self.location)

    def is_failure(self, error: BaseException) -> bool:
        return isinstance(error, sqlite3.Error) and _code(error) in _FAILURES

    def discard(self) -> None:
        if self._made_folder:
            shutil.rmtree(self._folder, ignore_errors=True)
        elif self._made_file:
            for name in (DATABASE, f"{DATABASE}-wal", f"{DATABASE}-shm", "write.lock", "write.gate"):
                (self._folder / name).unlink(missing_ok=True)
            with suppress(OSError):
                (self._folder / "artifacts").rmdir()

    async def close(self) -> None:
        if self._tail is not None:
            with suppress(sqlite3.Error):
                await (await self._tail).close()
        for connection in (*self._readers, self._writer):
            if connection is not None:
                connection.raw.close()
        if self._lock is not None:
            self._lock.close()

    def _make_files(self) -> None:
        self._folder.parent.mkdir(parents=True, exist_ok=True)
        with suppress(FileExistsError):
            self._folder.mkdir(mode=0o700)
            self._made_folder = True
            (self._folder / ".gitignore").write_text("*\n")
        with self._locked(limits.LOCK_WAIT_S, create=True):
            self._made_file = True
        sync_folder(self._folder)
        sync_folder(self._folder.parent)

    def _uri(self, create: bool = False) -> str:
        uri = self._path.absolute().as_uri()
        if not os.access(self._folder, os.W_OK) and not self._path.with_name(f"{DATABASE}-wal").exists():
            # With no log and no way to make one, this is the only way to read a WAL database.
            return f"{uri}?immutable=1"
        return f"{uri}?mode={'rwc' if create else 'rw'}"

    def _connect(self, create: bool = False) -> sqlite3.Connection:
        return sqlite3.connect(
            self._uri(create),
            uri=True,
            timeout=limits.LOCK_WAIT_S,
            isolation_level=None,
            check_same_thread=False,
            cached_statements=512,
        )

    async def _connect_async(self) -> aiosqlite.Connection:
        return await aiosqlite.connect(self._uri(), uri=True, timeout=limits.LOCK_WAIT_S)

    @contextmanager
    def _locked(self, wait_s: float, create: bool = False) -> Iterator[_Writing]:
        """Before 3.51.3, SQLite can lose rows when a checkpoint races another connection's commit.

        The automatic checkpoint runs after SQLite's own lock is released, so ours outlasts COMMIT.
        """
        if not self._turn.acquire(timeout=wait_s):
            raise faults.busy(self.location)
        try:
            if not create:
                self._require_same_file()
            self._lock = self._lock or FileLock(self._folder / "write.lock")
            if not self._lock.acquire(wait_s):
                raise faults.busy(self.location)
            try:
                if self._writer is None:
                    raw = self._connect(create)
                    for pragma in (*_WRITER_PRAGMAS, "temp_store = MEMORY"):
                        raw.execute(f"PRAGMA {pragma}")
                    self._writer = _Writing(raw, self._clock, self._placement)
                yield self._writer
            finally:
                self._lock.release()
        finally:
            self._turn.release()

    def _require_same_file(self) -> None:
        """Writes to a deleted file would be acknowledged and lost."""
        with suppress(FileNotFoundError):
            if os.stat(self._path).st_ino == self._inode:
                return
        raise faults.replaced(self.location)

    def _commit(self, db: SqliteConnection) -> None:
        try:
            db.raw.execute("COMMIT")
        except sqlite3.Error as error:
            # A failed write leaves no commit record. After a failed sync there may be one.
            if _code(error) == sqlite3.SQLITE_IOERR and error.sqlite_errorcode != sqlite3.SQLITE_IOERR_WRITE:
                raise faults.outcome_unknown(error) from error
            raise

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except BrokenPipeError:
            raise
        except OSError as error:
            raise faults.from_os(error, self.location) from error
        except UnicodeDecodeError as error:
            # SQLite's complaint quotes the damaged bytes, and Python fails to make an error of it.
            if not error.object.startswith(b"malformed database schema"):
                raise
            raise chain.damaged(f"The database at {self.location} has a malformed schema") from error
        except sqlite3.Error as error:
            if not self.is_failure(error):
                raise
            raise self._refusal(error) from error

    def _refusal(self, error: sqlite3.Error) -> Refusal:
        code = _code(error)
        if code == sqlite3.SQLITE_BUSY:
            return faults.busy(self.location)
        if code == sqlite3.SQLITE_FULL:
            return faults.disk_full(self.location)
        if code in (sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_PERM):
            return faults.read_only(self.location)
        if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            # Python's own error goes on to quote the stored text.
            cause = str(error).partition(" with text ")[0]
            return chain.damaged(f"The database at {self.location} is damaged ({cause})")
        return Refusal(
            "unavailable",
            f"The disk that holds {self.location} failed ({error}), and nothing was written. "
            "It may be full: free some space, then try again.",
        )
