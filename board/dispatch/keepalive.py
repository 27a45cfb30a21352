"""The one loop that keeps claims alive for agents that are busy elsewhere."""

import asyncio
import logging
from collections.abc import Callable
from functools import partial

from tallyboard.board.protocol.gateway import Gateway
from tallyboard.board.protocol.session import Session
from tallyboard.kernel import Caller, Context, Refusal, limits
from tallyboard.kernel.clock import Clock
from tallyboard.kernel.kernel import Kernel
from tallyboard.kernel.transaction import Write
from tallyboard.policies import access, leases

log = logging.getLogger("tallyboard")

_TICK_S = 0.5


async def keep_alive(
    board: Gateway, session: Session, clock: Clock, is_there: Callable[[], bool] = lambda: True
) -> None:
    """Runs until it is cancelled, which is when the session's client has gone."""
    last_ms, pause_ms = 0, 0
    while True:
        await asyncio.sleep(_TICK_S)
        now_ms = clock()
        if abs(now_ms - last_ms) >= pause_ms and is_there():
            try:
                last_ms, pause_ms = now_ms, await board.renew(session)
            except Refusal as refusal:
                last_ms, pause_ms = now_ms, 5000
                log.warning("cannot keep claims alive: %s", refusal)


async def renew(kernel: Kernel, session: Session) -> int:
    """One round. Gives the milliseconds until the next."""

    def find(ctx: Context) -> tuple[list[str], int]:
        # Not before the board's time is read, or a sleep in between would renew for a silent agent.
        oldest_ms = kernel.clock() - limits.KEEP_ALIVE_S * 1000
        # A remote process may say that it has seen any name.
        grant = session.authenticate(ctx).grant
        names = [
            name
            for name, seen_ms in session.last_seen.copy().items()
            if seen_ms > oldest_ms
            and access.name_is_free(ctx, name, grant)
            and any(leases.keep_alive(ctx.called_by(_admit(session, name, ctx))))
        ]
        return names, min(ctx.setting(leases.KEPT_TTL) * 100, 10_000)

    names, pause_ms = await kernel.read(find)
    for name in names:
        admit = partial(_admit, session, name)
        await kernel.write(
            Write(admit, lambda ctx, outcome: None, _raise, leases.keep_alive, leases.POLICY.name)
        )
    return pause_ms


def _admit(session: Session, agent: str, ctx: Context) -> Caller:
    caller = session.authenticate(ctx, "keep_alive")
    return caller._replace(scope=caller.scope._replace(agent=agent), is_present=False)


def _raise(ctx: Context, refusal: Refusal) -> None:
    raise refusal
