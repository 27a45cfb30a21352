"""What this user's processes remember about the board at a location, as files in the state folder."""

import fcntl
import hashlib
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import orjson

from tallyboard.board.user_state import folders

# Whoever has the lock longer is frozen, and must not hold up a command.
_LOCK_WAIT_S = 1
_LOCK_POLL_S = 0.005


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
    with open(path.with_suffix(".lock"), "ab", opener=owner_only) as lock:
        _take(lock.fileno())
        record = read(kind, location, within)
        before = orjson.dumps(record)
        yield record
        if (after := orjson.dumps(record)) != before:
            with open(path.with_suffix(".new"), "wb", opener=owner_only) as file:
                file.write(after)
                file.flush()
                os.fsync(file.fileno())
            os.replace(file.name, path)


def owner_only(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def _take(fd: int) -> None:
    give_up_at = time.monotonic() + _LOCK_WAIT_S
    while True:
        try:
            return fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            if time.monotonic() > give_up_at:
                raise
            time.sleep(_LOCK_POLL_S)
