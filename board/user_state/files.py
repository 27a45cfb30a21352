"""The file lock and the atomic write. Hooks use the lock, so nothing heavy is imported at the top."""

import fcntl
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO, Any, BinaryIO

_POLL_S = 0.005


def owner_only(path: str, flags: int) -> int:
    """An opener for `open`."""
    return os.open(path, flags, 0o600)


def lock(file: int | IO[Any], *, shared: bool = False, timeout_s: float | None = None) -> None:
    """Held until every copy of the descriptor is closed. Raises BlockingIOError after `timeout_s`."""
    kind = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
    if timeout_s is None:
        return fcntl.flock(file, kind)
    deadline = time.monotonic() + timeout_s
    while True:
        try:
            return fcntl.flock(file, kind | fcntl.LOCK_NB)
        except BlockingIOError:
            if time.monotonic() >= deadline:
                raise
            time.sleep(_POLL_S)


@contextmanager
def open_folder(folder: Path) -> Iterator[int]:
    """A descriptor to lock."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


@contextmanager
def atomic_write(
    path: Path, *, mode: int = 0o600, overwrite: bool = True, check: Callable[[Path], None] | None = None
) -> Iterator[BinaryIO]:
    """What the block writes becomes `path`, whole and durably, or not at all. The umask applies to `mode`.

    `check` gets the finished temporary file at the last moment, and may raise to leave `path` as it is.
    Without `overwrite`, an existing file raises FileExistsError.
    """
    from tallyboard.kernel import disk

    temporary = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
    with open(temporary, "xb", opener=partial(os.open, mode=mode)) as file:
        try:
            yield file
            file.flush()
            disk.sync(file.fileno())
            if check:
                check(temporary)
            (os.replace if overwrite else os.link)(temporary, path)
        finally:
            temporary.unlink(missing_ok=True)
    # The file is in place by now, and some file systems cannot sync a folder.
    with suppress(OSError):
        disk.sync_path(path.parent)
