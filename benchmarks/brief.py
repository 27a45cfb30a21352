"""What it costs to resume: the tokens of `join`, as the board comes to hold more and more."""

import asyncio
import random
from pathlib import Path

from benchmarks import project, prose
from benchmarks.client import Note, Reply, Server, fill, serve
from benchmarks.row import Figure, Row, require
from tallyboard.board import Board
from tallyboard.board.render import tokens

STORED = (10_000, 230_000, 900_000, 10_000_000)
REACH = 900

_ME = "backfiller"
_DECISIONS_SHOWN = 10
_NOTE_WORDS = 800
_TITLES = (*project.DONE, project.MINE, *project.IN_FLIGHT, *project.READY, *project.BLOCKED)
_IDS = {title: f"inv-{number}" for number, title in enumerate(_TITLES, 1)}
_NOTES = (
    Note("run/state/current", project.GOAL_DIGEST, project.GOAL),
    *(Note(f"ledger/decision/{name}", digest, reason) for name, digest, reason in project.DECISIONS),
)
_MAIL = (
    ("lead", "Leave closed periods out of the backfill"),
    ("researcher", "Two invoices have no currency"),
)


async def _set_up(server: Server) -> None:
    for note in _NOTES:
        await server.call("update_state", **note._asdict(), agent="lead")
    tasks = [
        {"id": task_id, "title": title, "after": [_IDS[project.MINE]] if title in project.BLOCKED else []}
        for title, task_id in _IDS.items()
    ]
    await server.call("add_tasks", tasks=tasks, agent="lead")
    for title, digest in project.DONE.items():
        fence = (await server.call("claim_task", id=_IDS[title], agent=_ME)).head["task"]["fence"]
        await server.call(
            "release_task", id=_IDS[title], fence=fence, outcome="done", digest=digest, agent=_ME
        )
    for title, holder in project.IN_FLIGHT.items():
        await server.call("claim_task", id=_IDS[title], ttl_s=3600, agent=holder)
    await server.call("claim_task", id=_IDS[project.MINE], ttl_s=3600, progress=project.PROGRESS, agent=_ME)
    for author, subject in _MAIL:
        await server.call(
            "say", to=[_ME], subject=subject, body="Tell me if that is in the way.", agent=author
        )


def _lacks(brief: Reply) -> list[str]:
    """A text that was shortened counts as missing."""

    def shown(label: str, *columns: str) -> list[tuple[str | None, ...]]:
        return [tuple(map(row.get, columns)) for row in brief.rows(label)]

    def begins(label: str, columns: tuple[str, ...], expected: list[tuple[str, ...]]) -> bool:
        """Shows the first three or more, and counts the rest."""
        rows, rest = shown(label, *columns), brief.head.get("not_shown", {}).get(label, 0)
        return len(rows) >= 3 and rows == expected[: len(rows)] and len(rows) + rest == len(expected)

    counts = {
        "done": len(project.DONE),
        "claimed": len(project.IN_FLIGHT) + 1,
        "ready": len(project.READY),
        "blocked": len(project.BLOCKED),
    }
    decisions = {(digest, reason) for _, digest, reason in project.DECISIONS[-_DECISIONS_SHOWN:]}
    results = [(_IDS[title], digest) for title, digest in reversed(project.DONE.items())]
    parts = {
        "goal": brief.part("goal") == project.GOAL,
        "counts": brief.head["counts"] == counts,
        "claim": shown("claims", "title", "progress") == [(project.MINE, project.PROGRESS)],
        "mail": shown("messages", "from", "subject") == list(_MAIL) and brief.head.get("mail") == len(_MAIL),
        "work in flight": set(shown("in_flight", "title", "holder")) == set(project.IN_FLIGHT.items()),
        "ready tasks": begins("ready", ("id", "title"), [(_IDS[title], title) for title in project.READY]),
        "results": begins("results", ("id", "digest"), results),
        "decisions": set(shown("decisions", "digest", "reason")) == decisions,
    }
    return [name for name, is_there in parts.items() if not is_there]


async def _listed_tokens(board: Board) -> int:
    total, page = 0, None
    while True:
        listed = await board.list_keys(mode="ref", budget_tokens=20_000, page=page)
        total += sum(entry["tokens"] for entry in listed["entries"])
        if (page := listed.get("next_page")) is None:
            return total


async def _measure(folder: Path, rounds: int) -> list[Figure]:
    """Counts do not vary, so there is one round."""
    location, chance, figures = folder / "board", random.Random(0), []
    stored, entries = sum(tokens.count(note.body) for note in _NOTES), len(_NOTES)
    async with serve(location, _ME) as server, Board(location, agent="researcher") as board:
        await _set_up(server)
        for wanted in (0, *STORED):
            notes = []
            while stored < wanted:
                body = prose.words(chance, _NOTE_WORDS)
                notes.append(Note(f"ledger/finding/n{entries}", prose.words(chance, 15), body))
                stored, entries = stored + tokens.count(body), entries + 1
            await fill(board, notes)
            require(await _listed_tokens(board) == stored, f"the board does not hold {stored} tokens")
            brief = await server.call("join", agent=_ME)
            lacks = _lacks(brief)
            # The product cuts the brief to its budget, so the count means nothing without this.
            fault = f"lacks {', '.join(lacks)}" if lacks else None
            work = f"brief, {stored:,} tokens stored"
            figures.append(Figure(work, tokens.count(brief.text), "tokens", most=REACH, fault=fault))
    return figures


ROWS: dict[str, Row] = {"brief": lambda folder, rounds: asyncio.run(_measure(folder, rounds))}
