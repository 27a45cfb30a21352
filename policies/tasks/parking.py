"""Parking a task for the person, by a rule."""

from tallyboard.kernel import Context, Decision
from tallyboard.policies.tasks.lookup import draft
from tallyboard.projections.tasks import events, queries


def park(ctx: Context, task_id: str, reason: str) -> Decision[None]:
    """Keeps a ready or blocked task from workers until a planner answers or reopens it. Others are left."""
    task = queries.get(ctx.view, task_id)
    if task.state in ("ready", "blocked") and not task.parked:
        yield draft(events.SET_ASIDE, task, events.About(id=task.id), {"reason": reason})
