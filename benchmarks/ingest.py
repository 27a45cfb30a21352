"""Ingesting the largest file allowed: the server's memory, and what other agents' writes feel."""

import asyncio
import hashlib
import os
import random
from collections.abc import Awaitable, Sequence
from pathlib import Path
from statistics import median
from typing import TypeVar
from uuid import uuid4

from benchmarks import programs
from benchmarks.client import Server, serve
from benchmarks.row import Figure, Row, require

T = TypeVar("T")

LOG_BYTES = 256 * 2**20
MEMORY_MB = 300
# A write is held up if the median doubles, or if any takes this long.
MEDIAN_RATIO = 2
WORST_MS = 1000

_QUIET_S = 3
_PAUSE_S = 0.02
_LAST_LINE = "2025-03-04T23:59:59.999Z ERROR worker-3 ledger checksum mismatch, shutting down"
_WRITERS = ("same process", "another process")


def _write_log(path: Path) -> None:
    chance = random.Random(0)
    block = "".join(
        f"2025-03-04T10:{number // 600:02}:{number // 10 % 60:02}.{chance.randrange(1000):03}Z "
        + ("ERROR upstream timed out" if chance.random() < 0.002 else "INFO request served")
        + f" worker-{number % 8} id={chance.getrandbits(48):012x} GET /orders/{chance.randrange(10**6)}\n"
        for number in range(30_000)
    ).encode()
    end = f"\n{_LAST_LINE}\n".encode()
    with path.open("wb") as file:
        while left := LOG_BYTES - len(end) - file.tell():
            file.write(block[:left])
        file.write(end)


def _sha256(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


async def _writing(servers: Sequence[Server], during: Awaitable[T]) -> tuple[T, list[list[float]]]:
    """What `during` gives, and how long each server's writes took meanwhile."""
    work = asyncio.ensure_future(during)

    async def write(server: Server) -> list[float]:
        took_ms = []
        while not work.done():
            note = {"uri": f"ops/note/{uuid4().hex}", "digest": "Checked.", "body": "The replica is in step."}
            reply = await server.call("update_state", **note, agent=f"writer-{server.pid}")
            took_ms.append(reply.took_ms)
            await asyncio.sleep(_PAUSE_S)
        return took_ms

    latencies = await asyncio.gather(*map(write, servers))
    return await work, latencies


async def _measure(folder: Path, rounds: int) -> list[Figure]:
    """One ingest whatever the rounds, since it spans many writes."""
    log, board, uri = folder / "service.log", folder / "board", "ops/log/service"
    _write_log(log)
    with log.open("rb") as file:
        # Or the writes would pay for flushing the benchmark's own file.
        os.fsync(file.fileno())
    async with serve(board, "ingester") as server, serve(board, "neighbour") as neighbour:
        servers = (server, neighbour)
        # A server's first write loads the tokenizer.
        _, first = await _writing(servers, asyncio.sleep(1))
        _, quiet = await _writing(servers, asyncio.sleep(_QUIET_S))
        before_mb = programs.peak_mb(server.pid)
        reply, busy = await _writing(servers, server.call("update_state", uri=uri, source_path=str(log)))
        peak_mb = programs.peak_mb(server.pid)
        require(_LAST_LINE[-20:] in reply.text, f"the digest lacks the end of the log: {reply.text}")
        found = await neighbour.call("search_keys", q="ledger checksum mismatch")
        require(uri in found.text, "a search does not find the log's last line")
        written = (await neighbour.call("join")).head["entries"]
        require(written == 1 + sum(map(len, [*first, *quiet, *busy])), "some writes were not stored")
    copies = [path for path in board.rglob("*") if path.stat().st_size == LOG_BYTES]
    require(_sha256(log) in map(_sha256, copies), "the board has no exact copy of the log")

    what = f"ingest {LOG_BYTES // 2**20} MiB"
    notes = [f"The server's peak was {before_mb:.0f} MB before the ingest."]
    figures = [
        Figure(f"{what}, peak memory", peak_mb, "MB", most=MEMORY_MB, notes=notes),
        Figure(f"{what}, time", reply.took_ms / 1000, "s"),
    ]
    for writer, during, without in zip(_WRITERS, busy, quiet, strict=True):
        middle, worst = f"median of {len(during)} writes, {writer}", f"worst write, {writer}"
        figures += [
            Figure(middle, median(during), "ms", "no ingest", median(without), most_ratio=MEDIAN_RATIO),
            Figure(worst, max(during), "ms", "no ingest", max(without), most=WORST_MS),
        ]
    return figures


ROWS: dict[str, Row] = {"ingest": lambda folder, rounds: asyncio.run(_measure(folder, rounds))}
