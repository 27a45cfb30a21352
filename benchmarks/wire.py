"""Bare HTTP clients. The SDK's costs more than its server, and so would hide any difference between two."""

import asyncio
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from itertools import count
from typing import Any

import orjson

from benchmarks.programs import Listening
from benchmarks.row import require

NEWEST = "2026-07-28"
# The last revision with a handshake.
OLDER = "2025-11-25"

_CLIENT = {"name": "bench", "version": "1"}
_ENVELOPE = {
    "io.modelcontextprotocol/protocolVersion": NEWEST,
    "io.modelcontextprotocol/clientInfo": _CLIENT,
    "io.modelcontextprotocol/clientCapabilities": {},
}
_LENGTH = re.compile(rb"content-length: (\d+)", re.IGNORECASE)


class Connection:
    """One kept-alive socket, with one request at a time."""

    def __init__(self, server: Listening, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.reader = reader
        self._writer = writer
        self._always = f"Host: 127.0.0.1:{server.port}\r\nAuthorization: Bearer {server.token}\r\n"

    async def request(self, line: str, headers: str = "", body: bytes = b"") -> bytes:
        """Gives the body, or leaves it to be read if it is a stream."""
        start = f"{line} HTTP/1.1\r\n{self._always}{headers}Content-Length: {len(body)}\r\n\r\n"
        self._writer.write(start.encode() + body)
        head = await self.reader.readuntil(b"\r\n\r\n")
        length = _LENGTH.search(head)
        reply = await self.reader.readexactly(int(length[1])) if length else b""
        require(head.startswith(b"HTTP/1.1 20"), f"{line} failed: {head[:40]!r} {reply[:300]!r}")
        return reply


@asynccontextmanager
async def connect(server: Listening) -> AsyncIterator[Connection]:
    reader, writer = await asyncio.open_connection("127.0.0.1", server.port)
    with closing(writer):
        yield Connection(server, reader, writer)


class Mcp:
    def __init__(self, connection: Connection, revision: str) -> None:
        self._connection = connection
        self._revision = revision
        self._ids = count()

    async def call(self, tool: str, **arguments: Any) -> dict[str, Any]:
        """The first line of the reply, which must be no refusal."""
        params, headers = {"name": tool, "arguments": arguments}, ""
        if self._revision == NEWEST:
            params["_meta"], headers = _ENVELOPE, f"Mcp-Method: tools/call\r\nMcp-Name: {tool}\r\n"
        reply = orjson.loads(await self.send(headers, id=next(self._ids), method="tools/call", params=params))
        require("result" in reply, f"{tool} failed: {reply}")
        head: dict[str, Any] = orjson.loads(reply["result"]["content"][0]["text"].partition("\n")[0])
        require(head["ok"], f"{tool} was refused: {head}")
        return head

    async def send(self, headers: str = "", **message: Any) -> bytes:
        headers += (
            "Content-Type: application/json\r\nAccept: application/json, text/event-stream\r\n"
            f"MCP-Protocol-Version: {self._revision}\r\n"
        )
        return await self._connection.request(
            "POST /mcp", headers, orjson.dumps({"jsonrpc": "2.0"} | message)
        )


@asynccontextmanager
async def mcp(server: Listening, revision: str = NEWEST) -> AsyncIterator[Mcp]:
    async with connect(server) as connection:
        client = Mcp(connection, revision)
        if revision != NEWEST:
            params = {"protocolVersion": revision, "capabilities": {}, "clientInfo": _CLIENT}
            await client.send(id="hello", method="initialize", params=params)
            await client.send(method="notifications/initialized")
        yield client
