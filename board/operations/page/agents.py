"""`browse_agents`: the agents, with what each holds and waits for."""

import re

from tallyboard.board.operations.page.overview import PageArguments
from tallyboard.board.operations.page.replies import AgentListReply, AgentListRow, HeldTask
from tallyboard.board.protocol.operation import OPERATIONS, Query
from tallyboard.board.render.reply import Reply, compact, maybe
from tallyboard.kernel import Context, clip, journal
from tallyboard.projections import agents, leases
from tallyboard.projections.agents import Agent
from tallyboard.projections.paths import queries as paths
from tallyboard.projections.tasks import browsing
from tallyboard.projections.tasks import queries as tasks
from tallyboard.projections.trust import queries as trust

_NAMED = 8
_EXCERPT_CHARS = 400


def _padded(name: str) -> str:
    """Sorts w-2 before w-10."""
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(9), name)


def _browse_agents(ctx: Context, arguments: PageArguments) -> Reply[AgentListReply]:
    view = ctx.view
    waiting = {waiter.agent: list(waiter.paths[:_NAMED]) for waiter in paths.waiters(view)}
    working = browsing.holders(view, ctx.caller.scope.topics)

    def hold(lease: leases.Lease) -> HeldTask:
        task = tasks.get(view, lease.name)
        is_own = browsing.progress_author(view, task) == lease.holder
        progress = journal.words(view, task.progress_seq, "progress") if is_own else None
        return compact(
            HeldTask(
                id=task.id,
                title=tasks.title(view, task),
                expires_in_s=ctx.seconds_until(lease.deadline_ms),
                ttl_s=lease.ttl_ms // 1000,
                progress=maybe(progress and clip(progress, _EXCERPT_CHARS)),
            )
        )

    def describe(agent: Agent) -> AgentListRow:
        record = trust.record(view, agent.name)
        held = [one for one in leases.held_by(view, agent.name, "task") if ctx.caller.scope.allows(one.topic)]
        return compact(
            AgentListRow(
                agent=agent.name,
                seen_at=agent.seen_at,
                via=maybe(agent.via),
                grant=maybe(agent.grant if ctx.caller.scope.audits else None),
                record=maybe(str(record) if any(record) else None),
                holds=maybe([hold(lease) for lease in held[:_NAMED]]),
                hold_count=maybe(len(held) or None),
                paths=maybe([claim.path for claim in paths.own(view, agent.name, limit=_NAMED)]),
                path_count=paths.count_own(view, agent.name),
                waits_for=maybe(waiting.get(agent.name)),
            )
        )

    everyone = sorted(agents.every(view), key=lambda agent: (agent.name not in working, _padded(agent.name)))
    shown = everyone[arguments.offset : arguments.offset + arguments.limit]
    return Reply(
        {"total": len(everyone), "working": len(working), "agents": [describe(one) for one in shown]}
    )


BROWSE_AGENTS = Query(
    name="browse_agents",
    description="The agents with what they hold and wait for, those at work first.",
    arguments=PageArguments,
    reply=AgentListReply,
    right="read",
    tool_sets=(),
    answer=_browse_agents,
)

PROVIDES = (OPERATIONS.provide(BROWSE_AGENTS),)
