"""Mail pushed into a running Claude Code, which starts a turn for it if it is idle."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from mcp import types
from mcp.shared.message import SessionMessage

from tallyboard.fleet.clients.hooks.handler import HookHandler
from tallyboard.kernel import Refusal

log = logging.getLogger("tallyboard")

CAPABILITY = "claude/channel"

# The agent may take another name meanwhile, so one wait is short.
_WAIT_S = 2
_RETRY_S = 5


async def push_mail(
    handler: HookHandler, send: Callable[[SessionMessage], Awaitable[None]], ready: asyncio.Event
) -> None:
    """Runs until it is cancelled."""
    await ready.wait()
    while True:
        try:
            text = await handler.push(_WAIT_S)
        except (Refusal, OSError) as error:
            log.warning("cannot wait for mail: %s", error)
            await asyncio.sleep(_RETRY_S)
            continue
        if text is None:
            await asyncio.sleep(_WAIT_S)
        elif text:
            params = {"content": text, "meta": {"kind": "mail"}}
            method = f"notifications/{CAPABILITY}"
            await send(SessionMessage(types.JSONRPCNotification(jsonrpc="2.0", method=method, params=params)))
