"""Reading requests, and not working on for a caller that has gone."""

import asyncio
from collections.abc import Coroutine
from typing import Any, TypeVar

from starlette.requests import ClientDisconnect, Request

from tallyboard.board.arguments import request_too_large
from tallyboard.kernel import limits

T = TypeVar("T")


async def body(request: Request) -> bytes:
    read = bytearray()
    async for chunk in request.stream():
        read += chunk
        if len(read) > limits.REQUEST_BYTES:
            raise request_too_large()
    return bytes(read)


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
