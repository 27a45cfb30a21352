"""What follows an import: its tasks are let go, and those that the plan has as done are finished."""

from collections.abc import Container, Iterator
from typing import Any

from tallyboard.kernel import AUDITORS, Context, Decision, Draft, Event, Policy, Refusal, limits
from tallyboard.policies import leases as lease_rules
from tallyboard.policies.tasks import parking
from tallyboard.policies.tasks.claiming import OBJECTIONS
from tallyboard.policies.tasks.lookup import draft
from tallyboard.policies.tasks.readiness import is_clear, recheck
from tallyboard.projections.tasks import events, imports, queries
from tallyboard.projections.tasks.queries import Task

NAME = "task_imports"
# For one hold of the write lock: how many tasks are let go, and about how many events finish others.
RELEASED_PER_BATCH = 400
EVENTS_PER_BATCH = 500


def _finish(ctx: Context, task: Task) -> Decision[None]:
    """Only a holder finishes a task, so it is held for that instant."""

    def drafts() -> Iterator[Draft]:
        # The claim would take the task's paths from whoever holds them.
        if task.paths:
            yield draft(events.EDITED, task, events.Edited(id=task.id, paths=[]))
        if task.state == "blocked":
            yield draft(events.READY, task, events.About(id=task.id))
        terms = lease_rules.terms(ctx, limits.CLAIM_MIN_S * 1000)
        yield draft(events.CLAIMED, task, events.claimed(task.id, 1, terms))
        yield draft(
            events.DONE,
            task,
            events.Released(id=task.id, fence=terms["fence"]),
            {"digest": "Done before it was imported."},
        )
        if task.paths:
            yield draft(events.EDITED, task, events.Edited(id=task.id, paths=task.paths))

    for one in drafts():
        yield one._replace(by=NAME)


def park(ctx: Context, task_id: str, reason: str) -> Decision[None]:
    for one in parking.park(ctx, task_id, reason):
        yield one._replace(by=NAME)


def finish_marked(ctx: Context, among: Container[str] | None = None) -> Decision[None]:
    """One batch. A loop, since reactions could not follow a long chain of such tasks."""
    spent = 0
    while spent < EVENTS_PER_BATCH:
        ready = imports.marked_and_ready(ctx.view, 1)
        if not ready or (among is not None and ready[0] not in among):
            break
        task, before = queries.get(ctx.view, ready[0]), len(ctx.written)
        if is_clear(ctx, task):
            yield from _finish(ctx, task)
        else:
            yield from recheck(ctx, task.id)
        # Each dependent is looked at, whether or not that gives an event.
        spent += len(ctx.written) - before + len(queries.needed_by(ctx.view, task.id)) // 4


def _release(ctx: Context, import_id: int, outcome: imports.Outcome) -> Decision[None]:
    ids = imports.held(ctx.view, import_id, RELEASED_PER_BATCH)
    for task_id in ids if outcome == "cancelled" else ():
        if (task := queries.get(ctx.view, task_id)).state != "cancelled":
            yield draft(events.CANCELLED, task, events.Ended(id=task.id))
    yield imports.RELEASED({"import_id": import_id, "ids": ids}, audience=AUDITORS)
    for task_id in ids:
        yield from recheck(ctx, task_id)


def _next_batch(ctx: Context) -> Decision[None]:
    # These come first, since every claim would have to pass over them.
    if imports.marked_and_ready(ctx.view, 1):
        yield from finish_marked(ctx)
    elif ended := imports.first_ended(ctx.view):
        yield from _release(ctx, *ended)
    if imports.has_work_due(ctx.view):
        ctx.continue_later()


def _became_ready(ctx: Context, event: Event[Any]) -> Decision[None]:
    if imports.is_marked(ctx.view, event.data["id"]):
        ctx.continue_later()
    yield from ()


def _objection(ctx: Context, task: Task) -> Refusal | None:
    if imports.is_marked(ctx.view, task.id):
        return Refusal("none_ready", f"{task.id} was done before it was imported. Claim other work.")
    return None


POLICY = Policy(
    NAME,
    "Lets an import's tasks go once it is whole, and finishes those that its plan has as done.",
    react={events.READY: _became_ready},
    next_deadline=lambda view: 0 if imports.has_work_due(view) else None,
    due=_next_batch,
    provides=(OBJECTIONS.provide(_objection),),
)
