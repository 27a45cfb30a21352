"""`import_tasks` and `cancel_import`."""

import asyncio
import re
from collections.abc import Sequence
from functools import partial
from typing import Annotated, Any, NamedTuple, Self

from pydantic import Field

from tallyboard.board.extension_points import HEALTH
from tallyboard.board.operations.tasks.planning import TaskFields
from tallyboard.board.operations.tasks.replies import CancelImportReply, ImportReply, ImportWarning
from tallyboard.board.protocol import values
from tallyboard.board.protocol.arguments import WriteArguments
from tallyboard.board.protocol.operation import OPERATIONS, Command, Supplies
from tallyboard.board.render.reply import Reply, row
from tallyboard.board.workspace.locate import Place
from tallyboard.board.workspace.paths import Speller
from tallyboard.kernel import Context, Decision, Refusal, Swept, limits, listing, quote
from tallyboard.policies import inspection
from tallyboard.policies.tasks.imports import adding
from tallyboard.policies.tasks.imports.adding import Imported, Matched, Request
from tallyboard.policies.tasks.imports.matching import Planned, State
from tallyboard.policies.tasks.planning import NewTask, Wording
from tallyboard.projections import agents
from tallyboard.projections.tasks import imports

_STEM_CHARS = 24
_AS_GIVEN = ("priority", "after", "parent", "labels", "paths", "inputs", "review", "max_attempts", "gates")
_WITHHELD = "[The board refused this task's text. The plan's file has it.]"
_UNFINISHED = "Import the plan again: until then nobody can claim its tasks."
_FINDINGS = {
    "missing": "Its dependency on {} is left out: neither the file nor the board has that task.",
    "orphan": "It has no parent: neither the file nor the board has {}.",
    "cancelled": "It is done, so its dependency on the cancelled {} is left out.",
    "waiting": "It is done, but a task that it waits for is not. It stays blocked, and is done once that is.",
    "taken": "Left out: another task has this id. --prefix gives the file's tasks ids of their own.",
    "changed": "The board has it already, and does not follow the file's other {}.",
}


class PlannedFields(TaskFields):
    id: values.Id = Field(description="Unique in the plan.")
    priority: values.Priority = Field(2, description="0 (most urgent) to 4.")
    state: State = Field("open", description="`parked` keeps it from workers until a planner reopens it.")
    place: values.Id | None = Field(
        None, description="Where the id is made from the title: what tells it from others of that title."
    )


class ImportArguments(WriteArguments):
    plan: values.Reference = Field(
        description="The plan's name, such as its file's path, then `#` and a tag."
    )
    tasks: Annotated[list[PlannedFields], Field(max_length=limits.TASKS_PER_IMPORT)] = Field(
        description="As for `add_tasks`. Those that the board has are skipped, and links to nothing dropped."
    )
    topic: values.Topic | None = Field(None, description="For tasks with no topic or parent of their own.")
    dry_run: bool = Field(False, description="Say what would be added, and write nothing.")

    @classmethod
    def parse(cls, given: Any) -> Self:
        """Each task is held to the limit of a request, rather than all of them together."""
        tasks = given.get("tasks") if isinstance(given, dict) else None
        if not isinstance(tasks, list):
            return super().parse(given)
        if len(tasks) > limits.TASKS_PER_IMPORT:
            raise Refusal("too_large", f"The plan has over {limits.TASKS_PER_IMPORT:,} tasks. Split it.")
        whole = super().parse(given | {"tasks": []})
        for number, task in enumerate(tasks):
            try:
                whole.tasks += super().parse({"plan": whole.plan, "tasks": [task]}).tasks
            except Refusal as refusal:
                raise _of_task(number, refusal) from None
        if len({task.id for task in whole.tasks}) < len(tasks):
            raise Refusal("invalid", "Two tasks have the same id. Give each its own.")
        return whole


def _of_task(number: int, refusal: Refusal) -> Refusal:
    """For a task that was checked as the only one of its list."""
    field = ("tasks", number, *refusal.field[2:]) if refusal.field[:2] == ("tasks", 0) else refusal.field
    return refusal.replace(field=field, also=tuple(_of_task(number, other) for other in refusal.also))


class CancelArguments(WriteArguments):
    plan: values.Reference = Field(description="The plan's name, as `import_tasks` was given it.")


class _Prepared(NamedTuple):
    request: Request
    # The position among the arguments of each task in the request.
    positions: list[int]
    warnings: list[ImportWarning]
    # Of a large plan, whose batches have been written by then.
    matched: Matched | None = None


def _spell(arguments: ImportArguments, place: Place) -> None:
    speller = Speller(place)
    for task in arguments.tasks:
        if task.paths:
            task.paths = speller.all(task.paths)


def _objection(checks: Sequence[inspection.Check], text: str) -> Refusal | None:
    try:
        for check in checks:
            check(lambda: [text])
    except Refusal as refusal:
        # The import goes on, and says itself what it did about this.
        return refusal.replace(effect="", remedy=None)
    return None


def _screen(
    tasks: Sequence[PlannedFields], checks: Sequence[inspection.Check]
) -> tuple[list[int], list[ImportWarning]]:
    """One credential in an old task must not keep all the others out."""
    kept: list[int] = []
    warnings: list[ImportWarning] = []
    for position, task in enumerate(tasks):
        lists = (*task.labels, *task.paths, *task.inputs, *task.gates)
        names = (task.title, task.id, task.topic, task.assignee, *lists)
        if why := _objection(checks, " ".join(filter(None, names))):
            message = f"Left out: {why.replace(where='its title or a short field').message}"
            warnings.append({"task": position, "kind": "refused", "message": message})
            continue
        if task.body and (why := _objection(checks, task.body)):
            task.body = _WITHHELD
            message = why.replace(effect="The body is left out.").message
            warnings.append({"task": position, "kind": "text", "message": message})
        kept.append(position)
    return kept, warnings


def _stem(plan: str) -> str:
    """The tag, else the file's name."""
    name = plan.rpartition("#")[2] if "#" in plan else plan.rpartition("/")[2].partition(".")[0]
    return re.sub(r"[^\w-]+", "-", name).strip("-")[:_STEM_CHARS] or "plan"


async def _prepare(arguments: ImportArguments, supplies: Supplies) -> _Prepared:
    checks = await supplies.look(lambda ctx: inspection.checks(ctx, None))
    positions, warnings = await asyncio.to_thread(_screen, arguments.tasks, checks)
    tasks = [arguments.tasks[position] for position in positions]
    ids, planned = {task.id for task in tasks}, []
    for number, task in enumerate(tasks, 1):
        if number % adding.TASKS_PER_BATCH == 0:
            # A server's other callers share this loop.
            await asyncio.sleep(0)
        body, artifact = ({}, None) if task.body is None else await supplies.keep_body(task.body)
        new = NewTask(
            Wording(row(title=task.title, plan=arguments.plan, place=task.place) | body, artifact),
            topic=task.topic or (None if task.parent in ids else arguments.topic),
            assignee=None if task.assignee == "*" else task.assignee,
            delay_ms=(task.state == "open" and values.milliseconds(task.delay_s)) or 0,
            **{name: getattr(task, name) for name in _AS_GIVEN},
        )
        planned.append(Planned(task.id, new, task.state))
    request = Request(planned, _stem(arguments.plan), arguments.dry_run)
    if not adding.is_large(request) or await supplies.look(supplies.is_repeat):
        return _Prepared(request, positions, warnings)
    matched = await supplies.look(lambda ctx: adding.match(ctx, request))
    if not request.dry_run:
        await _write_batches(matched, supplies)
    return _Prepared(request, positions, warnings, matched)


async def _write_batches(matched: Matched, supplies: Supplies) -> None:
    import_id = next(iter(matched.import_ids), None)
    for batch in await asyncio.to_thread(adding.batches, matched.new):
        try:
            import_id = await supplies.write(partial(adding.add_batch, batch=batch, import_id=import_id))
        except Refusal as refusal:
            if import_id is None or isinstance(refusal, Swept):
                raise
            also = (*refusal.also, Refusal(refusal.code, _UNFINISHED))
            raise refusal.replace(effect="The import stopped part way.", also=also) from None
    if import_id is not None:
        matched.import_ids.append(import_id)


def _decide(ctx: Context, prepared: _Prepared) -> Decision[Imported]:
    if prepared.matched is None:
        return (yield from adding.import_small(ctx, prepared.request))
    if not prepared.request.dry_run:
        yield from adding.end(ctx, prepared.matched.import_ids)
    return prepared.matched.summary


def _strangers(ctx: Context, tasks: Sequence[Planned], imported: Imported) -> list[ImportWarning]:
    """In another tool's file an assignee is mostly a person, who would keep every agent off the task."""
    names = {one.task.assignee for one in tasks if one.task.assignee and one.state == "open"}
    unknown = sorted(name for name in names if agents.owner(ctx.view, name) is None)
    if not (unknown and imported["states"].get("open")):
        return []
    message = (
        f"Only its assignee can claim a task, and these have not joined: {listing(unknown)}. "
        "edit_task with assignee * opens a task to anyone."
    )
    return [{"kind": "field", "message": message}]


def _answer(ctx: Context, prepared: _Prepared, imported: Imported) -> Reply[ImportReply]:
    warnings = list(prepared.warnings)
    given = len({*prepared.positions, *(warning["task"] for warning in warnings)})
    if prefix := imported["prefix"]:
        warnings.append(
            {"kind": "id", "message": f"Another plan has these ids, so each begins with {prefix}"}
        )
    if imported.get("resumed"):
        warnings.append({"kind": "resumed", "message": "This finishes an import that had stopped part way."})
    for position, kind, names in imported["findings"]:
        message = _FINDINGS[kind].format(listing(names if kind == "changed" else map(quote, names)))
        if kind == "changed" and "title" in names:
            message += " If it is another task, import with --prefix."
        warnings.append({"task": prepared.positions[position], "kind": kind, "message": message})
    warnings += _strangers(ctx, prepared.request.tasks, imported)
    ids = dict(zip(prepared.positions, imported["ids"], strict=True))
    added = sum(imported["states"].values())
    taken = sum(kind == "taken" for _, kind, _ in imported["findings"])
    return Reply(
        ImportReply(
            added=added,
            skipped=given - added,
            existing=len(ids) - added - taken,
            states=imported["states"],
            ids=[ids.get(position) for position in range(given)],
            notes=warnings,
        )
    )


IMPORT = Command(
    name="import_tasks",
    description="Add a whole plan, with its done, cancelled and parked tasks. "
    "`tallyboard import` makes the call from a file.",
    arguments=ImportArguments,
    reply=ImportReply,
    right="plan",
    tool_sets=(),
    policy="tasks",
    resolve=_spell,
    prepare=_prepare,
    decide=_decide,
    answer=_answer,
    idempotent=True,
)
CANCEL = Command(
    name="cancel_import",
    description="Give up an import that stopped part way, and cancel the tasks that it added.",
    arguments=CancelArguments,
    reply=CancelImportReply,
    right="plan",
    tool_sets=(),
    policy="tasks",
    decide=lambda ctx, arguments: adding.cancel(ctx, arguments.plan),
    answer=lambda ctx, arguments, count: Reply(CancelImportReply(cancelled=count)),
    destructive=True,
)

PROVIDES = (
    OPERATIONS.provide(IMPORT),
    OPERATIONS.provide(CANCEL),
    HEALTH.provide(lambda ctx, topics: {"import_unfinished": imports.count_held(ctx.view, topics)}),
)
