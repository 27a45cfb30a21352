"""Taking, queueing for and giving up paths."""

from collections.abc import Iterable, Sequence
from itertools import groupby, product
from typing import Any, Literal, NamedTuple, TypedDict

from tallyboard.kernel import (
    SETTING_CHANGED,
    Action,
    Context,
    Decision,
    Event,
    Policy,
    Refusal,
    Remedy,
    SettingChanged,
    event_text,
    limits,
)
from tallyboard.policies import leases as lease_rules
from tallyboard.policies.paths import contention
from tallyboard.policies.paths.contention import Contention, Want
from tallyboard.projections import leases
from tallyboard.projections.leases import Lease
from tallyboard.projections.paths import events, keys, queries
from tallyboard.projections.paths.keys import AS_SPELLED
from tallyboard.projections.paths.queries import Claim, Waiter
from tallyboard.projections.tasks import queries as tasks

_OTHER_OPTIONS = ("say to the holder what you need", "work on other paths meanwhile")


class Request(NamedTuple):
    paths: Sequence[str]
    shared: bool = False
    reason: str | None = None
    ttl_ms: int | None = None
    wait_ms: int = 0
    site: events.Site | None = None


class Given(TypedDict):
    released: int
    not_held: list[str]
    with_task: list[str]


def claim(ctx: Context, request: Request) -> Decision[int]:
    """All or nothing. Gives the fence: the latest, if the paths were claimed in several calls."""
    rule = keys.rule(ctx.view)
    wanted = {rule.key(path): path for path in sorted(request.paths)}
    held = {path: queries.direct(ctx.view, ctx.agent, key) for key, path in wanted.items()}
    mine = [one for claims in held.values() for one in claims]
    if all(held.values()) and _is_plain_renewal(ctx, request, mine):
        fences = sorted({one.fence for one in mine})
        for fence in fences if ctx.caller.is_present else ():
            if lease := leases.find(ctx.view, ctx.agent, events.resource(fence)):
                yield from lease_rules.renew(ctx, lease, request.ttl_ms)
        return fences[-1]
    paths = [spelling for path, claims in held.items() for spelling in _spellings(path, claims)]
    queue = queries.waiters(ctx.view)
    place = next((one for one in queue if one.agent == ctx.agent), None)
    if place is not None and (rule.keys(place.paths), place.shared) == (set(wanted), request.shared):
        paths = place.paths
    else:
        place = None
    state = Contention(ctx, queue, Want(ctx.agent, paths, request.shared), waits=bool(request.wait_ms))
    if not state.is_free(ctx.agent):
        raise (yield from _refuse(ctx, request._replace(paths=paths), state, place))
    terms = lease_rules.terms(ctx, request.ttl_ms)
    data = events.Claimed(holder=ctx.agent, paths=paths, terms=terms)
    if request.shared:
        data["shared"] = True
    if request.site:
        data["site"] = request.site
    if state.passed[ctx.agent]:
        data["passed"] = state.passed[ctx.agent]
    if request.reason is None and mine and mine[0].reason_seq is not None:
        data["reason_seq"] = mine[0].reason_seq
    yield events.CLAIMED(data, about=events.resource(terms["fence"]), text=_text(request))
    if place is not None:
        yield events.LEFT_QUEUE({"agent": ctx.agent})
    return terms["fence"]


def release(ctx: Context, paths: Sequence[str] | None) -> Decision[Given]:
    """Those at or below `paths`, or all. The agent also stops waiting for them."""
    rule = keys.rule(ctx.view)
    found = {
        path: queries.own(ctx.view, ctx.agent, None if path is None else rule.key(path))
        for path in (paths if paths is not None else [None])
    }
    claims = list(dict.fromkeys(one for claims in found.values() for one in claims))
    place = queries.waiter(ctx.view, ctx.agent)
    if place and (
        paths is None or any(keys.overlap(a, b) for a, b in product(rule.keys(paths), rule.keys(place.paths)))
    ):
        yield events.LEFT_QUEUE({"agent": ctx.agent})
    direct = [one for one in claims if one.task is None]
    yield from end(ctx, direct, "released")
    if paths is None and any(
        loss.resource.startswith(f"{events.KIND}:") for loss in leases.lost_by(ctx.view, ctx.agent)
    ):
        yield events.LOSS_SEEN({"agent": ctx.agent}, audience=[ctx.agent])
    return Given(
        released=len(direct),
        not_held=[path for path, claims in found.items() if path is not None and not claims],
        with_task=[one.path for one in claims if one.task is not None],
    )


def force(ctx: Context, paths: Sequence[str], holder: str | None, seen: int | None = None) -> Decision[int]:
    """Take away every claim that overlaps `paths`, or all of one holder's, if none came after `seen`."""
    if paths:
        named = map(keys.rule(ctx.view).key, paths)
        found = (queries.overlapping(ctx.view, key, shared=False, limit=2**31) for key in named)
        claims = [
            one
            for one in dict.fromkeys(one for claims in found for one in claims)
            if holder in (None, one.holder)
        ]
    else:
        claims = queries.own(ctx.view, holder or "")
    if not claims:
        raise Refusal(
            "not_found",
            "No claim matches.",
            remedy=Remedy(
                "`tallyboard paths` lists them.", page="", action=Action("See the paths", view="paths")
            ),
        )
    # A fence is the position of the claim's event.
    if later := next((one for one in claims if seen is not None and one.fence > seen), None):
        raise Refusal(
            "conflict",
            f"{later.holder} has claimed {later.path} since you looked.",
            effect="Nothing was released.",
        )
    yield from end(ctx, claims, "forced")
    return len(claims)


def end(
    ctx: Context, claims: Iterable[Claim], why: Literal["released", "expired", "forced", "task"]
) -> Decision[None]:
    for fence, group in groupby(sorted(claims, key=lambda one: one.fence), lambda one: one.fence):
        first, *rest = group
        data = events.Released(
            holder=first.holder, fence=fence, paths=[one.path for one in (first, *rest)], why=why
        )
        topic = tasks.get(ctx.view, first.task).topic if first.task else None
        yield events.RELEASED(data, about=first.resource, topic=topic)


def _spellings(path: str, held: Sequence[Claim]) -> list[str]:
    """A path that the agent holds keeps its letter case, so that it stays one claim."""
    return [path if AS_SPELLED.key(one.path) == AS_SPELLED.key(path) else one.path for one in held] or [path]


def _text(request: Request) -> dict[str, str] | None:
    return None if request.reason is None else {"reason": request.reason}


def _is_plain_renewal(ctx: Context, request: Request, mine: list[Claim]) -> bool:
    """Otherwise the paths move to a new lease, and leave the others of their old one as they were."""
    if any(one.shared != request.shared for one in mine):
        return False
    reasons = {event_text(ctx.view, seq, "reason") for seq in {one.reason_seq for one in mine}}
    whole = sum(len(queries.under_fence(ctx.view, fence)) for fence in {one.fence for one in mine}) == len(
        mine
    )
    return (request.reason is None or reasons == {request.reason}) and (whole or request.ttl_ms is None)


def _refuse(ctx: Context, request: Request, state: Contention, place: Waiter | None) -> Decision[Refusal]:
    agent = ctx.agent
    if (request.wait_ms or state.yields_to[agent]) and (cycle := state.deadlock(agent)):
        refusal = contention.refusal(ctx, state, agent, (state.way_out(cycle),))
        circle = f"Waiting would deadlock, since each waits for the next: {' -> '.join(cycle)}."
        refusal.cause = f"{refusal.cause} {circle}" if state.yields_to[agent] else circle
        refusal.details["cycle"] = cycle
        return refusal
    queues = bool(request.wait_ms) and ctx.caller.is_present
    if not (queues or place):
        return contention.refusal(ctx, state, agent, ("call again with wait_s to queue", *_OTHER_OPTIONS))
    again = f"repeat this call within {limits.QUEUE_GRACE_S} s to keep your place"
    refusal = contention.refusal(ctx, state, agent, (again, *_OTHER_OPTIONS))
    refusal.details["place"] = state.place(agent)
    refusal.retry_when = lambda later: queries.waiter(later.view, agent) is None
    refusal.keeps_events = True
    if queues:
        terms = lease_rules.terms(ctx, request.ttl_ms)
        data = events.Queued(
            paths=list(request.paths),
            shared=request.shared,
            ticket=place.ticket if place else ctx.head.seq + 1,
            deadline_ms=ctx.now_ms + request.wait_ms + limits.QUEUE_GRACE_S * 1000,
            ttl_ms=terms["ttl_ms"],
            kept="kept" in terms,
        )
        if request.site:
            data["site"] = request.site
        yield events.QUEUED(data, about=refusal.about, text=_text(request) or {})
    return refusal


def _serve(ctx: Context, event: Event[Any]) -> Decision[None]:
    """Hand paths straight to those whose turn it is, so that no newcomer gets in between."""
    if event.type == events.CLAIMED.name and not event.data.get("shared"):
        return
    while queue := queries.waiters(ctx.view):
        state = Contention(ctx, queue)
        waiter = next(
            (one for one in queue if one.deadline_ms > ctx.now_ms and state.is_free(one.agent)), None
        )
        if waiter is None:
            return
        terms = lease_rules.terms_for(ctx, waiter.ttl_ms, kept=waiter.kept, waited=True)
        data = events.Claimed(
            holder=waiter.agent,
            paths=waiter.paths,
            shared=waiter.shared,
            terms=terms,
            reason_seq=waiter.reason_seq,
        )
        if site := contention.site_in(ctx.view, waiter.reason_seq):
            data["site"] = site
        if state.passed[waiter.agent]:
            data["passed"] = state.passed[waiter.agent]
        yield events.HANDED_OVER(data, about=events.resource(terms["fence"]))


def _serve_under_new_rule(ctx: Context, event: Event[SettingChanged]) -> Decision[None]:
    if event.data["name"] in (keys.IGNORE_CASE.name, contention.PASSES.name):
        yield from _serve(ctx, event)


def _drop_silent_waiters(ctx: Context) -> Decision[None]:
    for waiter in queries.waiters(ctx.view):
        if waiter.deadline_ms <= ctx.now_ms:
            yield events.LEFT_QUEUE({"agent": waiter.agent})


def _expire(ctx: Context, lease: Lease) -> Decision[None]:
    return end(ctx, queries.under_fence(ctx.view, lease.fence), "expired")


def _names(ctx: Context, lease: Lease) -> list[str]:
    return [one.path for one in queries.under_fence(ctx.view, lease.fence)]


POLICY = Policy(
    "paths",
    "Claims on paths, and the queue for them.",
    # A claim can also clear the way: an exclusive one that becomes shared, or a wait that lets another pass.
    react={
        **dict.fromkeys((events.RELEASED, events.LEFT_QUEUE, events.CLAIMED, events.QUEUED), _serve),
        SETTING_CHANGED: _serve_under_new_rule,
    },
    settings=(keys.IGNORE_CASE, contention.PASSES),
    next_deadline=queries.next_deadline,
    due=_drop_silent_waiters,
    provides=(lease_rules.KINDS.provide(lease_rules.LeaseKind(events.KIND, _expire, _names)),),
)
