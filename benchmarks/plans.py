"""How long `tallyboard import` takes over a large Beads file, and how long it holds others up."""

import asyncio
import json
import random
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.holds import MOST_HOLD_MS, watch_holds
from benchmarks.programs import run
from benchmarks.row import Figure, Row, require
from tallyboard.board import Board
from tallyboard.board.importers import formats, normalize
from tallyboard.board.workspace.locate import Place
from tallyboard.kernel import limits

TASKS = 10_000
_EPIC_TASKS = 20
_BODY = "Change the handler, keep its tests passing, and say what a reviewer should look at. " * 6


def _issue(number: int, count: int, draw: random.Random) -> dict[str, Any]:
    """The first half is closed. Each task is in an epic, and comes after up to two of an earlier epic."""
    epic = number - number % _EPIC_TASKS
    links = [] if number == epic else [(epic, "parent-child")]
    links += [(draw.randrange(epic), "blocks") for _ in range(draw.randrange(3) if epic and links else 0)]
    return {
        "id": f"bd-{number}",
        "title": f"Step {number} of the migration",
        "description": _BODY,
        "status": "closed" if 2 * number < count else "open",
        "priority": number % 5,
        "issue_type": "epic" if number == epic else "task",
        "labels": [f"area-{number % 7}"],
        "dependencies": [{"depends_on_id": f"bd-{other}", "type": kind} for other, kind in links],
    }


def _issues(count: int) -> bytes:
    draw = random.Random(0)
    return "".join(json.dumps(_issue(number, count, draw)) + "\n" for number in range(count)).encode()


async def _longest_hold(folder: Path) -> Figure:
    count = limits.TASKS_PER_IMPORT
    tasks = normalize.to_tasks(formats.read(_issues(count), "issues.jsonl"), Place.here())
    async with Board(folder, create=True) as board:
        holds_ms = watch_holds(board)
        reply = await board.call("import_tasks", {"plan": "issues.jsonl", "tasks": tasks, "agent": "lead"})
        require(reply.get("states") == {"done": count // 2, "open": count // 2}, "some tasks were not added")
    notes = [f"{len(holds_ms)} holds, with a median of {median(holds_ms):.0f} ms"]
    work = f"longest hold of the lock, importing {count:,}"
    return Figure(work, max(holds_ms), "ms", most=MOST_HOLD_MS, notes=notes)


def _measure(folder: Path, rounds: int) -> list[Figure]:
    plan = folder / "issues.jsonl"
    plan.write_bytes(_issues(TASKS))
    taken_s: dict[int, list[float]] = {TASKS: [], 0: []}
    for number in range(rounds):
        run(board := folder / f"board-{number}", "init")
        for added, times in taken_s.items():
            seconds, reply = run(board, "import", str(plan))
            require((reply["added"], reply["notes"]) == (added, []), f"{added} tasks should be added cleanly")
            times.append(seconds)
    return [
        Figure(f"import {TASKS:,} Beads issues, half of them closed", median(taken_s[TASKS]), "s"),
        Figure("import them again, adding nothing", median(taken_s[0]), "s"),
        asyncio.run(_longest_hold(folder / "largest")),
    ]


ROWS: dict[str, Row] = {"import": _measure}
