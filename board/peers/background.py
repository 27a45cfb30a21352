"""Syncing for as long as a process runs. Until a board has a peer, nothing else of it is even imported."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress

from tallyboard.board.peers import settings
from tallyboard.board.user_state import saved_heads
from tallyboard.kernel import Refusal
from tallyboard.kernel.kernel import Kernel

log = logging.getLogger("tallyboard")

EVERY_S = 2.0


async def _board_with_routes(kernel: Kernel) -> str | None:
    if not settings.folder().is_dir():
        return None
    board = await kernel.read(lambda ctx: saved_heads.board_id(ctx.view), is_small=True)
    return board if settings.routes(board, kernel.store.location) else None


async def run(kernel: Kernel, tell: Callable[[str], None], finishing: asyncio.Event | None = None) -> None:
    """`tell` gets each new trouble. Once `finishing` is set, there is one last sync."""
    syncer, finishing, said = None, finishing or asyncio.Event(), ""
    while True:
        with suppress(TimeoutError):
            await asyncio.wait_for(finishing.wait(), EVERY_S)
        is_last = finishing.is_set()
        try:
            if syncer is None and (board := await _board_with_routes(kernel)):
                from tallyboard.board.peers.sync import Syncer

                syncer = Syncer(kernel, board)
            for outcome in await syncer.sync(only_if_due=not is_last) if syncer else ():
                if outcome.is_news:
                    tell(f"Cannot sync with {outcome.peer}: {outcome.trouble}")
        except Exception as error:
            # Whatever it is, the process has other work, and the next try may succeed.
            if said != (said := str(error)):
                log.warning("cannot sync: %s", error, exc_info=not isinstance(error, Refusal | OSError))
        if is_last:
            return
