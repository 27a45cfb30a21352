"""How `web` finds a board's server: a file in the user's state folder, locked while the server runs."""

import os
import secrets
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

import orjson

from tallyboard.board.user_state import files, folders, state_files

KEY_HEADER = "X-Tallyboard-Key"


class Server(NamedTuple):
    url: str
    pid: int
    key: str


@cache
def own_key() -> str:
    """Whoever can read it is this process's user, who could open the board directly."""
    return secrets.token_urlsafe(32)


def folder(location: str) -> Path:
    """By the board's location, since a restored copy has the same id."""
    found = folders.state() / "servers" / state_files.key(location)[:16]
    found.mkdir(mode=0o700, parents=True, exist_ok=True)
    return found


@contextmanager
def announced(location: str, url: str) -> Iterator[None]:
    with ExitStack() as stack:
        # A server whose account has no home still serves. People then sign in with a token.
        with suppress(OSError):
            temporary = folder(location) / f"{secrets.token_hex(8)}.new"
            descriptor = os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
            stack.callback(os.close, descriptor)
            files.lock(descriptor)
            os.write(descriptor, orjson.dumps(Server(url, os.getpid(), own_key())._asdict()))
            stack.callback(temporary.rename(temporary.with_suffix(".json")).unlink, missing_ok=True)
        yield


def find(location: str) -> Server | None:
    """A file that nobody has locked is a dead server's, whose port may by now be a stranger's."""
    for path in sorted(folder(location).glob("*.json")):
        with suppress(FileNotFoundError), path.open("rb") as file:
            try:
                files.lock(file, shared=True, timeout_s=0)
            except BlockingIOError:
                fields = orjson.loads(file.read())
                return Server(*(fields[name] for name in Server._fields))
            path.unlink()
    return None
