"""A watcher that never polls: it reads /v1/events only after a wake on the SSE stream."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import httpx2
from narration import Failure

TYPES = "task.*"


class Watcher:
    def __init__(self, http: httpx2.AsyncClient, stream: httpx2.Response, cursor: str) -> None:
        self._http = http
        self._stream = stream
        self._cursor = cursor
        self.wakes = 0
        self.events: list[dict[str, Any]] = []

    async def until_done(self, task_id: str) -> None:
        async for line in self._stream.aiter_lines():
            if line == "event: wake":
                self.wakes += 1
                await self._catch_up()
                if any(e["type"] == "task.done" and e["data"]["id"] == task_id for e in self.events):
                    return
        raise Failure("The wake stream ended before the work did.")

    async def _catch_up(self) -> None:
        # From its own cursor, not the wake's: one wake may stand for many events.
        more = True
        while more:
            response = await self._http.get("/v1/events", params={"after": self._cursor, "types": TYPES})
            page = response.raise_for_status().json()
            self.events += page["events"]
            self._cursor, more = page["cursor"], page["more"]


def client(url: str, token: str | None) -> httpx2.AsyncClient:
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    return httpx2.AsyncClient(base_url=url, headers=headers, timeout=60, trust_env=False)


@asynccontextmanager
async def watching(url: str, token: str, cursor: str) -> AsyncIterator[Watcher]:
    async with (
        client(url, token) as http,
        http.stream("GET", "/v1/wake", params={"types": TYPES}) as stream,
    ):
        yield Watcher(http, stream.raise_for_status(), cursor)
