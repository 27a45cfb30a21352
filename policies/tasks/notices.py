"""Telling a holder that its task is no longer the one that it was handed."""

from itertools import islice

from tallyboard.kernel import Context, Decision, Event, Policy, listing
from tallyboard.policies import access, mail
from tallyboard.policies.tasks.editing import AFTER_EDIT
from tallyboard.policies.tasks.readiness import HELD_BACK, blockers, holds
from tallyboard.projections.tasks import events, queries
from tallyboard.projections.tasks.queries import Task

# Priority and labels only decide who gets a task.
_OF_THE_WORK = frozenset({"rewrites", "after", "paths", "assignee", "gates", "parent", "inputs", "note"})
_NAMED = 3


def _tell(ctx: Context, task: Task, subject: str, *sentences: str) -> Decision[None]:
    holder = task.holder
    if holder is not None and holder != ctx.agent and access.agent_topics(ctx, holder).covers(task.topic):
        yield from mail.notify(ctx, holder, f"Your task {task.id} {subject}", " ".join(sentences))


def _awaited(ctx: Context, task: Task) -> str:
    """What it waits for, as far as its holder may know."""
    topics = access.agent_topics(ctx, task.holder or "")
    others = (queries.get(ctx.view, name) for _, name in islice(blockers(ctx.view, task, _NAMED), _NAMED))
    names = (other.id if topics.covers(other.topic) else "a task outside your topics" for other in others)
    return listing(dict.fromkeys((*holds(ctx, task), *names)))


def _must_wait(ctx: Context, task: Task) -> list[str]:
    if not (awaited := _awaited(ctx, task)):
        return []
    return [
        f"{task.id} now waits for {awaited}, and cannot be done before that.",
        "If you release it as done sooner, your report is kept and the task is offered again later.",
    ]


def _edited(ctx: Context, task: Task, changed: set[str]) -> Decision[None]:
    if task.state == "claimed" and changed & _OF_THE_WORK:
        body = f"{ctx.agent} has changed it since you claimed it. Read it again: status with id {task.id}."
        yield from _tell(ctx, task, "was edited", body, *_must_wait(ctx, task))


def _answered(ctx: Context, event: Event[events.Answered]) -> Decision[None]:
    # A note is part of an edit, and told with that.
    if "message" in event.data:
        yield from _edited(ctx, queries.get(ctx.view, event.data["id"]), {"note"})


def _held_back(ctx: Context, task: Task) -> Decision[None]:
    return _tell(ctx, task, "must wait", *_must_wait(ctx, task))


def _deferred(ctx: Context, event: Event[events.Released]) -> Decision[None]:
    # A holder that releases too early is told in the reply.
    if "fence" not in event.data:
        task = queries.get(ctx.view, event.data["id"])
        effect = "will not land yet" if task.was_queued else "has left review"
        body = (
            f"{task.id} now waits for {_awaited(ctx, task)}, so it {effect}. "
            "Your report is kept, and the task is offered again after that."
        )
        yield from _tell(ctx, task, "must wait", body)


POLICY = Policy(
    "task_edits",
    "Tells a holder that its task was edited, or must wait for another.",
    react={events.DEFERRED: _deferred, events.ANSWERED: _answered},
    provides=(AFTER_EDIT.provide(_edited), HELD_BACK.provide(_held_back)),
)
