"""What a claim costs with many tasks waiting, against a few."""

import asyncio
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.board_tasks import add
from benchmarks.row import Result, Row, require
from tallyboard.board import Board, NewTask

MANY = 100_000
FEW = 1000
CLAIMS = 100
REACH = 0.8

_WORKER = "worker"
_GATE = "gate"
_ANY = NewTask(title="Wanted")
_ELSEWHERE = NewTask(title="Waiting", topic="other", labels=["other"])


class Case(NamedTuple):
    waiting: str
    # Added for each round. They rank behind all that wait, so a claim that scans would pay for it.
    wanted: NewTask
    filters: dict[str, Any]
    takes_the_backlog: bool = False


def _row(waiting: NewTask, cases: Sequence[Case], folder: Path, rounds: int) -> list[Result]:
    async def measure() -> list[Result]:
        async with (
            Board(folder / "many", agent="lead", create=True) as many,
            Board(folder / "few", agent="lead", create=True) as few,
        ):
            await _fill(many, waiting, MANY)
            await _fill(few, waiting, FEW)
            return [await _compare(case, many, few, rounds) for case in cases]

    return asyncio.run(measure())


async def _fill(board: Board, waiting: NewTask, number: int) -> None:
    await board.add_tasks([NewTask(id=_GATE, title="Never finished")])
    await board.claim_task(_GATE, ttl_s=24 * 3600)
    await add(board, waiting, number)


async def _compare(case: Case, many: Board, few: Board, rounds: int) -> Result:
    rates: dict[Board, list[float]] = {many: [], few: []}
    for _ in range(rounds):
        wanted = {board: set(await add(board, case.wanted, CLAIMS)) for board in rates}
        spent_s = dict.fromkeys(rates, 0.0)
        # Turn by turn, so that whatever else the machine does slows both alike.
        for _ in range(CLAIMS):
            for board in rates:
                began = time.perf_counter()
                task = (await board.claim_task(agent=_WORKER, **case.filters))["task"]
                spent_s[board] += time.perf_counter() - began
                require(case.takes_the_backlog or task["id"] in wanted[board], "a claim took the wrong task")
                await board.release_task(task["id"], task["fence"], "done", "Finished.", agent=_WORKER)
        for board in rates:
            rates[board].append(CLAIMS / spent_s[board])
    for board, number in ((many, MANY), (few, FEW)):
        counts = (await board.status())["counts"]
        require(number in (counts.get("ready"), counts.get("blocked")), f"{number} should wait: {counts}")
    return Result(f"claim, {MANY:,} {case.waiting}", rates[many], f"the same with {FEW:,}", rates[few], REACH)


# Filling a board takes most of the time, so cases that can share a backlog do.
_READY = (
    Case("in other topics", _ANY | {"topic": "mine"}, {"topic": "mine"}),
    Case("with other labels", _ANY | {"labels": ["mine"]}, {"labels": ["mine"]}),
    Case("ready", _ELSEWHERE, {}, takes_the_backlog=True),
)

ROWS: dict[str, Row] = {
    "backlog-ready": partial(_row, _ELSEWHERE, _READY),
    "backlog-blocked": partial(_row, NewTask(title="Waiting", after=[_GATE]), [Case("blocked", _ANY, {})]),
    "backlog-assigned": partial(
        _row, NewTask(title="Waiting", assignee="other"), [Case("assigned to another", _ANY, {})]
    ),
}
