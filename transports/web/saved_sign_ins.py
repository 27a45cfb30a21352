"""Sign-ins as files in the user's state folder, so that they outlast a restart. They hold only hashes.

The files are the truth: every server of the board sees a sign-out at once. A file's time is its last use,
so a renewal cannot bring back one that has just been removed.
"""

import os
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import orjson

from tallyboard.board.user_state import files
from tallyboard.fleet.admin import server_file

_NS_PER_MS = 1_000_000


class SignIn(NamedTuple):
    key_sha256: str
    # None for the local operator.
    token_sha256: str | None
    used_ms: int


class SavedSignIns:
    """By the hash of their cookie."""

    def __init__(self, location: str) -> None:
        self._location = location
        # A server whose account has no home still signs people in, until it stops.
        self._unsaved: dict[str, SignIn] = {}

    @cached_property
    def _folder(self) -> Path:
        folder = server_file.folder(self._location) / "sign-ins"
        folder.mkdir(mode=0o700, exist_ok=True)
        return folder

    def add(self, name: str, one: SignIn) -> None:
        try:
            with files.atomic_write(self._folder / name) as file:
                file.write(orjson.dumps([one.key_sha256, one.token_sha256]))
        except OSError:
            self._unsaved[name] = one
        self.touch(name, one.used_ms)

    def find(self, name: str) -> SignIn | None:
        with suppress(OSError, ValueError, TypeError):
            path = self._folder / name
            key_sha256, token_sha256 = orjson.loads(path.read_bytes())
            return SignIn(str(key_sha256), token_sha256, path.stat().st_mtime_ns // _NS_PER_MS)
        return self._unsaved.get(name)

    def every(self) -> dict[str, SignIn]:
        names = list(self._unsaved)
        with suppress(OSError):
            names += [path.name for path in self._folder.glob("[!.]*")]
        return {name: one for name in names if (one := self.find(name))}

    def touch(self, name: str, now_ms: int) -> None:
        if name in self._unsaved:
            self._unsaved[name] = self._unsaved[name]._replace(used_ms=now_ms)
        with suppress(OSError):
            os.utime(self._folder / name, ns=(now_ms * _NS_PER_MS,) * 2)

    def remove(self, name: str) -> None:
        """Raises OSError if the sign-in is still there."""
        if self._unsaved.pop(name, None) is None:
            (self._folder / name).unlink(missing_ok=True)
