"""Tasks as one caller may see them."""

from collections.abc import Mapping
from typing import Any, TypeVar

from tallyboard.kernel import Action, Context, Draft, EventType, Refusal, Remedy, quote
from tallyboard.projections.tasks import queries
from tallyboard.projections.tasks.queries import Task

D = TypeVar("D", bound=Mapping[str, Any])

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


def draft(kind: EventType[D], task: Task, data: D, text: Mapping[str, Any] | None = None) -> Draft:
    """An event about a task, for those who may see its topic."""
    return kind(data, about=queries.resource(task.id), topic=task.topic, text=text)
