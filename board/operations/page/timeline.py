"""`timeline`: who held which task, from when to when."""

from bisect import bisect_left
from collections.abc import Iterator
from itertools import islice
from typing import Annotated, Any

from pydantic import Field

from tallyboard.board.operations.page.replies import Span, TimelineReply
from tallyboard.board.operations.tasks.status import describe
from tallyboard.board.protocol.arguments import Arguments
from tallyboard.board.protocol.operation import OPERATIONS, Query
from tallyboard.board.render.reply import Reply, compact, maybe
from tallyboard.kernel import Context, Event, chain, journal
from tallyboard.projections import reviews
from tallyboard.projections.tasks import browsing, events, queries
from tallyboard.projections.tasks.queries import Task

_SCAN_EVENTS = 50_000
_MOST_SPANS = 1500
_LONGEST_S = 366 * 86_400

# The events that can end an attempt. The last two carry no fence, and end one only with that outcome.
_ENDS = {kind.name: outcome for kind, outcome in events.OUTCOMES.items()} | {
    events.EXPIRED.name: "expired",
    events.CANCELLED.name: "cancelled",
    events.REOPENED.name: "taken",
}
_MARKS = tuple(f'"type":"{name}"'.encode() for name in _ENDS)


class TimelineArguments(Arguments):
    last_s: Annotated[int, Field(ge=1, le=_LONGEST_S)] = Field(3600, description="How far back to look.")


def _ended(ctx: Context, after: int, last: int) -> Iterator[tuple[int, Event[Any]]]:
    """The fence of each attempt that ended between two positions, with each event that may have ended it."""
    for record in islice(journal.records(ctx.view, after), last - after):
        # Most events are of other types, and are not worth decoding.
        if not any(map(record.body.__contains__, _MARKS)):
            continue
        event = chain.unseal(record)
        if event.type not in _ENDS or not ctx.caller.scope.allows(event.topic):
            continue
        if "fence" in event.data:
            # An import holds a done or parked task within its one command, which is nobody's work.
            if event.data["fence"] < event.cmd:
                yield event.data["fence"], event
        elif event.type not in (events.DONE.name, events.DEFERRED.name):
            fence, outcome = browsing.attempt_before(ctx.view, event.data["id"], event.seq) or (0, None)
            if outcome == _ENDS[event.type]:
                yield fence, event


def _first_ends(ctx: Context, after: int) -> dict[int, Event[Any]]:
    ends: dict[int, Event[Any]] = {}
    for fence, end in _ended(ctx, after, ctx.head.seq):
        ends.setdefault(fence, end)
    # An event with no fence may only follow the one that ended the attempt, before the period began.
    unsure = [fence for fence, end in ends.items() if fence < after and "fence" not in end.data]
    if unsure:
        for fence, _ in _ended(ctx, max(min(unsure), after - _SCAN_EVENTS), after):
            ends.pop(fence, None)
    return ends


def _fate(ctx: Context, task: Task, fence: int) -> str:
    """What has come of work that its holder called done."""
    attempt, review = queries.attempt(ctx.view, task.id, fence), reviews.of_attempt(ctx.view, task.id, fence)
    if review and review.verdict == "contest":
        return "contested"
    if attempt and attempt.outcome and attempt.outcome != "done":
        return attempt.outcome
    if task.fence == fence and task.state in (*events.HANDED_IN, "cancelled"):
        return task.state
    return "reopened"


def _span(ctx: Context, fence: int, end: Event[Any] | None) -> Span:
    # A fence is the position of its claim's event.
    claim = journal.event(ctx.view, fence)
    if claim is None:
        raise chain.damaged(f"Event {fence} is missing")
    task = queries.get(ctx.view, claim.data["id"])
    outcome, is_latest = _ENDS[end.type] if end else None, task.fence == fence
    if outcome == "done":
        outcome = _fate(ctx, task, fence)
    elif outcome == "expired" and end and end.data.get("lapsed"):
        outcome = "lapsed"
    return compact(
        Span(
            agent=claim.actor,
            id=task.id,
            title=queries.title(ctx.view, task),
            fence=fence,
            start=claim.at,
            end=maybe(end.at if end else None),
            outcome=maybe(outcome),
            unchanged=maybe(describe(ctx, task).get("unchanged") if is_latest and end else None),
        )
    )


def _timeline(ctx: Context, arguments: TimelineArguments) -> Reply[TimelineReply]:
    def event(seq: int) -> Event[Any]:
        return journal.without_text(ctx.view, seq - 1, seq)[0]

    from_ms = ctx.now_ms - arguments.last_s * 1000
    wanted = bisect_left(range(1, ctx.head.seq + 1), from_ms, key=lambda seq: event(seq).board_ms)
    after = max(wanted, ctx.head.seq - _SCAN_EVENTS)
    ends = _first_ends(ctx, after)
    latest = list(ends.items())[-_MOST_SPANS:]
    held = browsing.in_state(ctx.view, "claimed", ctx.caller.scope.topics, 0, _MOST_SPANS)
    spans = [_span(ctx, fence, end) for fence, end in latest]
    spans += [_span(ctx, task.fence, None) for task in held if task.fence is not None]
    cut_at = latest[0][1].at if len(ends) > len(latest) else event(after).at if after > wanted else None
    head: TimelineReply = {
        "from": ctx.wall_ms - arguments.last_s * 1000,
        "to": ctx.wall_ms,
        "complete_from": maybe(cut_at),
        "spans": sorted(spans, key=lambda one: one["fence"]),
    }
    return Reply(compact(head))


TIMELINE = Query(
    name="timeline",
    description="The latest claims on tasks, each with its agent, start, end and outcome.",
    details="Work that was released as done has the outcome `review`, `landing`, `done`, `contested`, "
    "`rejected` (it did not land), `deferred`, `cancelled` or `reopened`, by what has come of it.",
    arguments=TimelineArguments,
    reply=TimelineReply,
    right="read",
    tool_sets=(),
    answer=_timeline,
)

PROVIDES = (OPERATIONS.provide(TIMELINE),)
