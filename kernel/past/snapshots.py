"""Projections saved at evenly spaced positions, to replay from. They hold no text, and any may be deleted.

Each is made by a replay, never from the live tables, so it shows only what the journal says. It holds the
pages that differ from those of its base: the one whose position is its own without the lowest set bit.
So a load reads few files, and no snapshot needs those that go when the spacing doubles.
"""

import re
import sqlite3
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

from tallyboard.kernel import journal
from tallyboard.kernel.past import cache, pages
from tallyboard.kernel.storage import Store

# For each shape at most this many, and no closer than this.
_GRID = 64
LEAST_GAP = 2048
# For all of a board's snapshots together. The smallest event takes over 300 in the journal.
_BYTES_PER_EVENT = 256

_NAME = re.compile(r"([0-9a-f]{16})-([1-9][0-9]{0,15})\.snapshot")


class _File(NamedTuple):
    shape: str
    seq: int
    path: Path


def gap(head_seq: int) -> int:
    """A power of two, so that every second snapshot stays on the grid as the journal doubles."""
    return max(LEAST_GAP, 1 << (head_seq // _GRID).bit_length())


def _lowest_bit(seq: int) -> int:
    return seq & -seq


class Snapshots:
    """Those of one board and one shape of projections. A folder that cannot be used only costs time.

    Where room is short, those of the board's `present_shape` are kept before all others.
    """

    def __init__(self, store: Store, folder: Path | None, shape: str, present_shape: str) -> None:
        self._store = store
        self._folder = folder
        self._shape = shape
        self._present_shape = present_shape

    def latest(self, seq: int) -> int:
        """The position of the last one up to `seq`, or 0. It may yet fail to load."""
        return max(
            (one.seq for one in self._files() if one.shape == self._shape and one.seq <= seq), default=0
        )

    def has(self, seq: int) -> bool:
        return bool(self._digests(seq))

    def load(self, seq: int, event_hash: bytes, into: sqlite3.Connection) -> bool:
        bases = [seq]
        while base := bases[-1] - _lowest_bit(bases[-1]):
            bases.append(base)
        paths = [*map(self._path, bases)]
        try:
            with cache.temporary(paths[0].parent) as database:
                pages.assemble(paths, self._label(event_hash), database)
                uri = f"{database.absolute().as_uri()}?immutable=1&mode=ro"
                with closing(sqlite3.connect(uri, uri=True)) as saved:
                    saved.backup(into)
            return True
        except pages.Unusable as unusable:
            self._discard(bases[paths.index(unusable.path)])
        except (sqlite3.Error, OSError):
            pass
        return False

    def save(self, source: sqlite3.Connection, seq: int, event_hash: bytes) -> None:
        if self._folder is None or self.has(seq):
            return
        with suppress(sqlite3.Error, OSError):
            with cache.temporary(self._folder) as database, cache.temporary(self._folder) as packed:
                with closing(sqlite3.connect(database, isolation_level=None)) as target:
                    target.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF")
                    source.backup(target)
                pages.write(database, self._label(event_hash), self._digests(seq - _lowest_bit(seq)), packed)
                packed.replace(self._path(seq))
            self._prune()

    def _path(self, seq: int) -> Path:
        return Path(self._folder or "", f"{self._shape}-{seq}.snapshot")

    def _label(self, event_hash: bytes) -> str:
        """An event's hash stands for the whole journal up to it."""
        return f"{self._shape} {event_hash.hex()}"

    def _digests(self, seq: int) -> list[bytes]:
        with self._store.reading() as view:
            event_hash = journal.hash_at(view, seq)
        with suppress(pages.Unusable):
            if self._folder and event_hash:
                return pages.digests(self._path(seq), self._label(event_hash))
        return []

    def _discard(self, seq: int) -> None:
        """With those that are based on it."""
        for one in self._files():
            if one.shape == self._shape and seq <= one.seq < seq + _lowest_bit(seq):
                with suppress(OSError):
                    one.path.unlink()

    def _prune(self) -> None:
        def worth(one: _File) -> tuple[bool, bool, int, int]:
            return one.shape == self._present_shape, one.shape == self._shape, _lowest_bit(one.seq), one.seq

        with self._store.reading() as view:
            head_seq = journal.head(view).seq
        room = head_seq * _BYTES_PER_EVENT
        for one in sorted(self._files(), key=worth, reverse=True):
            # Another process may be pruning too.
            with suppress(FileNotFoundError):
                is_on_grid = one.seq <= head_seq and one.seq % gap(head_seq) == 0
                room -= one.path.stat().st_size if is_on_grid else 0
                if room < 0 or not is_on_grid:
                    one.path.unlink()

    def _files(self) -> list[_File]:
        try:
            paths = list(self._folder.iterdir()) if self._folder else []
        except OSError:
            return []
        return [
            _File(match[1], int(match[2]), path) for path in paths if (match := _NAME.fullmatch(path.name))
        ]
