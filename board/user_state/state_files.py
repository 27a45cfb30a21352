"""What this user's processes remember about the board at a location, as files in the state folder."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import orjson

from tallyboard.board.user_state import files, folders

# Whoever has the lock longer is frozen, and must not hold up a command.
_LOCK_WAIT_S = 1


def key(location: str) -> str:
    return hashlib.sha256(os.fsencode(location)).hexdigest()[:24]


def stored(path: str | Path) -> str:
    """For JSON, since a folder's name need not be UTF-8."""
    return os.fsencode(path).decode("latin-1")


def as_path(text: object) -> str:
    """What `stored` was given."""
    return os.fsdecode(str(text).encode("latin-1", "replace"))


def _path(kind: str, location: str, within: Path | None) -> Path:
    return (within or folders.state()) / kind / f"{key(location)}.json"


def read(kind: str, location: str, within: Path | None = None) -> dict[str, Any]:
    """Empty if there is nothing, or only a garbled file. Raises OSError if it cannot be read."""
    with suppress(FileNotFoundError, orjson.JSONDecodeError):
        found = orjson.loads(_path(kind, location, within).read_bytes())
        if isinstance(found, dict):
            return found
    return {}


@contextmanager
def changing(kind: str, location: str, within: Path | None = None) -> Iterator[dict[str, Any]]:
    """One process at a time. What the block leaves in the dictionary is saved, whole or not at all."""
    path = _path(kind, location, within)
    path.parent.mkdir(mode=0o700, exist_ok=True)
    with open(path.with_suffix(".lock"), "ab", opener=files.owner_only) as lock:
        files.lock(lock, timeout_s=_LOCK_WAIT_S)
        record = read(kind, location, within)
        before = orjson.dumps(record)
        yield record
        if (after := orjson.dumps(record)) != before:
            with files.atomic_write(path) as file:
                file.write(after)
