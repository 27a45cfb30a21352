"""What a claim costs with many tasks waiting, against a few."""

import asyncio
import time
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.board_tasks import add
from benchmarks.row import Result, Row, require
from tallyboard.board import Board, NewTask

MANY = 100_000
FEW = 1000
CLAIMS = 100
REACH = 0.8

# Filling a board takes most of the time, so one backlog serves every case. In each, just one of
# its properties keeps it from the claim.
_OWNER = "owner"
_BLOCKER = "blocker"
_WAITING = NewTask(title="Waiting", after=[_BLOCKER], assignee=_OWNER, topic="other", labels=["other"])
_LIKE_IT = NewTask(title="Wanted", assignee=_OWNER, topic="other", labels=["other"])


class Case(NamedTuple):
    waiting: str
    # Added for each round. They rank behind all that wait, so a claim that scans would pay for it.
    wanted: NewTask
    arguments: dict[str, Any]
    takes_the_backlog: bool = False


_BLOCKED = Case("blocked", _LIKE_IT, {"agent": _OWNER})
_READY = (
    Case("in other topics", _LIKE_IT | {"topic": "mine"}, {"agent": _OWNER, "topic": "mine"}),
    Case("with other labels", _LIKE_IT | {"labels": ["mine"]}, {"agent": _OWNER, "labels": ["mine"]}),
    Case("assigned to another", NewTask(title="Wanted"), {"agent": "stranger"}),
    Case("ready", _LIKE_IT, {"agent": _OWNER}, takes_the_backlog=True),
)


async def _measure(folder: Path, rounds: int) -> list[Result]:
    async with (
        Board(folder / "many", agent="lead", create=True) as many,
        Board(folder / "few", agent="lead", create=True) as few,
    ):
        sizes = {many: MANY, few: FEW}
        fences = {}
        for board, size in sizes.items():
            await board.add_tasks([NewTask(id=_BLOCKER, title="Hold up the backlog")])
            fences[board] = (await board.claim_task(_BLOCKER, ttl_s=24 * 3600))["task"]["fence"]
            await add(board, _WAITING, size)
        blocked = await _compare(_BLOCKED, "blocked", sizes, rounds)
        for board, fence in fences.items():
            await board.release_task(_BLOCKER, fence, "done", "Open.")
        return [blocked, *[await _compare(case, "ready", sizes, rounds) for case in _READY]]


async def _compare(case: Case, state: str, sizes: dict[Board, int], rounds: int) -> Result:
    rates: dict[Board, list[float]] = {board: [] for board in sizes}
    agent = case.arguments["agent"]
    for _ in range(rounds):
        wanted = {board: set(await add(board, case.wanted, CLAIMS)) for board in sizes}
        spent_s = dict.fromkeys(sizes, 0.0)
        # Turn by turn, so that whatever else the machine does slows both alike.
        for _ in range(CLAIMS):
            for board in sizes:
                began = time.perf_counter()
                task = (await board.claim_task(**case.arguments))["task"]
                spent_s[board] += time.perf_counter() - began
                require(case.takes_the_backlog or task["id"] in wanted[board], "a claim took the wrong task")
                await board.release_task(task["id"], task["fence"], "done", "Finished.", agent=agent)
        for board in sizes:
            rates[board].append(CLAIMS / spent_s[board])
    for board, size in sizes.items():
        counts = (await board.status())["counts"]
        require(counts.get(state) == size, f"{size} tasks should be {state}: {counts}")
    many, few = rates.values()
    return Result(f"claim, {MANY:,} {case.waiting}", many, f"the same with {FEW:,}", few, REACH)


ROWS: dict[str, Row] = {"backlog": lambda folder, rounds: asyncio.run(_measure(folder, rounds))}
