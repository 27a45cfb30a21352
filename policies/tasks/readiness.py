"""The one place that decides whether a waiting task is blocked, ready or out of attempts."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from tallyboard.kernel import AUDITORS, Context, Decision, Draft, Event, ExtensionPoint, Policy, View
from tallyboard.policies.tasks.lookup import draft
from tallyboard.projections.tasks import backlog, events, imports, queries
from tallyboard.projections.tasks.queries import Edge, Task

# Gives the policy's reasons, such as "gate ci (closed)", why a task may neither start nor be done. They count
# as needing a planner. The policy calls `recheck` whenever its answer changes.
HOLDS = ExtensionPoint[Callable[[Context, Task], Iterable[str]]]("what holds tasks back")
# Run when a claimed task has been given something to wait for.
HELD_BACK = ExtensionPoint[Callable[[Context, Task], Decision[None]]]("claims that cannot finish yet")
# Whether a task in `landing` is past the point where it could be taken back.
IRREVOCABLE = ExtensionPoint[Callable[[Context, Task], bool]]("work that cannot be taken back")

# How many tasks are checked in one hold of the write lock.
_BATCH = 250


def blockers(view: View, task: Task, limit: int) -> Iterator[tuple[Edge, str]]:
    """Unfinished tasks that this one waits for: up to `limit` from it and from each ancestor."""
    if task.parent is None and not queries.has_edges(view, task.id):
        return
    for member in queries.lineage(view, task):
        for needed in queries.unmet(view, member.id, "after", limit):
            yield "after", needed
    for child in queries.unmet(view, task.id, "child", limit):
        yield "child", child


def holds(ctx: Context, task: Task) -> list[str]:
    return [reason for reasons in ctx.extensions(HOLDS) for reason in reasons(ctx, task)]


def waits_for_others(ctx: Context, task: Task) -> bool:
    return any(blockers(ctx.view, task, 1)) or bool(holds(ctx, task))


def is_clear_but_for_holds(view: View, task: Task) -> bool:
    """Whether nothing keeps a task from starting, unless it is a reason from `HOLDS`."""
    if task.parked or task.not_before_ms is not None or any(blockers(view, task, 1)):
        return False
    return imports.holder(view, task.id) is None


def is_clear(ctx: Context, task: Task) -> bool:
    return is_clear_but_for_holds(ctx.view, task) and not holds(ctx, task)


def recheck(ctx: Context, task_id: str, tell_holder: bool = False) -> Decision[None]:
    """Makes a task ready, blocks it, or takes it out of review or landing, by what holds it back now."""
    task = queries.get(ctx.view, task_id)
    if task.state == "blocked" and task.spent >= task.max_attempts:
        yield draft(events.FAILED, task, events.About(id=task.id))
    elif task.state == "blocked" and is_clear(ctx, task):
        yield draft(events.READY, task, events.About(id=task.id))
    elif task.state == "ready" and not is_clear(ctx, task):
        yield draft(events.BLOCKED, task, events.About(id=task.id))
    elif task.state in ("review", "landing") and waits_for_others(ctx, task):
        # At once, or work that was made without a prerequisite could be endorsed once that is done.
        if not any(is_final(ctx, task) for is_final in ctx.extensions(IRREVOCABLE)):
            yield draft(events.DEFERRED, task, events.Released(id=task.id))
    elif task.state == "claimed" and tell_holder and waits_for_others(ctx, task):
        for tell in ctx.extensions(HELD_BACK):
            yield from tell(ctx, task)


def recheck_found(ctx: Context, search: backlog.Search, queued: Draft) -> Decision[None]:
    """Checks all that a search finds. If they are many it yields `queued`, whose projection must hand the
    search to `backlog.add`, and they are checked in batches."""
    affected = backlog.found(ctx.view, search, _BATCH + 1)
    if len(affected) > _BATCH:
        yield queued
        ctx.continue_later()
        return
    for other in affected:
        yield from recheck(ctx, other, tell_holder=True)


def _recheck_affected(ctx: Context, task_id: str, cause: backlog.Cause) -> Decision[None]:
    queued = backlog.QUEUED({"id": task_id, "cause": cause}, audience=AUDITORS)
    return recheck_found(ctx, backlog.affected(task_id, cause), queued)


def recheck_with_children(ctx: Context, task_id: str) -> Decision[None]:
    """`recheck` for a task and all below it."""
    yield from recheck(ctx, task_id)
    yield from _recheck_affected(ctx, task_id, "edited")


def _recheck_waiting(ctx: Context, task_id: str, cause: backlog.Cause | None) -> Decision[None]:
    """Its parent and, given a cause, the tasks that come after it."""
    if not queries.has_edges(ctx.view, task_id):
        return
    waiting = {edge: name for name, edge in queries.needed_by(ctx.view, task_id)}
    if cause and "after" in waiting:
        yield from _recheck_affected(ctx, task_id, cause)
    if "child" in waiting:
        yield from recheck(ctx, waiting["child"], tell_holder=cause == "reopened")


def _itself(ctx: Context, event: Event[Any]) -> Decision[None]:
    return recheck(ctx, event.data["id"])


def _edited(ctx: Context, event: Event[events.Edited]) -> Decision[None]:
    if "after" in event.data:
        yield from recheck_with_children(ctx, event.data["id"])


def _reopened(ctx: Context, event: Event[events.Reopened]) -> Decision[None]:
    yield from _itself(ctx, event)
    yield from _recheck_waiting(ctx, event.data["id"], "reopened")


def _next_deadline(view: View) -> int | None:
    return queries.next_delay(view) if backlog.is_empty(view) else 0


def _next_batch(ctx: Context) -> Decision[None]:
    for task in queries.delays_passed(ctx.view, ctx.now_ms, _BATCH):
        yield draft(events.DELAY_PASSED, task, events.About(id=task.id))
    if batch := backlog.first(ctx.view, _BATCH):
        yield backlog.TAKEN({"rank": batch[-1][0]}, audience=AUDITORS)
        for _, task_id in batch:
            yield from recheck(ctx, task_id, tell_holder=True)
    if (at_ms := _next_deadline(ctx.view)) is not None and at_ms <= ctx.now_ms:
        ctx.continue_later()


# New tasks are checked by `planning.add`, once the whole call's edges are in place.
POLICY = Policy(
    "readiness",
    "Makes tasks ready when nothing holds them back.",
    react={
        events.DONE: lambda ctx, event: _recheck_waiting(ctx, event.data["id"], "done"),
        events.CANCELLED: lambda ctx, event: _recheck_waiting(ctx, event.data["id"], None),
        events.REOPENED: _reopened,
        events.EDITED: _edited,
        events.ATTEMPT_FAILED: _itself,
        events.RETURNED: _itself,
        events.EXPIRED: _itself,
        events.DELAY_PASSED: _itself,
    },
    next_deadline=_next_deadline,
    due=_next_batch,
)
