"""Boards with a long past and a backlog, made by real commands through the Python API."""

import asyncio
import random
import sys
import time
from itertools import count
from pathlib import Path
from typing import NamedTuple

from benchmarks import prose
from benchmarks.row import require
from tallyboard.board import Board, NewTask
from tallyboard.kernel import chain

WORKERS = [f"worker-{number}" for number in range(128)]
TOPICS = 20


class Size(NamedTuple):
    events: int
    open_tasks: int


MILLION = Size(1_000_000, 100_000)
MEDIUM = Size(50_000, 5000)
SMALL = Size(10_000, 1000)


def shared(folder: Path, size: Size) -> Path:
    """Made for the first row that asks, beside that row's folder. Rows may add to it."""
    location = folder.with_name(f"events-{size.events}")
    if not location.exists():
        began, unfinished = time.monotonic(), folder / "unfinished"
        asyncio.run(fill(unfinished, size))
        unfinished.rename(location)
        print(f"filling {size.events:,} events took {time.monotonic() - began:.0f} s", file=sys.stderr)
    return location


async def events(board: Board) -> int:
    return chain.cursor_seq((await board.call("head"))["cursor"])


async def require_size(board: Board, size: Size) -> None:
    counts = (await board.status())["counts"]
    found = Size(await events(board), counts.get("ready", 0) + counts.get("blocked", 0))
    require(found.events >= size.events and found.open_tasks >= size.open_tasks, f"{found} is under {size}")


def topic(chance: random.Random) -> str:
    return f"area{chance.randrange(TOPICS)}"


def open_task(chance: random.Random) -> NewTask:
    return NewTask(title=prose.words(chance, 6), topic=topic(chance), priority=chance.randrange(5))


def task_id(wave: int, worker: int) -> str:
    return f"job-{wave}-{worker}"


def note_uri(wave: int, worker: int) -> str:
    return f"area{worker % TOPICS}/{'decision' if worker in (0, 64) else 'note'}/n{wave}-{worker}"


def file(wave: int, worker: int) -> str:
    return f"src/part{worker}/file{wave % 100}.py"


async def fill(location: Path, size: Size) -> None:
    """In each wave every worker finishes a task, and the backlog grows in step with the journal."""
    chance, waiting = random.Random(0), 0
    async with Board(location, agent="lead", create=True) as board:
        await board.update_state("run/state/current", "Move the shop.", prose.words(chance, 60))
        for wave in count():
            await _wave(board, wave, chance)
            while True:
                due = min(size.open_tasks, size.open_tasks * await events(board) // size.events)
                if waiting >= due:
                    break
                await board.add_tasks(_backlog(range(waiting, due), chance))
                waiting = due
            if waiting == size.open_tasks:
                break
        await require_size(board, size)


def _backlog(numbers: range, chance: random.Random) -> list[NewTask]:
    """Every second task is blocked by the one before it."""
    return [
        open_task(chance) | {"id": f"open-{number}", "after": [f"open-{number - 1}"] * (number % 2)}
        for number in numbers
    ]


async def _wave(board: Board, wave: int, chance: random.Random) -> None:
    """Each task has a file and an input. One worker in eight writes a note, and one in 16 a message."""

    async def write(number: int) -> None:
        digest, body = prose.words(chance, 10), prose.words(chance, 40)
        await board.update_state(note_uri(wave, number), digest, body, agent=WORKERS[number])

    async def work(number: int) -> None:
        agent = WORKERS[number]
        task = (await board.claim_task(task_id(wave, number), agent=agent))["task"]
        await board.release_task(task["id"], task["fence"], "done", prose.words(chance, 12), agent=agent)

    async def tell(number: int) -> None:
        message = await board.say(prose.words(chance, 20), to=WORKERS[number], agent=WORKERS[number - 1])
        await board.ack_mail(message["id"], agent=WORKERS[number])

    everyone = range(len(WORKERS))
    await asyncio.gather(*map(write, everyone[::8]))
    await board.add_tasks(
        [
            NewTask(
                id=task_id(wave, number),
                title=prose.words(chance, 6),
                topic=f"area{number % TOPICS}",
                paths=[file(wave, number)],
                inputs=[note_uri(wave, number - number % 8)],
            )
            for number in everyone
        ]
    )
    await asyncio.gather(*map(work, everyone))
    # By turns, to stay under the hourly limit on each sender.
    await asyncio.gather(*map(tell, everyone[wave % 16 :: 16]))
