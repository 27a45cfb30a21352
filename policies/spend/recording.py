"""Turning a report of usage into the increase that the journal keeps, with its cost."""

import hashlib
from collections.abc import Mapping, Sequence
from decimal import Decimal, InvalidOperation
from typing import Any, NamedTuple

from tallyboard.kernel import Context, Decision, Policy, Refusal, Setting, limits, quote
from tallyboard.policies.tasks.lookup import draft, sees, visible
from tallyboard.projections.spend import events, queries
from tallyboard.projections.spend.events import KINDS, MICRO, Increase, Kind, Reported
from tallyboard.projections.spend.queries import Total
from tallyboard.projections.tasks import browsing
from tallyboard.projections.tasks import queries as tasks
from tallyboard.projections.tasks.queries import Task

# Millionths of a dollar for a million tokens.
Rates = Mapping[Kind, int]

_SOURCE_CHARS = 32
MOST_PRICE_USD = 10_000


class ModelUsage(NamedTuple):
    model: str
    counts: Mapping[Kind, int]
    # The client's own figure. A subscription gives 0, which is taken as none.
    micro_usd: int = 0
    # From the bundled price list.
    rates: Rates | None = None


class Report(NamedTuple):
    models: Sequence[ModelUsage]
    source: str | None = None
    task: str | None = None
    fence: int | None = None
    is_partial: bool = False


def usd(value: Any, most: int) -> str | None:
    """An amount as a setting keeps it: as text, since the journal holds no fractions. None if it is none."""
    try:
        amount = Decimal(str(value).removeprefix("$"))
        if 0 <= amount <= most and amount == (kept := round(amount, 6)):
            return f"{abs(kept).normalize():f}"
    except InvalidOperation:
        pass
    return None


def micro(amount: str) -> int:
    return int(Decimal(amount) * MICRO)


def _prices(value: Any) -> dict[str, dict[str, str]]:
    def rates(model: str, given: Any) -> dict[str, str]:
        if model.isascii() and isinstance(given, dict) and {"input", "output"} <= given.keys() <= {*KINDS}:
            kept = {kind: rate for kind in given if (rate := usd(given[kind], MOST_PRICE_USD))}
            if len(kept) == len(given):
                return kept
        raise _bad_prices({model: given})

    if not isinstance(value, dict):
        raise _bad_prices(value)
    return {model: rates(model, given) for model, given in value.items()}


def _bad_prices(value: Any) -> Refusal:
    return Refusal(
        "invalid",
        'quotas.prices takes US dollars for a million tokens, such as {"my-model":{"input":3,"output":15}}, '
        f"with cache_read and cache_write if they differ from input. It cannot take {quote(value)}.",
    )


PRICES = Setting[dict[str, dict[str, str]]](
    "quotas.prices",
    {},
    "For each model, US dollars for a million tokens of `input`, `output`, `cache_read` and `cache_write`. "
    "They replace the bundled prices in later estimates. A model with no name is called `unknown`.",
    _prices,
)


def record(ctx: Context, report: Report) -> Decision[str | None]:
    """Gives the task that it was counted for."""
    task, fence = _attempt(ctx, report)
    source = report.source and _source(ctx, report.source)
    before = queries.of_source(ctx.view, source) if source else {}
    increases = (_increase(ctx, usage, before.get(usage.model, Total())) for usage in report.models)
    data = Reported(models=[one for one in increases if one])
    completes = not report.is_partial and any(one.partials for one in before.values())
    if data["models"] or completes or (report.is_partial and not before):
        if source:
            data["source"] = source
        if report.is_partial:
            data["partial"] = True
        if task is None:
            yield events.REPORTED(data, about=f"agent:{ctx.agent}", audience=[ctx.agent])
        else:
            data["task"] = task.id
            if fence:
                data["fence"] = fence
            yield draft(events.REPORTED, task, data)
    return task.id if task else None


def _source(ctx: Context, key: str) -> str:
    """Hashed, since it may be a path. With the grant, so that nobody can use up another's key."""
    return hashlib.sha256(f"{ctx.caller.grant or ''} {key}".encode()).hexdigest()[:_SOURCE_CHARS]


def _attempt(ctx: Context, report: Report) -> tuple[Task | None, int | None]:
    """An attempt that has ended still counts, since usage is often known only afterwards."""
    if report.task is None:
        if report.fence is not None:
            raise Refusal("invalid", "A fence needs its task. Give `task` too.")
        held = (tasks.get(ctx.view, name) for name in browsing.held(ctx.view, ctx.agent))
        latest = max(
            (task for task in held if sees(ctx, task)), key=lambda task: task.fence or 0, default=None
        )
        return latest, latest.fence if latest else None
    task = visible(ctx, report.task)
    if report.fence is None:
        recent = tasks.attempts(ctx.view, task.id, limits.ATTEMPTS)
        return task, next((one.fence for one in recent if one.agent == ctx.agent), None)
    attempt = tasks.attempt(ctx.view, task.id, report.fence)
    if attempt is None or attempt.agent != ctx.agent:
        raise Refusal(
            "invalid", f"{ctx.agent} never held {task.id} under that fence. Give your own, or leave it out."
        )
    return task, report.fence


def _increase(ctx: Context, usage: ModelUsage, before: Total) -> Increase | None:
    """Nothing is ever taken off: a count or a cost that went down leaves the higher one standing."""
    increase = Increase(model=usage.model)
    for kind in KINDS:
        if (more := usage.counts[kind] - getattr(before, kind)) > 0:
            increase[kind] = more
    has_grown = events.tokens(increase) > 0
    if usage.micro_usd and usage.micro_usd >= before.micro_usd:
        increase["micro_usd"] = usage.micro_usd - before.micro_usd
        is_whole = all(usage.counts[kind] >= getattr(before, kind) for kind in KINDS)
        if is_whole and (before.estimates or before.unpriced_tokens):
            increase["settles"] = True
        return increase if has_grown or increase["micro_usd"] or "settles" in increase else None
    if not has_grown:
        # A first report of nothing says that nothing was used, which is not the same as unknown.
        return None if before.reports else Increase(model=usage.model, micro_usd=0)
    if usage.micro_usd:
        increase["micro_usd"], increase["estimated"] = 0, True
    elif rates := _rates(ctx, usage):
        # Rounded down, so that the client's figure for the same tokens is not below the sum of these.
        increase["micro_usd"] = sum(increase.get(kind, 0) * rates[kind] for kind in KINDS) // 10**6
        increase["estimated"] = True
    return increase


def _rates(ctx: Context, usage: ModelUsage) -> Rates | None:
    own = ctx.setting(PRICES).get(usage.model)
    return {kind: micro(own.get(kind, own["input"])) for kind in KINDS} if own else usage.rates


POLICY = Policy("agent_usage", "Recording tokens and cost.", settings=(PRICES,))
