"""From the start of a write until its wake is read, against a round trip to a tool that does nothing."""

import asyncio
import random
import re
import resource
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack
from itertools import count
from pathlib import Path
from statistics import median

from benchmarks import aged, programs, wire
from benchmarks.programs import Listening
from benchmarks.row import Figure, Row, require
from benchmarks.stopwatch import Stopwatch
from tallyboard.board import Board

REACH = 5
REACH_ACROSS = 30
CROWD = 1000

_WRITES = 40
_CROWD_WRITES = 4
_NOOPS = 200
# At random, or writes would fall in step with the server's polling.
_PAUSE_S = 0.04
_LOST_S = 30
_AGAINST = "a no-op MCP call"
_WAKE = re.compile(rb"id: (\d+)\.")

Write = Callable[[str], Awaitable[object]]


async def _watch(stack: AsyncExitStack, server: Listening, query: str = "") -> asyncio.StreamReader:
    connection = await stack.enter_async_context(wire.connect(server))
    await connection.request(f"GET /v1/wake?agent=watcher{query}")
    await connection.reader.readuntil(b": watching\n\n")
    return connection.reader


async def _woken(watcher: asyncio.StreamReader) -> tuple[float, int]:
    """When, and for which position."""
    while not (wake := _WAKE.search(await watcher.readuntil(b"\n\n"))):
        pass
    return time.perf_counter(), int(wake[1])


class _Writes:
    def __init__(self, board: Board) -> None:
        self.replies: dict[Write, Stopwatch] = defaultdict(Stopwatch)
        self._board = board
        self._numbers = count()
        self._chance = random.Random(0)

    async def pause(self) -> None:
        await asyncio.sleep(self._chance.uniform(0, _PAUSE_S))

    async def delays_ms(self, write: Write, watchers: Sequence[asyncio.StreamReader]) -> list[float]:
        """Of one write, for each watcher."""
        wakes = asyncio.gather(*map(_woken, watchers))
        await self.pause()
        began = time.perf_counter()
        with self.replies[write].lap():
            await write(f"ops/note/n{next(self._numbers)}")
        await asyncio.wait([wakes], timeout=_LOST_S)
        require(wakes.done(), "a watcher was not woken")
        times, positions = zip(*wakes.result(), strict=True)
        require(set(positions) == {await aged.events(self._board)}, "a wake was not for the latest write")
        return [(at - began) * 1000 for at in times]


async def _measure(location: Path, server: Listening, noop: Listening, rounds: int) -> list[Figure]:
    async with AsyncExitStack() as stack:
        board = await stack.enter_async_context(Board(location, agent="neighbour"))
        client, baseline = [await stack.enter_async_context(wire.mcp(one)) for one in (server, noop)]
        writes, round_trips, after_pauses = _Writes(board), Stopwatch(), Stopwatch()

        async def inside(uri: str, through: wire.Mcp = client) -> None:
            await through.call("update_state", uri=uri, digest="Checked.", agent="writer")

        async def outside(uri: str) -> None:
            await board.update_state(uri, "Checked.")

        # A first write also makes its agent join.
        await inside("ops/note/inside")
        await outside("ops/note/outside")
        watchers = [await _watch(stack, server)]
        alone_ms: dict[Write, list[float]] = {inside: [], outside: []}
        for _ in range(rounds):
            for _ in range(_NOOPS):
                with round_trips.lap():
                    await inside("ops/note/nothing", baseline)
            for _ in range(_WRITES):
                await writes.pause()
                with after_pauses.lap():
                    await inside("ops/note/nothing", baseline)
            for write, delays_ms in alone_ms.items():
                for _ in range(_WRITES):
                    delays_ms += await writes.delays_ms(write, watchers)
        replies_ms = [*writes.replies[inside].took_ms]

        async with AsyncExitStack() as others:
            for _ in range(CROWD):
                await _watch(others, server, "&topic=elsewhere")
            among_ms = [(await writes.delays_ms(inside, watchers))[0] for _ in range(_WRITES)]
        watchers += [await _watch(stack, server) for _ in range(CROWD - 1)]
        crowd_ms = [await writes.delays_ms(inside, watchers) for _ in range(rounds * _CROWD_WRITES)]

    def figure(work: str, delays_ms: Sequence[float], most: float | None = None) -> Figure:
        return Figure(work, median(delays_ms), "ms", _AGAINST, median(round_trips.took_ms), most)

    return [
        figure("write to wake", alone_ms[inside], REACH),
        figure("the same write to its own reply", replies_ms),
        figure("a no-op call after the same pause", after_pauses.took_ms),
        figure("write in another process to wake", alone_ms[outside], REACH_ACROSS),
        figure(f"write to wake, beside {CROWD:,} watchers of another topic", among_ms),
        figure(f"write to the median of {CROWD:,} wakes", [*map(median, crowd_ms)]),
        figure(f"write to the last of {CROWD:,} wakes", [*map(max, crowd_ms)]),
        Figure(f"server with {CROWD:,} watchers, peak memory", programs.peak_mb(server.pid), "MB"),
    ]


def _wake(folder: Path, rounds: int) -> list[Figure]:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 4 * CROWD), hard))
    programs.run(location := folder / "board", "init")
    with programs.server(location) as server, programs.noop_server() as noop:
        return asyncio.run(_measure(location, server, noop, rounds))


ROWS: dict[str, Row] = {"wake": _wake}
