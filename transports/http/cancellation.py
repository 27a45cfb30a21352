"""Ending an MCP call that its client has given up, so that a waiting claim takes no task for nobody.

The SDK can do so only in revision 2026-07-28, and at a higher cost. In earlier ones the notice comes in a
request of its own, and a stateless server cannot tell whose call it means. So the handshake gives each client
a random session id, which is stored nowhere: any server takes it, also after a restart.
"""

import asyncio
import secrets
from contextlib import suppress
from typing import Any

import orjson
from mcp.server.streamable_http import MCP_SESSION_ID_HEADER, REQUEST_CANCELLED
from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tallyboard.transports.http.middleware import SESSION
from tallyboard.transports.http.requests import MCP_BODY
from tallyboard.transports.http.responses import respond

# The token's hash, the session id, and the request's id as JSON.
_Key = tuple[str | None, str | None, bytes]


class Cancellable:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._calls: dict[_Key, list[asyncio.Future[None]]] = {}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        match _parsed(scope[MCP_BODY]):
            case {"method": "tools/call", "id": int() | str() as request_id}:
                await self._call(request_id, scope, receive, send)
                return
            case {"method": "initialize"}:
                send = _with_session_id(send)
            case {"method": "notifications/cancelled", "params": {"requestId": int() | str() as request_id}}:
                calls = self._calls.get(_key(scope, request_id), [])
                # Clients that share a token and send no session id may use the same request id.
                if len(calls) == 1:
                    calls[0].cancel()
        await self._app(scope, receive, send)

    async def _call(self, request_id: int | str, scope: Scope, receive: Receive, send: Send) -> None:
        unread, is_answered = [await receive()], False
        gone = asyncio.ensure_future(receive())

        async def received() -> Message:
            return unread.pop() if unread else await asyncio.shield(gone)

        async def answer(message: Message) -> None:
            nonlocal is_answered
            is_answered = True
            await send(message)

        key, call = _key(scope, request_id), asyncio.ensure_future(self._app(scope, received, answer))
        # No reply is kept for a client that reconnects, so hanging up gives the call up too.
        gone.add_done_callback(lambda _: is_answered or call.cancel())
        self._calls.setdefault(key, []).append(call)
        try:
            await asyncio.wait([call])
        finally:
            call.cancel()
            gone.cancel()
            self._calls[key].remove(call)
            if not self._calls[key]:
                del self._calls[key]
        if not call.cancelled():
            call.result()
        elif not is_answered:
            error = {"code": REQUEST_CANCELLED, "message": "The call was cancelled."}
            await respond({"jsonrpc": "2.0", "id": request_id, "error": error})(scope, receive, send)


def _parsed(body: bytes) -> Any:
    """The SDK refuses what is not JSON."""
    with suppress(ValueError):
        return orjson.loads(body)
    return None


def _key(scope: Scope, request_id: int | str) -> _Key:
    label = Headers(scope=scope).get(MCP_SESSION_ID_HEADER)
    return scope[SESSION].token_sha256, label, orjson.dumps(request_id)


def _with_session_id(send: Send) -> Send:
    async def labelled(message: Message) -> None:
        if message["type"] == "http.response.start":
            MutableHeaders(scope=message)[MCP_SESSION_ID_HEADER] = secrets.token_hex(16)
        await send(message)

    return labelled
