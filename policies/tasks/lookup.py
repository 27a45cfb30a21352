"""Tasks as one caller may see them."""

from typing import Any

from tallyboard.kernel import Action, Context, Draft, EventType, Refusal, Remedy, quote
from tallyboard.projections.tasks import queries
from tallyboard.projections.tasks.queries import Task

HIDDEN = "(a task outside your topics)"


def sees(ctx: Context, task: Task) -> bool:
    """Whether the caller may see a task."""
    return ctx.caller.scope.allows(task.topic)


def visible(ctx: Context, task_id: str, where: str = "") -> Task:
    """The task, or `not_found` if the caller may not see it."""
    task = queries.find(ctx.view, task_id)
    if task is None or not sees(ctx, task):
        raise Refusal(
            "not_found",
            f"{where}There is no task {quote(task_id)}.",
            remedy=Remedy(
                "`status` lists the tasks.",
                shell="`tallyboard task list` lists the tasks.",
                page="",
                action=Action("See the tasks", view="tasks"),
            ),
        )
    return task


def shown(ctx: Context, task: Task) -> str:
    return task.id if sees(ctx, task) else HIDDEN


def draft(kind: EventType[Any], task: Task, text: dict[str, str] | None = None, **data: Any) -> Draft:
    """An event about a task. Fields that are None are left out."""
    fields = {name: value for name, value in data.items() if value is not None}
    fields["id"] = task.id
    return Draft(kind, fields, queries.resource(task.id), task.topic, None, text)
