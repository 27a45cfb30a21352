"""How long `tallyboard import` takes over a large Beads file, from the command's start to its end."""

import json
import random
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.programs import run
from benchmarks.row import Figure, Row, require

TASKS = 10_000
_EPIC_TASKS = 20
_BODY = "Change the handler, keep its tests passing, and say what a reviewer should look at. " * 6


def _issue(number: int, draw: random.Random) -> dict[str, Any]:
    """The first half is closed. Each task is in an epic, and comes after up to two of an earlier epic."""
    epic = number - number % _EPIC_TASKS
    links = [] if number == epic else [(epic, "parent-child")]
    links += [(draw.randrange(epic), "blocks") for _ in range(draw.randrange(3) if epic and links else 0)]
    return {
        "id": f"bd-{number}",
        "title": f"Step {number} of the migration",
        "description": _BODY,
        "status": "closed" if 2 * number < TASKS else "open",
        "priority": number % 5,
        "issue_type": "epic" if number == epic else "task",
        "labels": [f"area-{number % 7}"],
        "dependencies": [{"depends_on_id": f"bd-{other}", "type": kind} for other, kind in links],
    }


def _measure(folder: Path, rounds: int) -> list[Figure]:
    draw, plan = random.Random(0), folder / "issues.jsonl"
    plan.write_text("".join(json.dumps(_issue(number, draw)) + "\n" for number in range(TASKS)))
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
    ]


ROWS: dict[str, Row] = {"import": _measure}
