"""Verifying, against a bare loop over the same export."""

import asyncio
import time
from collections.abc import Callable
from hashlib import sha256
from pathlib import Path

import orjson

from benchmarks import aged, programs
from benchmarks.row import Result, Row, require
from tallyboard.kernel import chain
from tallyboard.kernel.audit.verify import verify_board, verify_export
from tallyboard.kernel.stores.sqlite import SqliteStore

REACH = 0.5


def _bare_loop(export: Path) -> int:
    """Counts the events whose own hash, and whose text's, is right. It checks nothing else."""
    sound = 0
    with export.open("rb") as file:
        for raw in file:
            line = orjson.loads(raw)
            event = line["event"]
            sound += sha256(b"\0" + orjson.dumps(event)).hexdigest() == line["hash"] and (
                "text" not in line
                or sha256(bytes.fromhex(line["salt"]) + line["text"].encode()).hexdigest() == event["content"]
            )
    return sound


def _of_export(export: Path) -> int:
    with export.open("rb") as file:
        return verify_export(file).events


def _measure(folder: Path, rounds: int) -> list[Result]:
    location, export = aged.shared(folder, aged.MEDIUM), folder / "export.jsonl"
    events = chain.cursor_seq(programs.run(location, "export", "--out", str(export))[1]["cursor"])
    store = SqliteStore(location, create=False)

    def rate(work: Callable[[], int]) -> float:
        began = time.perf_counter()
        require(work() == events, "not every event was found sound")
        return events / (time.perf_counter() - began)

    works = (lambda: _bare_loop(export), lambda: _of_export(export), lambda: verify_board(store).events)
    try:
        bare, exported, stored = zip(*([*map(rate, works)] for _ in range(rounds)), strict=True)
    finally:
        asyncio.run(store.close())
    against = "a bare loop, with orjson"
    return [
        Result("verify an export, events", exported, against, bare, REACH),
        Result("verify the board, events", stored, against, bare, REACH),
    ]


ROWS: dict[str, Row] = {"verify": _measure}
