"""What a location has lost, in words that name the way back."""

import os
import shlex
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tallyboard.board.user_state import backups, saved_heads
from tallyboard.board.user_state.backups import Backup
from tallyboard.board.user_state.saved_heads import Saved
from tallyboard.kernel import Refusal, chain, journal
from tallyboard.kernel.storage import View
from tallyboard.kernel.stores.sqlite.store import DATABASE


def best_backup(location: str, board: str) -> Backup | None:
    """Of the newest automatic one and the last that was asked for, the later."""
    with suppress(OSError):
        found = filter(None, (backups.newest(location, board), backups.last_manual(location, board)))
        return max((one for one in found if os.path.exists(Path(one.folder, DATABASE))), default=None)
    return None


def lost_board(location: str, present: str | None) -> tuple[str, Saved] | None:
    """The largest of the boards that were here with something on them, and have not turned up elsewhere."""
    lost = []
    for board, head in saved_heads.boards_at(location).items():
        with suppress(OSError):
            home = saved_heads.home(board) or location
            if board != present and head.seq > 1 and (home == location or not saved_heads.is_at(home, board)):
                lost.append((board, head))
    return max(lost, key=lambda one: one[1].seq, default=None)


def _command(words: str, location: str) -> str:
    return (
        f"`tallyboard {words} --board {shlex.quote(location) if saved_heads.is_folder(location) else 'URL'}`"
    )


def _way_back(location: str, backup: Backup | None) -> str:
    if backup is None or not saved_heads.is_folder(location):
        return "restore it, if there is a backup"
    return f"restore {backup.events} of them with {_command('restore', location)}"


def replaced(location: str, present: str) -> str | None:
    if (lost := lost_board(location, present)) is None:
        return None
    return (
        f"This is a new board: the one that was here, with {lost[1].seq} events, is gone. The person can "
        f"{_way_back(location, best_backup(location, lost[0]))}, or give it up with "
        f"{_command('verify --accept', location)}."
    )


@contextmanager
def explaining(location: str) -> Iterator[None]:
    """Adds to the refusal for a missing board what is known of one that was there."""
    try:
        yield
    except Refusal as refusal:
        if refusal.code != "not_found" or (lost := lost_board(location, None)) is None:
            raise
        way_back = _way_back(location, best_backup(location, lost[0]))
        loss = Refusal("not_found", f"One with {lost[1].seq} events was here before: {way_back}.")
        raise refusal.replace(also=(*refusal.also, loss)) from None


def has_all_of(view: View, backup: Backup) -> bool:
    return journal.cursor_at(view, chain.seq_of(backup.cursor)) == backup.cursor


def cut_short(view: View, location: str, board: str, saved: Saved) -> Refusal:
    backup, last = best_backup(location, board), journal.head(view).seq
    restore = "restore a backup that has more"
    if backup and saved_heads.is_folder(location) and not has_all_of(view, backup):
        restore = f"restore a backup of {backup.events} events with {_command('restore', location)}"
    return Refusal(
        "damaged",
        f"This board has lost events, so it takes no writes: it ends at event {last}, and lacks the saved "
        f"head {saved.cursor}. The person can {restore}, or go on from here with "
        f"{_command('verify --accept', location)}. {saved_heads.ACCEPTING}",
        {"saved_head": saved.cursor},
    )
