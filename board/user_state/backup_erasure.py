"""Erased text must also leave the copies that nobody asked for: automatic backups and unfinished ones."""

import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from tallyboard.board.user_state import backups, folders, saved_heads, state_files
from tallyboard.board.user_state.backups import Series
from tallyboard.kernel import Refusal, erasure, journal
from tallyboard.kernel.audit import copy_marks
from tallyboard.kernel.storage import Store
from tallyboard.kernel.stores.sqlite.store import DATABASE

_KIND = "backups-begun"
_HAS_TEXT = "SELECT 1 FROM journal JOIN texts USING (seq) WHERE seq = ? AND hash = ? AND salt IS NOT NULL"


@contextmanager
def tracking(store: Store, folder: Path) -> Iterator[None]:
    """Around the making of a copy in `folder`, so that what a killed process leaves can be found."""
    board = ""
    with suppress(OSError, Refusal):
        with store.reading() as view:
            board = saved_heads.board_id(view)
        with state_files.changing(_KIND, board) as begun:
            begun[state_files.stored(folder)] = True
    try:
        yield
    finally:
        with suppress(OSError):
            _untrack(board, folder)


def _untrack(board: str, folder: Path) -> None:
    if not copy_marks.partial_folders(folder):
        with state_files.changing(_KIND, board) as begun:
            begun.pop(state_files.stored(folder), None)


def reach_copies(store: Store) -> None:
    try:
        state = folders.state()
    except OSError:
        # Then no copy was ever kept or tracked.
        return
    try:
        with store.reading() as view:
            every_series = backups.every_series(saved_heads.board_id(view))
        # First, since one that is under way could be finished a moment later. Its process tries again.
        for series in every_series:
            for left in series.unfinished():
                backups.remove(left)
        # Where a backup goes that was given no folder, tracked or not.
        for partial in (state / "backups" / state_files.key(store.location)[:8]).glob(".*.partial.*"):
            copy_marks.remove_if_abandoned(partial)
        remove_copies(store, every_series)
    except OSError as error:
        raise Refusal(
            "unavailable",
            f"Cannot remove the backup at {error.filename} ({error.strerror}). Remove it, then try again.",
        ) from None


def remove_copies(store: Store, every_series: Sequence[Series]) -> None:
    """What killed backups have left, and those of these backups that hold text which is erased here."""
    with store.reading() as view:
        board = saved_heads.board_id(view)
    for folder in (Path(state_files.as_path(name)) for name in state_files.read(_KIND, board)):
        if copy_marks.partial_folders(folder):
            copy_marks.remove_abandoned(folder)
            _untrack(board, folder)
    found = [Path(one.folder) for series in every_series for one in series.backups()]
    erased = erased_events(store) if found else {}
    for folder in found if erased else ():
        if str(folder.resolve()) != store.location and _holds(folder, erased):
            backups.remove(folder)


def erased_events(store: Store) -> dict[int, bytes | None]:
    """The hash of each event whose text has been erased."""
    with store.reading() as view:
        last = journal.head(view).seq
    events = journal.scan(store, 0, last, [erasure.ERASED.name.encode()])
    seqs = [seq for event in events if event.type == erasure.ERASED.name for seq in event.data["seqs"]]
    with store.reading() as view:
        return {seq: journal.hash_at(view, seq) for seq in seqs}


def _holds(folder: Path, erased: Mapping[int, bytes | None]) -> bool:
    try:
        uri = f"{(folder / DATABASE).absolute().as_uri()}?immutable=1"
        with closing(sqlite3.connect(uri, uri=True)) as db:
            return any(db.execute(_HAS_TEXT, event).fetchone() for event in erased.items())
    except sqlite3.Error:
        return True
