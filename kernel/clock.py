"""Board time: it advances by the wall time that passed, and never goes back."""

import time
from collections.abc import Callable
from typing import NamedTuple

from tallyboard.kernel.chain import Head

# Wall time in Unix milliseconds.
Clock = Callable[[], int]


def system_clock() -> int:
    return time.time_ns() // 1_000_000


class Moment(NamedTuple):
    wall_ms: int
    board_ms: int
    # Until an event records the new wall time, board time would stand still.
    set_back: bool


class BoardTime:
    """Remembers the latest board time that this process saw, which may be later than the last event."""

    def __init__(self) -> None:
        self.latest_ms = 0

    def read(self, head: Head, wall_ms: int, seen_ms: int) -> Moment:
        """`seen_ms` is `latest_ms` from before the clock was read, so that a later reading is no alarm."""
        floor_ms = max(seen_ms, head.board_ms)
        board_ms = head.board_ms + wall_ms - head.at
        if board_ms < floor_ms:
            return Moment(wall_ms, floor_ms, set_back=True)
        self.latest_ms = max(self.latest_ms, board_ms)
        return Moment(wall_ms, board_ms, set_back=False)


class Point(NamedTuple):
    """Just after an event, or with `wall_ms` at a time between it and the next."""

    seq: int
    wall_ms: int | None = None
