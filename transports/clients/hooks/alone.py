"""A hook whose client has no seat opens the board itself."""

import asyncio
import os
import threading
from pathlib import Path

from tallyboard.board.files.git import find_checkout
from tallyboard.board.files.locate import Place
from tallyboard.board.opening import connect
from tallyboard.board.session import local_session
from tallyboard.kernel import Refusal
from tallyboard.kernel.clock import system_clock
from tallyboard.transports.clients import seats
from tallyboard.transports.clients.hooks.courier import Courier
from tallyboard.transports.clients.hooks.dialects import Outcome, Request
from tallyboard.transports.clients.hooks.events import TIMEOUT_S
from tallyboard.transports.clients.processes import Process

_GIVE_UP_S = TIMEOUT_S - 5


def answer(request: Request, family: list[Process], board: str | None) -> Outcome:
    # An orderly end would wait for a locked board, and a board survives a sudden one.
    limit = threading.Timer(_GIVE_UP_S, os._exit, [0])
    limit.start()
    try:
        return asyncio.run(_answer(request, family, board))
    except Refusal as refusal:
        if refusal.code == "not_found":
            return Outcome()
        raise
    finally:
        limit.cancel()


async def _answer(request: Request, family: list[Process], board: str | None) -> Outcome:
    folder = Path(request.folder).resolve()
    place = Place(folder, find_checkout(folder))
    session = local_session("hook", place, board)
    if family:
        session.made_up = seats.made_up_name(family[0])
    elif request.conversation:
        session.made_up = f"agent-{seats.short_hash(request.conversation)[:6]}"
    async with connect(board, place) as dispatcher:
        courier = Courier(dispatcher, session, system_clock, family[0].key if family else "")
        # The agent may reach the board some other way, under a name of its own choice.
        return await courier.answer(request._replace(sure=bool(request.named)), seated=False)
