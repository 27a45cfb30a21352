"""What it costs to contest and restore an entry from which very many are derived."""

import asyncio
from collections.abc import Callable
from pathlib import Path
from statistics import median

from benchmarks.holds import MOST_HOLD_MS, watch_holds
from benchmarks.row import Figure, Row, require
from benchmarks.stopwatch import Stopwatch
from tallyboard.board import Board
from tallyboard.kernel import limits

DESCENDANTS = 10_000
CHAINS = (40, 400)

_AUTHORS = 10
# For each shape, the number of an entry's source.
_SHAPES: dict[str, Callable[[int], int]] = {
    "of one entry": lambda number: 0,
    "in a tree": lambda number: (number - 1) // 10,
    "in one chain": lambda number: number - 1,
}


def _uri(number: int) -> str:
    return f"part{number % 7}/note/n{number}"


async def _fill(board: Board, source_of: Callable[[int], int], descendants: int) -> None:
    """Links follow the entries, so that neither need be written in order."""
    unwritten, unlinked = iter(range(descendants + 1)), iter(range(1, descendants + 1))

    async def write() -> None:
        for number in unwritten:
            await board.update_state(_uri(number), digest=f"Finding {number}.", agent=f"w{number % _AUTHORS}")

    async def link() -> None:
        for number in unlinked:
            await board.link_state(_uri(number), "derived_from", [_uri(source_of(number))], agent="w0")

    for step in (write, link):
        await asyncio.gather(*(step() for _ in range(limits.GROUP_COMMANDS)))


async def _shape(folder: Path, shape: str, rounds: int) -> list[Figure]:
    contest, look, restore = Stopwatch(), Stopwatch(), Stopwatch()
    async with Board(folder, create=True) as board:
        await _fill(board, _SHAPES[shape], DESCENDANTS)
        holds_ms = watch_holds(board)
        for _ in range(rounds):
            with contest.lap():
                await board.review(_uri(0), "contest", "It is wrong.", agent="critic")
            with look.lap():
                health = (await board.status(agent="critic")).get("health")
            require(health == {"contested": 1, "doubtful": DESCENDANTS}, f"the board's health is {health}")
            with restore.lap():
                await board.review(_uri(0), "withdraw", agent="critic")
            require("health" not in await board.status(agent="critic"), "some doubt was left")
        for author in range(_AUTHORS):
            messages = (await board.read_mail(agent=f"w{author}"))["messages"]
            require(len(messages) == 1, f"an author got {len(messages)} messages")
    watches = {"contest": contest, "status while in doubt": look, "restore": restore}
    among = f"{DESCENDANTS:,} descendants {shape}"
    return [
        *(Figure(f"{work}, {among}", median(watch.took_ms), "ms") for work, watch in watches.items()),
        Figure(f"longest hold of the lock, {among}", max(holds_ms), "ms", most=MOST_HOLD_MS),
    ]


async def _each(folder: Path, length: int) -> Figure:
    watch = Stopwatch()
    async with Board(folder, create=True) as board:
        await _fill(board, _SHAPES["in one chain"], length - 1)
        with watch.lap():
            for number in range(length):
                await board.review(_uri(number), "contest", "It is wrong.", agent="critic")
    return Figure(f"contest each entry of a chain of {length}", watch.took_ms[0], "ms")


def _doubt(folder: Path, rounds: int) -> list[Figure]:
    figures = [figure for shape in _SHAPES for figure in asyncio.run(_shape(folder / shape, shape, rounds))]
    return figures + [asyncio.run(_each(folder / f"chain-{length}", length)) for length in CHAINS]


ROWS: dict[str, Row] = {"doubt": _doubt}
