"""The process that brings one board's index and snapshots up to its journal. It only reads the board."""

import asyncio
import os
from contextlib import suppress
from pathlib import Path

from tallyboard.board.history import index, keeper
from tallyboard.board.user_state import folders
from tallyboard.board.wiring import catalog
from tallyboard.kernel import journal, schema
from tallyboard.kernel.past import cache
from tallyboard.kernel.storage import Store
from tallyboard.kernel.stores import errors, open_store
from tallyboard.kernel.stores.sqlite.store import DATABASE


class _Gone(Exception):
    """The board was deleted or replaced. Its file stays open and readable all the same."""


def keep(store: Store) -> None:
    folder, past = cache.folder_of(store, folders.cache()), keeper.past_of(store)
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    file = _file_of(store)

    def check() -> None:
        if _file_of(store) != file:
            raise _Gone
        if not keeper.has_room(folder):
            raise errors.disk_full(str(folder))

    # Whoever filled another segment meanwhile found the lock taken.
    while True:
        with store.reading() as view:
            rules = schema.current_rules(view, catalog())
            head_seq, goal = journal.head(view).seq, keeper.goal_of(view, rules)
        if goal is None or keeper.is_kept(folder, goal):
            return
        try:
            index.keep(store, folder, head_seq, check)
            past.keep(head_seq, rules, check)
        except _Gone:
            return
        except Exception:
            # Or each command would start it again. A look meets the failure too, and tells the user.
            (folder / keeper.MARK).write_bytes(goal)
            raise
        (folder / keeper.MARK).write_bytes(goal)


def _file_of(store: Store) -> int | None:
    with suppress(FileNotFoundError):
        return Path(store.location, DATABASE).stat().st_ino if store.is_local else None
    return None


def main() -> None:
    os.nice(10)
    store = open_store(os.environ["TALLYBOARD_BOARD"], create=False)
    try:
        keep(store)
    finally:
        asyncio.run(store.close())


if __name__ == "__main__":
    main()
