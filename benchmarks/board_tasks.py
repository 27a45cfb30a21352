"""Claiming and finishing tasks through the Python API, with the default settings."""

import asyncio
import time
from functools import partial
from pathlib import Path

from benchmarks.race import Lap, Start, finished, race
from benchmarks.row import require
from tallyboard.board import Board, NewTask, Refusal

_TASKS_PER_CALL = 5000


def run(location: Path | str, tasks: int, processes: int, callers: int, with_next: bool = False) -> list[Lap]:
    """`callers` is for each process. `with_next` has each release claim the next task."""
    asyncio.run(_fill(location, tasks))
    laps = race(partial(_process, callers, with_next), location, processes)
    counts = asyncio.run(_counts(location))
    require(counts == {"done": tasks} and finished(laps) == tasks, f"not each task was done once: {counts}")
    return laps


async def add(board: Board, task: NewTask, copies: int) -> list[str]:
    ids: list[str] = []
    while left := copies - len(ids):
        ids += (await board.add_tasks([task] * min(left, _TASKS_PER_CALL)))["ids"]
    return ids


async def _fill(location: Path | str, tasks: int) -> None:
    async with Board(location, agent="lead", create=True) as board:
        await add(board, NewTask(title="Do nothing"), tasks)


async def _counts(location: Path | str) -> dict[str, int]:
    async with Board(location, agent="lead") as board:
        return (await board.status())["counts"]


def _process(callers: int, with_next: bool, location: Path | str, number: int, start: Start) -> list[Lap]:
    async def run_callers() -> list[Lap]:
        agents = [f"worker-{number}-{caller}" for caller in range(callers)]
        async with Board(location) as board:
            for agent in agents:
                await board.join(agent=agent)
            began = start()
            return await asyncio.gather(*(_caller(board, agent, began, with_next) for agent in agents))

    return asyncio.run(run_callers())


async def _caller(board: Board, agent: str, began: float, with_next: bool) -> Lap:
    finishes: list[float] = []
    task = None
    while True:
        try:
            task = task or (await board.claim_task(agent=agent))["task"]
        except Refusal as refusal:
            require(refusal.code == "none_ready", f"a claim was refused: {refusal}")
            return Lap(began, finishes, time.monotonic())
        digest = f"Finished {task['id']}."
        reply = await board.release_task(
            task["id"], task["fence"], "done", digest, next=with_next, agent=agent
        )
        task = reply.get("task")
        finishes.append(time.monotonic())
