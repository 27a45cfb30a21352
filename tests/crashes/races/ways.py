"""The ways to one board, each a real process that can be killed and started again."""

import asyncio
import json
import re
import subprocess
from contextlib import AsyncExitStack, asynccontextmanager, suppress

import httpx2

from tests.support import shared
from tests.support.clients import http

_PART = re.compile(r"^<bb:body (\w+)>\n(.*?)\n</bb:body>$|^(\{[^\n]*)$", re.MULTILINE | re.DOTALL)
_LISTS = {"get_state": "entries", "read_mail": "messages", "wait": "messages"}


def as_data(tool, text):
    """From what a model reads, the fields that a program gets."""
    head, _, rest = text.partition("\n")
    reply, items = {"tasks": [], "paths": []} if tool == "status" else {}, []
    for label, body, line in _PART.findall(rest):
        if line:
            items.append(json.loads(line))
        elif label == "body" and items:
            items[-1]["body"] = body
        elif tool == "status" and label in reply:
            columns, *rows = (row.split("\t") for row in body.split("\n"))
            cells = (zip(columns, row, strict=True) for row in rows)
            reply[label] = [{name: cell == "true" or cell for name, cell in row if cell} for row in cells]
    return reply | ({_LISTS[tool]: items} if tool in _LISTS else {}) | json.loads(head)


class Way:
    """`call` gives None if the process was killed first. Any other end of the process fails the run."""

    def __init__(self, name, location, token):
        self.name, self.is_up = name, False
        self._location, self._token = location, token
        self._stack = AsyncExitStack()
        self._calls = set()

    async def start(self):
        self.process = await self._stack.enter_async_context(self._running())
        self.is_up = True

    async def kill(self):
        self.is_up = False
        await self._stack.aclose()

    async def call(self, tool, arguments):
        try:
            return await self._call(tool, arguments)
        except (EOFError, httpx2.TransportError):
            if self.is_up:
                raise
            return None


class Stdio(Way):
    """`tallyboard mcp`, which opens the board itself if it is called `alone`."""

    @asynccontextmanager
    async def _running(self):
        sharing = "off" if self.name.startswith("alone") else "on"
        env = {"TALLYBOARD_BOARD": self._location, "TALLYBOARD_TOKEN": self._token}
        async with shared.agent(TALLYBOARD_SHARE=sharing, **env) as self._client:
            yield self._client.process

    async def ping(self):
        await self._client.request("ping")

    async def _call(self, tool, arguments):
        result = await self._client.request("tools/call", name=tool, arguments=arguments)
        return as_data(tool, result["content"][0]["text"])


class Http(Way):
    @asynccontextmanager
    async def _running(self):
        line = (*shared.TALLYBOARD, "serve", "--board", self._location, "--port", "0", "--json")
        pipes = dict.fromkeys(("stdout", "stderr"), subprocess.PIPE)
        process = await asyncio.create_subprocess_exec(*line, **pipes)
        async with AsyncExitStack() as stack:
            try:
                said = await process.stdout.readline()
                assert said, await process.stderr.read()
                url = json.loads(said)["url"]
                self._web = await stack.enter_async_context(http(url, self._token))
                yield process
            finally:
                with suppress(ProcessLookupError):
                    process.kill()
                await process.communicate()
                await asyncio.gather(*self._calls, return_exceptions=True)

    async def _call(self, tool, arguments):
        # A connection that is kept could be closed as idle just as a call is sent on it.
        post = self._web.post(f"/v1/tools/{tool}", json=arguments, headers={"Connection": "close"})
        self._calls.add(sending := asyncio.ensure_future(post))
        sending.add_done_callback(self._calls.discard)
        return (await sending).json()
