"""A planner's say in a task's state: cancelling it, reopening it, and calling it done."""

from collections.abc import Callable

from tallyboard.kernel import Action, Context, Decision, ExtensionPoint, Refusal, Remedy
from tallyboard.policies import access
from tallyboard.policies.tasks.blockers import why_blocked
from tallyboard.policies.tasks.lookup import draft, visible
from tallyboard.policies.tasks.readiness import recheck
from tallyboard.policies.tasks.releasing import COMPLETION, Release, done_or_deferred
from tallyboard.projections.tasks import events, queries
from tallyboard.projections.tasks.queries import Task

# Says why a task that is called done by hand may have work that is not where its dependents will look.
UNLANDED = ExtensionPoint[Callable[[Context, Task], str | None]]("work that has not landed")

_OTHER_WAYS = {
    "cancelled": ("is cancelled", "Reopen it first."),
    "review": ("waits for review", "Accept the work with `tallyboard verdict {id} verify`."),
    "landing": ("waits to land, and is done once it has", "Run `tallyboard land` with your checks."),
}


def reopen(ctx: Context, task: Task) -> Decision[None]:
    """A finished task starts afresh. One that is taken from its holder keeps its count of attempts."""
    waits_only_for_others = task.state == "blocked" and not task.parked and task.not_before_ms is None
    if task.state == "ready" or waits_only_for_others:
        return
    if task.state not in events.FINISHED:
        access.require(ctx, "plan", f"Reopening a task that is {task.state}")
    spent = 0 if task.state in events.FINISHED else task.spent
    reopened = events.Reopened(id=task.id, spent=spent)
    if holder := _ended(task).get("holder"):
        reopened["holder"] = holder
    yield draft(events.REOPENED, task, reopened)


def take_back(ctx: Context, task: Task, keep_assignee: bool) -> Decision[None]:
    """Left assigned, it could go only to the agent that it was taken from, which is often dead."""
    if task.assignee == task.holder and not keep_assignee:
        yield draft(events.EDITED, task, events.Edited(id=task.id, assignee=None))
    yield from reopen(ctx, task)


def cancel(ctx: Context, task: Task) -> Decision[None]:
    if task.state == "done":
        raise Refusal(
            "conflict",
            f"Task {task.id} is done, so it cannot be cancelled.",
            {"state": task.state},
            remedy=Remedy(
                "Use edit_task state=open first.",
                shell="Use `tallyboard task reopen` first.",
                page="Reopen it first.",
                action=Action("Reopen", "edit_task", {"id": task.id, "state": "open", "if_state": "done"}),
            ),
        )
    if task.parked or (task.state in ("claimed", "review", "landing") and task.holder != ctx.agent):
        access.require(ctx, "plan", f"Cancelling a task that {task.holder} has worked on")
    if task.state != "cancelled":
        yield draft(events.CANCELLED, task, _ended(task))


def finish(ctx: Context, task_id: str, digest: str, without_landing: bool) -> Decision[None]:
    """For work that was done outside the board. A refusal undoes the reopening."""
    task = visible(ctx, task_id)
    if task.state == "done":
        return
    if task.state in _OTHER_WAYS:
        cause, remedy = _OTHER_WAYS[task.state]
        raise Refusal(
            "conflict", f"{task.id} {cause}.", {"state": task.state}, remedy=remedy.format(id=task.id)
        )
    yield from reopen(ctx, task)
    yield from recheck(ctx, task.id)
    task = queries.get(ctx.view, task.id)
    if task.state != "ready":
        raise Refusal(
            "conflict",
            f"{task.id} cannot be done yet: {why_blocked(ctx, task)}.",
            remedy="Settle that first, or edit the task.",
        )
    report = Release(task.id, ctx.head.seq + 1, "done", digest)
    _require_nothing_to_land(ctx, task, report, without_landing)
    if not access.may(ctx, "settle") and any(
        check(ctx, task, report) for check in ctx.extensions(COMPLETION)
    ):
        access.require(ctx, "settle", f"Calling {task.id} done without its review")
    yield draft(events.DONE, task, events.Released(id=task.id, by_hand=True), {"digest": digest})


def _require_nothing_to_land(ctx: Context, task: Task, report: Release, without_landing: bool) -> None:
    why = next(filter(None, (unlanded(ctx, task) for unlanded in ctx.extensions(UNLANDED))), None)
    # With no fence, since this is none of the earlier attempts.
    if why is None and done_or_deferred(ctx, task._replace(fence=None), report) is not events.DONE:
        why = "its work must land"
    if why and not without_landing:
        raise Refusal(
            "conflict",
            f"{task.id} is not marked as done, since {why}. Later tasks would start without that work.",
            remedy=Remedy(
                "If you have merged it yourself, or it needs no code, say without_landing.",
                shell="If you have merged it yourself, or it needs no code, add --without-landing.",
                page="If you have merged it yourself, or it needs no code, tick the box that says so.",
            ),
        )
    if why:
        access.require(ctx, "settle", f"Calling {task.id} done without landing")


def _ended(task: Task) -> events.Ended:
    if task.state == "claimed" and task.holder is not None:
        return events.Ended(id=task.id, holder=task.holder)
    return events.Ended(id=task.id)
