"""The `mcp` SDK's client on a `tallyboard mcp` process, and a quick way to fill its board."""

import asyncio
import json
import os
import re
import time
from collections.abc import AsyncIterator, Iterable
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import Any, NamedTuple

from mcp import Client, StdioServerParameters
from mcp.types import TextContent

from benchmarks import programs
from benchmarks.row import Invalid, require
from tallyboard.board import Board

_BODY = re.compile(r"<bb:body ([^>\n]*)>\n(.*?)\n</bb:body>", re.DOTALL)
# So that commits group.
_FILLERS = 256


class Note(NamedTuple):
    uri: str
    digest: str
    body: str


class Reply(NamedTuple):
    """`text` is all that a model would read."""

    text: str
    took_ms: float

    @property
    def head(self) -> dict[str, Any]:
        return json.loads(self.text.partition("\n")[0])

    def part(self, label: str) -> str:
        return dict(_BODY.findall(self.text)).get(label, "")

    def rows(self, label: str) -> list[dict[str, str]]:
        columns, *lines = (line.split("\t") for line in self.part(label).split("\n"))
        return [dict(zip(columns, line, strict=True)) for line in lines]


class Server(NamedTuple):
    client: Client
    # Of the shared process, which does the work.
    pid: int

    async def call(self, tool: str, **arguments: Any) -> Reply:
        began = time.perf_counter()
        result = await self.client.call_tool(tool, arguments)
        took_ms = (time.perf_counter() - began) * 1000
        reply = Reply("".join(one.text for one in result.content if isinstance(one, TextContent)), took_ms)
        require(reply.head["ok"], f"{tool} was refused: {reply.text}")
        return reply


@asynccontextmanager
async def serve(board: Path, agent: str) -> AsyncIterator[Server]:
    """The server starts in the board's parent folder, and so may read files there."""
    async with Board(board, create=True):
        pass
    parameters = StdioServerParameters(
        command=programs.TALLYBOARD,
        args=["mcp", "--board", str(board)],
        env=os.environ | {"TALLYBOARD_AGENT": agent},
        cwd=board.parent,
    )
    async with AsyncExitStack() as stack:
        stack.enter_context(programs.sharing(board))
        client = await stack.enter_async_context(Client(parameters))
        try:
            yield Server(client, programs.shared_pid(board))
            return
        except Invalid as invalid:
            # Raised in here, the SDK would wrap it in exception groups.
            fault = invalid
    raise fault


async def fill(board: Board, notes: Iterable[Note]) -> None:
    left = iter(notes)

    async def write() -> None:
        for note in left:
            await board.update_state(*note)

    await asyncio.gather(*(write() for _ in range(_FILLERS)))
