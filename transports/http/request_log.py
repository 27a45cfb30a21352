"""A log entry for each request. Of its URL only the route is kept, since a caller writes the rest."""

import time
from collections.abc import Callable
from http import HTTPMethod
from typing import Any

from starlette.routing import Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tallyboard.board.protocol.operation import OPERATIONS
from tallyboard.kernel.kernel import Kernel
from tallyboard.transports.http.auth import GRANT

Write = Callable[[dict[str, Any]], None]


class RequestLog:
    def __init__(self, app: ASGIApp, routes: list[Route], kernel: Kernel, write: Write) -> None:
        self._app = app
        self._routes = routes
        self._kernel = kernel
        self._write = write

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        status, began = None, time.perf_counter()

        async def noting(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await self._app(scope, receive, noting)
        finally:
            if scope["type"] == "http":
                self._write(
                    {
                        "method": scope["method"] if scope["method"] in HTTPMethod.__members__ else None,
                        "route": self._route(scope["path"]),
                        "status": status,
                        "ms": round(1000 * (time.perf_counter() - began), 1),
                        "grant": scope.get(GRANT),
                        "peer": scope["client"] and scope["client"][0],
                    }
                )

    def _route(self, path: str) -> str | None:
        if any(path == f"/v1/tools/{one.name}" for one in self._kernel.rules.extensions(OPERATIONS)):
            return path
        return next((route.path_format for route in self._routes if route.path_regex.match(path)), None)
