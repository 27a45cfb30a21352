"""Tokens and cost, as replies give them."""

from typing import NotRequired, Required

from typing_extensions import TypedDict

from tallyboard.board.protocol.replies import BaseReply
from tallyboard.board.render.reply import compact, maybe
from tallyboard.projections.spend.events import MICRO
from tallyboard.projections.spend.queries import Total


class Usage(TypedDict, total=False):
    """One of the `models` of `report_usage`."""

    model: Required[str]
    input_tokens: int
    cache_read_tokens: int
    cache_write_tokens: int
    output_tokens: int
    cost_usd: float | None


class ReportUsageReply(BaseReply):
    # The task that it was counted for.
    task: NotRequired[str]


class Figures(TypedDict, total=False):
    """What is unknown is absent."""

    # In words, such as "at least $1.20 (estimate)" or "unknown".
    cost: Required[str]
    cost_usd: float
    estimated: bool
    tokens: int
    input_tokens: int
    cache_read_tokens: int
    cache_write_tokens: int
    output_tokens: int
    # Those whose cost is not in `cost_usd`.
    unpriced_tokens: int
    # More was used than was reported, or it is still running.
    partial: bool


def figures(total: Total) -> Figures:
    return compact(
        Figures(
            cost=total.cost_text,
            cost_usd=maybe(total.micro_usd / MICRO if total.has_cost else None),
            estimated=maybe(bool(total.estimates) or None),
            tokens=maybe(total.tokens if total.has_tokens else None),
            input_tokens=maybe(total.input or None),
            cache_read_tokens=maybe(total.cache_read or None),
            cache_write_tokens=maybe(total.cache_write or None),
            output_tokens=maybe(total.output or None),
            unpriced_tokens=maybe(total.unpriced_tokens or None),
            partial=maybe(bool(total.partials) or None),
        )
    )


def total_of(shown: Figures) -> Total:
    """For a client of the board, which adds up what it was told."""
    return Total(
        shown.get("input_tokens", 0),
        shown.get("cache_read_tokens", 0),
        shown.get("cache_write_tokens", 0),
        shown.get("output_tokens", 0),
        round(shown.get("cost_usd", 0) * MICRO),
        shown.get("unpriced_tokens", 0),
        estimates=int("estimated" in shown),
        partials=int("partial" in shown),
        reports=int(any(name in shown for name in ("tokens", "cost_usd", "partial"))),
    )


FIGURE_COLUMNS = (
    "cost",
    "tokens",
    "input_tokens",
    "cache_read_tokens",
    "cache_write_tokens",
    "output_tokens",
)
ATTEMPT_COLUMNS = ("attempt", "agent", "model", *FIGURE_COLUMNS)


class SpendRow(Figures, total=False):
    task: str
    attempt: int
    agent: str
    model: str
    topic: str
    day: str
