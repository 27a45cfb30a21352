"""How long a board's write lock is held at a time."""

from typing import cast

from tallyboard.board import Board
from tallyboard.board.dispatch.dispatcher import Dispatcher

MOST_HOLD_MS = 2000


def watch_holds(board: Board) -> list[float]:
    """A list that grows by the milliseconds of each transaction from now on."""
    holds_ms: list[float] = []
    cast(Dispatcher, board._dispatcher).kernel.lock.observers.append(
        lambda head, seconds: holds_ms.append(seconds * 1000)
    )
    return holds_ms
