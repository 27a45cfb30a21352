"""The memory of a server and a shared process on the large board, and their CPU time while idle."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from uuid import uuid4

from benchmarks import aged, client, programs, prose, wire
from benchmarks.programs import Listening
from benchmarks.row import Figure, Row, require
from tallyboard.board import Board

SERVER_MB = 200
STDIO_MB = 140
IDLE_PERCENT = 1

_TURNS = 40
_SETTLE_S = 1
# The slowest of the timers, which saves the head, fires once in this time.
_IDLE_S = 10


class Process(NamedTuple):
    name: str
    pid: int
    most_mb: int
    # Gives the first line of the reply.
    call: Callable[..., Awaitable[dict[str, Any]]]


async def _work(process: Process) -> None:
    """An agent's turns, with reads from all over the board. It ends holding a claim."""
    call, chance = process.call, random.Random(process.name)
    for _ in range(_TURNS):
        uri = aged.note_uri(chance.randrange(aged.MILLION.events // 2000), 8)
        await call("join")
        await call("add_tasks", tasks=[aged.open_task(chance)])
        task = (await call("claim_task"))["task"]
        await call("claim_paths", paths=[path := f"notes/{uuid4().hex}.md"])
        await call("search_keys", q=prose.words(chance, 3))
        await call("get_state", uris=[uri], mode="full")
        await call("list_keys", topic=aged.topic(chance))
        await call("status", topic=aged.topic(chance))
        await call(
            "update_state",
            uri=f"ops/note/{uuid4().hex}",
            digest="Found.",
            body=prose.words(chance, 3000),
            sources=[uri],
        )
        await call("release_paths", paths=[path])
        await call("release_task", id=task["id"], fence=task["fence"], outcome="done", digest="Finished.")
    await call("claim_task")


async def _idle(processes: Sequence[Process], state: str) -> list[Figure]:
    await asyncio.sleep(_SETTLE_S)
    began, before = time.monotonic(), [programs.cpu_s(one.pid) for one in processes]
    await asyncio.sleep(_IDLE_S)
    percent = 100 / (time.monotonic() - began)
    return [
        Figure(
            f"idle {one.name}, {state}",
            (programs.cpu_s(one.pid) - was) * percent,
            "% of a core",
            most=IDLE_PERCENT,
        )
        for one, was in zip(processes, before, strict=True)
    ]


async def _measure(location: Path, server: Listening) -> list[Figure]:
    # New names, since those of an earlier run may have mail.
    agents = [f"{kind}-{uuid4().hex[:8]}" for kind in ("http", "stdio")]
    async with (
        Board(location, agent="lead") as board,
        wire.mcp(server) as http,
        client.serve(location, agents[1]) as stdio,
    ):

        async def over_http(tool: str, **arguments: Any) -> dict[str, Any]:
            return await http.call(tool, **arguments, agent=agents[0])

        async def over_stdio(tool: str, **arguments: Any) -> dict[str, Any]:
            return (await stdio.call(tool, **arguments)).head

        processes = (
            Process("server", server.pid, SERVER_MB, over_http),
            Process("shared process", stdio.pid, STDIO_MB, over_stdio),
        )
        await asyncio.gather(*map(_work, processes))
        figures = await _idle(processes, "holding a claim")
        waits = asyncio.gather(*(one.call("wait", until=["mail"], timeout_s=50) for one in processes))
        figures += await _idle(processes, "with a waiting call too")
        await board.say("Wake up.", to=agents)
        require(all(one["reason"] == "mail_arrived" for one in await waits), "a wait ended early")
        for one in processes:
            task = (await one.call("claim_task"))["task"]
            require("already_held" in task, f"the {one.name} did not hold its claim")
            await one.call(
                "release_task", id=task["id"], fence=task["fence"], outcome="returned", digest="No."
            )
            figures.append(
                Figure(f"{one.name}, peak memory", programs.peak_mb(one.pid), "MB", most=one.most_mb)
            )
        await aged.require_size(board, aged.MILLION)
    return figures


def _footprint(folder: Path, rounds: int) -> list[Figure]:
    """Once, whatever the rounds."""
    location = aged.shared(folder, aged.MILLION)
    with programs.server(location) as server:
        return asyncio.run(_measure(location, server))


ROWS: dict[str, Row] = {"footprint": _footprint}
