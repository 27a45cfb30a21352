"""The one loop that keeps claims alive for agents that are busy elsewhere."""

import asyncio
import logging
from dataclasses import dataclass
from typing import Any

from tallyboard.board.protocol.gateway import Gateway
from tallyboard.board.protocol.session import Session
from tallyboard.kernel import Caller, Context, Decision, Refusal, limits
from tallyboard.kernel.clock import Clock
from tallyboard.kernel.kernel import Kernel
from tallyboard.policies import access, leases

log = logging.getLogger("tallyboard")

_TICK_S = 0.5


@dataclass
class _Renewal:
    session: Session
    agent: str
    policy: str = leases.POLICY.name

    def admit(self, ctx: Context) -> Caller:
        caller = self.session.authenticate(ctx, "keep_alive")
        return caller._replace(scope=caller.scope._replace(agent=self.agent), heard=False)

    def decide(self, ctx: Context) -> Decision[None]:
        return leases.keep_alive(ctx)

    def answer(self, ctx: Context, outcome: Any) -> None:
        return None

    def refused(self, ctx: Context, refusal: Refusal) -> None:
        raise refusal


async def keep_alive(board: Gateway, session: Session, clock: Clock) -> None:
    """Runs until it is cancelled, which is when the session's client has gone."""
    last_ms, pause_ms = 0, 0
    while True:
        await asyncio.sleep(_TICK_S)
        now_ms = clock()
        if abs(now_ms - last_ms) >= pause_ms:
            try:
                last_ms, pause_ms = now_ms, await board.renew(session)
            except Refusal as refusal:
                last_ms, pause_ms = now_ms, 5000
                log.warning("cannot keep claims alive: %s", refusal)


async def renew(kernel: Kernel, session: Session) -> int:
    """One round. Gives the milliseconds until the next."""

    def look(ctx: Context) -> tuple[list[_Renewal], int]:
        # Not before the board's time is read, or a sleep in between would renew for a silent agent.
        oldest_ms = kernel.clock() - limits.KEEP_ALIVE_S * 1000
        renewals = (_Renewal(session, name) for name, ms in session.heard.copy().items() if ms > oldest_ms)
        # A remote process may say that it has heard from any name.
        grant = session.authenticate(ctx).grant
        own = (one for one in renewals if access.name_is_free(ctx, one.agent, grant))
        needed = [one for one in own if any(one.decide(ctx.called_by(one.admit(ctx))))]
        return needed, min(ctx.setting(leases.KEPT_TTL) * 100, 10_000)

    needed, pause_ms = await kernel.peek(look)
    for renewal in needed:
        await kernel.write(renewal)
    return pause_ms
