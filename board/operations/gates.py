"""`open_gate`, `close_gate`, `edit_gate` and `gates`."""

from functools import partial
from itertools import islice
from typing import Literal, NotRequired, Required

from pydantic import Field
from typing_extensions import TypedDict

from tallyboard.board.protocol import columns, values
from tallyboard.board.protocol.arguments import ReadArguments, WriteArguments
from tallyboard.board.protocol.operation import OPERATIONS, Command, Query
from tallyboard.board.protocol.replies import BaseReply
from tallyboard.board.render.reply import Pager, Reply, compact, maybe
from tallyboard.kernel import (
    Context,
    Decision,
    Refusal,
    event_text,
    limits,
    read_event,
    suggest,
)
from tallyboard.policies import gates as rules
from tallyboard.policies.tasks import editing, lookup
from tallyboard.policies.tasks.planning import Wording
from tallyboard.projections import gates

_NAMED = 5

GateState = Literal["open", "closed"]


class GateArguments(WriteArguments):
    name: values.Name = Field(description="The gate.")
    reason: values.Title | None = Field(None, description="Why, for `why` and `gates`.")
    if_seq: values.Position | None = Field(None, description="Only if this is still the gate's `seq`.")


class EditArguments(WriteArguments):
    name: values.Name = Field(description="The gate.")
    add: values.Ids = Field([], description="Tasks to put behind it.")
    remove: values.Ids = Field([], description="Tasks to take it off.")


class ListArguments(ReadArguments):
    names: values.GateNames = Field([], description="Only these, even if no task names them.")


class GateReply(BaseReply):
    gate: str
    state: GateState
    changed: bool
    # Unfinished tasks behind it.
    tasks: int
    note: NotRequired[str]


class GateRow(TypedDict, total=False):
    gate: Required[str]
    state: Required[GateState]
    tasks: Required[int]
    # The first few tasks that wait for nothing but gates.
    holds: list[str]
    # Of its last change, or 0.
    seq: Required[int]
    by: str
    at: int
    reason: str


class GatesReply(BaseReply, total=False):
    gates: list[GateRow]


def _open(ctx: Context, arguments: GateArguments) -> Decision[bool]:
    return rules.change(ctx, arguments.name, True, arguments.reason, arguments.if_seq)


def _close(ctx: Context, arguments: GateArguments) -> Decision[bool]:
    return rules.change(ctx, arguments.name, False, arguments.reason, arguments.if_seq)


def _edit(ctx: Context, arguments: EditArguments) -> Decision[bool]:
    name, head = arguments.name, ctx.head.seq
    for task_id in (*arguments.add, *arguments.remove):
        task = lookup.visible(ctx, task_id)
        wanted = [gate for gate in task.gates if gate != name] + [name] * (task_id not in arguments.remove)
        if len(wanted) > limits.ITEMS_PER_CALL:
            raise Refusal(
                "too_large", f"{task.id} has {limits.ITEMS_PER_CALL} gates, the most. Take one off first."
            )
        if set(wanted) != set(task.gates):
            yield from editing.edit(ctx, editing.Edit(task.id, Wording({}), gates=wanted))
    return ctx.head.seq != head


def _changed(ctx: Context, arguments: GateArguments | EditArguments, is_changed: bool) -> Reply[GateReply]:
    name, topics, note = arguments.name, ctx.caller.scope.topics, None
    if topics.is_all and not gates.is_named(ctx.view, name):
        note = f"No task has this gate.{suggest(name, gates.named(ctx.view, topics))}"
    state: GateState = "open" if gates.get(ctx.view, name).is_open else "closed"
    behind = gates.unfinished(ctx.view, name, topics)
    return Reply(
        compact(GateReply(gate=name, state=state, changed=is_changed, tasks=behind, note=maybe(note)))
    )


def row(ctx: Context, name: str) -> GateRow:
    view, topics = ctx.view, ctx.caller.scope.topics
    gate = gates.get(view, name)
    last = read_event(view, gate.seq) if gate.seq else None
    held = rules.held(view, gates.at_closed(view, topics, name).get(name, ()))
    return compact(
        GateRow(
            gate=name,
            state="open" if gate.is_open else "closed",
            tasks=gates.unfinished(view, name, topics),
            holds=maybe([task.id for task in islice(held, _NAMED)]),
            seq=gate.seq,
            by=maybe(last.actor if last else None),
            at=maybe(last.at if last else None),
            reason=maybe(
                event_text(view, gate.seq, "reason") if last and (last.text or last.erased) else None
            ),
        )
    )


def _list(ctx: Context, arguments: ListArguments) -> Reply[GatesReply]:
    names = arguments.names or [
        *gates.named(ctx.view, ctx.caller.scope.topics),
        *gates.ever_changed(ctx.view),
    ]
    pager = Pager(arguments.page, arguments.budget_tokens)
    pager.rows("gates", (*columns.GATES, "seq"), sorted(set(names)), partial(row, ctx), even_if_empty=True)
    return pager.reply({})


OPEN_GATE = Command(
    name="open_gate",
    description="Open a gate, so that the tasks behind it can start.",
    details="It stays open, also for tasks that are added later. The caller needs a grant for all topics, "
    "and must hold no task. Without a token, it must never have claimed a task that another added. "
    "Everyone may read a gate's name and `reason`.",
    arguments=GateArguments,
    reply=GateReply,
    right="plan",
    tool_sets=(),
    policy=rules.NAME,
    decide=_open,
    answer=_changed,
    idempotent=True,
)

CLOSE_GATE = Command(
    name="close_gate",
    description="Close a gate again.",
    details="Ready tasks are blocked. Holders are told, and a release as done is deferred. A task in review "
    "or waiting to land is taken back, keeps its report, and is offered again once the gate is open. Only a "
    "landing that has passed its checks and begun to move its target goes through.",
    arguments=GateArguments,
    reply=GateReply,
    right="plan",
    tool_sets=(),
    policy=rules.NAME,
    decide=_close,
    answer=_changed,
    idempotent=True,
)

EDIT_GATE = Command(
    name="edit_gate",
    description="Put tasks behind a gate, or take it off them. Their other gates stay.",
    arguments=EditArguments,
    reply=GateReply,
    right="plan",
    tool_sets=(),
    policy="tasks",
    decide=_edit,
    answer=_changed,
    idempotent=True,
)

GATES = Query(
    name="gates",
    description="The gates, and the work that each holds.",
    details="`tasks` counts the unfinished tasks behind a gate, children included. `holds` names up to five "
    "that wait for nothing but gates.",
    arguments=ListArguments,
    reply=GatesReply,
    right="read",
    tool_sets=(),
    answer=_list,
)

PROVIDES = (
    OPERATIONS.provide(OPEN_GATE),
    OPERATIONS.provide(CLOSE_GATE),
    OPERATIONS.provide(EDIT_GATE),
    OPERATIONS.provide(GATES),
)
