"""The worker processes, as the demo sees them."""

import asyncio
import json
import os
import sys
from asyncio.subprocess import Process
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, NamedTuple

from processes import next_line, started

# The transport of each, in the journal's words.
TRANSPORTS = {"ada": "mcp-stdio", "ben": "mcp-stdio", "cy": "mcp-http", "dee": "mcp-http"}
VICTIM = "dee"

_PROGRAM = Path(__file__).resolve().with_name("worker.py")


class Worker(NamedTuple):
    name: str
    process: Process

    async def receive(self) -> dict[str, Any]:
        return json.loads(await next_line(self.process, f"The worker {self.name}"))

    def begin(self) -> None:
        assert self.process.stdin is not None
        self.process.stdin.write(b"begin\n")


@asynccontextmanager
async def running_worker(
    name: str, token: str, target: str, stall_after: int | None
) -> AsyncIterator[Worker]:
    options = () if stall_after is None else ("--stall-after", str(stall_after))
    # Not an argument, which any user of the machine could read.
    env = os.environ | {"TALLYBOARD_TOKEN": token}
    async with started(sys.executable, "-B", _PROGRAM, target, *options, env=env) as process:
        yield Worker(name, process)


async def receive_all(workers: list[Worker]) -> dict[str, dict[str, Any]]:
    """Fails as soon as any does, since the others may be waiting for its task."""
    receiving = [asyncio.create_task(worker.receive()) for worker in workers]
    try:
        said = await asyncio.gather(*receiving)
    finally:
        for task in receiving:
            task.cancel()
        await asyncio.wait(receiving)
    return {worker.name: fields for worker, fields in zip(workers, said, strict=True)}
