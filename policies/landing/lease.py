"""One lander for each target, and its word on whether landing needs the person."""

from tallyboard.kernel import Context, Decision, Refusal, Remedy, event_text
from tallyboard.policies import leases as lease_rules
from tallyboard.projections import leases
from tallyboard.projections.landing import events, queries
from tallyboard.projections.leases import Lease


def find(ctx: Context, target: queries.Target) -> Lease | None:
    return leases.find(ctx.view, target.lander, events.resource(target.target)) if target.lander else None


def claim(ctx: Context, target: str, ttl_ms: int | None) -> Decision[int]:
    """Gives the fence."""
    lease, about = find(ctx, queries.target(ctx.view, target)), events.resource(target)
    if lease is not None and lease.holder == ctx.agent:
        yield from lease_rules.renew(ctx, lease, ttl_ms)
        return lease.fence
    if lease is not None:
        left_s = ctx.seconds_until(lease.deadline_ms)
        raise Refusal(
            "held",
            f"{lease.holder} lands on {target}, for another {left_s} s unless it renews.",
            {"holder": lease.holder, "expires_in_s": left_s},
            remedy="Leave the queue to it, or try again then.",
            about=about,
        )
    open_landing(ctx, target)
    terms = lease_rules.terms(ctx, ttl_ms)
    yield events.LANDER_STARTED({"target": target, "terms": terms}, about=about)
    return terms["fence"]


def open_landing(ctx: Context, target: str) -> list[queries.Branch]:
    """Its tasks. Nothing else can land until it has ended, and it ends for all of them at once."""
    begun = queries.begun(ctx.view, target)
    if not all(ctx.caller.scope.allows(one.topic) for one in begun):
        raise Refusal(
            "held",
            f"A landing on {target} is unfinished, and has a task outside your topics.",
            remedy="Have `tallyboard land` run with a wider grant.",
            about=events.resource(target),
        )
    return begun


def _holds(ctx: Context, target: queries.Target, fence: int) -> bool:
    return (target.lander, target.fence) == (ctx.agent, fence)


def require(ctx: Context, name: str, fence: int) -> queries.Target:
    target = queries.target(ctx.view, name)
    if not _holds(ctx, target, fence):
        raise Refusal(
            "stale_claim",
            f"You do not hold the queue of {name} under that fence.",
            remedy=Remedy("Call claim_landing, and read the queue again.", shell="Run `tallyboard land`."),
            about=events.resource(name),
        )
    return target


def release(ctx: Context, target: str, fence: int) -> Decision[None]:
    if _holds(ctx, queries.target(ctx.view, target), fence):
        yield events.LANDER_ENDED({"target": target, "lander": ctx.agent}, about=events.resource(target))


def stop(ctx: Context, name: str, fence: int, why: str, detail: str | None) -> Decision[None]:
    target = require(ctx, name, fence)
    if (target.stopped, event_text(ctx.view, target.stopped_seq, "detail") or None) != (why, detail):
        text = {"detail": detail} if detail else None
        yield events.STOPPED({"target": name, "why": why}, about=events.resource(name), text=text)


def resume(ctx: Context, name: str, fence: int) -> Decision[None]:
    if require(ctx, name, fence).stopped:
        yield events.RESUMED({"target": name}, about=events.resource(name))


def _expire(ctx: Context, lease: Lease) -> Decision[None]:
    ended = events.LanderEnded(target=lease.name, lander=lease.holder, expired=True)
    yield events.LANDER_ENDED(ended, about=lease.resource)


KIND = lease_rules.LeaseKind("landing", _expire)
