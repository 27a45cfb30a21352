"""From a location to a board, here or behind a server."""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from tallyboard.board.concurrency import to_the_end
from tallyboard.board.dispatch.dispatcher import Dispatcher
from tallyboard.board.history.keeper import Keeper
from tallyboard.board.protocol.gateway import Gateway
from tallyboard.board.protocol.session import AS_OPERATOR
from tallyboard.board.user_state import losses
from tallyboard.board.user_state.safeguards import Safeguards, finish_erasing
from tallyboard.board.wiring import catalog
from tallyboard.board.workspace.locate import Create, Place, is_remote, locate
from tallyboard.kernel import Caller
from tallyboard.kernel.clock import Clock, system_clock
from tallyboard.kernel.kernel import Kernel
from tallyboard.kernel.replay import Progress
from tallyboard.kernel.scope import BOARD
from tallyboard.kernel.stores import open_store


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


@asynccontextmanager
async def open_board(
    location: str | os.PathLike[str] | None,
    place: Place,
    *,
    create: Create = "never",
    name: str | None = None,
    founder: Caller = AS_OPERATOR,
    clock: Clock | None = None,
    progress: Progress | None = None,
) -> AsyncIterator[Dispatcher]:
    found = locate(location, place, create)
    with losses.explaining(found):
        store = await asyncio.to_thread(open_store, found, create=create != "never", clock=clock)
    dispatcher = Dispatcher(Kernel(store, catalog(), clock or system_clock), place)
    safeguards = Safeguards(dispatcher.kernel)
    keeper = Keeper(dispatcher.kernel, found)
    dispatcher.loss, dispatcher.refuses_writes = safeguards.known_loss, safeguards.refuses_writes
    dispatcher.on_upkeep = keeper.start
    try:
        await dispatcher.kernel.in_thread(lambda: finish_erasing(store))
        new_name = None if create == "never" else name or place.project.encode(errors="replace").decode()
        await dispatcher.kernel.open(new_name, founder if create == "always" else BOARD, progress)
        async with safeguards.running(), keeper.running():
            yield dispatcher
    finally:
        # Even when cancelled: a connection that is left open keeps the process from exiting.
        try:
            await to_the_end(dispatcher.close())
        finally:
            safeguards.close()
