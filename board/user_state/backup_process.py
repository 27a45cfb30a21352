"""The process that makes one automatic backup. Run by path, it imports the rest only once it is due."""

import os
import sys
import time

_LOOK_EVERY_S = 1


async def _back_up(location: str, board: str, lock: int) -> None:
    from tallyboard.board.user_state import backup_scheduler, saved_heads
    from tallyboard.board.wiring import catalog
    from tallyboard.kernel import journal
    from tallyboard.kernel.clock import system_clock
    from tallyboard.kernel.stores import open_store

    store = open_store(location, create=False)
    try:
        with store.reading() as view:
            found, before = saved_heads.board_id(view), journal.head(view)
        if found != board:
            return
        has_worked = await backup_scheduler.back_up(store, board, catalog(), system_clock)
        # Whoever wrote while this held the lock has started no process, and may never run again.
        os.close(lock)
        with store.reading() as view:
            has_changed = journal.head(view) != before
        if has_worked or has_changed:
            backup_scheduler.request(store)
    finally:
        await store.close()


def main(location: str, board: str, newest: str, delay_s: float, lock: int) -> None:
    """It does not wait on once the `newest` backup has gone, as erasing may leave no other."""
    os.nice(10)
    state = os.path.join(os.environ["XDG_STATE_HOME"], "tallyboard")
    due_at = time.monotonic() + delay_s
    while os.path.exists(location) and os.path.exists(state):
        if (left_s := due_at - time.monotonic()) <= 0 or not os.path.exists(newest):
            import asyncio

            asyncio.run(_back_up(location, board, lock))
            return
        time.sleep(min(left_s, _LOOK_EVERY_S))


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], sys.argv[3], float(sys.argv[4]), int(sys.argv[5]))
