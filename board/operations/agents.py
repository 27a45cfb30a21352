"""`join`, and who is on the board."""

from typing import Any

from tallyboard.board.arguments import ReadArguments
from tallyboard.board.operation import OPERATIONS, Query
from tallyboard.board.points import BRIEF, VIEWS, View
from tallyboard.board.render.reply import Pager, Reply, row
from tallyboard.kernel import Context
from tallyboard.projections import agents, leases
from tallyboard.projections.agents import Agent
from tallyboard.projections.tasks import queue

_ACTIVE_S = 5 * 60


def _join(ctx: Context, arguments: ReadArguments) -> Reply:
    pager = Pager(arguments.page, arguments.budget_tokens)
    for section in ctx.extensions(BRIEF):
        section(ctx, pager)
    return Reply(
        {"agent": ctx.agent, "counts": queue.counts(ctx.view, ctx.caller.scope.topics)}, pager.parts()
    )


def _view(ctx: Context, arguments: ReadArguments) -> Reply:
    def describe(agent: Agent) -> dict[str, Any]:
        seen_s = max(0, ctx.wall_ms - agent.seen_at) // 1000
        held = [
            lease for lease in leases.held_by(ctx.view, agent.name) if ctx.caller.scope.allows(lease.topic)
        ]
        return row(
            agent=agent.name,
            state="active" if seen_s < _ACTIVE_S else "idle",
            seen_s=seen_s,
            grant=agent.grant if ctx.caller.scope.audits else None,
            holds=[lease.name for lease in held],
            expires_in_s=min((ctx.seconds_until(lease.deadline_ms) for lease in held), default=None),
        )

    pager = Pager(arguments.page, arguments.budget_tokens)
    columns = ("agent", "state", "seen_s", "grant", "holds", "expires_in_s")
    pager.rows("agents", columns, agents.every(ctx.view), describe, even_if_empty=True)
    return Reply({}, pager.parts())


JOIN = Query(
    name="join",
    description="Call first, and after losing context: your name, your claims and the state of the board.",
    arguments=ReadArguments,
    right="read",
    tool_sets=("all", "store", "worker"),
    needs_agent=True,
    answer=_join,
)

PROVIDES = (OPERATIONS.provide(JOIN), VIEWS.provide(View("agents", _view)))
