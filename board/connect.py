"""From a location to a board, here or behind a server."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from tallyboard.board.protocol.gateway import Gateway
from tallyboard.board.protocol.session import AS_OPERATOR
from tallyboard.board.wiring import open_board
from tallyboard.board.workspace.locate import Create, Place, is_remote, locate
from tallyboard.kernel import Caller
from tallyboard.kernel.clock import Clock, system_clock
from tallyboard.kernel.replay import Progress


@asynccontextmanager
async def connect(
    location: str | os.PathLike[str] | None,
    place: Place,
    *,
    create: Create = "never",
    founder: Caller = AS_OPERATOR,
    clock: Clock | None = None,
    progress: Progress | None = None,
) -> AsyncIterator[Gateway]:
    found = locate(location, place, create)
    if is_remote(found):
        # An HTTP client is slow to import.
        from tallyboard.board.remote.client import open_remote

        async with open_remote(found, place, clock or system_clock) as remote:
            yield remote
    else:
        async with open_board(
            location, place, create=create, founder=founder, clock=clock, progress=progress
        ) as here:
            yield here
