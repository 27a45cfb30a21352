"""Tasks as one caller may see them."""

import re
from collections.abc import Mapping
from difflib import get_close_matches
from typing import Any, TypeVar

from tallyboard.kernel import Action, Context, Draft, EventType, Refusal, Remedy, quote
from tallyboard.projections.tasks import browsing, queries
from tallyboard.projections.tasks.queries import Task

D = TypeVar("D", bound=Mapping[str, Any])

HIDDEN = "(a task outside your topics)"

_NEIGHBOURS = 50
_LEADING_ZEROS = re.compile(r"(?<![0-9])0+(?=[0-9])")


def sees(ctx: Context, task: Task) -> bool:
    """Whether the caller may see a task."""
    return ctx.caller.scope.allows(task.topic)


def visible(ctx: Context, task_id: str, where: str = "", field: str = "") -> Task:
    """The task, or `not_found` if the caller may not see it. `field` is the argument that named it."""
    task = queries.find(ctx.view, task_id)
    if task is None or not sees(ctx, task):
        raise Refusal(
            "not_found",
            f"There is no task {quote(task_id)}.{_nearest(ctx, task_id)}",
            where=where.removesuffix(": "),
            field=(field,) if field else (),
            remedy=Remedy(
                "`status` lists the tasks.",
                shell="`tallyboard task list` lists the tasks.",
                page="",
                action=Action("See the tasks", view="tasks"),
            ),
        )
    return task


def _nearest(ctx: Context, task_id: str) -> str:
    """Hidden tasks are not even candidates, so they cannot displace one."""
    spellings = dict.fromkeys((task_id, task_id.lower(), task_id.upper(), task_id.capitalize()))
    topics = ctx.caller.scope.topics
    near = {name for one in spellings for name in browsing.neighbours(ctx.view, one, topics, _NEIGHBOURS)}
    known = {loose(name): name for name in sorted(near)}
    closest = get_close_matches(loose(task_id), known, n=1, cutoff=0.7)
    return f" Did you mean {known[closest[0]]!r}?" if closest else ""


def loose(task_id: str) -> str:
    """The same for ids that differ only in case or leading zeros."""
    return _LEADING_ZEROS.sub("", task_id.casefold())


def shown(ctx: Context, task: Task) -> str:
    return task.id if sees(ctx, task) else HIDDEN


def draft(kind: EventType[D], task: Task, data: D, text: Mapping[str, Any] | None = None) -> Draft:
    """An event about a task, for those who may see its topic."""
    return kind(data, about=queries.resource(task.id), topic=task.topic, text=text)
