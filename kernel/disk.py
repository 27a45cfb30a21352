"""Making files and their names outlast a power cut."""

import fcntl
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path


def sync(descriptor: int) -> None:
    """On macOS only F_FULLFSYNC gets past the drive's cache, and not every file system has it."""
    with suppress(AttributeError, OSError):
        fcntl.fcntl(descriptor, getattr(fcntl, "F_FULLFSYNC"))  # noqa: B009
        return
    os.fsync(descriptor)


def sync_path(path: Path, how: Callable[[int], None] = sync) -> None:
    """A file's data, or the names in a folder."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        how(descriptor)
    finally:
        os.close(descriptor)


def make_folder(folder: Path) -> None:
    """With its parents, if it is not there."""
    if not folder.is_dir():
        make_folder(folder.parent)
        folder.mkdir(exist_ok=True)
        sync_path(folder.parent)
