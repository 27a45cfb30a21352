"""`restore`."""

import os
import tempfile
from contextlib import suppress
from pathlib import Path

import click

from tallyboard.board.user_state import (
    automatic_backups,
    backup_erasure,
    losses,
    saved_heads,
    set_aside,
    state_files,
)
from tallyboard.board.user_state.last_commit import Saved
from tallyboard.board.wiring import catalog
from tallyboard.board.workspace.locate import locate
from tallyboard.kernel import Refusal, journal
from tallyboard.kernel.audit.backup import backup as copy
from tallyboard.kernel.audit.verify import verify_board
from tallyboard.kernel.clock import system_clock
from tallyboard.kernel.stores import open_store
from tallyboard.kernel.stores.sqlite.store import DATABASE
from tallyboard.transports.cli import output
from tallyboard.transports.cli.invocation import Invocation, command, refuse_an_agent
from tallyboard.transports.cli.verify import report


@command()
@click.argument("backup", required=False, type=click.Path())
@click.option("--list", "listing", is_flag=True, help="Only list the automatic backups of all your boards.")
async def restore(run: Invocation, backup: str | None, listing: bool) -> None:
    """Put a backup in the board's place, by default the newest. What was there is set aside."""
    refuse_an_agent(run)
    if run.session().token_sha256 is not None:
        raise Refusal("forbidden", "A lost board cannot check a token. Run this without TALLYBOARD_TOKEN.")
    if listing:
        _list(run)
        return
    location = _location(run)
    source = open_store(locate(backup or await _newest(location), run.place), create=False)
    try:
        if source.is_local and Path(source.location).is_relative_to(location):
            raise Refusal("invalid", "That is the board's own folder. Name a backup.")
        with source.reading() as view:
            if not journal.exists(view):
                raise Refusal("not_found", f"There is no backup at {source.location}.")
            board = saved_heads.board_id(view)
        saved, aside = (
            saved_heads.boards_at(location).get(board),
            _aside(location, (run.clock or system_clock)()),
        )
        with backup_erasure.tracking(source, Path(location)), output.progress_bar("Copying") as progress:
            found = await copy(source, Path(location), catalog(), (), progress, aside)
        with source.reading() as view:
            head = Saved(found.events, journal.hash_at(view, found.events) or b"")
            lost = saved if saved and not saved_heads.is_in(view, saved) else None
    finally:
        await source.close()
    remarks, is_carried_over = [], False
    if aside:
        with suppress(Refusal):
            await set_aside.carry_over(aside, location, run.clock or system_clock)
            is_carried_over = True
    if lost:
        unknown = "in events that are lost, if any" if is_carried_over else "since"
        remarks.append(
            f"The backup lacks the saved head {lost.cursor}, which is now forgotten. What happened after the "
            f"backup is undone. Revoke and erase again what was revoked or erased {unknown}."
        )
    if aside:
        remarks.append(f"What was here is now in {aside}. Restart the agents and servers that had it open.")
    try:
        saved_heads.accept(location, board, head)
    except OSError as error:
        remarks.append(f"The saved head could not be replaced ({error}). Run `tallyboard verify --accept`.")
    more = {"backup": source.location, "set_aside": aside and str(aside), "remarks": remarks}
    report(run, found, f"Restored {location}", **more)
    for remark in () if run.as_json else remarks:
        output.warn(remark)


def _location(run: Invocation) -> str:
    try:
        location = locate(run.location, run.place)
    except Refusal:
        # Outside git, a board that has gone has no location.
        location = locate(run.location, run.place, "always")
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
    prefix = f"{set_aside.prefix(location)}{automatic_backups.stamp(now_ms)}."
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


def _list(run: Invocation) -> None:
    rows = [
        {
            "location": state_files.as_path(series.about().get("location")),
            "at": one.at,
            "events": one.events,
            "folder": one.folder,
        }
        for series in sorted(automatic_backups.every_series())
        for one in reversed(series.backups())
    ]

    def for_people() -> None:
        for row in rows:
            made = automatic_backups.stamp(int(str(row["at"])))
            output.line(f"{made}  {row['events']} events of {row['location']}")
            output.line(f"  {row['folder']}")
        if not rows:
            output.line("There are no automatic backups.")

    run.show({"ok": True, "backups": rows}, for_people)


COMMANDS = (restore,)
