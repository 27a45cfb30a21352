"""How a claim ends: by its holder's word, or by running out."""

# Otherwise the annotations of `end` would be worked out in every release.
from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple, NotRequired, TypedDict

from tallyboard.kernel import (
    ERASED,
    Context,
    Decision,
    EventType,
    ExtensionPoint,
    Policy,
    Refusal,
    Setting,
    event_text,
)
from tallyboard.policies import leases as lease_rules
from tallyboard.policies.tasks import references
from tallyboard.policies.tasks.lookup import D, draft, visible
from tallyboard.policies.tasks.parking import park
from tallyboard.policies.tasks.planning import MAX_ATTEMPTS
from tallyboard.policies.tasks.readiness import waits_for_others
from tallyboard.projections.leases import Lease
from tallyboard.projections.tasks import events, queries
from tallyboard.projections.tasks.events import Git
from tallyboard.projections.tasks.queries import Attempt, Task

Outcome = Literal["done", "failed", "returned", "blocked"]

BACKOFF = Setting.integer(
    "tasks.backoff_s", 5, 0, 3600, "The pause after a task's first failure. It doubles, six times at most."
)
SKIP = Setting.integer(
    "tasks.skip_returned_s",
    300,
    0,
    86400,
    "How long an agent's automatic claims pass over a task it returned, if it finishes no other.",
)
MAX_RETURNS = Setting.integer(
    "tasks.max_returns", 3, 1, 1_000_000, "A task that is returned this often is parked for the person."
)
MAX_WAITS = Setting.integer(
    "tasks.max_waits",
    12,
    1,
    1_000_000,
    "The same for returns with `delay_s`, and releases that must wait for other tasks, counted apart.",
)


class Release(NamedTuple):
    """What a holder reports with `release_task`."""

    id: str
    fence: int
    outcome: Outcome
    digest: str
    results: Sequence[str] = ()
    git: Git | None = None
    # Whether its worktree is known to have no uncommitted changes.
    is_clean: bool = False
    # Of a return or a failure. It replaces the usual pause.
    delay_ms: int | None = None
    # Of a return that says nothing about the task, as when its worker is being stopped.
    is_interrupted: bool = False


class ReleaseOutcome(TypedDict):
    state: events.State
    # It repeats an earlier release with another digest or commit, or more results, which are not saved.
    differs: NotRequired[bool]
    # It was released as done ahead of its prerequisites.
    deferred: NotRequired[bool]


# Asked when a task is released as done. It may refuse, or answer True to send the task to review.
COMPLETION = ExtensionPoint[Callable[[Context, Task, Release], bool]]("what completion needs")
# Asked when work would be done, with the release, or None after a review. True sends the task to `landing`,
# where it stays until the policy that said so ends it.
MUST_LAND = ExtensionPoint[Callable[[Context, Task, Release | None], bool]]("work that must land first")

# Released as done, and sent back since.
_SENT_BACK = ("deferred", "rejected")
_LOSSES = {
    "expired": "expired",
    "lapsed": "lapsed, since you won it while waiting and made no call within a minute",
    "taken": "was taken away by a planner",
    "cancelled": "ended when the task was cancelled",
}


def holds(ctx: Context, task: Task, fence: int) -> bool:
    return (task.state, task.holder, task.fence) == ("claimed", ctx.agent, fence)


def is_late(ctx: Context, task: Task, fence: int) -> bool:
    """Whether the caller has lost that claim, and has yet to report on it."""
    own = queries.attempt(ctx.view, task.id, fence)
    return own is not None and own.agent == ctx.agent and own.outcome in _LOSSES and own.late_outcome is None


def release(ctx: Context, report: Release) -> Decision[ReleaseOutcome]:
    task = visible(ctx, report.id)
    if report.delay_ms and report.outcome in ("done", "blocked"):
        raise Refusal(
            "invalid",
            f"delay_s does not go with {report.outcome}.",
            effect="Nothing was released.",
            remedy="To have the task tried again later, release it as returned.",
        )
    results = references.spelled(ctx, report.results) if report.results else []

    data = events.Released(id=task.id, fence=report.fence)
    if results:
        data["results"] = results
    if report.git is not None:
        data["git"] = report.git

    def end(kind: EventType[D], shape: D) -> Decision[None]:
        event = draft(kind, task, shape, {"digest": report.digest})
        return references.announce(event, results=references.topics(ctx, results) if results else {})

    if not holds(ctx, task, report.fence):
        attempt = queries.attempt(ctx.view, task.id, report.fence)
        own = attempt if attempt is not None and attempt.agent == ctx.agent else None
        if own is not None and report.outcome == ("done" if own.outcome in _SENT_BACK else own.outcome):
            digest = event_text(ctx.view, own.digest_seq, "digest")
            is_same = digest in (report.digest, ERASED) and references.has_results(ctx, own, results)
            if is_same and not _has_other_commit(ctx, task, own, report):
                return _released(task.state, is_deferred=own.outcome == "deferred")
            # For work that was sent back, a success would be taken to mean that it is in again.
            if report.outcome != "done" or (task.fence == report.fence and task.state in events.HANDED_IN):
                return ReleaseOutcome(state=task.state, differs=True)
        if is_late(ctx, task, report.fence):
            yield from end(events.REPORTED_LATE, events.Late(**data, outcome=report.outcome))
        raise _stale(ctx, task, own)
    is_deferred = False
    if report.outcome == "done":
        kind = done_or_deferred(ctx, task, report)
        is_deferred = kind is events.DEFERRED
        if is_deferred:
            data["waits"] = task.waits + 1
        verdicts = [] if is_deferred else [check(ctx, task, report) for check in ctx.extensions(COMPLETION)]
        yield from end(events.SUBMITTED if any(verdicts) else kind, data)
    elif report.outcome == "failed":
        data["spent"] = task.spent + 1
        backoff_ms = ctx.setting(BACKOFF) * 1000 * 2 ** min(task.spent, 6)
        pause_ms = backoff_ms if report.delay_ms is None else report.delay_ms
        if pause_ms and data["spent"] < task.max_attempts:
            data["not_before_ms"] = ctx.now_ms + pause_ms
        yield from end(events.ATTEMPT_FAILED, data)
    elif report.outcome == "returned":
        data |= _terms_of_return(ctx, task, report)
        yield from end(events.RETURNED, data)
    else:
        yield from end(events.PARKED, data)
    for count, most in ((data.get("returns"), MAX_RETURNS), (data.get("waits"), MAX_WAITS)):
        if count and count >= ctx.setting(most):
            yield from park(ctx, task.id, f"Returned {count} times ({most.name}). Its attempts say why.")
    return _released(queries.get(ctx.view, task.id).state, is_deferred)


def _terms_of_return(ctx: Context, task: Task, report: Release) -> events.Released:
    terms = events.Released(id=task.id)
    if report.delay_ms is None:
        terms["skip_until_ms"] = ctx.now_ms + ctx.setting(SKIP) * 1000
    elif report.delay_ms:
        terms["not_before_ms"] = ctx.now_ms + report.delay_ms
    if report.is_interrupted:
        return terms
    if report.delay_ms or waits_for_others(ctx, task):
        terms["waits"] = task.waits + 1
    else:
        terms["returns"] = task.returns + 1
    return terms


def done_or_deferred(ctx: Context, task: Task, report: Release | None = None) -> EventType[events.Released]:
    """The event that ends finished work. Whatever would make a task done must take its event from here."""
    if waits_for_others(ctx, task):
        return events.DEFERRED
    if task.state != "landing" and any(must(ctx, task, report) for must in ctx.extensions(MUST_LAND)):
        return events.QUEUED
    return events.DONE


def _has_other_commit(ctx: Context, task: Task, first: Attempt, again: Release) -> bool:
    """Only the first lands, so a plain success would mislead."""
    if (again.git or Git()).get("commit") in (None, first.git.get("commit")):
        return False
    return task.was_queued or (task.state == "review" and done_or_deferred(ctx, task) is events.QUEUED)


def _released(state: events.State, is_deferred: bool) -> ReleaseOutcome:
    return ReleaseOutcome(state=state, deferred=True) if is_deferred else ReleaseOutcome(state=state)


def _stale(ctx: Context, task: Task, own: Attempt | None) -> Refusal:
    if own is None:
        cause = f"{ctx.agent} never held {task.id} under that fence."
    elif own.outcome in _LOSSES:
        cause = f"Your claim on {task.id} {_LOSSES[own.outcome]}. Your digest is kept for the next holder."
    elif own.outcome == "deferred":
        cause = f"Your first report on {task.id} came ahead of its prerequisites. Only that one is kept."
    elif own.outcome == "rejected":
        cause = f"Your work on {task.id} did not land, and this report was not saved."
    elif own.outcome == "done" and task.state not in events.HANDED_IN:
        cause = f"{task.id} was contested or reopened after your release, and this report was not saved."
    else:
        cause = f"You already released {task.id} as {own.outcome}."
    details: dict[str, Any] = {"state": task.state}
    if task.state == "claimed":
        details["holder"] = task.holder
    if task.state == "claimed" and task.holder != ctx.agent:
        advice = f"{task.holder} holds it: " + (
            "leave it to them." if own else "if that is you, say so in `agent`."
        )
    elif task.assignee not in ("", ctx.agent) and task.state != "claimed":
        advice = f"It is assigned to {task.assignee}: claim other work."
    elif task.state in ("claimed", "ready") or (task.state == "failed" and task.resumable == ctx.agent):
        advice = "To finish it, call claim_task with its id, then release with the fence you get."
    else:
        advice = f"It is {task.state}: claim other work."
    about = queries.resource(task.id)
    return Refusal(
        "stale_claim", f"{cause} {advice}", details, about=about, topic=task.topic, keeps_events=True
    )


def _expire(ctx: Context, lease: Lease) -> Decision[None]:
    task = queries.get(ctx.view, lease.name)
    expired = events.Expired(id=task.id, fence=lease.fence, holder=lease.holder, spent=task.spent)
    if lease.provisional:
        expired["lapsed"] = True
    else:
        expired["spent"] += 1
    yield draft(events.EXPIRED, task, expired)


POLICY = Policy(
    "tasks",
    "Planning, claiming and releasing tasks.",
    settings=(MAX_ATTEMPTS, BACKOFF, SKIP, MAX_RETURNS, MAX_WAITS),
    provides=(lease_rules.KINDS.provide(lease_rules.LeaseKind("task", _expire)),),
)
