"""Spend for the page's charts: over time, by agent, model and task, and against the budgets."""

from bisect import bisect_left
from collections import Counter
from datetime import UTC, datetime
from itertools import pairwise
from typing import Literal, NotRequired

from pydantic import Field
from typing_extensions import TypedDict

from tallyboard.board.operations.page.overview import PageArguments
from tallyboard.board.operations.spend import budgeting
from tallyboard.board.operations.spend.replies import Figures, figures
from tallyboard.board.protocol.operation import OPERATIONS, Query
from tallyboard.board.protocol.replies import BaseReply
from tallyboard.board.render.reply import Reply, compact, maybe
from tallyboard.kernel import Context, journal
from tallyboard.policies.spend import budgets as rules
from tallyboard.projections.spend import queries
from tallyboard.projections.spend.queries import DAY_MS, By, Filter, Total
from tallyboard.projections.tasks import queries as tasks

_HOUR_MS = 3_600_000
# How long each bar is, and how many there are.
_BARS = {"day": (_HOUR_MS, 24), "week": (DAY_MS, 7), "month": (DAY_MS, 30)}
_MOST_BARS = 60
_BY: tuple[By, ...] = ("agent", "model", "task")


class ChartArguments(PageArguments):
    period: Literal["day", "week", "month", "all"] = Field("day", description="How far back from now.")
    unit: budgeting.Measure = Field("usd", description="What the rows are ranked by.")


class Bar(TypedDict):
    start: int
    # Where the bars are days, its first one in UTC.
    day: NotRequired[str]
    # Absent if nobody worked or reported.
    spend: NotRequired[Figures]


class Share(TypedDict):
    # Empty for usage outside any task.
    name: str
    title: NotRequired[str]
    spend: Figures


class Breakdown(TypedDict):
    total: int
    rows: list[Share]


class ChartReply(BaseReply):
    spend: NotRequired[Figures]
    attempts_without_usage: int
    step_s: int
    bars: list[Bar]
    by: dict[By, Breakdown]
    budgets: list[budgeting.BudgetState]
    # Why no work starts, also under a budget whose figures the caller may not see.
    paused: list[str]


def _steps(ctx: Context, period: str) -> tuple[int, int]:
    if period in _BARS:
        return _BARS[period]
    first = queries.first_seq(ctx.view, ctx.caller.scope.topics) or ctx.head.seq
    began = journal.without_text(ctx.view, first - 1, first)[0].at
    days = max(_BARS["week"][1], queries.day_of(ctx.wall_ms) - queries.day_of(began) + 1)
    each = -(-days // _MOST_BARS)
    return each * DAY_MS, -(-days // each)


def _known(total: Total) -> Figures | None:
    return figures(total) if total.reports or total.partials else None


def _breakdown(ctx: Context, by: By, totals: dict[str, Total], asked: ChartArguments) -> Breakdown:
    def rank(name: str) -> tuple[int, int, str]:
        one = totals[name]
        return -(one.micro_usd if asked.unit == "usd" else one.tokens), -one.tokens, name

    def share(name: str) -> Share:
        task = tasks.find(ctx.view, name) if by == "task" else None
        title = tasks.title(ctx.view, task) if task else None
        return compact(Share(name=name, title=maybe(title), spend=figures(totals[name])))

    shown = sorted(totals, key=rank)[asked.offset : asked.offset + asked.limit]
    return {"total": len(totals), "rows": [share(name) for name in shown]}


def _chart(ctx: Context, asked: ChartArguments) -> Reply[ChartReply]:
    view, topics = ctx.view, ctx.caller.scope.topics
    step_ms, count = _steps(ctx, asked.period)
    unit_ms = min(step_ms, DAY_MS)
    end_ms = (ctx.wall_ms // unit_ms + 1) * unit_ms
    starts = range(end_ms - count * step_ms, end_ms, step_ms)
    bounds = [*(journal.last_by(view, start - 1, ctx.head.seq) for start in starts), ctx.head.seq]
    if asked.period == "all":
        bounds[0] = 0
    period = Filter(topics, bounds[0], ctx.head.seq)
    silent = queries.without_usage(view, period)
    silent_in = Counter(bisect_left(bounds, fence) - 1 for fence, _, _ in silent)
    totals = [
        queries.total(view, Filter(topics, after, last)).with_unknown(silent_in[index])
        for index, (after, last) in enumerate(pairwise(bounds))
    ]

    def bar(start: int, total: Total) -> Bar:
        day = str(datetime.fromtimestamp(start // 1000, UTC).date()) if step_ms >= DAY_MS else None
        return compact(Bar(start=start, day=maybe(day), spend=maybe(_known(total))))

    grouped = {by: queries.by_with_unknown(view, by, period, silent) for by in _BY}
    return Reply(
        compact(
            ChartReply(
                spend=maybe(_known(queries.added(totals))),
                attempts_without_usage=len(silent),
                step_s=step_ms // 1000,
                bars=[*map(bar, starts, totals)],
                by={by: _breakdown(ctx, by, rows, asked) for by, rows in grouped.items()},
                budgets=[budgeting.state(ctx, budget) for budget in budgeting.seen(ctx)],
                paused=[one.reason for one in rules.pauses(ctx) if one.topics.meet(topics).patterns],
            )
        )
    )


SPEND_CHART = Query(
    name="spend_chart",
    description="Spend for each hour or day of a period, by agent, model and task, and the budgets.",
    arguments=ChartArguments,
    reply=ChartReply,
    right="read",
    tool_sets=(),
    answer=_chart,
)

PROVIDES = (OPERATIONS.provide(SPEND_CHART),)
