"""Who is on the board."""

from tallyboard.board.extension_points import VIEWS, StatusView
from tallyboard.board.operations.replies import AgentRow, AgentsView
from tallyboard.board.protocol.arguments import ReadArguments
from tallyboard.board.render.reply import Pager, Reply, compact, maybe
from tallyboard.kernel import Context
from tallyboard.policies import access
from tallyboard.projections import agents, leases
from tallyboard.projections.agents import Agent
from tallyboard.projections.paths import queries as paths
from tallyboard.projections.trust import queries as trust

_PATHS_NAMED = 5
_ACTIVE_S = 5 * 60


def _view(ctx: Context, arguments: ReadArguments) -> Reply[AgentsView]:
    def describe(agent: Agent) -> AgentRow:
        seen_s = max(0, ctx.wall_ms - agent.seen_at) // 1000
        held = [
            one for one in leases.held_by(ctx.view, agent.name, "task") if ctx.caller.scope.allows(one.topic)
        ]
        claimed = [claim.path for claim in paths.own(ctx.view, agent.name, limit=_PATHS_NAMED)]
        if len(claimed) == _PATHS_NAMED and (rest := paths.count_own(ctx.view, agent.name) - _PATHS_NAMED):
            claimed.append(f"and {rest} more")
        return compact(
            AgentRow(
                agent=agent.name,
                state="active" if seen_s < _ACTIVE_S else "idle",
                seen_s=seen_s,
                host=maybe(agent.host),
                grant=maybe(agent.grant if ctx.caller.scope.audits else None),
                record=maybe(str(record) if any(record := trust.record(ctx.view, agent.name)) else None),
                holds=maybe([lease.name for lease in held]),
                paths=maybe(claimed),
                expires_in_s=maybe(
                    min((ctx.seconds_until(lease.deadline_ms) for lease in held), default=None)
                ),
            )
        )

    pager = Pager(arguments.page, arguments.budget_tokens)
    columns = ("agent", "state", "seen_s", "host", "grant", "record", "holds", "paths", "expires_in_s")
    pager.rows("agents", columns, agents.every(ctx.view), describe, even_if_empty=True)
    forms = [f"AGENT@{name}" for name in access.peers(ctx)]
    return pager.reply(compact(AgentsView(peers=maybe(forms or None))))


PROVIDES = (VIEWS.provide(StatusView("agents", _view)),)
