"""Whether the file that an entry was made from still says the same, where its reader works."""

import hashlib
import os
import stat
from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any
from urllib.parse import unquote_to_bytes

from tallyboard.board.workspace.locate import Place, own_folder, this_host
from tallyboard.board.workspace.sources import Source, allowed_folders
from tallyboard.kernel import journal
from tallyboard.kernel.storage import Store
from tallyboard.projections.entries.queries import Version


def facts(source: Source) -> dict[str, str]:
    """What an event's text keeps of where a file was. `root` is empty for one outside the project."""
    if source.real is None:
        return {}
    return {
        "origin": source.real.as_uri(),
        "root": source.project.as_uri() if source.project else "",
        "modified_ns": str(source.modified_ns),
        "host": this_host(),
    }


def file_state(store: Store, version: Version, place: Place, allowed: Sequence[str]) -> str | None:
    """`changed` or `gone`. None if the file is the same, or is not on this machine."""
    with store.reading() as view:
        event = journal.event(view, version.seq)
    if event is None or event.text is None or "origin" not in event.text:
        return None
    path = _counterpart(event.text, place, allowed, store.location)
    if path is None:
        return None
    try:
        status = os.lstat(path)
        if not stat.S_ISREG(status.st_mode) or status.st_size != event.data["bytes"]:
            return "changed"
        if path.as_uri() == event.text["origin"] and str(status.st_mtime_ns) == event.text["modified_ns"]:
            return None
        # A checkout touches files without changing them.
        stamp = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        return None if _sha256(path, stamp) == event.text["sha256"] else "changed"
    except OSError:
        return "gone"


def _counterpart(text: Mapping[str, Any], place: Place, allowed: Sequence[str], board: str) -> Path | None:
    origin, is_here = _path(text["origin"]), text["host"] == this_host()
    root, original = _root(text, origin, allowed), origin if is_here else None
    if root is None:
        return original
    is_sibling = is_here and root in (place.checkout.worktrees() if place.checkout else [place.root])
    # A server does not know which worktree its caller is in.
    if is_sibling and not place.is_callers:
        return origin
    has_moved = os.path.realpath(own_folder(place)) == board or (is_here and not root.exists())
    if not (is_sibling or has_moved):
        return original
    inner = origin.relative_to(root)
    path = place.root / inner
    # No checkout would bring a log or a build's output here.
    if is_sibling and not os.path.lexists(path) and place.checkout and place.checkout.ignores(inner):
        return origin
    return path


def _root(text: Mapping[str, Any], origin: Path, allowed: Sequence[str]) -> Path | None:
    if "root" in text:
        return _path(text["root"]) if text["root"] else None
    # Older events have only the file's path from its worktree or allowed folder.
    root = origin.parents[text["file"].count("/")]
    return None if root in allowed_folders(allowed) and not (root / ".git").exists() else root


def _path(uri: str) -> Path:
    return Path(os.fsdecode(unquote_to_bytes(uri.removeprefix("file://"))))


@lru_cache(256)
def _sha256(path: Path, stamp: tuple[int, ...]) -> str:
    with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
