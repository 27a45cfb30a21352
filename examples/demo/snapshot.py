"""A bounded copy of a folder's files, so that edits made meanwhile cannot change the right answer."""

import os
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

MOST_FILES = 300
_FILE_BYTES = 1024 * 1024
_DEPTH = 6
_ENTRIES = 20_000
_GENERATED = ("__pycache__", "node_modules")


class Snapshot(NamedTuple):
    folder: Path
    # By relative path, as read from the original.
    contents: dict[Path, bytes]
    skipped: int


def take(source: Path, folder: Path) -> Snapshot:
    contents: dict[Path, bytes] = {}
    skipped = 0
    for path in _files(source, avoid=folder.parent):
        name = path.relative_to(source)
        try:
            content = _read(path)
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
        except OSError:
            skipped += 1
            continue
        contents[name] = content
        if len(contents) == MOST_FILES:
            break
    return Snapshot(folder, contents, skipped)


def _files(source: Path, avoid: Path) -> Iterator[Path]:
    """Regular files that are not hidden, the shallowest first. Links are not followed."""
    waiting, left = deque([(source, 0)]), _ENTRIES
    while waiting and left:
        folder, depth = waiting.popleft()
        with suppress(OSError), os.scandir(folder) as found:
            entries = sorted(islice(found, left), key=lambda entry: entry.name)
            left -= len(entries)
            for entry in entries:
                path = Path(entry)
                if entry.name.startswith(".") or entry.name in _GENERATED or path == avoid:
                    continue
                if entry.is_file(follow_symlinks=False):
                    yield path
                elif entry.is_dir(follow_symlinks=False) and depth < _DEPTH:
                    waiting.append((path, depth + 1))


def _read(path: Path) -> bytes:
    # Some files that look regular would wait for data for ever.
    with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
        content = file.read(_FILE_BYTES + 1)
    if content is None or len(content) > _FILE_BYTES:
        raise OSError("too large, or not ready")
    return content
