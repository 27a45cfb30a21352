"""The traces of copying a board: a mark in the finished copy, and the folder of an unfinished one."""

import fcntl
import glob
import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tallyboard.kernel import disk, journal
from tallyboard.kernel.storage import Db, View

_NOTE = "copied to"


def _digest(location: str) -> str:
    return hashlib.sha256(os.fsencode(location)).hexdigest()


def mark(db: Db, location: str) -> None:
    """That is not history, so it is no event."""
    journal.set_meta(db, _NOTE, _digest(location))


def is_copy(view: View) -> bool:
    """Whether a backup or a replay made this board."""
    return journal.meta(view, _NOTE) is not None


def was_made_at(view: View, location: str) -> bool:
    return journal.meta(view, _NOTE) == _digest(location)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Raises BlockingIOError if another holds it."""
    fd = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(fd)


@contextmanager
def partial_folder(folder: Path) -> Iterator[Path]:
    """Where to build `folder`. It is locked meanwhile, which tells it from one that a killed process left."""
    disk.make_folder(folder.parent)
    with suppress(OSError):
        remove_abandoned(folder)
    partial = Path(tempfile.mkdtemp(dir=folder.parent, prefix=f".{folder.name}.partial."))
    try:
        with locked(partial):
            yield partial
    except BaseException:
        shutil.rmtree(partial, ignore_errors=True)
        raise


def partial_folders(folder: Path) -> list[Path]:
    return list(folder.parent.glob(f".{glob.escape(folder.name)}.partial.{'?' * 8}"))


def remove_abandoned(folder: Path) -> None:
    for partial in partial_folders(folder):
        remove_if_abandoned(partial)


def remove_if_abandoned(partial: Path) -> None:
    with suppress(BlockingIOError, FileNotFoundError), locked(partial):
        shutil.rmtree(partial)
        disk.sync_path(partial.parent)
