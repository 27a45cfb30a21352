"""Posting envelopes to a peer's server, which answers each with its receipt."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

import httpx2

from tallyboard.board.peers.routes import PATH
from tallyboard.board.remote import http
from tallyboard.kernel import Refusal, limits

_CONNECT_S = 5
_REQUEST_S = 30
# Its own words are not repeated, since nothing shows them to be the peer's.
_MEANINGS = {
    403: "It must add this board's key with `peer add`, and this name for it with `serve --allow-host`.",
    401: "Check the URL, and that the peer's release has `tallyboard peer`.",
}


@asynccontextmanager
async def posting(url: str) -> AsyncIterator[Callable[[bytes], Awaitable[bytes]]]:
    timeout = httpx2.Timeout(_REQUEST_S, connect=_CONNECT_S)
    async with await asyncio.to_thread(http.client, url, timeout=timeout) as client:

        async def post(envelope: bytes) -> bytes:
            try:
                async with (
                    asyncio.timeout(_REQUEST_S),
                    client.stream("POST", url + PATH, content=envelope) as response,
                ):
                    if (status := response.status_code) != 200:
                        meaning = _MEANINGS.get(status, "It will be tried again.")
                        raise Refusal("unavailable", f"{url} answered {status}. {meaning}")
                    return await _bounded(response)
            except (httpx2.HTTPError, httpx2.InvalidURL, TimeoutError) as error:
                http.refuse_bad_certificate(url, error)
                cause = str(error) or "no answer in time"
                raise Refusal("unavailable", f"{url} cannot be reached ({cause}).") from None

        client.headers["Accept-Encoding"] = "identity"
        yield post


async def _bounded(response: httpx2.Response) -> bytes:
    read = bytearray()
    async for chunk in response.aiter_raw():
        read += chunk
        if len(read) > limits.ENVELOPE_BYTES:
            break
    return bytes(read)
