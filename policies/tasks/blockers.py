"""Why a task is not ready, and whether any work can still come."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from tallyboard.kernel import (
    ALL_TOPICS,
    Context,
    ExtensionPoint,
    Topics,
    event_text,
    listing,
    quote,
)
from tallyboard.policies.tasks.lookup import HIDDEN, sees
from tallyboard.policies.tasks.readiness import blockers, holds
from tallyboard.projections.tasks import backlog, imports, queries, queue
from tallyboard.projections.tasks.events import State
from tallyboard.projections.tasks.queries import Task
from tallyboard.projections.tasks.queue import Selection


class Pause(NamedTuple):
    """Topics in which no task starts, and why, as a sentence."""

    topics: Topics
    reason: str


# Gives each `Pause` that may last until a person acts, so that nobody waits for its tasks. The policy holds
# them back itself, with `OBJECTIONS`.
PAUSES = ExtensionPoint[Callable[[Context], Iterable[Pause]]]("topics in which no task starts")
# Names the tasks that the caller could review, for `wait`, the brief and `none_ready`.
REVIEWABLE = ExtensionPoint[Callable[[Context, Topics], Iterator[Task]]]("work that the caller could review")

_MOVING: tuple[State, ...] = ("ready", "claimed", "review", "landing")
_UNSTARTED: tuple[State, ...] = ("ready", "blocked")
_WALK_TASKS = 200
_NAMED = 3
# An import that has added nothing for this long is taken to have been killed.
_IMPORT_SILENCE_MS = 120_000


def why_blocked(ctx: Context, task: Task) -> str:
    """Names the failed and cancelled first, since only those need somebody."""
    if task.parked:
        if queries.is_question(ctx.view, task):
            return f"parked by {task.holder} until a planner answers"
        return "parked by the board until a planner reopens it"
    if imports.holder(ctx.view, task.id) is not None:
        plan = quote(event_text(ctx.view, task.added_seq, "plan"))
        return f"the import of {plan} is unfinished; if it has stopped, a planner imports that again"
    waits = [(edge, queries.get(ctx.view, name)) for edge, name in islice(blockers(ctx.view, task, 50), 50)]
    waits.sort(key=lambda wait: wait[1].state not in ("failed", "cancelled"))
    reasons = [
        f"{edge} {other.id} ({other.state})" if sees(ctx, other) else f"{edge} {HIDDEN}"
        for edge, other in waits
    ]
    reasons[:0] = holds(ctx, task)
    if task.not_before_ms is not None:
        kind = "retry" if task.fence else "starts"
        reasons.insert(0, f"{kind} in {ctx.seconds_until(task.not_before_ms)} s")
    if imports.is_marked(ctx.view, task.id):
        reasons.insert(0, "done in its plan")
    shown = list(dict.fromkeys(reasons))
    return f"{listing(shown[:_NAMED])} and more" if len(waits) == 50 else listing(shown, _NAMED)


def to_review(ctx: Context, topics: Topics) -> Iterator[Task]:
    return (task for find in ctx.extensions(REVIEWABLE) for task in find(ctx, topics))


def _pauses(ctx: Context) -> list[Pause]:
    return [pause for find in ctx.extensions(PAUSES) for pause in find(ctx)]


def _paused_topics(ctx: Context) -> Topics:
    return Topics(tuple(pattern for pause in _pauses(ctx) for pattern in pause.topics.patterns))


def why_paused(ctx: Context, topics: Topics) -> str | None:
    """The reason of a pause that holds back some of these topics' tasks."""
    for pause in _pauses(ctx):
        if queue.counts(ctx.view, topics.meet(pause.topics)).keys() & _UNSTARTED:
            return pause.reason
    return None


class Expected(NamedTuple):
    """Reasons from `HOLDS` that will pass with no planner, and whether a task waits for holds alone."""

    reasons: frozenset[str] = frozenset()
    is_awaited: bool = False


_NOTHING = Expected()


class Prospects:
    """Whether tasks can finish with no planner stepping in. Past a bounded walk, they are taken to."""

    def __init__(self, ctx: Context, expected: Expected = _NOTHING) -> None:
        self._ctx, self._view, self._expected = ctx, ctx.view, expected
        self._known: dict[str, bool] = {}
        self._paused = _paused_topics(ctx)

    def can_finish(self, task_id: str) -> bool:
        if task_id not in self._known:
            if len(self._known) >= _WALK_TASKS:
                return self._expected.is_awaited or _anything_moves(self._ctx)
            self._known[task_id] = True
            task = queries.get(self._view, task_id)
            if task.state in _UNSTARTED and self._paused.covers(task.topic):
                self._known[task_id] = False
                return False
            self._known[task_id] = task.state in _MOVING or (
                task.state == "blocked"
                and not task.parked
                and self._expected.reasons.issuperset(holds(self._ctx, task))
                and (imports.holder(self._view, task_id) is None or is_importing(self._ctx))
                and all(self.can_finish(other) for _, other in blockers(self._view, task, _WALK_TASKS))
            )
        return self._known[task_id]


def drained(ctx: Context, selection: Selection, expected: Expected = _NOTHING) -> bool:
    """True only if no task of the selection can become ready, short of a planner adding or reopening one."""
    view = ctx.view
    unpaused = selection
    if (paused := _paused_topics(ctx)).patterns:
        condition, params = paused.sql("lane.topic")
        unpaused = selection._replace(conditions=(*selection.conditions, (f"NOT {condition}", params)))
    if any(any(queue.select(view, state, unpaused if state == "ready" else selection)) for state in _MOVING):
        return False
    if not (expected.is_awaited or _anything_moves(ctx)):
        return True
    prospects = Prospects(ctx, expected)
    return not any(prospects.can_finish(task_id) for _, task_id in queue.select(view, "blocked", unpaused))


def _anything_moves(ctx: Context) -> bool:
    view = ctx.view
    counts = queue.counts(view, ALL_TOPICS)
    paused = _paused_topics(ctx)
    if paused.patterns and queue.counts(view, paused).get("ready") == counts.get("ready"):
        counts.pop("ready", None)
    is_pending = queries.next_delay(view) is not None or not backlog.is_empty(view)
    return is_pending or any(state in counts for state in _MOVING) or is_importing(ctx)


def is_importing(ctx: Context) -> bool:
    return imports.is_under_way(ctx.view, ctx.now_ms - _IMPORT_SILENCE_MS)
