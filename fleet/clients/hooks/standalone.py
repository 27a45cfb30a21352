"""A hook whose client has no `tallyboard mcp` opens the board itself."""

import asyncio
import os
import threading
from collections.abc import Mapping
from pathlib import Path

from tallyboard.board.connect import connect
from tallyboard.board.dispatch.dispatcher import Dispatcher
from tallyboard.board.protocol.gateway import Gateway
from tallyboard.board.protocol.session import Session, local_session
from tallyboard.board.workspace.git import find_checkout
from tallyboard.board.workspace.locate import Place
from tallyboard.board.workspace.remote_config import NoSetting
from tallyboard.fleet.clients.hooks import idle_cache, socket_client
from tallyboard.fleet.clients.hooks.dialects import Outcome, Request
from tallyboard.fleet.clients.hooks.events import TIMEOUT_S
from tallyboard.fleet.clients.hooks.handler import HookHandler
from tallyboard.fleet.clients.processes import Process
from tallyboard.kernel import Context, Refusal
from tallyboard.kernel.clock import Clock, system_clock
from tallyboard.kernel.stores import is_postgres
from tallyboard.kernel.stores.sqlite.store import DATABASE
from tallyboard.projections import leases
from tallyboard.projections.paths import queries as paths

_GIVE_UP_S = TIMEOUT_S - 5
# So that the agent is still seen as present.
_LONGEST_IDLE_MS = 30_000
# Without the board's name, which is the repository's text.
_NO_SETTING = (
    "Tallyboard is not connected: this project uses a team's board, and the user has no setting for it. "
    "Tell the user to get its URL and a token from the team, and to run "
    "`TALLYBOARD_TOKEN=... tallyboard install --board URL` in their own terminal."
)


def answer(request: Request, family: list[Process], board: str | None) -> Outcome:
    # An orderly end would wait for a locked board, and a board survives a sudden one.
    limit = threading.Timer(_GIVE_UP_S, os._exit, [0])
    limit.start()
    try:
        return asyncio.run(ask(request, family, board))
    except Refusal as refusal:
        # Few clients show a hook's standard error, and `mcp` has not started.
        if isinstance(refusal, NoSetting) and request.moment == "start":
            return Outcome(_NO_SETTING)
        if refusal.code == "not_found":
            return Outcome()
        raise
    finally:
        limit.cancel()


async def ask(
    request: Request, family: list[Process], board: str | None, clock: Clock | None = None
) -> Outcome:
    folder = Path(request.project).resolve()
    place = Place(folder, find_checkout(folder))
    session = local_session("hook", place, board)
    client = family[0].key if family else ""
    async with connect(board, place, clock=clock) as dispatcher:
        before = None
        brings_news = request.moment in ("prompt", "tool")
        if brings_news and isinstance(dispatcher, Dispatcher) and not is_postgres(dispatcher.location):
            # Before the news is asked for, so that whatever happens meanwhile ends the idle period.
            before = await dispatcher.kernel.read(lambda ctx: _idle_period(ctx, dispatcher.location))
        outcome = await ask_on(dispatcher, session, request, client, clock or system_clock, os.environ)
    if before is not None and not outcome.text:
        idle_cache.save(before, request, client, board)
    return outcome


async def ask_on(
    board: Gateway,
    session: Session,
    request: Request,
    client: str,
    clock: Clock,
    variables: Mapping[str, str],
) -> Outcome:
    if client:
        session.generated_name = socket_client.generated_name(client)
    elif request.conversation:
        session.generated_name = f"agent-{socket_client.short_hash(request.conversation)[:6]}"
    handler = HookHandler(board, session, clock, client, variables)
    # The agent may reach the board some other way, under a name of its own choice.
    return await handler.answer(request._replace(sure=bool(request.named)), has_socket=False)


def _idle_period(ctx: Context, folder: str) -> idle_cache.IdlePeriod:
    ends_ms = [at_ms for _, at_ms in ctx.rules.deadlines(ctx.view)]
    ends_ms += [leases.next_renewable(ctx.view, ctx.now_ms) or ctx.now_ms + _LONGEST_IDLE_MS]
    return idle_cache.IdlePeriod(
        Path(folder, DATABASE).as_uri(),
        ctx.head.hash.hex(),
        ctx.wall_ms,
        ctx.wall_ms + min(min(ends_ms) - ctx.now_ms, _LONGEST_IDLE_MS),
        sorted({claim.holder for claim in paths.every(ctx.view) if not claim.shared})[:2],
    )
