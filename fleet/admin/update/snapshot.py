"""A copy of installed files, to put back. An installer undoes only the package that it failed on."""

import filecmp
import os
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path


class Snapshot:
    def __init__(self, paths: Sequence[Path], folder: Path) -> None:
        self._pairs = [(path, folder / str(number)) for number, path in enumerate(paths)]
        folder.mkdir()
        for path, copy in self._pairs:
            _mirror(path, copy)

    def restore(self) -> None:
        filecmp.clear_cache()
        for path, copy in self._pairs:
            _mirror(copy, path)


def _kind(path: Path) -> str | None:
    return "link" if path.is_symlink() else "folder" if path.is_dir() else "file" if path.is_file() else None


def _mirror(source: Path, target: Path) -> None:
    """Touches only what differs, since running processes import from here."""
    kind, found = _kind(source), _kind(target)
    if kind == found == "file" and filecmp.cmp(source, target):
        return
    if kind == found == "link" and source.readlink() == target.readlink():
        return
    if found == "folder" and kind != "folder":
        shutil.rmtree(target)
    elif found in ("file", "link"):
        target.unlink()
    if kind == "folder":
        if found != "folder":
            target.mkdir()
            shutil.copymode(source, target)
        for name in {*os.listdir(source), *os.listdir(target)}:
            _mirror(source / name, target / name)
    elif kind == "link":
        target.symlink_to(source.readlink())
    elif kind == "file":
        _copy(source, target)


def _copy(source: Path, target: Path) -> None:
    # Installers replace a package's files, so a hard link keeps them. Their own records they may rewrite.
    if "site-packages" in (*source.parts, *target.parts):
        with suppress(OSError):
            os.link(source, target)
            return
    shutil.copy2(source, target)
