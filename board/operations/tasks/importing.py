"""`import_tasks` and `cancel_import`."""

import asyncio
import re
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Annotated, Any, NamedTuple, Self

from pydantic import Field

from tallyboard.board.operations.tasks import import_notes
from tallyboard.board.operations.tasks.planning import TaskFields, spell_paths
from tallyboard.board.operations.tasks.replies import CancelImportReply, ImportReply, ImportWarning
from tallyboard.board.protocol import values
from tallyboard.board.protocol.arguments import Arguments, WriteArguments
from tallyboard.board.protocol.operation import OPERATIONS, Command, Supplies
from tallyboard.board.render.reply import Reply, compact, maybe, row
from tallyboard.kernel import Context, Decision, Refusal, Swept, limits
from tallyboard.policies import inspection
from tallyboard.policies.tasks.imports import adding, graph, surveying, updating
from tallyboard.policies.tasks.imports.matching import Line, Planned, Request, State
from tallyboard.policies.tasks.imports.surveying import Imported, Survey
from tallyboard.policies.tasks.planning import MAX_ATTEMPTS, NewTask, Wording

_STEM_CHARS = 24
_AS_GIVEN = ("priority", "after", "parent", "labels", "paths", "inputs", "review", "max_attempts", "gates")
_WITHHELD = "[The board refused this task's text. The plan's file has it.]"
_UNFINISHED = "Import the plan again: until then nobody can claim its tasks."
_PARKED = "Its plan has it as parked."
# Names that say nothing of a plan, so that its folder's is better.
_COMMON_NAMES = ("tasks", "todo", "plan", "prd", "backlog", "issues")
# An edit takes about this many times as long as an addition.
_EDIT_WEIGHT = 4


class PlainFields(Arguments):
    id: values.Id
    title: Annotated[str, Field(max_length=limits.TITLE_CHARS)]
    place: values.Id | None = None


class PlannedFields(TaskFields):
    id: values.Id = Field(description="Unique in the plan.")
    priority: values.Priority = Field(2, description="0 (most urgent) to 4.")
    state: State = Field("open", description="`parked` keeps it from workers until a planner reopens it.")
    reason: Annotated[str, Field(max_length=limits.REFERENCE_CHARS)] = Field(
        "", description="Why it is parked."
    )
    place: values.Id | None = Field(
        None, description="Where the id is made from the title: what tells it from others of that title."
    )
    plain: PlainFields | None = Field(
        None,
        description="Its `id`, `title` and `place` in a plain checklist, by which the board may have it.",
    )


class ImportArguments(WriteArguments):
    plan: values.Reference = Field(
        description="The plan's name, such as its file's path, then `#` and a tag."
    )
    tasks: Annotated[list[PlannedFields], Field(max_length=limits.TASKS_PER_IMPORT)] = Field(
        description="As for `add_tasks`. Those that the board has are skipped. "
        "One that comes after no known task is parked."
    )
    topic: values.Topic | None = Field(None, description="For tasks with no topic or parent of their own.")
    dry_run: bool = Field(False, description="Say what would be added or changed, and write nothing.")
    update: bool = Field(False, description="Also bring what the plan has changed, unless the board has too.")
    source: values.Reference | None = Field(
        None, description="What the ids belong to, if not to the file: a tracker, a repository or a branch."
    )
    exported: bool = Field(False, description="The tasks are from `export_plan`, and so have every field.")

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
    summary: Imported | None = None
    import_ids: Sequence[int] = ()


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
        names = (task.title, task.id, task.topic, task.assignee, task.reason, *lists)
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


def _stems(plan: str, source: str | None) -> list[str]:
    """The source or the tag, else the file's name. Its folder's goes before a name that every plan has."""
    *folders, file = plan.split("/")
    names = [plan.rpartition("#")[2] if "#" in plan else file.partition(".")[0]]
    if source or (folders and names[0].lower() in _COMMON_NAMES):
        names.insert(0, source.rpartition("/")[2] if source else folders[-1])
    return [re.sub(r"[^\w-]+", "-", name)[:_STEM_CHARS].strip("-") or "plan" for name in names]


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
        if arguments.exported and new.max_attempts is None:
            new = new._replace(max_attempts=MAX_ATTEMPTS.default)
        plain = Line(task.plain.id, task.plain.title, task.plain.place) if task.plain else None
        reason = task.reason or _PARKED
        planned.append(Planned(task.id, new, task.state, reason, task.body == _WITHHELD, plain))
    plan, source = arguments.plan, arguments.source
    request = Request(
        planned, plan, _stems(plan, source), arguments.dry_run, arguments.update, source, arguments.exported
    )
    if not adding.is_large(request) or await supplies.look(supplies.is_repeat):
        return _Prepared(request, positions, warnings)
    found, import_ids = await supplies.look(lambda ctx: adding.match(ctx, request))
    if not request.dry_run:
        import_ids += await _write_batches(request, found, next(iter(import_ids), None), supplies)
    return _Prepared(request, positions, warnings, found.summary, import_ids)


async def _write_batches(
    request: Request, found: Survey, import_id: int | None, supplies: Supplies
) -> list[int]:
    """Gives the import that holds the new tasks back, if there are any."""
    has_begun = import_id is not None
    actual: dict[str, list[updating.Finding]] = {}
    try:
        for batch in await asyncio.to_thread(adding.batches, graph.in_order(found.new)):
            import_id = await supplies.write(
                partial(adding.add_batch, plan=request.key, batch=batch, import_id=import_id)
            )
            has_begun = True
        for ticks, tasks in ((False, found.known), (True, found.ticked)):
            for batch in adding.batches(tasks, _EDIT_WEIGHT):
                bring = partial(updating.bring, request=request, batch=[*batch.values()], ticks=ticks)
                outcome, has_begun = await supplies.write(bring), True
                # A tick that went through was reported with the task's other changes.
                actual |= {
                    name: some for name, some in outcome.items() if not ticks or "updated" not in dict(some)
                }
    except Refusal as refusal:
        if not has_begun or isinstance(refusal, Swept):
            raise
        also = (*refusal.also, Refusal(refusal.code, _UNFINISHED))
        raise refusal.replace(effect="The import stopped part way.", also=also) from None
    _correct(found.summary, actual)
    return [] if import_id is None else [import_id]


def _correct(summary: Imported, actual: Mapping[str, list[updating.Finding]]) -> None:
    """The board may have moved between the survey and a task's batch."""
    ids = summary["ids"]
    kept = [one for one in summary["findings"] if ids[one[0]] not in actual or one[1] in surveying.OF_LINKS]
    summary["findings"] = [(at, *one) for at, name in enumerate(ids) for one in actual.get(name, ())] + kept


def _decide(ctx: Context, prepared: _Prepared) -> Decision[Imported]:
    if prepared.summary is None:
        return (yield from adding.import_small(ctx, prepared.request))
    if not prepared.request.dry_run:
        yield from adding.end(ctx, prepared.import_ids)
    return prepared.summary


def _answer(ctx: Context, prepared: _Prepared, imported: Imported) -> Reply[ImportReply]:
    warnings = list(prepared.warnings)
    given = len({*prepared.positions, *(warning["task"] for warning in warnings)})
    warnings += import_notes.notes(ctx, prepared.request, imported, prepared.positions)
    ids = dict(zip(prepared.positions, imported["ids"], strict=True))
    added = sum(imported["states"].values())
    return Reply(
        compact(
            ImportReply(
                added=added,
                skipped=given - added,
                existing=len(ids) - added,
                updated=sum(kind == "updated" for _, kind, _ in imported["findings"]),
                states=imported["states"],
                links=imported.get("links", 0),
                ready=imported.get("ready", 0),
                ids=[ids.get(position) for position in range(given)],
                new=maybe([prepared.positions[position] for position in imported.get("new", ())]),
                notes=warnings,
            )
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
    resolve=lambda arguments, place: spell_paths(arguments.tasks, place),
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
)
