"""A worker: an MCP client that claims a task, does it and releases it, until none is left.

It prints a line of JSON when it is connected, when it stalls and when it has finished.
"""

import argparse
import asyncio
import json
import os
import re
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, NamedTuple

import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client
from processes import TALLYBOARD
from tally import Tally, add_up, measure

STALL_TTL_S = 3

_SECTION = re.compile(r"^<bb:body (\w+)>\n(.*?)\n</bb:body>$", re.DOTALL | re.MULTILINE)


class Reply(NamedTuple):
    """A line of JSON, then sections of plain text."""

    head: dict[str, Any]
    sections: dict[str, str]

    def table(self, name: str) -> list[dict[str, str]]:
        columns, *rows = (line.split("\t") for line in self.sections.get(name, "").split("\n"))
        return [dict(zip(columns, row, strict=True)) for row in rows]


@asynccontextmanager
async def connect(target: str, token: str) -> AsyncIterator[Client]:
    if target.startswith("http://"):
        headers = {"Authorization": f"Bearer {token}"}
        async with (
            httpx2.AsyncClient(headers=headers, timeout=60, trust_env=False) as http,
            Client(streamable_http_client(f"{target}/mcp", http_client=http)) as client,
        ):
            yield client
    else:
        env = {"TALLYBOARD_TOKEN": token, "XDG_STATE_HOME": os.environ["XDG_STATE_HOME"]}
        server = StdioServerParameters(command=str(TALLYBOARD), args=["mcp", "--board", target], env=env)
        async with Client(server) as client:
            yield client


async def call(client: Client, tool: str, **arguments: Any) -> Reply:
    text = (await client.call_tool(tool, arguments)).content[0].text
    first, _, rest = text.partition("\n")
    head = json.loads(first)
    if not head["ok"] and head["error"] != "none_ready":
        raise RuntimeError(f"{tool} was refused: {first}")
    return Reply(head, dict(_SECTION.findall(rest)))


def do(claim: Reply) -> Tally:
    """The claim's hand-over has all that the task needs."""
    order = json.loads(claim.sections["body"])
    if order["do"] == "measure":
        return measure(Path(order["path"]))
    return add_up(
        Tally.parse(row["digest"]) for row in claim.table("children") + claim.table("prerequisites")
    )


async def stall(client: Client, task: dict[str, Any], name: str) -> None:
    """Stands in for a long job: it keeps its claim alive and never finishes."""
    renewal = {"id": task["id"], "ttl_s": STALL_TTL_S, "progress": f"{name} has started on this"}
    await call(client, "claim_task", **renewal)
    tell(**task, note=renewal["progress"])
    while True:
        await asyncio.sleep(STALL_TTL_S / 10)
        await call(client, "claim_task", **renewal)


async def work(target: str, stall_after: int | None) -> None:
    finished: list[str] = []
    notes: dict[str, str] = {}
    async with connect(target, os.environ["TALLYBOARD_TOKEN"]) as client:
        name = (await call(client, "join")).head["agent"]
        tell(agent=name)
        if not await asyncio.to_thread(sys.stdin.readline):
            return
        while True:
            claim = await call(client, "claim_task", wait_s=1, budget_tokens=20_000)
            if claim.head.get("drained"):
                break
            if (task := claim.head.get("task")) is None:
                continue
            if len(finished) == stall_after:
                await stall(client, task, name)
            if "progress" in claim.sections:
                notes[task["id"]] = claim.sections["progress"]
            digest = do(claim).digest()
            await call(
                client, "release_task", id=task["id"], fence=task["fence"], outcome="done", digest=digest
            )
            finished.append(task["id"])
    tell(finished=finished, notes=notes)


def tell(**fields: Any) -> None:
    print(json.dumps(fields), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", help="a server's URL, or a board's folder for stdio")
    parser.add_argument("--stall-after", type=int, metavar="TASKS", help="then claim one and never finish it")
    options = parser.parse_args()
    asyncio.run(work(options.target, options.stall_after))
