"""`add_tasks` and `edit_task`."""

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
from tallyboard.policies.tasks import lookup, planning
from tallyboard.policies.tasks.planning import Edit, NewTask, Wording
from tallyboard.projections.tasks import queries


class TaskFields(Fields):
    UNLISTED = frozenset({"gates", "max_attempts"})

    title: values.Title = Field(description="What is to be done, in a line.")
    id: values.Id | None = Field(None, description="Made up if left out: t1, t2 and so on.")
    body: values.Body | None = Field(None, description="All that a worker with no other context needs.")
    topic: values.Topic | None = Field(None, description="By default its parent's, else `general`.")
    priority: values.Priority = Field(planning.DEFAULT_PRIORITY, description="0 (most urgent) to 4.")
    after: values.Ids = Field(default_factory=list, description="Tasks that must be done first.")
    parent: values.Id | None = Field(None, description="The task that this is part of, which waits for it.")
    assignee: values.Assignee | None = Field(None, description="The only agent that may claim it.")
    labels: values.Labels = Field(default_factory=list, description="For `claim_task` to filter by.")
    paths: values.References = Field(
        default_factory=list, description="The files that it changes, which are claimed with it."
    )
    inputs: values.References = Field(default_factory=list, description="What it builds on.")
    review: bool = Field(False, description="Done only once another agent has endorsed it.")
    max_attempts: Annotated[int, Field(ge=1, le=limits.ATTEMPTS)] | None = Field(
        None, description="By default the setting `tasks.max_attempts`."
    )
    delay_s: Annotated[float, Field(ge=0, le=limits.DELAY_MAX_S)] = Field(
        0, description="Not ready before then."
    )
    gates: values.Gates = Field(default_factory=list, description="Not ready until these gates are open.")


class AddArguments(WriteArguments):
    UNLISTED = frozenset({"budget_tokens"})

    tasks: Annotated[list[TaskFields], Field(min_length=1, max_length=limits.TASKS_PER_CALL)] = Field(
        description="They may refer to each other."
    )


class TaskArguments(WriteArguments):
    id: values.Id = Field(description="The task.")


class TakeBackArguments(TaskArguments):
    holder: values.Name | None = Field(None, description="Only if this agent still holds it.")


class EditArguments(TaskArguments):
    UNLISTED = TaskArguments.UNLISTED | {"gates"}

    title: values.Title | None = Field(None, description="Replaces the title.")
    body: values.Body | None = Field(None, description="Replaces the body.")
    priority: values.Priority | None = Field(None, description="0 (most urgent) to 4.")
    after: values.Ids | None = Field(None, description="Replaces the list; `[]` clears it.")
    assignee: values.Assignee | None = Field(None, description="`*` for anyone.")
    labels: values.Labels | None = Field(None, description="Replaces the list.")
    paths: values.References | None = Field(None, description="Replaces the list.")
    gates: values.Gates | None = Field(None, description="Replaces the list. Only a planner removes one.")
    state: Literal["cancelled", "open"] | None = Field(
        None, description="`open` reopens a finished or parked task, or takes a claim away."
    )


def _spell_added(arguments: AddArguments, place: Place) -> None:
    speller = Speller(place)
    for task in arguments.tasks:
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
            "Nothing to change. Give a title, body, priority, after, assignee, labels, paths or state.",
        )
    return Edit(
        id=arguments.id,
        wording=await _wording(arguments.title, arguments.body, supplies),
        priority=arguments.priority,
        after=arguments.after,
        assignee="" if arguments.assignee == "*" else arguments.assignee,
        labels=arguments.labels,
        paths=arguments.paths,
        state=arguments.state,
        gates=arguments.gates,
    )


def _take_back(ctx: Context, arguments: TakeBackArguments) -> Decision[str]:
    task = lookup.visible(ctx, arguments.id)
    if task.state != "claimed":
        raise Refusal("conflict", f"Nobody holds {task.id}: it is {task.state}.", {"state": task.state})
    if arguments.holder not in (None, task.holder):
        message = f"{task.holder} holds {task.id} now, not {arguments.holder}. Look at it again."
        raise Refusal("conflict", message, {"state": task.state, "holder": task.holder})
    yield from planning.reopen(ctx, task)
    return queries.get(ctx.view, task.id).state


def _added(ctx: Context, tasks: list[NewTask], ids: list[str]) -> Reply[AddTasksReply]:
    return Reply(compact(AddTasksReply(ids=ids, warning=maybe(warnings.of_added(ctx, tasks, ids)))))


def _edited(ctx: Context, edit: Edit, state: str) -> Reply[TaskStateReply]:
    return Reply(compact(TaskStateReply(state=state, warning=maybe(warnings.of_edited(ctx, edit)))))


def _taken_back(ctx: Context, prepared: object, state: str) -> Reply[TaskStateReply]:
    return Reply(TaskStateReply(state=state))


ADD = Command(
    name="add_tasks",
    description="Add tasks, all or none. after: ids that must be done first, also from this call. "
    "A parent waits for its children. paths are claimed with the task. priority: 0 (urgent) to 4.",
    details="An id that is taken by other content gets `conflict`. The reply has a `warning`, and the "
    "task is saved as given, if an input looks like an address but names no entry, or an "
    "assignee has not joined and is spelt nearly like an agent that has. A new child does not "
    "reopen a done or cancelled parent, which also gets a `warning`. In the journal a task is "
    "`blocked` first, and `task.ready` follows in the same commit if nothing holds it.\n\n"
    "A change that readies or blocks over 250 tasks goes in batches, most urgent first, with "
    "other writes in between. If its process dies, later calls finish the work, and no task can "
    "be claimed too early meanwhile.",
    arguments=AddArguments,
    reply=AddTasksReply,
    right="work",
    policy="tasks",
    resolve=_spell_added,
    prepare=_prepare_add,
    decide=planning.add,
    answer=_added,
)
EDIT = Command(
    name="edit_task",
    description="Change a task. Lists are replaced. assignee *: anyone. state open also takes a claim away.",
    details="The holder is told by mail of a new title, body, prerequisites, paths or assignee. New "
    "`paths` move a claimed task's claims, or are refused if taken. A done task must be "
    "reopened before it is cancelled. `open` gives a finished task all its attempts again. On a "
    "claimed, parked or delayed task, `open` needs a planner and spends no attempt.",
    arguments=EditArguments,
    reply=TaskStateReply,
    right="work",
    policy="tasks",
    resolve=_spell_edited,
    prepare=_prepare_edit,
    decide=planning.edit,
    answer=_edited,
    destructive=True,
)
TAKE_BACK = Command(
    name="take_back_task",
    description="Take a task from its holder, at no cost in attempts. Refused if nobody holds it.",
    arguments=TakeBackArguments,
    reply=TaskStateReply,
    right="plan",
    tool_sets=(),
    policy="tasks",
    decide=_take_back,
    answer=_taken_back,
)

PROVIDES = (OPERATIONS.provide(ADD), OPERATIONS.provide(EDIT), OPERATIONS.provide(TAKE_BACK))
