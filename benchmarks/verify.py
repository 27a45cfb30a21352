"""Verifying, against a bare loop over the same export."""

import asyncio
import json
import time
from collections.abc import Callable
from hashlib import sha256
from pathlib import Path
from typing import Any

import orjson

from benchmarks import aged, programs
from benchmarks.row import Result, Row, require
from tallyboard.kernel import chain
from tallyboard.kernel.audit.verify import verify_board, verify_export
from tallyboard.kernel.stores.sqlite.store import SqliteStore

REACH = 0.5


def _bare_loop(export: Path, parse: Callable[[bytes], Any]) -> int:
    """Counts the events whose own hash, and whose text's, is right. It checks nothing else."""
    sound, start = 0, len(b'{"event":')
    with export.open("rb") as file:
        for raw in file:
            line, body = parse(raw), raw[start : raw.rindex(b',"hash":"')]
            sound += sha256(b"\0" + body).hexdigest() == line["hash"] and (
                "text" not in line
                or sha256(bytes.fromhex(line["salt"]) + line["text"].encode()).hexdigest()
                == line["event"]["content"]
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

    works = (
        lambda: _bare_loop(export, orjson.loads),
        lambda: _of_export(export),
        lambda: verify_board(store).events,
        lambda: _bare_loop(export, json.loads),
    )
    try:
        quick, exported, stored, standard = zip(*([*map(rate, works)] for _ in range(rounds)), strict=True)
    finally:
        asyncio.run(store.close())
    return [
        Result(f"verify {what}, events", rates, f"a bare loop with {parser}", bare, REACH)
        for parser, bare in (("orjson", quick), ("json", standard))
        for what, rates in (("an export", exported), ("the board", stored))
    ]


ROWS: dict[str, Row] = {"verify": _measure}
