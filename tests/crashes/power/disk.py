"""A disk that keeps only what it must when the power goes.

A file's data is safe once a sync of that file, which began after it was written, has ended. A name is safe
once its folder has been synced in the same way. Of all else, any part may be there: each name, change of
size and sector by itself. A rename is atomic. This allows more than real file systems do.
"""

import os
import random
import shutil
from pathlib import Path
from typing import NamedTuple

SECTOR_BYTES = 512
# Every file that is left is from before the machine started.
_LONG_AGO_S = 1_000_000_000
# The chances that a name, and that a sector, is there although it was never synced.
_LUCK = ((0, 0), (1, 0), (0, 1), (0.5, 0.5), (0.9, 0.9), (1, 0.5), (0.5, 1), (0.98, 0.98), (0.1, 0.1))


class Folder:
    pass


class File:
    def __init__(self, is_program):
        self.is_program = is_program


class Names(NamedTuple):
    # Each is a folder, a name in it, and what that names from now on.
    entries: list[tuple[Folder, str, File | Folder | None]]


class Write(NamedTuple):
    offset: int
    data: bytes


class Resize(NamedTuple):
    size: int


class Change(NamedTuple):
    at: int
    ended: int
    # What has to be synced for it to be safe.
    node: File | Folder
    what: Names | Write | Resize


class Sync(NamedTuple):
    began: int
    ended: int
    node: File | Folder
    path: str


def contents(path):
    """Each file's bytes, and None for each folder."""
    return {one: None if one.is_dir() else one.read_bytes() for one in Path(path).rglob("*")}


class Disk:
    """It starts from the folder as it is, all of it safe. A moment is a line of the trace."""

    def __init__(self, path):
        self.path = path
        self.first_names, self.first_data = {}, {}
        self.root = self._read(path)
        self.changes, self.syncs, self.said = [], [], []

    def _read(self, path):
        if path.is_dir():
            self.first_names[node := Folder()] = {one.name: self._read(one) for one in path.iterdir()}
        else:
            self.first_data[node := File(os.access(path, os.X_OK))] = path.read_bytes()
        return node

    def said_by(self, moment):
        """The whole lines."""
        return "".join(text for at, text in self.said if at < moment).split("\n")[:-1]

    def moment(self, seed):
        """Half of them are right after a sync or an acknowledgement, where a missing sync shows most."""
        chance = random.Random(f"moment {seed}")
        anywhere = [change.at for change in self.changes]
        after = ([sync.ended for sync in self.syncs], [at for at, _ in self.said], anywhere, anywhere)
        return chance.choice(chance.choice(after)) + 1

    def whole(self):
        """With nothing lost."""
        return self._left(float("inf"), (1, 1), random.Random(0), self.syncs)

    def cut(self, moment, seed, without=lambda sync: False):
        """Puts what a cut leaves in the folder's place. The syncs that `without` picks do nothing."""
        syncs = [sync for sync in self.syncs if not without(sync)]
        left = self._left(moment, _LUCK[seed % len(_LUCK)], random.Random(seed), syncs)
        shutil.rmtree(self.path)
        self.path.mkdir()
        for path, (node, data) in left.items():
            if data is None:
                path.mkdir()
            else:
                path.write_bytes(data)
                if node.is_program:
                    path.chmod(0o755)
        for path in left:
            os.utime(path, (_LONG_AGO_S, _LONG_AGO_S))

    def _left(self, moment, luck, chance, syncs):
        safe_before = {}
        for sync in syncs:
            if sync.ended < moment:
                safe_before[sync.node] = max(sync.began, safe_before.get(sync.node, -1))
        names = {folder: dict(entries) for folder, entries in self.first_names.items()}
        data = {file: bytearray(first) for file, first in self.first_data.items()}
        for at, ended, node, what in self.changes:
            if at >= moment:
                break
            of_name, of_sector = (1, 1) if ended < safe_before.get(node, -1) else luck
            if isinstance(what, Write):
                _write(data.setdefault(node, bytearray()), what, of_name, of_sector, chance)
            elif chance.random() >= of_name:
                continue
            elif isinstance(what, Resize):
                _resize(data.setdefault(node, bytearray()), what.size)
            else:
                for folder, name, named in what.entries:
                    names.setdefault(folder, {})[name] = named

        def walk(path, folder):
            for name, node in names.get(folder, {}).items():
                if isinstance(node, Folder):
                    yield path / name, (node, None)
                    yield from walk(path / name, node)
                elif node:
                    yield path / name, (node, bytes(data.get(node, b"")))

        return dict(walk(self.path, self.root))


def _resize(data, size):
    data[size:] = bytes(max(0, size - len(data)))


def _write(data, write, of_size, of_sector, chance):
    start, end = write.offset, write.offset + len(write.data)
    if of_sector == 1 and start <= len(data):
        data[start:end] = write.data
        return
    # The file may have grown although its data never came.
    if chance.random() < of_size / 2:
        _resize(data, max(len(data), end))
    for sector in range(start - start % SECTOR_BYTES, end, SECTOR_BYTES):
        if chance.random() < of_sector:
            first, last = max(start, sector), min(end, sector + SECTOR_BYTES)
            _resize(data, max(len(data), last))
            data[first:last] = write.data[first - start : last - start]
