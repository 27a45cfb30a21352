"""What path claims cost with many held, against a few, and what passing over taken tasks costs."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks.row import Figure, Row, require
from benchmarks.stopwatch import Stopwatch
from tallyboard.board import Board, NewTask
from tallyboard.kernel import limits

MANY = 10_000
FEW = 100
TURNS = 20
REACH = 1.25
PASS_OVER_MS = 100

_ME = "caller"
_OTHERS = 10
_DAY_S = 24 * 3600


Step = Callable[[Board, int, Stopwatch], Awaitable[None]]


def _file(number: int) -> str:
    return f"src/part{number % 100}/file{number}.py"


async def _hold(board: Board, count: int, holders: list[str]) -> None:
    """A claim to a call, so that each has a lease of its own."""
    left = iter(range(count))

    async def claim() -> None:
        for number in left:
            await board.claim_paths(_file(number), ttl_s=_DAY_S, agent=holders[number % len(holders)])

    await asyncio.gather(*(claim() for _ in range(limits.GROUP_COMMANDS)))
    await board.claim_paths("src/part7/hot.py", ttl_s=_DAY_S, agent="rival")
    listed = await board.status(view="paths", agent=_ME)
    require(len(listed["paths"]) + listed.get("omitted", 0) == count + 1, f"{count} claims should be held")


async def _claim_and_release(board: Board, turn: int, watch: Stopwatch) -> None:
    path = f"src/part{turn % 100}/new{turn}.py"
    with watch.lap():
        await board.claim_paths(path, agent=_ME)
        released = await board.release_paths(path, agent=_ME)
    require(released["released"] == 1, "a release freed the wrong claims")


async def _refusal(path: str, board: Board, turn: int, watch: Stopwatch) -> None:
    with watch.lap():
        reply = await board.call("claim_paths", {"paths": [path], "agent": _ME})
    require(reply.get("error") == "held", f"{path} was not refused: {reply}")


async def _take_free_task(board: Board, turn: int, watch: Stopwatch) -> None:
    added = await board.add_tasks([NewTask(title="Free", paths=[f"docs/page{turn}.md"])], agent="lead")
    with watch.lap():
        task = (await board.claim_task(agent=_ME))["task"]
    require([task["id"]] == added["ids"], "a claim took the wrong task")
    await board.release_task(task["id"], task["fence"], "done", "Finished.", agent=_ME)


async def _medians(step: Step, boards: tuple[Board, Board], rounds: int) -> tuple[float, float]:
    watches = {board: Stopwatch() for board in boards}
    for turn in range(rounds * TURNS):
        # Turn by turn, and each first in turn, so that the machine slows both alike.
        for board in boards[:: -1 if turn % 2 else 1]:
            await step(board, turn, watches[board])
    return median(watches[boards[0]].took_ms), median(watches[boards[1]].took_ms)


async def _held(folder: Path, rounds: int) -> list[Figure]:
    steps: dict[str, Step] = {
        "claim and release": _claim_and_release,
        "refusal of a file": partial(_refusal, "src/part7/hot.py"),
        "refusal of the folder above all": partial(_refusal, "src/"),
    }
    figures = []
    for whose, holders in (("others", [f"w{n}" for n in range(_OTHERS)]), ("the caller", [_ME])):
        async with (
            Board(folder / f"{whose}-many", create=True) as many,
            Board(folder / f"{whose}-few", create=True) as few,
        ):
            await _hold(many, MANY, holders)
            await _hold(few, FEW, holders)
            for work, step in steps.items():
                cost, baseline = await _medians(step, (many, few), rounds)
                figures.append(
                    Figure(f"{work}, {MANY:,} held by {whose}", cost, "ms", f"with {FEW}", baseline, REACH)
                )
    return figures


async def _pass_over(folder: Path, rounds: int) -> list[Figure]:
    async with Board(folder / "many", create=True) as many, Board(folder / "none", create=True) as none:
        for board in (many, none):
            await board.claim_paths("src/", ttl_s=_DAY_S, agent="rival")
        for start in range(0, MANY, limits.TASKS_PER_CALL):
            numbers = range(start, min(MANY, start + limits.TASKS_PER_CALL))
            await many.add_tasks([NewTask(title="Taken", paths=[_file(n)]) for n in numbers], agent="lead")
        cost, baseline = await _medians(_take_free_task, (many, none), rounds)
        require((await many.status(agent=_ME))["counts"]["ready"] == MANY, f"{MANY} tasks should be ready")
    work = f"claim_task, passing over {MANY:,} tasks"
    return [Figure(work, cost, "ms", "over none", baseline, most=PASS_OVER_MS)]


ROWS: dict[str, Row] = {
    "paths": lambda folder, rounds: asyncio.run(_held(folder, rounds)),
    "pass-over": lambda folder, rounds: asyncio.run(_pass_over(folder, rounds)),
}
