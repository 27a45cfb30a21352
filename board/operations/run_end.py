"""`drained`: whether a run may end, which gates and schedules make harder to say than `none_ready` can."""

from pydantic import Field

from tallyboard.board.protocol import values
from tallyboard.board.protocol.arguments import Arguments
from tallyboard.board.protocol.operation import OPERATIONS, Query
from tallyboard.board.protocol.replies import BaseReply
from tallyboard.board.render.reply import Reply
from tallyboard.kernel import Context, cursor_position, marks
from tallyboard.policies import gates as gate_rules
from tallyboard.policies.tasks import blockers, claiming
from tallyboard.projections import gates, schedules
from tallyboard.projections.tasks import queries as tasks


class DrainedArguments(Arguments):
    topic: values.TopicPattern | None = Field(None, description="Only this topic or pattern.")
    labels: values.Labels = Field([], description="Only tasks with all of these.")
    gates: values.GateNames = Field([], description="Gates that the caller expects to open.")
    since: values.Id | None = Field(None, description="A cursor: tasks scheduled after it do not count.")


class DrainedReply(BaseReply):
    drained: bool


def _later_turns(ctx: Context, seq: int) -> tuple[str, ...]:
    last = (tasks.get(ctx.view, one.last_task) for one in schedules.every(ctx.view) if one.last_task)
    return tuple(task.id for task in last if task.added_seq > seq)


def _drained(ctx: Context, arguments: DrainedArguments) -> Reply[DrainedReply]:
    view, topics = ctx.view, ctx.caller.scope.topics
    selection = claiming.selection_of(ctx, arguments.topic, arguments.labels)
    if later := _later_turns(ctx, cursor_position(view, arguments.since)) if arguments.since else ():
        selection = selection._replace(conditions=[(f"lane.id NOT IN ({marks(len(later))})", later)])
    at_gates = (gates.at_closed(view, topics, name).get(name, ()) for name in arguments.gates)
    expected = blockers.Expected(
        frozenset(map(gate_rules.as_hold, arguments.gates)),
        is_awaited=any(any(gate_rules.held(view, ids)) for ids in at_gates),
    )
    return Reply(DrainedReply(drained=blockers.drained(ctx, selection, expected)))


DRAINED = Query(
    name="drained",
    description="Whether no more work can come for the caller, as `work` asks before it ends.",
    arguments=DrainedArguments,
    reply=DrainedReply,
    right="read",
    tool_sets=(),
    needs_agent=True,
    answer=_drained,
)

PROVIDES = (OPERATIONS.provide(DRAINED),)
