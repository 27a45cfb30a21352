"""Reading requests, and not working on for a caller that has gone."""

import asyncio
from collections.abc import Coroutine
from typing import Any, TypeVar

from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tallyboard.board.protocol.request import request_too_large
from tallyboard.kernel import Refusal, limits
from tallyboard.transports.http.responses import respond
from tallyboard.transports.mcp import message_limits

T = TypeVar("T")

MCP_BODY = "tallyboard.mcp_body"


async def body(request: Request, most: int = limits.REQUEST_BYTES, refusal: Refusal | None = None) -> bytes:
    read = bytearray()
    async for chunk in request.stream():
        read += chunk
        if len(read) > most:
            raise refusal or request_too_large()
    return bytes(read)


class BoundedMcp:
    """The SDK's own refusals of a long or deep message name no limit."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        read = b""
        try:
            message_limits.check(read := await body(Request(scope, receive)))
        except Refusal as refusal:
            await respond(message_limits.error(refusal, read, read).model_dump(), refusal)(
                scope, receive, send
            )
            return
        scope[MCP_BODY] = read
        unread = [{"type": "http.request", "body": read}]

        async def again() -> Message:
            return unread.pop() if unread else await receive()

        await self._app(scope, again, send)


async def while_connected(request: Request, work: Coroutine[Any, Any, T]) -> T:
    """For a request whose body has been read, so that the only message left is the disconnect."""
    call, gone = asyncio.ensure_future(work), asyncio.ensure_future(request.receive())
    try:
        await asyncio.wait((call, gone), return_when=asyncio.FIRST_COMPLETED)
        if not call.done():
            raise ClientDisconnect
        return call.result()
    finally:
        call.cancel()
        gone.cancel()
