"""`add_tasks` and `edit_task`."""

from collections.abc import Iterable
from typing import Annotated, Literal

from pydantic import Field

from tallyboard.board.operations.tasks import warnings
from tallyboard.board.operations.tasks.replies import AddTasksReply, TaskStateReply
from tallyboard.board.protocol import values
from tallyboard.board.protocol.arguments import Fields, WriteArguments
from tallyboard.board.protocol.operation import OPERATIONS, Command, Supplies
from tallyboard.board.render.reply import Reply, compact, maybe
from tallyboard.board.workspace.locate import Place
from tallyboard.board.workspace.paths import Speller
from tallyboard.kernel import Context, Decision, Refusal, limits
from tallyboard.policies.tasks import editing, expectations, lookup, planning, steering
from tallyboard.policies.tasks.editing import Edit
from tallyboard.policies.tasks.expectations import Expectation
from tallyboard.policies.tasks.planning import NewTask, Wording
from tallyboard.projections.tasks import queries
from tallyboard.projections.tasks.events import State

_Attempts = Annotated[int, Field(ge=1, le=limits.ATTEMPTS)]


class TaskFields(Fields):
    """A new task."""

    UNLISTED = frozenset({"gates", "max_attempts"})

    title: values.Title = Field(description="What is to be done, in a line.")
    id: values.Id | None = Field(None, description="Made up if left out: t1, t2 and so on.")
    body: values.Body | None = Field(None, description="All that a worker with no other context needs.")
    topic: values.Topic | None = Field(None, description="By default its parent's, else `general`.")
    priority: values.Priority | None = Field(
        None, description="0 (most urgent) to 4. By default its parent's, else 2."
    )
    after: values.Ids = Field(default_factory=list, description="Tasks that must be done first.")
    parent: values.Id | None = Field(None, description="The task that this is part of, which waits for it.")
    assignee: values.Assignee | None = Field(None, description="The only agent that may claim it.")
    labels: values.Labels = Field(
        default_factory=list, description="For `claim_task` to filter by. With none, it gets its parent's."
    )
    paths: values.References = Field(
        default_factory=list, description="The files that it changes, which are claimed with it."
    )
    inputs: values.References = Field(default_factory=list, description="What it builds on.")
    review: bool = Field(False, description="Done only once another agent has endorsed it.")
    max_attempts: _Attempts | None = Field(None, description="By default the setting `tasks.max_attempts`.")
    delay_s: values.Delay = Field(0, description="Not ready before then.")
    gates: values.Gates = Field(default_factory=list, description="Not ready until these gates are open.")


class AddArguments(WriteArguments):
    UNLISTED = frozenset({"budget_tokens"})

    tasks: Annotated[list[TaskFields], Field(min_length=1, max_length=limits.TASKS_PER_CALL)] = Field(
        description="They may refer to each other."
    )


class TaskArguments(WriteArguments):
    UNLISTED = WriteArguments.UNLISTED | {"if_state", "unchanged_since"}

    id: values.Id = Field(description="The task.")
    if_state: State | None = Field(None, description="Refused unless the task is in this state.")
    unchanged_since: values.Id | None = Field(
        None, description="A cursor. Refused if the task was claimed, parked or edited after it."
    )

    @property
    def expected(self) -> Expectation:
        return Expectation(self.if_state, self.unchanged_since)


class FinishArguments(TaskArguments):
    digest: values.Note = Field("Done outside the board.", description="What came of it, for later tasks.")
    without_landing: bool = Field(False, description="Its work is merged already, or it needs none.")


class TakeBackArguments(TaskArguments):
    holder: values.Name | None = Field(None, description="Only if this agent still holds it.")
    keep_assignee: bool = Field(False, description="Leave it assigned to the agent that it is taken from.")


class EditArguments(TaskArguments):
    UNLISTED = TaskArguments.UNLISTED | {
        "gates",
        "parent",
        "inputs",
        "review",
        "max_attempts",
        "delay_s",
        "topic",
    }

    title: values.Title | None = Field(None, description="Replaces the title.")
    body: values.Body | None = Field(None, description="Replaces the body. A space clears it.")
    priority: values.Priority | None = Field(None, description="0 (most urgent) to 4.")
    after: values.Ids | None = Field(None, description="Replaces the list; `[]` clears it.")
    assignee: values.Assignee | None = Field(None, description="`*` for anyone.")
    labels: values.Labels | None = Field(None, description="Replaces the list.")
    paths: values.References | None = Field(None, description="Replaces the list.")
    gates: values.Gates | None = Field(None, description="Replaces the list. Only a planner removes one.")
    parent: values.Id | None = Field(None, description="Moves it under that task, or with `*` under none.")
    inputs: values.References | None = Field(None, description="Replaces the list.")
    review: bool | None = Field(None, description="For work that is handed in from now on.")
    max_attempts: _Attempts | None = Field(None, description="More of them reopen a failed task.")
    delay_s: values.Delay | None = Field(None, description="Not ready before then; 0 ends a delay.")
    topic: values.Topic | None = Field(None, description="Refused unless it is the task's own.")
    note: values.Note | None = Field(
        None,
        description="A planner's answer or advice, for all later holders. Reopens a parked or failed task.",
    )
    state: Literal["cancelled", "open"] | None = Field(
        None, description="`open` reopens a finished or parked task, or takes a claim away."
    )


def spell_paths(tasks: Iterable[TaskFields], place: Place) -> None:
    speller = Speller(place)
    for task in tasks:
        if task.paths:
            task.paths = speller.all(task.paths)


def _spell_edited(arguments: EditArguments, place: Place) -> None:
    if arguments.paths:
        arguments.paths = Speller(place).all(arguments.paths)


async def _wording(title: str | None, body: str | None, supplies: Supplies) -> Wording:
    text, artifact = ({}, None) if body is None else await supplies.keep_body(body)
    return Wording(text if title is None else {"title": title, **text}, artifact)


async def _prepare_add(arguments: AddArguments, supplies: Supplies) -> list[NewTask]:
    return [
        NewTask(
            wording=await _wording(task.title, task.body, supplies),
            assignee=None if task.assignee == "*" else task.assignee,
            delay_ms=values.milliseconds(task.delay_s) or 0,
            **{name: value for name, value in task if name not in ("title", "body", "assignee", "delay_s")},
        )
        for task in arguments.tasks
    ]


async def _prepare_edit(arguments: EditArguments, supplies: Supplies) -> Edit:
    if arguments.model_fields_set <= set(TaskArguments.model_fields):
        raise Refusal(
            "invalid",
            "Nothing to change. Give a title, body, priority, after, assignee, labels, paths, gates, "
            "parent, inputs, review, max_attempts, delay_s, note or state.",
        )
    if arguments.note is not None:
        await supplies.require_tokens("note", arguments.note, limits.ANSWER_TOKENS)
    # An empty string counts as an argument that was left out.
    body = "" if arguments.body and arguments.body.isspace() else arguments.body
    return Edit(
        id=arguments.id,
        wording=await _wording(arguments.title, body, supplies),
        priority=arguments.priority,
        after=arguments.after,
        assignee="" if arguments.assignee == "*" else arguments.assignee,
        labels=arguments.labels,
        paths=arguments.paths,
        state=arguments.state,
        gates=arguments.gates,
        parent="" if arguments.parent == "*" else arguments.parent,
        inputs=arguments.inputs,
        review=arguments.review,
        max_attempts=arguments.max_attempts,
        delay_ms=values.milliseconds(arguments.delay_s),
        topic=arguments.topic,
        note=arguments.note,
        expected=arguments.expected,
    )


async def _prepare_finish(arguments: FinishArguments, supplies: Supplies) -> FinishArguments:
    await supplies.require_tokens("digest", arguments.digest, limits.DIGEST_TOKENS)
    return arguments


def _take_back(ctx: Context, arguments: TakeBackArguments) -> Decision[str]:
    task = lookup.visible(ctx, arguments.id)
    if task.state != "claimed":
        raise Refusal("conflict", f"Nobody holds {task.id}: it is {task.state}.", {"state": task.state})
    if arguments.holder not in (None, task.holder):
        message = f"{task.holder} holds {task.id} now, not {arguments.holder}. Look at it again."
        raise Refusal("conflict", message, {"state": task.state, "holder": task.holder})
    expectations.require(ctx, task, arguments.expected)
    yield from steering.take_back(ctx, task, arguments.keep_assignee)
    return queries.get(ctx.view, task.id).state


def _finish(ctx: Context, arguments: FinishArguments) -> Decision[None]:
    expectations.require(ctx, lookup.visible(ctx, arguments.id), arguments.expected)
    yield from steering.finish(ctx, arguments.id, arguments.digest, arguments.without_landing)


def _added(ctx: Context, tasks: list[NewTask], ids: list[str]) -> Reply[AddTasksReply]:
    return Reply(compact(AddTasksReply(ids=ids, warning=maybe(warnings.of_added(ctx, tasks, ids)))))


def _edited(ctx: Context, edit: Edit, state: str) -> Reply[TaskStateReply]:
    return Reply(compact(TaskStateReply(state=state, warning=maybe(warnings.of_edited(ctx, edit)))))


def _taken_back(ctx: Context, asked: TakeBackArguments, state: str) -> Reply[TaskStateReply]:
    return Reply(compact(TaskStateReply(state=state, warning=maybe(warnings.of_taken(ctx, asked.id)))))


ADD = Command(
    name="add_tasks",
    description="Add tasks, all or none. after: ids that must be done first, also from this call. "
    "A parent waits for its children. paths are claimed with the task. priority: 0 (urgent) to 4.",
    details="An id that is taken by other content gets `conflict`. The reply has a `warning`, and the "
    "task is saved as given, if an input looks like an address but names no entry, or an "
    "assignee has not joined and is spelt nearly like an agent that has. A new child does not "
    "reopen a done or cancelled parent, which also gets a `warning`. In the journal a task is "
    "`blocked` first, and `task.ready` follows in the same commit if nothing holds it.\n\n"
    "Other writers wait while the tasks are added, which for thousands is seconds. `import_tasks` adds "
    "them in batches.\n\n"
    "A change that readies or blocks over 250 tasks goes in batches, most urgent first, with "
    "other writes in between. If its process dies, later calls finish the work, and no task can "
    "be claimed too early meanwhile.",
    arguments=AddArguments,
    reply=AddTasksReply,
    right="work",
    policy="tasks",
    resolve=lambda arguments, place: spell_paths(arguments.tasks, place),
    prepare=_prepare_add,
    decide=planning.add,
    answer=_added,
)
EDIT = Command(
    name="edit_task",
    description="Change any field. Lists are replaced. assignee *: anyone. note answers a parked task.",
    details="The holder is told by mail of a note, and of new text, links, inputs, paths or assignee. New "
    "`paths` move a claimed task's claims, or are refused if taken. A done task must be "
    "reopened before it is cancelled. `open` gives a finished task all its attempts again. On a "
    "claimed, parked or delayed task, `open` needs a planner and spends no attempt. So does a `note`, "
    "which nobody but the operator can leave on a question that was asked under their own name or token. "
    "Only a planner switches `review` off or shortens a delay. A new `parent` needs the right to add a child "
    "to both the old and the new one, and changes neither priority nor labels. A task keeps its topic.",
    arguments=EditArguments,
    reply=TaskStateReply,
    right="work",
    policy="tasks",
    resolve=_spell_edited,
    prepare=_prepare_edit,
    decide=editing.edit,
    answer=_edited,
    destructive=True,
)
TAKE_BACK = Command(
    name="take_back_task",
    description="Take a task from its holder, at no cost in attempts. Refused if nobody holds it.",
    details="If it was assigned to that holder, anyone may now claim it, unless you say `keep_assignee`.",
    arguments=TakeBackArguments,
    reply=TaskStateReply,
    right="plan",
    tool_sets=(),
    policy="tasks",
    decide=_take_back,
    answer=_taken_back,
)
FINISH = Command(
    name="finish_task",
    description="Call a task done that was done outside the board. It ends any claim on it.",
    details="Refused while anything holds the task back but a delay or parking, and in review or landing. "
    "Where an attempt's branch has not landed, or `tasks.land_into` is set, it needs `without_landing`, and "
    "the task never shows as `landed`. That, and passing over a review, are for the operator alone.",
    arguments=FinishArguments,
    reply=TaskStateReply,
    right="plan",
    tool_sets=(),
    policy="tasks",
    prepare=_prepare_finish,
    decide=_finish,
    answer=lambda ctx, asked, _: Reply(TaskStateReply(state="done")),
    destructive=True,
    idempotent=True,
)

PROVIDES = (
    OPERATIONS.provide(ADD),
    OPERATIONS.provide(EDIT),
    OPERATIONS.provide(TAKE_BACK),
    OPERATIONS.provide(FINISH),
)
