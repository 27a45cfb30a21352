"""A board in a folder, shared by any number of processes with no daemon."""

import asyncio
import os
import shutil
import sqlite3
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import aiosqlite

from tallyboard.kernel import disk, journal, limits, settings
from tallyboard.kernel.artifacts.local import LocalArtifacts
from tallyboard.kernel.artifacts.router import Placement
from tallyboard.kernel.clock import Clock, system_clock
from tallyboard.kernel.refusal import Refusal
from tallyboard.kernel.storage import Artifacts, Row, Table, View, no_board
from tallyboard.kernel.stores import errors
from tallyboard.kernel.stores.sqlite import integrity
from tallyboard.kernel.stores.sqlite.connection import DURABLE, SqliteConnection, Writing
from tallyboard.kernel.stores.sqlite.errors import Explained
from tallyboard.kernel.stores.sqlite.write_lock import FileLock

DATABASE = "board.db"

_POLL_S = 0.01
# Each poll wakes a core, so they grow further apart while nothing changes.
_POLL_GROWTH = 1.02
_QUIET_POLL_S = 0.05
_LOW_DISK_BYTES = limits.MIB
_KERNEL_TABLES = (journal.JOURNAL, journal.TEXTS, journal.META, *settings.PROJECTION.tables)


class SqliteStore:
    is_local = True

    def __init__(self, folder: Path, *, create: bool, clock: Clock | None = None) -> None:
        self.location = str(folder)
        self._placement = Placement(self, LocalArtifacts(folder / "artifacts"))
        self.artifacts: Artifacts = self._placement
        self._folder = folder
        self._path = folder / DATABASE
        self._clock = clock or system_clock
        self._explained = Explained(self.location)
        self._turn = threading.Lock()
        self._lock: FileLock | None = None
        self._writer: Writing | None = None
        self._readers: list[SqliteConnection] = []
        self._tail: asyncio.Task[aiosqlite.Connection] | None = None
        self._made_folder = self._made_file = self._is_closed = False
        with self._explained:
            try:
                self._path.stat()
            except FileNotFoundError:
                if not create:
                    raise no_board(self.location) from None
                self._make_files()
            self._inode = self._path.stat().st_ino

    @contextmanager
    def writing(
        self, wait_s: float, *, bulk: bool = False, cached: bool = False
    ) -> Iterator[SqliteConnection]:
        with self._explained:
            db, is_committed = self._take_lock(wait_s), False
            try:
                db.begin(bulk, cached, may_wait=wait_s > 0)
                yield db
                db.commit()
                is_committed = True
            finally:
                try:
                    db.end(bulk, is_committed)
                finally:
                    self._release_lock()

    @contextmanager
    def reading(self) -> Iterator[SqliteConnection]:
        with self._explained:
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
        with self._explained:
            # Shielded, because a connection that is opened and then forgotten hangs the exit.
            connection = await asyncio.shield(self._tail)
            return [tuple(row) for row in await connection.execute_fetchall(sql, params)]

    def watch(self, changed: Callable[[], None], stop: threading.Event) -> None:
        while not stop.is_set():
            with suppress(sqlite3.Error), closing(self._connect()) as raw:
                seen, pause_s = None, _POLL_S
                while not stop.is_set():
                    version = raw.execute("PRAGMA data_version").fetchone()
                    if version != seen:
                        seen, pause_s = version, _POLL_S
                        changed()
                    time.sleep(pause_s)
                    pause_s = min(pause_s * _POLL_GROWTH, _QUIET_POLL_S)
            stop.wait(1)

    def scrub(self) -> bool:
        with self._explained:
            db = self._take_lock(limits.LOCK_WAIT_S)
            try:
                return db.scrub()
            finally:
                self._release_lock()

    def check(self) -> None:
        with self._explained:
            self._require_same_file()
            if not (os.access(self._folder, os.W_OK) and os.access(self._path, os.W_OK)):
                raise errors.read_only(self.location)
            if shutil.disk_usage(self._folder).free < _LOW_DISK_BYTES:
                raise errors.disk_full(self.location)

    def inspect(self, view: View, tables: Iterable[Table]) -> None:
        integrity.inspect(view, tables, self.location)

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
        self._is_closed = True
        with suppress(IndexError):
            while True:
                self._readers.pop().raw.close()
        # A cancelled call may still be writing in its thread, and closing under it crashes the process.
        if self._turn.locked():
            await asyncio.to_thread(self._close_writer)
        else:
            self._close_writer()

    def _close_writer(self) -> None:
        with self._turn:
            if self._writer is not None:
                self._writer.raw.close()
            if self._lock is not None:
                self._lock.close()

    def _make_files(self) -> None:
        disk.make_folder(self._folder.parent)
        with suppress(FileExistsError):
            self._folder.mkdir(mode=0o700)
            self._made_folder = True
            (self._folder / ".gitignore").write_text("*\n")
        self._take_lock(limits.LOCK_WAIT_S, create=True)
        self._made_file = True
        self._release_lock()
        disk.sync_path(self._folder)
        disk.sync_path(self._folder.parent)

    def _uri(self, create: bool = False) -> str:
        uri = self._path.absolute().as_uri()
        if not os.access(self._folder, os.W_OK) and not self._path.with_name(f"{DATABASE}-wal").exists():
            # With no log and no way to make one, this is the only way to read a WAL database.
            return f"{uri}?immutable=1"
        return f"{uri}?mode={'rwc' if create else 'rw'}"

    def _connect(self, create: bool = False) -> sqlite3.Connection:
        raw = sqlite3.connect(
            self._uri(create),
            uri=True,
            timeout=limits.LOCK_WAIT_S,
            isolation_level=None,
            check_same_thread=False,
            cached_statements=512,
        )
        try:
            raw.executescript(DURABLE)
        except BaseException:
            raw.close()
            raise
        if create:
            # The folder may be one that anyone can enter. The log gets the same mode.
            with suppress(PermissionError):
                self._path.chmod(self._path.stat().st_mode & 0o770)
        return raw

    async def _connect_async(self) -> aiosqlite.Connection:
        return await aiosqlite.Connection(self._connect, iter_chunk_size=journal.BATCH)

    def _take_lock(self, wait_s: float, create: bool = False) -> Writing:
        """Before 3.51.3, SQLite can lose rows when a checkpoint races another connection's commit.

        The automatic checkpoint runs after SQLite's own lock is released, so ours outlasts COMMIT.
        """
        if not self._turn.acquire(timeout=wait_s):
            raise errors.busy(self.location)
        try:
            if self._is_closed:
                raise Refusal("unavailable", f"This process has closed the board at {self.location}.")
            if not create:
                self._require_same_file()
            self._lock = self._lock or FileLock(self._folder / "write.lock")
            if not self._lock.acquire(wait_s):
                raise errors.busy(self.location)
            if self._writer is None:
                self._writer = Writing(self._connect(create), self._clock, self._placement)
        except BaseException:
            self._release_lock()
            raise
        return self._writer

    def _release_lock(self) -> None:
        try:
            if self._lock is not None:
                self._lock.release()
        finally:
            self._turn.release()

    def _require_same_file(self) -> None:
        """Writes to a deleted file would be acknowledged and lost."""
        try:
            inode = os.stat(self._path).st_ino
        except FileNotFoundError:
            inode = None
        if inode != self._inode:
            raise errors.replaced(self.location)
