"""`export_plan` and `note_export`."""

import json
from bisect import bisect_right
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NotRequired

from pydantic import Field

from tallyboard.board.protocol import values
from tallyboard.board.protocol.arguments import ReadArguments, WriteArguments
from tallyboard.board.protocol.operation import OPERATIONS, Command, Query, Supplies
from tallyboard.board.protocol.replies import BaseReply
from tallyboard.board.render.parts import Text
from tallyboard.board.render.reply import Reply, bad_page
from tallyboard.kernel import (
    ERASED,
    Artifact,
    Context,
    Decision,
    Refusal,
    Store,
    limits,
    load_artifact,
    read_event,
)
from tallyboard.policies.tasks import planning
from tallyboard.policies.tasks.imports import fields, updating
from tallyboard.policies.tasks.imports.matching import plan_key
from tallyboard.policies.tasks.lookup import sees
from tallyboard.projections.tasks import plans, queries
from tallyboard.projections.tasks.queries import Task

_ORDER = "title state topic priority parent after gates assignee labels paths inputs review max_attempts"
# More than a token holds on average, so that a page has enough to fill its budget.
_TOKEN_CHARS = 4
_TASKS_PER_PAGE = 500
_NOTED_PER_BATCH = 200


class ExportArguments(ReadArguments):
    topic: values.TopicPattern | None = Field(None, description="Only the tasks of these topics.")


class NoteArguments(WriteArguments):
    plan: values.Reference = Field(description="The file's name, as `import_tasks` will be given it.")
    seq: values.Position = Field(description="The `seq` of the export's first page.")
    topic: values.TopicPattern | None = Field(None, description="As `export_plan` was given it.")


class ExportPlanReply(BaseReply):
    seq: int
    lines: NotRequired[str]


@dataclass
class _Lines(Text):
    """A page may end within a task, so it names the task, its version and how much of it was shown."""

    tasks: list[Task] = field(default_factory=list)
    # Where each begins in `value`. The last is the one that did not fit, if there is one.
    starts: list[int] = field(default_factory=list)

    def page(self, shown: int) -> str:
        at = bisect_right(self.starts, shown) - 1
        return f"{self.tasks[at].changed_seq}.{shown - self.starts[at]}.{self.tasks[at].id}"


def _record(ctx: Context, task: Task) -> dict[str, Any]:
    """Fields that have their usual values are left out."""
    held = fields.on_board(ctx, task)
    above = queries.get(ctx.view, held["parent"]).topic if held["parent"] else planning.DEFAULT_TOPIC
    usual = fields.DEFAULTS | {"topic": above, "max_attempts": planning.MAX_ATTEMPTS.default}
    held |= {name: ERASED for name in ("title", "body") if held[name] is None}
    if held["inputs"] is None:
        held["inputs"] = fields.seen_inputs(ctx, task.inputs)
    found = {"id": task.id} | {name: held[name] for name in _ORDER.split() if held[name] != usual.get(name)}
    if held["delay_ms"] and held["state"] == "open":
        found["delay_s"] = held["delay_ms"] / 1000 if held["delay_ms"] % 1000 else held["delay_ms"] // 1000
    if isinstance(held["body"], tuple) and (event := read_event(ctx.view, task.body_seq or 0)):
        found["body"] = Artifact(event.data["artifact"], held["body"][1])
    elif held["body"]:
        found["body"] = held["body"]
    needs = (queries.get(ctx.view, name) for name in queries.needs(ctx.view, task.id, "after"))
    is_partial = task.parent != held["parent"] or not all(sees(ctx, one) for one in needs)
    return {"position": task.added_seq, "task": found} | ({"hidden_links": True} if is_partial else {})


def _export(ctx: Context, arguments: ExportArguments) -> Reply[ExportPlanReply]:
    version, offset, first = [*(arguments.page or "0.0.").split(".", 2), "", ""][:3]
    if not (version.isdecimal() and offset.isdecimal()):
        raise bad_page(arguments.page)
    tasks = plans.page(ctx.view, ctx.caller.scope.topics.narrow(arguments.topic), first, _TASKS_PER_PAGE + 1)
    if int(offset) and not (tasks and tasks[0].id == first and tasks[0].changed_seq == int(version)):
        raise Refusal("conflict", "A task changed while it was being read. Export again.")
    records, room = [], arguments.budget_tokens * _TOKEN_CHARS + int(offset)
    for task in tasks[:_TASKS_PER_PAGE]:
        records.append(record := _record(ctx, task))
        room -= (
            limits.TEXT_BODY_BYTES if isinstance(record["task"].get("body"), Artifact) else len(str(record))
        )
        if room <= 0:
            break
    part = _Lines("lines", "", more=len(tasks) > len(records), tasks=tasks, starts=[-int(offset)])

    def write(reply: Reply[ExportPlanReply], store: Store) -> None:
        lines = []
        for record in records:
            if isinstance(body := record["task"].get("body"), Artifact):
                record["task"]["body"] = b"".join(load_artifact(store.artifacts, body)).decode()
            lines.append(json.dumps(record, ensure_ascii=False, separators=(",", ":")) + "\n")
            part.starts.append(part.starts[-1] + len(lines[-1]))
            if part.starts[-1] > arguments.budget_tokens * _TOKEN_CHARS:
                break
        part.value, part.more = "".join(lines)[int(offset) :], len(tasks) > len(lines)

    return Reply(ExportPlanReply(seq=ctx.head.seq), [part] if tasks else [], complete=write)


async def _note(arguments: NoteArguments, supplies: Supplies) -> None:
    def batch(ctx: Context, first: str) -> Decision[str | None]:
        topics = ctx.caller.scope.topics.narrow(arguments.topic)
        ids = [task.id for task in plans.page(ctx.view, topics, first, _NOTED_PER_BATCH + 1)]
        yield from updating.note_export(ctx, plan_key(arguments.plan), ids[:_NOTED_PER_BATCH], arguments.seq)
        return next(iter(ids[_NOTED_PER_BATCH:]), None)

    first: str | None = None if await supplies.look(supplies.is_repeat) else ""
    while first is not None:
        first = await supplies.write(partial(batch, first=first))


def _nothing_more(ctx: Context, prepared: None) -> Decision[None]:
    yield from ()


EXPORT = Query(
    name="export_plan",
    description="The plan fields of every task, as JSON Lines, for `tallyboard plan export`.",
    details="Join the `lines` of all pages before parsing, since a page may end within a task. Each line has "
    "`task`, as `import_tasks` takes it, and the `position` at which that was added. `hidden_links` says "
    "that its parent or a prerequisite is outside the caller's topics, and left out.",
    arguments=ExportArguments,
    reply=ExportPlanReply,
    right="read",
    tool_sets=(),
    answer=_export,
)
NOTE = Command(
    name="note_export",
    description="Note that a file has the tasks as they stood at `seq`, for a later import with `update`.",
    arguments=NoteArguments,
    reply=BaseReply,
    right="plan",
    tool_sets=(),
    policy="tasks",
    prepare=_note,
    decide=_nothing_more,
    answer=lambda ctx, prepared, outcome: Reply(BaseReply()),
    idempotent=True,
)

PROVIDES = (OPERATIONS.provide(EXPORT), OPERATIONS.provide(NOTE))
