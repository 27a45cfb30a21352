"""The process that brings one board's index and snapshots up to its journal. It only reads the board."""

import asyncio
import os

from tallyboard.board.history import index, keeper
from tallyboard.board.user_state import folders
from tallyboard.board.wiring import catalog
from tallyboard.kernel import journal, schema
from tallyboard.kernel.past import cache
from tallyboard.kernel.storage import Store
from tallyboard.kernel.stores import open_store


def keep(store: Store) -> None:
    folder, past = cache.folder_of(store, folders.cache()), keeper.past_of(store)
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    # Whoever filled another segment meanwhile found the lock taken.
    while True:
        with store.reading() as view:
            rules = schema.current_rules(view, catalog())
            head_seq, goal = journal.head(view).seq, keeper.goal_of(view, rules)
        if goal is None or keeper.is_kept(folder, goal):
            return
        try:
            index.keep(store, folder, head_seq)
            past.keep(head_seq, rules)
        finally:
            # After a failure too, or each command would start it again. A look meets it, and tells the user.
            (folder / keeper.MARK).write_bytes(goal)


def main() -> None:
    os.nice(10)
    store = open_store(os.environ["TALLYBOARD_BOARD"], create=False)
    try:
        keep(store)
    finally:
        asyncio.run(store.close())


if __name__ == "__main__":
    main()
