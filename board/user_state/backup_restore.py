"""Making a backup that the user asks for, and putting one in a board's place."""

import os
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from tallyboard.board.user_state import (
    backup_erasure,
    backups,
    folders,
    losses,
    saved_heads,
    set_aside,
    state_files,
)
from tallyboard.board.user_state.saved_heads import Saved, SavedHead
from tallyboard.board.wiring import catalog
from tallyboard.board.workspace.locate import Place, locate
from tallyboard.kernel import Refusal, journal
from tallyboard.kernel.audit.backup import backup
from tallyboard.kernel.audit.verify import Verified, verify_board
from tallyboard.kernel.clock import Clock
from tallyboard.kernel.replay import Progress
from tallyboard.kernel.storage import Store
from tallyboard.kernel.stores import open_store
from tallyboard.kernel.stores.sqlite.store import DATABASE


class Restored(NamedTuple):
    location: str
    backup: str
    verified: Verified
    # Where the board that was there has gone.
    set_aside: Path | None
    remarks: list[str]


async def restore(
    given: str | None, place: Place, named: str | None, clock: Clock, progress: Progress | None
) -> Restored:
    """`given` is the board, and `named` the backup, by default the newest."""
    location = _location(given, place)
    source = open_store(locate(named or await _newest(location), place), create=False)
    try:
        if source.is_local and Path(source.location).is_relative_to(location):
            raise Refusal("invalid", "That is the board's own folder. Name a backup.")
        with source.reading() as view:
            if not journal.exists(view):
                raise Refusal("not_found", f"There is no backup at {source.location}.")
            board = saved_heads.board_id(view)
        saved, aside = saved_heads.boards_at(location).get(board), _aside(location, clock())
        with backup_erasure.tracking(source, Path(location)):
            found = await backup(source, Path(location), catalog(), (), progress, aside)
        with source.reading() as view:
            head = Saved(found.events, journal.hash_at(view, found.events) or b"")
            lost = saved if saved and not saved_heads.is_in(view, saved) else None
    finally:
        await source.close()
    remarks, is_carried_over = [], False
    if aside:
        with suppress(Refusal):
            await set_aside.carry_over(aside, location, clock)
            is_carried_over = True
    if lost:
        advice = (
            "The old board's erasures and revocations were repeated. Repeat any that it had lost."
            if is_carried_over
            else "Repeat any erasure or revocation from that time, or the text is back and the token works."
        )
        remarks.append(f"What happened after the backup, up to {lost.cursor}, is undone. {advice}")
    if aside:
        remarks.append(f"What was here is now in {aside}. Restart the agents and servers that had it open.")
    try:
        saved_heads.accept(location, board, head)
    except OSError as error:
        remarks.append(f"The saved head could not be replaced ({error}). Run `tallyboard verify --accept`.")
    return Restored(location, source.location, found, aside, remarks)


def _location(given: str | None, place: Place) -> str:
    try:
        location = locate(given, place)
    except Refusal:
        # Outside git, a board that has gone has no location.
        location = locate(given, place, "always")
    if not saved_heads.is_folder(location):
        raise Refusal(
            "invalid",
            "This restores a board in a folder, on its own machine. For PostgreSQL, run "
            "`tallyboard export --board BACKUP | tallyboard replay - --into NEW_URL`.",
        )
    return location


def _aside(location: str, now_ms: int) -> Path | None:
    """A free name for the board that is there, if one is."""
    folder = Path(location)
    if not folder.is_dir() or not any(folder.iterdir()):
        return None
    if not any((folder / name).exists() for name in (DATABASE, "write.lock")):
        raise Refusal("conflict", f"{folder} holds other files, and no board. Name another with --board.")
    prefix = f"{set_aside.prefix(location)}{backups.stamp(now_ms)}."
    with tempfile.TemporaryDirectory(prefix=prefix, dir=folder.parent) as free:
        return Path(free)


async def _newest(location: str) -> str:
    """Of the board that was lost here, or else of the one that is here."""
    present = None
    with suppress(Refusal):
        store = open_store(location, create=False)
        try:
            with store.reading() as view:
                present = saved_heads.board_id(view) if journal.exists(view) else None
        finally:
            await store.close()
    lost = losses.lost_board(location, present)
    found = losses.best_backup(location, lost[0]) if lost else None
    if found is None and present:
        found = losses.best_backup(location, present)
        if found and await _is_sound(location, found.cursor):
            raise Refusal(
                "conflict",
                "The board has all that its newest backup has. To go back to that all the same, name it: "
                f"{found.folder}",
            )
    if found is None:
        raise Refusal(
            "not_found",
            f"No backup of a board at {location} is known. Name one: `tallyboard restore --list` shows "
            "those of all your boards.",
        )
    return os.path.abspath(found.folder)


async def _is_sound(location: str, cursor: str) -> bool:
    store = open_store(location, create=False)
    try:
        verify_board(store, cursor, catalog())
    except Refusal:
        return False
    finally:
        await store.close()
    return True


def default_folder(location: str, now_ms: int) -> Path:
    stamp = time.strftime("%Y%m%dT%H%M%S", time.gmtime(now_ms // 1000))
    return folders.state() / "backups" / state_files.key(location)[:8] / f"{stamp}.{now_ms % 1000:03}Z"


async def back_up(store: Store, folder: Path, head: SavedHead, progress: Progress | None) -> Verified:
    with backup_erasure.tracking(store, folder):
        return await backup(store, folder, catalog(), [head], progress)
