"""`tallyboard mcp` with no shared process: the same pipe, to a host of its own with one connection."""

import asyncio
import json
import logging
import os
import signal
import threading
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from typing import Any

from tallyboard.board.protocol.gateway import Gateway
from tallyboard.board.protocol.session import Session
from tallyboard.board.workspace.locate import Place
from tallyboard.fleet.clients.hooks import seats
from tallyboard.kernel.clock import Clock
from tallyboard.transports.shared import link, wire
from tallyboard.transports.shared.host import Host, sweep
from tallyboard.transports.shared.pipe import Pipe

log = logging.getLogger("tallyboard")


async def serve(
    board: Gateway, session: Session, place: Place, pipe: Pipe, tools: str, channel: bool, clock: Clock
) -> None:
    if pipe.location is None:
        # A bad token should stop the start, not fail every call.
        await board.tools(session, tools)
    board.start_upkeep()
    host = Host(board, board.location, clock)
    # A board survives a sudden end.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    async with AsyncExitStack() as stack:
        try:
            await stack.enter_async_context(_answering_hooks(host, pipe, str(place.root)))
        except OSError as error:
            log.warning("hooks cannot reach this process: %s", error)
        greeting = pipe.greeting(None, str(place.folder), tools, channel)
        own = await stack.enter_async_context(_linked(pipe, greeting))
        await host.serve_agent(json.loads(await own.receive()), session, own)


@asynccontextmanager
async def _answering_hooks(host: Host, pipe: Pipe, root: str) -> AsyncIterator[None]:
    async def answer(greeting: dict[str, Any], caller: link.Link) -> None:
        if "question" in greeting:
            await host.serve(greeting, caller)

    sweep()
    pipe.take_seat(root)
    if pipe.seat is None:
        yield
        return
    listener = seats.listen(pipe.seat.name)
    server = await asyncio.start_unix_server(
        partial(link.accept, answer), sock=listener, limit=wire.LINE_BYTES
    )
    host.hooks_at = pipe.seat.name
    try:
        yield
    finally:
        server.close()
        pipe.seat.leave()


@asynccontextmanager
async def _linked(pipe: Pipe, greeting: bytes) -> AsyncIterator[link.Link]:
    """By pipes, since a sandbox may forbid sending on any socket."""
    loop, reader = asyncio.get_running_loop(), asyncio.StreamReader(wire.LINE_BYTES)
    (requests, to_host), (from_host, replies) = os.pipe(), os.pipe()
    os.set_blocking(to_host, False)
    await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(reader), os.fdopen(requests, "rb", 0))
    transport, protocol = await loop.connect_write_pipe(
        lambda: asyncio.StreamReaderProtocol(asyncio.StreamReader()), os.fdopen(replies, "wb", 0)
    )

    def run() -> None:
        try:
            pipe.run(from_host, to_host, greeting, lambda silent_s: False)
        finally:
            os.close(to_host)
            os.close(from_host)

    own = link.Link(reader, asyncio.StreamWriter(transport, protocol, None, loop))
    thread = threading.Thread(target=run, name="tallyboard-pipe", daemon=True)
    thread.start()
    own.beat()
    yield own
    await own.close()
    await asyncio.to_thread(thread.join)
