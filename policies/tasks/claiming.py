"""Who gets which task."""

from collections.abc import Callable, Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple, NotRequired, TypedDict

from tallyboard.kernel import (
    Context,
    Decision,
    Event,
    ExtensionPoint,
    Refusal,
    event_text,
    limits,
    listing,
)
from tallyboard.policies import leases as lease_rules
from tallyboard.policies.tasks import blockers
from tallyboard.policies.tasks.lookup import draft, sees, visible
from tallyboard.policies.tasks.readiness import is_clear, recheck
from tallyboard.projections import leases
from tallyboard.projections.leases import Lease
from tallyboard.projections.tasks import backlog, events, queries, queue
from tallyboard.projections.tasks.events import Git, State
from tallyboard.projections.tasks.queries import Task
from tallyboard.projections.tasks.queue import Selection

# Gives a reason why the caller may not have a task now. Automatic claims then pass over it.
OBJECTIONS = ExtensionPoint[Callable[[Context, Task], Refusal | None]]("who may claim what")
# The same as `OBJECTIONS` in bulk, where thousands of tasks may meet one: an SQL condition on `lane.id` or
# `lane.topic` that a task must satisfy, and its parameters.
PASS_OVER = ExtensionPoint[Callable[[Context], tuple[str, tuple[Any, ...]] | None]]("what nobody may claim")
# Run whenever a holder is given a task's hand-over, with the fence, to record what it was given.
HANDED_OVER = ExtensionPoint[Callable[[Context, Task, int], Decision[None]]]("what was handed over")


class Request(NamedTuple):
    id: str | None = None
    topic: str | None = None
    labels: Sequence[str] = ()
    ttl_ms: int | None = None
    progress: str | None = None
    git: Git | None = None


class Claim(TypedDict):
    id: str
    fence: int
    attempt: int
    already_held: NotRequired[bool]
    knows_task: NotRequired[bool]


def claim(ctx: Context, request: Request) -> Decision[Claim]:
    selection = selection_of(ctx, request.topic, request.labels)
    lease = _own(ctx, request.id)
    if request.progress is not None and request.id is None and len(own := held(ctx)) > 1:
        names = listing(one.name for one in own)
        raise Refusal(
            "invalid", f"You hold {names}. Give the id of the task that the progress note is about."
        )
    # Whoever confirms a claim by its id, or reports progress, has the hand-over and would pay for it again.
    knows_task = lease is not None and bool(
        request.progress or (request.id and lease.resource in lease_rules.confirmed(ctx))
    )
    if lease is not None:
        # A second waiting call shows no more than the first that the agent is still there.
        if ctx.caller.is_present:
            yield from lease_rules.renew(ctx, lease, request.ttl_ms)
        task = queries.get(ctx.view, lease.name)
        result = Claim(id=task.id, fence=lease.fence, attempt=task.spent + 1, already_held=True)
    else:
        if request.id is not None and backlog.has(ctx.view, request.id):
            yield from recheck(ctx, visible(ctx, request.id).id)
        task = _choose(ctx, request, selection)
        resumed = _may_resume(ctx, task)
        attempt = task.spent if resumed else task.spent + 1
        terms = lease_rules.terms(ctx, request.ttl_ms)
        claimed = events.claimed(task.id, attempt, terms)
        if resumed:
            claimed["resumed"] = True
        if ctx.caller.waited_ms:
            claimed["waited_ms"] = ctx.caller.waited_ms
        if request.topic is not None:
            claimed["in_topic"] = request.topic
        if request.labels:
            claimed["with_labels"] = list(request.labels)
        if request.git is not None:
            claimed["git"] = request.git
        yield draft(events.CLAIMED, task, claimed)
        result = Claim(id=task.id, fence=terms["fence"], attempt=attempt)
    if request.progress and request.progress != event_text(ctx.view, task.progress_seq, "progress"):
        progressed = events.Progressed(id=task.id, fence=result["fence"])
        yield draft(events.PROGRESSED, task, progressed, {"progress": request.progress})
    if knows_task:
        result["knows_task"] = True
    else:
        for record in ctx.extensions(HANDED_OVER):
            yield from record(ctx, task, result["fence"])
    return result


def renew(ctx: Context, request: Request) -> Decision[int | None]:
    """Gives the fence. Unlike a claim by id, it never takes back a task that the caller has lost."""
    lease = _own(ctx, request.id)
    if lease is None:
        return None
    yield from lease_rules.renew(ctx, lease, request.ttl_ms)
    return lease.fence


def request_like(claimed: Event[Any] | None, git: Git | None) -> Request:
    """For any task, on the terms of an earlier claim."""
    data = claimed.data if claimed else {}
    ttl_ms = None if data.get("kept") else data.get("ttl_ms")
    return Request(None, data.get("in_topic"), data.get("with_labels", ()), ttl_ms, git=git)


def selection_of(ctx: Context, topic: str | None, labels: Sequence[str] = ()) -> Selection:
    return Selection(ctx.caller.scope.topics.narrow(topic), labels, ctx.agent)


def held(ctx: Context) -> list[Lease]:
    """The caller's task claims, oldest first."""
    return [
        lease for lease in leases.held_by(ctx.view, ctx.agent, "task") if ctx.caller.scope.allows(lease.topic)
    ]


def next_for(ctx: Context, selection: Selection) -> Task | None:
    """What an automatic claim would get: the caller's own expired task, else the best ready one."""
    own = _resumable(ctx, selection)
    if own is not None:
        return own
    skipped = queries.skipped_by(ctx.view, ctx.agent, ctx.now_ms)
    conditions = tuple(filter(None, (condition(ctx) for condition in ctx.extensions(PASS_OVER))))
    if not backlog.is_empty(ctx.view):
        # These may be ready only because their turn to be blocked has not come.
        conditions += (backlog.NOT_QUEUED,)
    for _, task_id in queue.select(ctx.view, "ready", selection._replace(conditions=conditions)):
        if task_id not in skipped and _objection(ctx, task := queries.get(ctx.view, task_id)) is None:
            return task
    return None


def _own(ctx: Context, task_id: str | None) -> Lease | None:
    return next((lease for lease in held(ctx) if task_id in (None, lease.name)), None)


def _resumable(ctx: Context, selection: Selection) -> Task | None:
    for loss in leases.lost_by(ctx.view, ctx.agent):
        kind, _, name = loss.resource.partition(":")
        task = queries.get(ctx.view, name) if kind == "task" else None
        if (
            task is not None
            and _may_resume(ctx, task)
            and selection.topics.covers(task.topic)
            and set(selection.labels) <= set(task.labels)
            and _obstacle(ctx, task) is None
            and is_clear(ctx, task)
        ):
            return task
    return None


def _choose(ctx: Context, request: Request, selection: Selection) -> Task:
    if request.id is not None:
        task_id = request.id
        task = visible(ctx, task_id)
        refusal = _obstacle(ctx, task)
        if refusal is None:
            return task
        if not refusal.is_error and "cycle" not in refusal.details and task.state not in events.FINISHED:
            refusal.retry_when = lambda later: _is_worth_trying(later, task_id)
        raise refusal
    # A note about one task must not land on whichever comes next.
    found = next_for(ctx, selection) if request.progress is None else _resumable(ctx, selection)
    if found is not None:
        return found
    if request.progress is not None:
        raise Refusal(
            "stale_claim",
            "You hold no task, so the progress note was not saved. Give its task's id, or claim without it.",
        )
    raise none_ready(ctx, request, selection)


def _is_worth_trying(ctx: Context, task_id: str) -> bool:
    task = visible(ctx, task_id)
    return task.state in events.FINISHED or _own(ctx, task_id) is not None or _obstacle(ctx, task) is None


def _may_resume(ctx: Context, task: Task) -> bool:
    return task.resumable == ctx.agent and task.resumes < limits.RESUMES


def _objection(ctx: Context, task: Task) -> Refusal | None:
    return next(filter(None, (objects(ctx, task) for objects in ctx.extensions(OBJECTIONS))), None)


def _obstacle(ctx: Context, task: Task) -> Refusal | None:
    about = queries.resource(task.id)
    if task.state == "claimed" and (lease := leases.find(ctx.view, task.holder, about)):
        left_s = ctx.seconds_until(lease.deadline_ms)
        return Refusal(
            "held",
            f"{task.holder} holds {task.id} for another {left_s} s. Claim without an id to get other work.",
            {"holder": task.holder, "expires_in_s": left_s},
            about=about,
            topic=task.topic,
        )
    if task.assignee not in ("", ctx.agent):
        return Refusal(
            "forbidden",
            f"{task.id} is assigned to {task.assignee}. Claim other work, or have a planner reassign it.",
            about=about,
            topic=task.topic,
        )
    if task.state == "ready" or (task.state == "failed" and _may_resume(ctx, task) and is_clear(ctx, task)):
        return _objection(ctx, task)
    why = f": {blockers.why_blocked(ctx, task)}" if task.state == "blocked" else ""
    return Refusal(
        "none_ready",
        f"{task.id} is {task.state}{why}. Claim without an id to get other work.",
        {"state": task.state, "drained": not blockers.Prospects(ctx).can_finish(task.id)},
    )


def _why_drained(ctx: Context, selection: Selection, counts: Mapping[State, int]) -> str:
    if not counts:
        return "There are no tasks. Stop, unless a planner is about to add some."
    if counts.keys() <= {"done", "cancelled"}:
        return "All done: stop." if "done" in counts else "All were cancelled: stop."
    if any(any(queue.select(ctx.view, state, selection)) for state in ("blocked", "failed")):
        return "What is left is stuck until a planner acts: stop."
    return "What is left is for others: stop."


def none_ready(ctx: Context, request: Request, selection: Selection) -> Refusal:
    drained, counts = blockers.drained(ctx, selection), queue.counts(ctx.view, selection.topics)
    paused = blockers.why_paused(ctx, selection.topics)
    if drained and paused:
        advice = f"{paused} Stop."
    elif drained:
        advice = _why_drained(ctx, selection, counts)
    else:
        advice = "More may come: call again." if ctx.caller.has_waited else "Call claim_task with wait_s."
    skipped = (
        queries.get(ctx.view, name) for name in sorted(queries.skipped_by(ctx.view, ctx.agent, ctx.now_ms))
    )
    returned = [task.id for task in skipped if task.state == "ready" and sees(ctx, task)]
    if returned:
        advice += f" You returned {listing(returned, 3)}; claim by id to have it back."

    if not (drained or returned) and any(queue.select(ctx.view, "ready", selection)):
        held_back = "Those that are ready are held back for now, as by a quota or another agent's path."
        advice += f" {paused or held_back}"
    if waiting := [task.id for task in islice(blockers.to_review(ctx, selection.topics), 3)]:
        advice += f" Meanwhile you could check and review: {listing(waiting)}."

    def has_work(later: Context) -> bool:
        wanted = selection_of(later, request.topic, request.labels)
        return _own(later, None) is not None or next_for(later, wanted) is not None

    return Refusal(
        "none_ready",
        f"No task is ready for you. {advice}",
        {"counts": counts, "drained": drained} | ({"paused": paused} if paused else {}),
        retry_when=has_work,
    )
