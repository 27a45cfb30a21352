"""The head after this user's last commit, which covers what a killed process had no time to save.

It is written in place and never synced, so it costs a microsecond. It can only lag behind the board.
"""

import os
import struct
import zlib
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from tallyboard.board.user_state import folders, state_files
from tallyboard.kernel import chain

_HEAD = struct.Struct(">Q32s")
_CHECKSUM_BYTES = 4


class Saved(NamedTuple):
    seq: int
    hash: bytes

    @property
    def cursor(self) -> str:
        return chain.cursor(self.seq, self.hash)


def _path(location: str, board: str) -> Path:
    return folders.state() / "heads" / f"{state_files.key(location)}-{state_files.key(board)}.last"


def _with_checksum(head: bytes) -> bytes:
    return head + zlib.crc32(head).to_bytes(_CHECKSUM_BYTES)


def _parse(data: bytes) -> Saved | None:
    """A read may meet a write that is half done."""
    head = data[: _HEAD.size]
    return Saved(*_HEAD.unpack(head)) if data == _with_checksum(head) else None


def read(location: str, board: str) -> Saved | None:
    with suppress(FileNotFoundError):
        return _parse(_path(location, board).read_bytes())
    return None


def clear(location: str) -> None:
    """In place, since running processes have the files open."""
    for path in (folders.state() / "heads").glob(f"{state_files.key(location)}-*.last"):
        os.truncate(path, 0)


class LastCommit:
    """Keeps the file open. Where the state folder cannot be written, it does nothing."""

    def __init__(self, location: str, board: str) -> None:
        self._fd: int | None = None
        with suppress(OSError):
            path = _path(location, board)
            path.parent.mkdir(mode=0o700, exist_ok=True)
            self._fd = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)

    def read(self) -> Saved | None:
        with suppress(OSError):
            if self._fd is not None:
                return _parse(os.pread(self._fd, _HEAD.size + _CHECKSUM_BYTES, 0))
        return None

    def write(self, head: chain.Head) -> None:
        with suppress(OSError):
            if self._fd is not None:
                os.pwrite(self._fd, _with_checksum(_HEAD.pack(head.seq, head.hash)), 0)

    def close(self) -> None:
        fd, self._fd = self._fd, None
        if fd is not None:
            os.close(fd)
