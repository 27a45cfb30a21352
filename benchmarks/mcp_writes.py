"""Writes through MCP over HTTP, against a tool that does nothing."""

import asyncio
import random
import time
from contextlib import AsyncExitStack
from itertools import count
from pathlib import Path
from statistics import median

from benchmarks import programs, prose, wire
from benchmarks.programs import Listening
from benchmarks.row import Figure, Result, Row, require

CLIENTS = 16
REACH = 0.6
LATENCY_RATIO = 2

_LAP_S = 1.5
_CALLS_ALONE = 100
_AGAINST = "a no-op tool"


class _Load:
    """Both servers get the same calls: each writes a new entry, with a digest and a sentence of body."""

    def __init__(self, clients: list[wire.Mcp], pid: int, topic: str) -> None:
        self.written = 0
        self.cpu_ms: list[float] = []
        self._clients = clients
        self._pid = pid
        self._uris = (f"{topic}/note/n{number}" for number in count())
        self._chance = random.Random(0)

    async def write_ms(self, number: int = 0) -> float:
        note = {"digest": prose.words(self._chance, 6), "body": prose.words(self._chance, 15)}
        began = time.perf_counter()
        await self._clients[number].call("update_state", uri=next(self._uris), **note, agent=f"w{number}")
        self.written += 1
        return (time.perf_counter() - began) * 1000

    async def rate(self) -> float:
        began, before, cpu_before = time.perf_counter(), self.written, programs.cpu_s(self._pid)

        async def keep_writing(number: int) -> None:
            while time.perf_counter() - began < _LAP_S:
                await self.write_ms(number)

        await asyncio.gather(*map(keep_writing, range(CLIENTS)))
        self.cpu_ms.append((programs.cpu_s(self._pid) - cpu_before) * 1000 / (self.written - before))
        return (self.written - before) / (time.perf_counter() - began)


async def _compare(ours: Listening, noop: Listening, revision: str, rounds: int) -> list[Result | Figure]:
    async with AsyncExitStack() as stack:

        async def load(server: Listening) -> _Load:
            clients = [await stack.enter_async_context(wire.mcp(server, revision)) for _ in range(CLIENTS)]
            return _Load(clients, server.pid, f"r{revision[:4]}")

        loads = board, baseline = await load(ours), await load(noop)
        reader = await stack.enter_async_context(wire.mcp(ours))
        before = (await reader.call("join", agent="reader")).get("entries", 0)
        # A server's first write loads the tokenizer.
        await asyncio.gather(*(one.write_ms(number) for one in loads for number in range(CLIENTS)))
        rates: dict[_Load, list[float]] = {one: [] for one in loads}
        alone_ms: dict[_Load, list[float]] = {one: [] for one in loads}
        for _ in range(rounds):
            for one in loads:
                rates[one].append(await one.rate())
                alone_ms[one] += [await one.write_ms() for _ in range(_CALLS_ALONE)]
        stored = (await reader.call("join", agent="reader"))["entries"] - before
        require(stored == board.written, f"{board.written} writes were answered, and {stored} stored")
    cpu = f"CPU time for a call: {median(board.cpu_ms):.2f} ms, against {median(baseline.cpu_ms):.2f} ms."
    ours_ms, noop_ms = map(median, alone_ms.values())
    return [
        Result(
            f"MCP writes, {CLIENTS} clients, {revision}",
            rates[board],
            _AGAINST,
            rates[baseline],
            REACH,
            [cpu],
        ),
        Figure(f"MCP write, 1 client, {revision}", ours_ms, "ms", _AGAINST, noop_ms, LATENCY_RATIO),
    ]


def _measure(folder: Path, rounds: int) -> list[Result | Figure]:
    programs.run(board := folder / "board", "init")
    with programs.server(board) as ours, programs.noop_server() as noop:
        revisions = (wire.NEWEST, wire.OLDER)
        return [one for revision in revisions for one in asyncio.run(_compare(ours, noop, revision, rounds))]


ROWS: dict[str, Row] = {"mcp-writes": _measure}
