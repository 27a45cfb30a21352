"""What reads and selective searches cost with many entries, against a tenth as many."""

import asyncio
import random
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from benchmarks import prose
from benchmarks.client import Note, Reply, Server, fill, serve
from benchmarks.row import Figure, Row, require
from tallyboard.board import Board

MANY = 100_000
FEW = 10_000
TARGETS = 20
REACH = 2

_TOPICS = ("billing", "search", "accounts", "gateway", "reports", "storage", "mobile", "deploy")
_KINDS = ("finding", "result", "note", "finding", "decision")
# Two of these name a file, so a path is unique although each of its parts is not.
_STEMS = prose.UNUSED[:320]
_RARE = prose.UNUSED[320:]


class Target(NamedTuple):
    note: Note
    rare_word: str
    ticket: str
    path: str


class Case(NamedTuple):
    work: str
    tool: str
    arguments: Callable[[Target], dict[str, Any]]
    # Takes the board's size too.
    is_right: Callable[[Reply, Target, int], bool]


def _entry(number: int, rare_word: str = "") -> Target:
    chance, topic = random.Random(number), _TOPICS[number % len(_TOPICS)]
    # The multiplier is prime to both moduli, so it scatters the numbers without repeating one.
    ticket = f"POL-{number * 7919 % MANY:05}"
    first, second = divmod(number * 7919 % len(_STEMS) ** 2, len(_STEMS))
    path = f"src/{topic}/{_STEMS[first]}_{_STEMS[second]}.py"
    body = f"{ticket} in {path}: {prose.words(chance, 20)} {rare_word} {prose.words(chance, 20)}."
    uri = f"{topic}/{_KINDS[number % len(_KINDS)]}/n{number}"
    return Target(Note(uri, prose.words(chance, 10), body), rare_word, ticket, path)


def _targets(size: int) -> dict[int, Target]:
    """From the oldest entries to the newest."""
    numbers = (size // TARGETS * place + place for place in range(TARGETS))
    return {number: _entry(number, _RARE[place]) for place, number in enumerate(numbers)}


def notes(size: int) -> Iterator[Note]:
    targets = _targets(size)
    return ((targets.get(number) or _entry(number)).note for number in range(size))


def _search(work: str, query: Callable[[Target], str]) -> Case:
    def comes_first(reply: Reply, target: Target, size: int) -> bool:
        return [row["uri"] for row in reply.rows("entries")[:1]] == [target.note.uri]

    return Case(f"search for {work}", "search_keys", lambda target: {"q": query(target)}, comes_first)


def _lists(reply: Reply, prefix: str, total: int) -> bool:
    uris = [row["uri"] for row in reply.rows("entries")]
    counted = len(uris) + reply.head.get("omitted", 0)
    return bool(uris) and all(uri.startswith(prefix) for uri in uris) and counted == total


_CASES = (
    Case(
        "read a digest",
        "get_state",
        lambda target: {"uris": [target.note.uri]},
        lambda reply, target, size: target.note.digest in reply.text,
    ),
    Case(
        "read in full",
        "get_state",
        lambda target: {"uris": [target.note.uri], "mode": "full"},
        lambda reply, target, size: target.note.body in reply.text,
    ),
    Case("list all", "list_keys", lambda target: {}, lambda reply, target, size: _lists(reply, "", size)),
    Case(
        "list a topic",
        "list_keys",
        lambda target: {"topic": _TOPICS[0]},
        lambda reply, target, size: _lists(reply, f"{_TOPICS[0]}/", size // len(_TOPICS)),
    ),
    Case(
        "join",
        "join",
        lambda target: {},
        lambda reply, target, size: reply.head["entries"] == size and len(reply.rows("decisions")) == 10,
    ),
    _search("a rare word", lambda target: target.rare_word),
    _search("an identifier", lambda target: target.ticket),
    _search("a path", lambda target: target.path),
    _search("a question", lambda target: f"Why does the {target.rare_word} worker retry after a timeout?"),
)


async def _measure(folder: Path, rounds: int) -> list[Figure]:
    for size in (MANY, FEW):
        async with Board(folder / str(size), agent="writer", create=True) as board:
            await fill(board, notes(size))
    async with serve(folder / str(MANY), "reader") as many, serve(folder / str(FEW), "reader") as few:
        return [await _compare(case, {MANY: many, FEW: few}, rounds) for case in _CASES]


async def _compare(case: Case, servers: dict[int, Server], rounds: int) -> Figure:
    targets = {size: list(_targets(size).values()) for size in servers}
    took_ms: dict[int, list[float]] = {size: [] for size in servers}
    for turn in range(rounds * TARGETS):
        # Turn by turn, and each first in turn, so that the machine slows both alike.
        for size in sorted(servers, reverse=turn % 2 == 0):
            target = targets[size][turn % TARGETS]
            reply = await servers[size].call(case.tool, **case.arguments(target))
            require(case.is_right(reply, target, size), f"{case.work} gave {reply.text[:400]}")
            took_ms[size].append(reply.took_ms)
    many, few = median(took_ms[MANY]), median(took_ms[FEW])
    return Figure(f"{case.work}, {MANY:,} entries", many, "ms", f"with {FEW:,}", few, REACH)


ROWS: dict[str, Row] = {"scale": lambda folder, rounds: asyncio.run(_measure(folder, rounds))}
