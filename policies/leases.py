"""How long claims last, and what keeps them alive. Every kind of claim shares these rules."""

from collections.abc import Callable
from typing import NamedTuple

from tallyboard.kernel import AUDITORS, Context, Decision, ExtensionPoint, Policy, Refusal, Setting, limits
from tallyboard.projections import leases
from tallyboard.projections.leases import Lease, Renewed, Terms

TTL = Setting.integer(
    "claims.ttl_s",
    limits.CLAIM_DEFAULT_S,
    limits.CLAIM_MIN_S,
    limits.CLAIM_MAX_S,
    "How long a claim lasts when its holder names no ttl_s.",
)
KEPT_TTL = Setting.integer(
    "claims.kept_ttl_s",
    limits.KEPT_CLAIM_S,
    2,
    limits.CLAIM_MAX_S,
    "The same for claims that `tallyboard mcp` renews: how soon a killed agent's work is free again.",
)

# How long replies go on naming a lost claim, if its holder claims nothing new.
_LOST_NOTICE_MS = 30 * 60_000


class LeaseKind(NamedTuple):
    """`expire` must yield an event that ends the lease. `names` gives what its holder would call it."""

    name: str
    expire: Callable[[Context, Lease], Decision[None]]
    names: Callable[[Context, Lease], list[str]] = lambda ctx, lease: [lease.name]


KINDS = ExtensionPoint[LeaseKind]("lease kinds")


def terms(ctx: Context, ttl_ms: int | None) -> Terms:
    """For a lease taken by the next event. Its fence is that event's position, so fences only rise."""
    kept = ttl_ms is None and ctx.caller.keeps_alive
    ttl_ms = ttl_ms or ctx.setting(KEPT_TTL if kept else TTL) * 1000
    return terms_for(ctx, ttl_ms, kept=kept, waited=ctx.caller.has_waited)


def terms_for(ctx: Context, ttl_ms: int, *, kept: bool, waited: bool) -> Terms:
    agreed: Terms = {"fence": ctx.head.seq + 1, "deadline_ms": ctx.now_ms + ttl_ms, "ttl_ms": ttl_ms}
    if kept:
        agreed["kept"] = True
    # A caller that waited may have given up, and the board cannot always tell.
    if waited:
        agreed["provisional"] = True
        agreed["deadline_ms"] = ctx.now_ms + min(ttl_ms, limits.PARKED_CLAIM_S * 1000)
    return agreed


def renew(ctx: Context, lease: Lease, ttl_ms: int | None = None) -> Decision[None]:
    """With `ttl_ms` the holder takes over the timing; without, the terms stay as they were."""
    lasts_ms = ttl_ms or lease.ttl_ms
    data: Renewed = {
        "resource": lease.resource,
        "fence": lease.fence,
        "deadline_ms": ctx.now_ms + lasts_ms,
        "ttl_ms": lasts_ms,
    }
    if lease.kept and ttl_ms is None:
        data["kept"] = True
    if lease.provisional:
        data["confirmed"] = True
    elif (data["deadline_ms"], lasts_ms, "kept" in data) == (lease.deadline_ms, lease.ttl_ms, lease.kept):
        return
    yield leases.RENEWED(data, about=lease.resource, topic=lease.topic)


def keep_alive(ctx: Context) -> Decision[None]:
    """What the holder's process does for it while it is busy elsewhere."""
    yield from _renew_renewable(ctx, lambda lease: bool(lease.kept) and not lease.provisional)


def lost(ctx: Context) -> list[str]:
    """The names of what the caller held and did not give up."""
    losses = leases.lost_by(ctx.view, ctx.agent, ctx.now_ms - _LOST_NOTICE_MS)
    return [loss.resource.partition(":")[2] for loss in losses if ctx.caller.scope.allows(loss.topic)]


def confirmed(ctx: Context) -> list[str]:
    """The resources, won while waiting, that this very call has confirmed."""
    return [str(e.about) for e in ctx.written if e.type == leases.RENEWED.name and e.data.get("confirmed")]


def names(ctx: Context, lease: Lease) -> list[str]:
    return _kind(ctx, lease).names(ctx, lease)


def _kind(ctx: Context, lease: Lease) -> LeaseKind:
    return {kind.name: kind for kind in ctx.extensions(KINDS)}[lease.kind]


def _renew_renewable(ctx: Context, wanted: Callable[[Lease], bool]) -> Decision[None]:
    for lease in leases.renewable(ctx.view, ctx.agent, ctx.now_ms):
        # A change of settings appends nothing that is due, so it can meet a claim that has run out.
        if lease.deadline_ms <= ctx.now_ms:
            continue
        # A claim that has fallen outside the grant must run out, since it can no longer be released.
        if wanted(lease) and ctx.caller.scope.allows(lease.topic):
            yield from renew(ctx, lease)


def _renew_on_call(ctx: Context) -> Decision[None]:
    """Any call renews, but not before half the lifetime, so that calls do not each cost an event."""
    if ctx.caller.is_present and ctx.caller.agent is not None:
        yield from _renew_renewable(ctx, lambda lease: True)


def _renew_on_refusal(ctx: Context, refusal: Refusal) -> Decision[None]:
    return _renew_on_call(ctx)


def _expire(ctx: Context) -> Decision[None]:
    previous = None
    while (lease := leases.first_due(ctx.view, ctx.now_ms)) is not None:
        if lease == previous:
            raise RuntimeError(f"expiring {lease.resource} did not end it")
        previous = lease
        yield from _kind(ctx, lease).expire(ctx, lease)


def _extend(ctx: Context, stalled_ms: int) -> Decision[None]:
    """Nobody could renew meanwhile. A claim with more time left than that has lost nothing that it needs."""
    if leases.any_near(ctx.view, ctx.now_ms, stalled_ms):
        yield leases.EXTENDED({"by_ms": stalled_ms}, audience=AUDITORS)


POLICY = Policy(
    "leases",
    "Renewal and expiry of claims.",
    on_call=_renew_on_call,
    on_refusal=_renew_on_refusal,
    next_deadline=leases.next_deadline,
    due=_expire,
    on_stall=_extend,
    settings=(TTL, KEPT_TTL),
)
