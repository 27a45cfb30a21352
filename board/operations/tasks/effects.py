"""`task_effects`: whom and what it would affect to cancel or reopen a task."""

from collections.abc import Iterator
from typing import Literal, NotRequired

from pydantic import Field
from typing_extensions import TypedDict

from tallyboard.board.protocol import values
from tallyboard.board.protocol.arguments import Arguments
from tallyboard.board.protocol.operation import OPERATIONS, Query
from tallyboard.board.protocol.replies import BaseReply
from tallyboard.board.render.reply import Reply, compact, maybe
from tallyboard.kernel import Context
from tallyboard.policies.tasks import expectations, lookup
from tallyboard.policies.tasks.expectations import Expectation
from tallyboard.projections.tasks import browsing, queries
from tallyboard.projections.tasks.events import State
from tallyboard.projections.tasks.queries import Task

_NAMED = 8
_OWN_WORK: dict[State, str] = {
    "claimed": "{holder} loses the claim.",
    "review": "The work of {holder} leaves review, with no verdict.",
    "landing": "The work of {holder} leaves the merge queue.",
}
_WAITING_AGAIN: dict[State, str] = {
    "claimed": "Still held, but cannot be done before it, and the holder is told:",
    "review": "Taken out of review, to be done again after it:",
    "landing": "Taken out of the merge queue unless already being merged, to be done again after it:",
    "ready": "Blocked again:",
    "blocked": "Also waiting for it again:",
    "done": "Done already, and not reopened:",
}

# A sentence, and the tasks that it leads on to, if it is about others.
_Effect = tuple[str, list[Task] | None]


class EffectsArguments(Arguments):
    id: values.Id = Field(description="The task.")
    state: Literal["cancelled", "open"] = Field(description="As for `edit_task`.")
    if_state: State | None = Field(None, description="Refused unless the task is in this state.")


class Related(TypedDict):
    id: str
    title: str
    state: State
    holder: NotRequired[str]


class Effect(TypedDict):
    text: str
    tasks: list[Related]
    total: int


class EffectsReply(BaseReply):
    effects: list[Effect]


def related(ctx: Context, task: Task) -> Related:
    holder = task.holder if task.state in _OWN_WORK else None
    title = queries.title(ctx.view, task)
    return compact(Related(id=task.id, title=title, state=task.state, holder=maybe(holder)))


def _unfinished(ctx: Context, *names: str | None) -> list[Task]:
    found = (queries.get(ctx.view, name) for name in names if name)
    return [task for task in found if lookup.sees(ctx, task) and task.state not in ("done", "cancelled")]


def _of_cancelling(ctx: Context, task: Task) -> Iterator[_Effect]:
    if task.state in ("done", "cancelled"):
        return
    behind = browsing.behind(ctx.view, task.id, ctx.caller.scope.topics)
    yield "Stuck until it is reopened, or no longer a prerequisite:", behind
    yield (
        "Unfinished parts, which are not cancelled:",
        _unfinished(ctx, *queries.needs(ctx.view, task.id, "child")),
    )
    yield "Its parent no longer waits for it:", _unfinished(ctx, task.parent)


def _of_reopening(ctx: Context, task: Task) -> Iterator[_Effect]:
    if task.state == "done":
        yield "It is offered again, with all its attempts. The work that was done is not undone.", None
        others = browsing.held_up(ctx.view, task, ctx.caller.scope.topics)
    else:
        others = _unfinished(ctx, task.parent) if task.state == "cancelled" else []
    for state, text in _WAITING_AGAIN.items():
        yield text, [other for other in others if other.state == state]


def _effects(ctx: Context, arguments: EffectsArguments) -> Reply[EffectsReply]:
    task = lookup.visible(ctx, arguments.id)
    expectations.require(ctx, task, Expectation(arguments.if_state))
    found = list((_of_cancelling if arguments.state == "cancelled" else _of_reopening)(ctx, task))
    if task.state in _OWN_WORK:
        found.insert(0, (_OWN_WORK[task.state].format(holder=task.holder), None))
    effects = [
        Effect(text=text, tasks=[related(ctx, one) for one in (tasks or [])[:_NAMED]], total=len(tasks or ()))
        for text, tasks in found
        if tasks != []
    ]
    return Reply(EffectsReply(effects=effects))


EFFECTS = Query(
    name="task_effects",
    description="Whom and what it would affect to cancel or reopen a task, within the caller's topics.",
    arguments=EffectsArguments,
    reply=EffectsReply,
    right="read",
    tool_sets=(),
    answer=_effects,
)

PROVIDES = (OPERATIONS.provide(EFFECTS),)
