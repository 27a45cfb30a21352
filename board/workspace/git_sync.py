"""Getting git's writes to the disk before the board speaks of them.

By default git syncs neither loose objects nor references, and no setting makes it sync their folders.
"""

import errno
import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tallyboard.board.workspace.git import Checkout
from tallyboard.kernel import Refusal, disk

# Objects from before the time of this file are on the disk.
_STAMP = "tallyboard-synced"


def sync(checkout: Checkout, *refs: str) -> None:
    """Every object that is new since the last time, whoever wrote it, and then these references."""
    common = checkout.common_dir
    with _explained(), _stamped(common / _STAMP):
        since_ns = 0
        with suppress(FileNotFoundError):
            since_ns = (common / _STAMP).stat().st_mtime_ns
        # Git syncs a pack, but not its name.
        _sync([*loose_objects(checkout, since_ns), common / "objects/pack"], common / "objects")
    if refs:
        names = [*refs, *(f"logs/{ref}" for ref in refs), "packed-refs", "reftable/tables.list"]
        sync_files(common, names)


def sync_files(folder: Path, names: Iterable[str]) -> None:
    """With the folders between. A name may be that of a file which has been deleted."""
    with _explained():
        _sync([folder / name for name in names], folder)


def loose_objects(checkout: Checkout, since_ns: int) -> Iterator[Path]:
    """Those that got their names then or later."""

    def new_in(folder: Path, pattern: str) -> Iterator[Path]:
        for path in folder.glob(pattern):
            # Git may be packing them.
            with suppress(FileNotFoundError):
                if path.stat().st_ctime_ns >= since_ns:
                    yield path

    for folder in new_in(checkout.common_dir / "objects", "[0-9a-f][0-9a-f]"):
        yield from new_in(folder, "[0-9a-f]*")


@contextmanager
def _stamped(stamp: Path) -> Iterator[None]:
    """It goes by the file system's clock. Where it cannot be written, all is synced each time."""
    began_ns = None
    with suppress(OSError), tempfile.TemporaryFile(dir=stamp.parent) as now:
        began_ns = os.fstat(now.fileno()).st_mtime_ns
        # The clock has been set back.
        if stamp.stat().st_mtime_ns > began_ns:
            stamp.unlink()
    yield
    if began_ns is not None:
        with suppress(OSError), tempfile.NamedTemporaryFile(dir=stamp.parent, prefix=_STAMP) as new:
            os.utime(new.name, ns=(began_ns, began_ns))
            os.replace(new.name, stamp)


def _sync(paths: list[Path], top: Path) -> None:
    folders = {folder for path in paths for folder in path.parents if top in folder.parents}
    for path in (*paths, *folders, top):
        try:
            if path == top:
                # Emptying the drive's cache is slow, and once does for all.
                disk.sync_path(path)
            elif not path.is_symlink():
                disk.sync_path(path, os.fsync)
        except OSError as error:
            # The last is from a file system that cannot sync a folder.
            if error.errno not in (errno.ENOENT, errno.ENOTDIR, errno.EINVAL):
                raise OSError(error.errno, error.strerror, str(path)) from None


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        message = f"Cannot sync {error.filename}: {error.strerror}. Fix that, then try again."
        raise Refusal("unavailable", message) from None
