"""Claims, the brief and `status` on a board of a million events, against one of ten thousand."""

import asyncio
import random
from collections.abc import Awaitable, Callable
from pathlib import Path

from benchmarks import aged
from benchmarks.row import Result, Row, require
from benchmarks.stopwatch import Stopwatch
from tallyboard.board import Board

REACH = 0.8

# It has as long a record as any.
_AGENT = aged.WORKERS[0]
# A budget that even the small board fills, so that both replies are as long.
_FULL_PAGE = 500

Step = Callable[[Board, Stopwatch], Awaitable[None]]
_chance = random.Random(0)


async def _claim(board: Board, watch: Stopwatch) -> None:
    # So that the backlog keeps its size.
    await board.add_tasks([aged.open_task(_chance)], agent="lead")
    with watch.lap():
        task = (await board.claim_task())["task"]
        done = await board.release_task(task["id"], task["fence"], "done", "Finished.")
    require(done["state"] == "done", "a claimed task was not finished")


async def _brief(board: Board, watch: Stopwatch) -> None:
    with watch.lap():
        brief = await board.call("join")
    require(
        all(map(brief.get, ("state", "ready", "decisions", "results"))), f"the brief lacks a part: {brief}"
    )


def _status(rows: str, **arguments: str | int) -> Step:
    async def step(board: Board, watch: Stopwatch) -> None:
        with watch.lap():
            reply = await board.call("status", arguments)
        require(bool(reply.get(rows)), f"status shows no {rows}: {reply}")

    return step


async def _changes(board: Board, watch: Stopwatch) -> None:
    cursor = (await board.call("head"))["cursor"]
    await _claim(board, Stopwatch())
    await _status("tasks", since=cursor)(board, watch)


# With the calls in a round. Reads come first, since claims add to the small board's past.
_STEPS: dict[str, tuple[Step, int]] = {
    "brief": (_brief, 12),
    "status": (_status("tasks"), 12),
    "status of a topic": (_status("tasks", topic="area1", budget_tokens=_FULL_PAGE), 12),
    "status of a task": (_status("task", id=aged.task_id(0, 0)), 40),
    "status of the agents": (_status("agents", view="agents", budget_tokens=_FULL_PAGE), 8),
    "status since a cursor": (_changes, 8),
    "claim and finish": (_claim, 50),
}


async def _compare(work: str, boards: tuple[Board, Board], rounds: int) -> Result:
    step, calls = _STEPS[work]
    rates: dict[Board, list[float]] = {board: [] for board in boards}
    for board in boards:
        await step(board, Stopwatch())
    for _ in range(rounds):
        watches = {board: Stopwatch() for board in boards}
        # Turn by turn, so that whatever else the machine does slows both alike.
        for _ in range(calls):
            for board in boards:
                await step(board, watches[board])
        for board in boards:
            rates[board].append(1000 * calls / sum(watches[board].took_ms))
    large, small = rates.values()
    return Result(
        f"{work}, {aged.MILLION.events:,} events", large, f"the same with {aged.SMALL.events:,}", small, REACH
    )


async def _measure(million: Path, fresh: Path, rounds: int) -> list[Result]:
    await aged.fill(fresh, aged.SMALL)
    async with Board(million, agent=_AGENT) as large, Board(fresh, agent=_AGENT) as small:
        results = [await _compare(work, (large, small), rounds) for work in _STEPS]
        await aged.require_size(large, aged.MILLION)
        await aged.require_size(small, aged.SMALL)
    return results


def _large(folder: Path, rounds: int) -> list[Result]:
    return asyncio.run(_measure(aged.shared(folder, aged.MILLION), folder / "small", rounds))


ROWS: dict[str, Row] = {"large": _large}
