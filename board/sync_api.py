"""The Python API for code with no event loop."""

import os
from collections.abc import Callable, Coroutine, Iterator, Sequence
from functools import wraps
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from tallyboard.board.api import Board
from tallyboard.board.background import Background
from tallyboard.board.operations.replies import EventRow
from tallyboard.board.worker.claim import Claim
from tallyboard.board.worker.claims import TTL_S, Claims, Options
from tallyboard.board.worker.loop import HALT_AFTER, Loop, Returned
from tallyboard.kernel import Refusal

P = ParamSpec("P")
R = TypeVar("R")


def _blocking(
    method: Callable[Concatenate[Board, P], Coroutine[Any, Any, R]],
) -> "Callable[Concatenate[SyncBoard, P], R]":
    @wraps(method)
    def blocking(self: "SyncBoard", /, *arguments: P.args, **named: P.kwargs) -> R:
        return self._open().run(method(self._board, *arguments, **named))

    return blocking


class SyncBoard:
    """A `Board` that is opened with `with`, and whose methods block. Any number of threads may share one."""

    def __init__(
        self,
        location: str | os.PathLike[str] | None = None,
        *,
        agent: str | None = None,
        token: str | None = None,
        create: bool = False,
        operator: bool = False,
        clock: Callable[[], int] | None = None,
    ) -> None:
        self._board = Board(location, agent=agent, token=token, create=create, operator=operator, clock=clock)
        self._background: Background[Board] | None = None

    def __enter__(self) -> Self:
        self._background = Background(self._board)
        try:
            self._background.opened.result()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        background, self._background = self._background, None
        if background is not None:
            background.close().result()

    call = _blocking(Board.call)
    join = _blocking(Board.join)
    status = _blocking(Board.status)
    wait = _blocking(Board.wait)
    add_tasks = _blocking(Board.add_tasks)
    edit_task = _blocking(Board.edit_task)
    claim_task = _blocking(Board.claim_task)
    release_task = _blocking(Board.release_task)
    update_state = _blocking(Board.update_state)
    get_state = _blocking(Board.get_state)
    list_keys = _blocking(Board.list_keys)
    search_keys = _blocking(Board.search_keys)
    link_state = _blocking(Board.link_state)
    claim_paths = _blocking(Board.claim_paths)
    release_paths = _blocking(Board.release_paths)
    say = _blocking(Board.say)
    read_mail = _blocking(Board.read_mail)
    ack_mail = _blocking(Board.ack_mail)
    review = _blocking(Board.review)
    report_usage = _blocking(Board.report_usage)
    events = _blocking(Board.events)

    def watch(
        self,
        after: str | None = None,
        *,
        types: Sequence[str] | None = None,
        topic: str | None = None,
        agent: str | None = None,
    ) -> Iterator[EventRow]:
        """Each event that would wake the caller, from `after` or from the first step of the iteration."""
        self._open()
        events = self._board.watch(after, types=types, topic=topic, agent=agent)

        async def step() -> EventRow | None:
            return await anext(events, None)

        return iter(lambda: self._open().run(step()), None)

    def work(
        self,
        function: Callable[[Claim], Returned],
        *,
        topic: str | None = None,
        labels: Sequence[str] | None = None,
        ttl_s: float = TTL_S,
        stay: bool = False,
        max_tasks: int | None = None,
        halt_after: int | None = HALT_AFTER,
        agent: str | None = None,
    ) -> dict[str, int]:
        """As `Board.work`. `function` runs in the calling thread, and learns of a loss from `Claim.check`."""
        background, board = self._open(), self._board
        options = Options(topic, labels, ttl_s, stay, max_tasks, agent)
        claims = Claims(board._open(), board._session, options, board._at_work)
        return Loop(background, claims, halt_after).run(function)

    def _open(self) -> Background[Board]:
        if self._background is None:
            raise Refusal(
                "unavailable", "This board is not open. Use it inside `with SyncBoard() as board:`."
            )
        return self._background
