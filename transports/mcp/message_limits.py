"""Refusing a message that is too long or too deep to parse, before the SDK tries to."""

import re
from collections.abc import AsyncIterator, Awaitable, Callable

import orjson
from mcp import types

from tallyboard.board.protocol.request import nests_deeper, request_too_deep, request_too_large
from tallyboard.kernel import Refusal, limits

# Up to here the SDK can parse a message, so that the tool itself refuses its arguments.
_DEPTH = 2 * limits.JSON_DEPTH
_END_BYTES = 1024
_ID = rb'"id"\s*:\s*(-?(?:0|[1-9][0-9]{0,17})|"[ !#-\[\]-~]*")\s*'
_OTHER = rb'\s*"(?:jsonrpc|method)"\s*:\s*"[^"]*"\s*'
# A client writes the id either before the parameters or after them.
_ID_FIRST = re.compile(rb"\s*\{(?:%s,)*\s*%s," % (_OTHER, _ID))
_ID_LAST = re.compile(rb",\s*%s(?:,%s)*\}\s*\Z" % (_ID, _OTHER))


def check(message: bytes) -> None:
    if len(message) > limits.REQUEST_BYTES:
        raise request_too_large()
    if nests_deeper(message, _DEPTH):
        raise request_too_deep()


def error(refusal: Refusal, start: bytes = b"", end: bytes = b"") -> types.JSONRPCError:
    """A protocol error, since which tool was meant is not known. The id is sought at the message's ends."""
    found = _ID_FIRST.match(start[:_END_BYTES]) or _ID_LAST.search(end[-_END_BYTES:])
    cause = types.ErrorData(code=types.INVALID_REQUEST, message=str(refusal), data=refusal.reply())
    return types.JSONRPCError(jsonrpc="2.0", id=orjson.loads(found[1]) if found else None, error=cause)


async def checked(
    lines: AsyncIterator[bytes], refuse: Callable[[types.JSONRPCError], Awaitable[None]]
) -> AsyncIterator[str]:
    async for line in lines:
        try:
            check(line)
        except Refusal as refusal:
            await refuse(error(refusal, line, line))
        else:
            yield line.decode(errors="replace")
