"""Projections saved at some positions, to replay from. They hold no text, and any may be deleted."""

import os
import re
import sqlite3
import tempfile
import time
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

# Evenly spaced ones: at most this many, and no closer than this.
_GRID = 16
LEAST_GAP = 2048
# Others, kept where somebody last looked.
_RECENT = 4
_ABANDONED_S = 3600
_UNUSED_S = 30 * 86_400

_NAME = re.compile(r"([0-9a-f]{16})-([0-9]{1,16})-([0-9a-f]{64})\.db")


class Snapshot(NamedTuple):
    seq: int
    # Of the event at that position, and so of all before it.
    hash: bytes
    path: Path


def gap(head_seq: int) -> int:
    """A power of two, so that every second snapshot stays on the grid as the journal doubles."""
    return max(LEAST_GAP, 1 << (head_seq // _GRID).bit_length())


def drop_unused(beside: Path) -> None:
    """Other boards' snapshots. Nothing else would delete those of a board that has gone."""
    for folder in beside.parent.glob("*"):
        with suppress(OSError):
            if folder == beside or folder.is_symlink():
                continue
            paths = list(folder.iterdir())
            if all(path.stat().st_mtime < time.time() - _UNUSED_S for path in (folder, *paths)):
                for path in paths:
                    path.unlink()
                folder.rmdir()


class Snapshots:
    """Those of one board and one shape of projections. A folder that cannot be used only costs time."""

    def __init__(self, folder: Path | None, shape: str) -> None:
        self._folder = folder
        self._shape = shape

    def up_to(self, seq: int) -> list[Snapshot]:
        """Latest first."""
        found = [
            Snapshot(int(match[2]), bytes.fromhex(match[3]), path)
            for path in self._files()
            if (match := _NAME.fullmatch(path.name)) and match[1] == self._shape and int(match[2]) <= seq
        ]
        return sorted(found, reverse=True)

    def load(self, snapshot: Snapshot, into: sqlite3.Connection) -> bool:
        try:
            uri = f"{snapshot.path.absolute().as_uri()}?immutable=1&mode=ro"
            with closing(sqlite3.connect(uri, uri=True)) as saved:
                if saved.execute("PRAGMA user_version").fetchone()[0] != _size_mark(snapshot.path):
                    raise sqlite3.DatabaseError("cut short")
                saved.backup(into)
            os.utime(snapshot.path)
        except (sqlite3.Error, OSError):
            self.discard(snapshot)
            return False
        return True

    def discard(self, snapshot: Snapshot) -> None:
        with suppress(OSError):
            snapshot.path.unlink()

    def save(self, source: sqlite3.Connection, seq: int, event_hash: bytes, head_seq: int) -> None:
        if self._folder is None:
            return
        path = self._folder / f"{self._shape}-{seq}-{event_hash.hex()}.db"
        with suppress(sqlite3.Error, OSError):
            if path.exists():
                return
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            fd, partial = tempfile.mkstemp(".partial", dir=self._folder)
            try:
                with closing(sqlite3.connect(partial, isolation_level=None)) as target:
                    target.execute("PRAGMA journal_mode = OFF")
                    source.backup(target)
                    target.execute(f"PRAGMA user_version = {_size_mark(Path(partial))}")
                os.replace(partial, path)
            finally:
                os.close(fd)
                Path(partial).unlink(missing_ok=True)
            self._prune(gap(head_seq))

    def _prune(self, grid_gap: int) -> None:
        spare = []
        for path in self._files():
            match = _NAME.fullmatch(path.name)
            if match is None:
                if path.stat().st_mtime < time.time() - _ABANDONED_S:
                    path.unlink()
            elif match[1] != self._shape or int(match[2]) % grid_gap:
                spare.append((path.stat().st_mtime_ns, path))
        for _, path in sorted(spare)[:-_RECENT]:
            path.unlink(missing_ok=True)

    def _files(self) -> list[Path]:
        try:
            return list(self._folder.iterdir()) if self._folder else []
        except OSError:
            return []


def _size_mark(path: Path) -> int:
    """Kept in the file's header, since SQLite would read a file that was cut short as a smaller one."""
    return path.stat().st_size // 512 + 1
