"""Real clients of the board's servers: the MCP SDK's, and plain HTTP."""

import asyncio
import json
import os
from contextlib import asynccontextmanager
from urllib.parse import urlsplit

import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from tests.support.processes import ROOT, command_line

# The SDK's mode, and the revision that it should come to speak.
REVISIONS = {"legacy": "2025-11-25", "auto": "2026-07-28"}


class Model:
    """`await model.claim_task(id="a")` gives the reply's first line, once its form has been checked."""

    def __init__(self, client):
        self.client = client

    def __getattr__(self, tool):
        async def call(**arguments):
            return json.loads((await self.text(tool, **arguments)).split("\n")[0])

        return call

    async def text(self, tool, **arguments):
        result = await self.client.call_tool(tool, arguments)
        (block,) = result.content
        assert (block.type, result.structured_content) == ("text", None)
        head = json.loads(block.text.split("\n")[0])
        assert head["ok"] is ("error" not in head)
        ordinary = (None, "held", "none_ready", "conflict", "stale_claim", "paused")
        assert result.is_error is (head.get("error") not in ordinary)
        return block.text

    async def tools(self):
        return {tool.name: tool for tool in (await self.client.list_tools()).tools}


def http(url, token=None):
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    # There is no TLS on loopback, and loading the certificates would cost more than most tests.
    return httpx2.AsyncClient(base_url=url, headers=headers, timeout=60, trust_env=False, verify=False)


@asynccontextmanager
async def _transport(url, web):
    """The SDK's session closes its streams before its transport, which fails on a reply in between.

    Such a reply comes to a call that was given up. With copies of the streams, it waits and is dropped.
    """
    async with streamable_http_client(f"{url}/mcp", http_client=web) as (read, write):
        yield read.clone(), write.clone()


@asynccontextmanager
async def over_http(url, token=None, mode="auto"):
    async with http(url, token) as web, Client(_transport(url, web), mode=mode) as client:
        yield Model(client)


@asynccontextmanager
async def over_stdio(world, *options, mode="auto", pid_file="/dev/null", **env):
    """The world's clock must be a FileClock."""
    line = command_line(world.clock, "mcp", "--board", world.location, *options)
    # The SDK does not tell the id of the process that it starts.
    arguments = ["-c", 'echo $$ > "$0"; exec "$@"', str(pid_file), *line]
    sandbox = {
        name: value
        for name, value in os.environ.items()
        if name.startswith(("XDG_", "TALLYBOARD_SEATS", "TALLYBOARD_BACKUPS", "TALLYBOARD_SNAPSHOTS"))
    }
    server = StdioServerParameters(command="sh", args=arguments, env={"PYTHONPATH": ROOT, **sandbox, **env})
    async with Client(server, mode=mode) as client:
        yield Model(client)


def request(path, token=None, headers=None):
    fields = {"Host": "127.0.0.1"} | ({"Authorization": f"Bearer {token}"} if token else {}) | (headers or {})
    lines = [f"GET {path} HTTP/1.1", *(f"{name}: {value}" for name, value in fields.items()), "", ""]
    return "\r\n".join(lines).encode()


class Stream:
    """The wake stream, as it is on the wire."""

    def __init__(self, reader, headers):
        self._reader = reader
        self.headers = headers

    async def message(self):
        """None once the server has ended the stream in good order."""
        async with asyncio.timeout(30):
            size = int(await self._reader.readline(), 16)
            return (await self._reader.readexactly(size + 2))[:-2].decode() or None

    async def wake(self):
        """The next wake's cursor, or None at the end."""
        while (message := await self.message()) is not None:
            if not message.startswith(":"):
                return json.loads(message.partition("data: ")[2])["cursor"]
        return None


@asynccontextmanager
async def watching(url, token=None, query="", headers=None):
    reader, writer = await asyncio.open_connection("127.0.0.1", urlsplit(url).port)
    try:
        writer.write(request(f"/v1/wake?{query}", token, headers))
        stream = Stream(reader, (await reader.readuntil(b"\r\n\r\n")).decode().lower())
        assert stream.headers.startswith("http/1.1 200"), stream.headers
        assert await stream.message() == ": watching\n\n"
        yield stream
    finally:
        writer.close()
        await writer.wait_closed()


def position(cursor):
    return int(cursor.partition(".")[0])
