"""Limits on what one agent, grant or topic takes of the board. Giving work back is never limited."""

from typing import Any

from tallyboard.kernel import Context, Decision, Draft, Event, Policy, Refusal, Setting, Topics, quote
from tallyboard.policies.access import OPERATOR
from tallyboard.policies.tasks.claiming import OBJECTIONS, PASS_OVER
from tallyboard.projections import agents, quotas, reviews
from tallyboard.projections.entries import events as entry_events
from tallyboard.projections.mail import events as mail_events
from tallyboard.projections.paths import events as path_events
from tallyboard.projections.paths import queries as paths
from tallyboard.projections.tasks import browsing, queue
from tallyboard.projections.tasks import events as task_events
from tallyboard.projections.tasks.queries import Task
from tallyboard.projections.trust import events as trust_events

_MINUTE_MS = 60_000
_MOST = 10**6
_WRITES = (
    task_events.ADDED,
    task_events.EDITED,
    task_events.ANSWERED,
    task_events.CANCELLED,
    task_events.REOPENED,
    task_events.CLAIMED,
    task_events.PROGRESSED,
    entry_events.WRITTEN,
    entry_events.LINKED,
    path_events.CLAIMED,
    mail_events.SENT,
    trust_events.VOTED,
    trust_events.SETTLED,
    reviews.REVIEWED,
)


def _caps(value: Any) -> dict[str, int]:
    if not isinstance(value, dict) or not all(
        type(n) is int and 0 <= n <= _MOST and p.isascii() for p, n in value.items()
    ):
        raise Refusal(
            "invalid",
            'quotas.topic_claims takes a number for each ASCII topic pattern, such as {"deploy":1}, '
            f"not {quote(value)}.",
        )
    return {str(Topics.parse([pattern])): most for pattern, most in value.items()}


TASKS = Setting.integer(
    "quotas.tasks", 0, 0, _MOST, "How many tasks an agent or grant may hold at once. 0 is no limit."
)
PATHS = Setting.integer(
    "quotas.paths", 0, 0, _MOST, "How many paths an agent or grant may hold by claim_paths. 0 is no limit."
)
WRITES = Setting.integer(
    "quotas.writes_per_minute",
    0,
    0,
    _MOST,
    "How many writes an agent or grant may make a minute. 0 is no limit.",
)
TOPIC_CLAIMS = Setting[dict[str, int]](
    "quotas.topic_claims",
    {},
    "For each topic or pattern, how many of its tasks may be claimed at once.",
    _caps,
)


def _names(ctx: Context) -> set[str]:
    """A quota binds a grant as a whole, since whoever has its token can make up more names."""
    if ctx.caller.grant is None:
        return {ctx.agent}
    return {ctx.agent, *(agent.name for agent in agents.of_grant(ctx.view, ctx.caller.grant))}


def _reached(ctx: Context, quota: str, advice: str, **details: int) -> Refusal:
    shared = ", for all the names under your token" if ctx.caller.grant else ""
    return Refusal("paused", f"Your quota is {quota}{shared}. {advice}", details)


def _guard(ctx: Context, draft: Draft) -> None:
    if draft.type is task_events.CLAIMED and (most := ctx.setting(TASKS)):
        if sum(len(browsing.held(ctx.view, name)) for name in _names(ctx)) >= most:
            raise _reached(ctx, f"{most} tasks at once", "Release one first.")
    elif draft.type in (path_events.CLAIMED, path_events.QUEUED) and (most := ctx.setting(PATHS)):
        taken = () if "task" in draft.data else _paths_taken(ctx, draft.data["paths"])
        if len(taken) > most:
            raise _reached(ctx, f"{most} paths", "Release some, or claim their folder instead.")


def _paths_taken(ctx: Context, wanted: list[str]) -> set[str]:
    """What the grant's other agents wait for counts too, since nothing checks it when their turn comes."""
    names = _names(ctx)
    held = (path for name in names for path in paths.held(ctx.view, name))
    waiters = filter(None, (paths.waiter(ctx.view, name) for name in names - {ctx.agent}))
    awaited = (path for waiter in waiters for path in waiter.paths)
    return {path.rstrip("/") for path in (*held, *awaited, *wanted)}


def _count_write(ctx: Context, event: Event[Any]) -> Decision[None]:
    """A command counts once, however many events it makes."""
    most = ctx.setting(WRITES)
    if not most or ctx.agent == OPERATOR or event.actor != ctx.agent:
        return
    if any(earlier.type == quotas.SPENT.name for earlier in ctx.written):
        return
    spent = quotas.spent(ctx.view, ctx.agent, ctx.caller.grant, ctx.now_ms) or quotas.Spent(
        writes=0, until_ms=ctx.now_ms + _MINUTE_MS
    )
    if spent["writes"] >= most:
        left_s = ctx.seconds_until(spent["until_ms"])
        raise _reached(ctx, f"{most} writes a minute", f"Try again in {left_s} s.", retry_in_s=left_s)
    yield quotas.SPENT({"writes": spent["writes"] + 1, "until_ms": spent["until_ms"]}, audience=[ctx.agent])


def _full(ctx: Context) -> Topics:
    caps = ctx.setting(TOPIC_CLAIMS).items()
    return Topics.parse(
        p for p, most in caps if queue.counts(ctx.view, Topics.parse([p])).get("claimed", 0) >= most
    )


def _objection(ctx: Context, task: Task) -> Refusal | None:
    if ctx.setting(TOPIC_CLAIMS) and _full(ctx).covers(task.topic):
        return Refusal(
            "paused", f"Topic {task.topic} has as many claims as it may. Wait, or claim other work."
        )
    return None


def _pass_over(ctx: Context) -> tuple[str, tuple[Any, ...]] | None:
    if not ctx.setting(TOPIC_CLAIMS):
        return None
    condition, params = _full(ctx).sql("lane.topic")
    return f"NOT {condition}", params


POLICY = Policy(
    "quotas",
    "Limits on claims and on the rate of writes, all off until set.",
    guard=_guard,
    react=dict.fromkeys(_WRITES, _count_write),
    settings=(TASKS, PATHS, WRITES, TOPIC_CLAIMS),
    projections=(quotas.PROJECTION,),
    provides=(OBJECTIONS.provide(_objection), PASS_OVER.provide(_pass_over)),
)
