"""The folder of what one board has cached about its past. Any file in it may be deleted at any time."""

import hashlib
import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tallyboard.kernel import settings
from tallyboard.kernel.storage import Store

_ABANDONED_S = 3600
_UNUSED_S = 30 * 86_400


def folder_of(store: Store, root: Path) -> Path:
    """A copy of the board elsewhere has its own, since their histories may part. It is not made here."""
    with store.reading() as view:
        # Not the id itself, which may come from an export that somebody else wrote.
        whose = os.fsencode(f"{settings.identity(view).id} {store.location}")
    return root / "past" / hashlib.sha256(whose).hexdigest()[:32]


@contextmanager
def temporary(folder: Path) -> Iterator[Path]:
    """An empty file, which is deleted unless the block renames it."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    descriptor, name = tempfile.mkstemp(".partial", dir=folder)
    os.close(descriptor)
    try:
        yield Path(name)
    finally:
        Path(name).unlink(missing_ok=True)


def tidy(own: Path) -> None:
    """Delete what killed processes left, and the folders of unused boards, which may have gone."""
    for path in own.glob("*.partial"):
        with suppress(OSError):
            if path.stat().st_mtime < time.time() - _ABANDONED_S:
                path.unlink()
    for folder in own.parent.glob("*"):
        with suppress(OSError):
            if folder == own or folder.is_symlink():
                continue
            paths = list(folder.iterdir())
            if all(path.stat().st_mtime < time.time() - _UNUSED_S for path in (folder, *paths)):
                for path in paths:
                    path.unlink()
                folder.rmdir()
