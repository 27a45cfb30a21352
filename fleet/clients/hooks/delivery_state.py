"""What has been delivered, and to whom. No decision of the board reads it, so it is kept by the sockets."""

import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any

from tallyboard.board.user_state import files
from tallyboard.fleet.clients.hooks import socket_client

_SUFFIX = ".marks"
_KEPT_S = 30 * 86400


def _path(key: tuple[str, ...]) -> str:
    return os.path.join(socket_client.folder(), socket_client.short_hash(*key) + _SUFFIX)


def _load(file: IO[str]) -> dict[str, Any]:
    """A damaged file costs a repeated delivery, and no more."""
    try:
        return dict(json.load(file))
    except (ValueError, TypeError):
        return {}


def read(*key: str) -> dict[str, Any]:
    with suppress(FileNotFoundError), open(_path(key), encoding="utf-8") as file:
        files.lock(file, shared=True)
        return _load(file)
    return {}


@contextmanager
def editing(*key: str) -> Iterator[dict[str, Any]]:
    """Hooks of parallel tool calls take turns here. Nothing may be awaited inside."""
    with open(os.open(_path(key), os.O_RDWR | os.O_CREAT, 0o600), "r+", encoding="utf-8") as file:
        files.lock(file)
        found = _load(file)
        before = json.dumps(found)
        yield found
        if (after := json.dumps(found)) != before:
            file.seek(0)
            file.write(after)
            file.truncate()


def sweep() -> None:
    for entry in os.scandir(socket_client.folder()):
        with suppress(OSError):
            if entry.name.endswith(_SUFFIX) and time.time() - entry.stat().st_mtime > _KEPT_S:
                os.unlink(entry)
