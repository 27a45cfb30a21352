"""The one place that decides whether a waiting task is blocked, ready or out of attempts."""

from collections.abc import Iterator
from typing import Any

from tallyboard.kernel import Context, Decision, Event, Policy, View
from tallyboard.policies.tasks.lookup import draft
from tallyboard.projections.tasks import events, queries
from tallyboard.projections.tasks.queries import Edge, Task


def blockers(view: View, task: Task, limit: int) -> Iterator[tuple[Edge, str]]:
    """Unfinished tasks that this one waits for: up to `limit` from it and from each ancestor."""
    for member in queries.lineage(view, task):
        for needed in queries.unmet(view, member.id, "after", limit):
            yield "after", needed
    for child in queries.unmet(view, task.id, "child", limit):
        yield "child", child


def is_clear(view: View, task: Task) -> bool:
    return not task.parked and task.not_before_ms is None and not any(blockers(view, task, 1))


def settle(ctx: Context, task_id: str) -> Decision[None]:
    task = queries.get(ctx.view, task_id)
    if task.state == "blocked" and task.spent >= task.max_attempts:
        yield draft(events.FAILED, task)
    elif task.state == "blocked" and is_clear(ctx.view, task):
        yield draft(events.READY, task)
    elif task.state == "ready" and not is_clear(ctx.view, task):
        yield draft(events.BLOCKED, task)


def _settle_tree(ctx: Context, task_id: str) -> Decision[None]:
    """Children inherit what their ancestors come after."""
    yield from settle(ctx, task_id)
    for child in queries.needs(ctx.view, task_id, "child"):
        yield from _settle_tree(ctx, child)


def _itself(ctx: Context, event: Event[Any]) -> Decision[None]:
    return settle(ctx, event.data["id"])


def _edited(ctx: Context, event: Event[events.Edited]) -> Decision[None]:
    if "after" in event.data:
        yield from _settle_tree(ctx, event.data["id"])


def _finished(ctx: Context, event: Event[Any]) -> Decision[None]:
    for waiting, edge in queries.needed_by(ctx.view, event.data["id"]):
        if edge == "child":
            yield from settle(ctx, waiting)
        elif not queries.unmet(ctx.view, waiting, "after", 1):
            yield from _settle_tree(ctx, waiting)


def _reopened(ctx: Context, event: Event[events.Reopened]) -> Decision[None]:
    yield from _itself(ctx, event)
    for waiting, edge in queries.needed_by(ctx.view, event.data["id"]):
        yield from (settle if edge == "child" else _settle_tree)(ctx, waiting)


def _pass_delays(ctx: Context) -> Decision[None]:
    while passed := queries.delays_passed(ctx.view, ctx.now_ms):
        for task in passed:
            yield draft(events.DELAY_PASSED, task)


# New tasks are settled by `planning.add`, once the whole call's edges are in place.
POLICY = Policy(
    "readiness",
    "Makes tasks ready when nothing holds them back.",
    react={
        events.DONE: _finished,
        events.CANCELLED: _finished,
        events.REOPENED: _reopened,
        events.EDITED: _edited,
        events.ATTEMPT_FAILED: _itself,
        events.RETURNED: _itself,
        events.EXPIRED: _itself,
        events.DELAY_PASSED: _itself,
    },
    next_deadline=queries.next_delay,
    due=_pass_delays,
)
