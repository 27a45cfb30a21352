"""Gates with the tasks behind them, and schedules with the task that each adds."""

from collections import Counter
from typing import Any

from pydantic import Field
from typing_extensions import TypedDict

from tallyboard.board.operations import gates as gate_operations
from tallyboard.board.operations import schedules as schedule_operations
from tallyboard.board.operations.page.overview import PageArguments
from tallyboard.board.protocol import values
from tallyboard.board.protocol.arguments import Arguments
from tallyboard.board.protocol.operation import OPERATIONS, Query
from tallyboard.board.protocol.replies import BaseReply
from tallyboard.board.render.reply import Reply
from tallyboard.kernel import Context, Refusal, quote
from tallyboard.policies import schedules as rules
from tallyboard.projections import gates
from tallyboard.projections.schedules import Schedule
from tallyboard.projections.tasks import queries as tasks


class GateArguments(PageArguments):
    name: values.Name = Field(description="The gate.")


class GatedTask(TypedDict):
    id: str
    state: str
    title: str
    # Otherwise it has the gate from a task above it.
    names_it: bool


class GateWithStates(gate_operations.GateRow):
    # Of the unfinished tasks behind it.
    states: dict[str, int]


class GateListReply(BaseReply):
    total: int
    gates: list[GateWithStates]


class GatedReply(BaseReply):
    gate: GateWithStates
    tasks: list[GatedTask]


class ScheduleWithTask(schedule_operations.ScheduleRow):
    seq: int
    by: str
    body: str
    # The other fields that each of its tasks gets.
    fields: dict[str, Any]
    # Only where all of it is shown, and so can be edited.
    timing: dict[str, Any] | None


class ScheduleListReply(BaseReply):
    schedules: list[ScheduleWithTask]


class ScheduleArguments(Arguments):
    name: values.ScheduleName | None = Field(None, description="Only this one, with its tasks' body.")


def gate(ctx: Context, name: str) -> GateWithStates:
    states = Counter(state for _, state in gates.behind(ctx.view, name, ctx.caller.scope.topics))
    return {**gate_operations.row(ctx, name), "states": dict(states)}


def _gates(ctx: Context, asked: PageArguments) -> Reply[GateListReply]:
    view, topics = ctx.view, ctx.caller.scope.topics

    def rank(name: str) -> tuple[bool, bool, str]:
        return not gates.unfinished(view, name, topics), gates.get(view, name).is_open, name

    names = sorted({*gates.named(view, topics), *gates.ever_changed(view)}, key=rank)
    shown = names[asked.offset : asked.offset + asked.limit]
    return Reply({"total": len(names), "gates": [gate(ctx, name) for name in shown]})


def _gated(ctx: Context, asked: GateArguments) -> Reply[GatedReply]:
    def describe(task_id: str) -> GatedTask:
        task = tasks.get(ctx.view, task_id)
        title = tasks.title(ctx.view, task)
        return GatedTask(id=task.id, state=task.state, title=title, names_it=asked.name in task.gates)

    shown = gates.behind(ctx.view, asked.name, ctx.caller.scope.topics)[asked.offset :][: asked.limit]
    return Reply({"gate": gate(ctx, asked.name), "tasks": [describe(task_id) for task_id, _ in shown]})


def _schedules(ctx: Context, asked: ScheduleArguments) -> Reply[ScheduleListReply]:
    def describe(schedule: Schedule) -> ScheduleWithTask:
        added = rules.definition(ctx.view, schedule)
        shown: ScheduleWithTask = {
            **schedule_operations.row(ctx, schedule),
            "seq": schedule.seq,
            "by": added.actor,
            "body": "",
            "fields": {},
            "timing": None,
        }
        # Its task may name others, in topics that the caller may not read.
        if asked.name and ctx.caller.scope.sees(added):
            text = added.text or {}
            shown["fields"] = added.data["task"] | {"inputs": text.get("inputs", [])}
            shown["body"], shown["timing"] = text.get("body", ""), dict(added.data["timing"])
        return shown

    found = [one for one in rules.seen(ctx) if asked.name in (None, one.name)]
    if asked.name and not found:
        raise Refusal("not_found", f"There is no schedule {quote(asked.name)}.")
    return Reply({"schedules": sorted(map(describe, found), key=lambda one: one["next_at"])})


BROWSE_GATES = Query(
    name="browse_gates",
    description="The gates, those that hold work first, with the states of the tasks behind each.",
    arguments=PageArguments,
    reply=GateListReply,
    right="read",
    tool_sets=(),
    answer=_gates,
)
BEHIND_GATE = Query(
    name="behind_gate",
    description="A gate, and the unfinished tasks behind it.",
    arguments=GateArguments,
    reply=GatedReply,
    right="read",
    tool_sets=(),
    answer=_gated,
)
BROWSE_SCHEDULES = Query(
    name="browse_schedules",
    description="The schedules, the next to take its turn first.",
    arguments=ScheduleArguments,
    reply=ScheduleListReply,
    right="read",
    tool_sets=(),
    answer=_schedules,
)

PROVIDES = tuple(OPERATIONS.provide(query) for query in (BROWSE_GATES, BEHIND_GATE, BROWSE_SCHEDULES))
