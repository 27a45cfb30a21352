"""`spend_totals`, and what a task's details say of it."""

from datetime import UTC, datetime
from typing import Literal, NotRequired, cast

from pydantic import Field
from typing_extensions import TypedDict

from tallyboard.board.extension_points import TASK_DETAILS
from tallyboard.board.history import time_spec
from tallyboard.board.operations.spend.replies import (
    ATTEMPT_COLUMNS,
    FIGURE_COLUMNS,
    Figures,
    SpendRow,
    figures,
)
from tallyboard.board.protocol import columns, values
from tallyboard.board.protocol.arguments import ReadArguments
from tallyboard.board.protocol.operation import OPERATIONS, Query
from tallyboard.board.protocol.replies import BaseReply
from tallyboard.board.render.reply import Pager, Reply, compact, maybe, row
from tallyboard.kernel import Context, limits
from tallyboard.policies.spend import budgets as rules
from tallyboard.policies.spend.budgets import Budget
from tallyboard.policies.tasks import lookup
from tallyboard.projections.spend import queries
from tallyboard.projections.spend.budgets import Level, Unit, amount
from tallyboard.projections.spend.queries import DAY_MS, By, Filter, Total
from tallyboard.projections.tasks import queries as tasks
from tallyboard.projections.tasks.queries import Task


class SpendArguments(ReadArguments):
    by: Literal["task", "agent", "model", "topic", "day"] | None = Field(
        None, description="Give a row for each of these, beside the total."
    )
    since: values.Id | None = Field(None, description="A time or a position: only from then on.")
    until: values.Id | None = Field(None, description="A time or a position: only up to then.")
    topic: values.TopicPattern | None = Field(None, description="Only this topic or pattern.")
    task: values.Id | None = Field(None, description="Only this task.")
    of: values.Name | None = Field(None, description="Only this agent.")
    budgets_of: values.Topic | None = Field(None, description="Only the budgets that cover this topic.")


class BudgetRow(TypedDict):
    setting: str
    topic: NotRequired[str]
    used: str
    limit: str
    state: NotRequired[list[Level]]


class SpendReply(BaseReply):
    total: Figures
    # With `by`. They make the total `partial`.
    attempts_without_usage: NotRequired[int]
    # What the budgets over these topics count, and why no work starts under one.
    budgeted: NotRequired[list[Unit]]
    paused: NotRequired[str]
    rows: NotRequired[list[SpendRow]]
    budgets: NotRequired[list[BudgetRow]]


def _spend(ctx: Context, asked: SpendArguments) -> Reply[SpendReply]:
    after, last = time_spec.span(ctx, asked.since, asked.until)
    task = lookup.visible(ctx, asked.task) if asked.task else None
    topics = ctx.caller.scope.topics.narrow(asked.topic)
    chosen = Filter(topics, after, last, asked.task, asked.of)
    missing = queries.attempts_without_usage(ctx.view, chosen) if asked.by else 0
    head = SpendReply(total=figures(queries.total(ctx.view, chosen).with_unknown(missing)))
    pager = Pager(asked.page, asked.budget_tokens)
    topics = ctx.caller.scope.topics.narrow(task.topic if task else asked.budgets_of or asked.topic)
    found = [budget for budget in rules.current(ctx) if budget.topics.meet(topics).patterns]
    if found:
        head["budgeted"] = sorted({budget.unit for budget in found})
    if spent := next((budget for budget in found if budget.is_spent), None):
        head["paused"] = rules.pause(spent).reason
    if missing:
        head["attempts_without_usage"] = missing
    if by := asked.by:
        pager.rows("rows", (by, *FIGURE_COLUMNS), _grouped(ctx, by, chosen), lambda one: _row(by, *one))
    shown = [budget for budget in found if rules.is_seen(ctx, budget)]
    pager.rows("budgets", columns.BUDGETS, shown, lambda budget: _budget_row(ctx, budget))
    return pager.reply(head)


def _grouped(ctx: Context, by: By | Literal["day"], chosen: Filter) -> list[tuple[str, Total]]:
    if by != "day":
        return [*queries.by(ctx.view, by, chosen).items()]
    days = queries.by_day(ctx.view, chosen).items()
    return [(str(datetime.fromtimestamp(day * DAY_MS // 1000, UTC).date()), one) for day, one in days]


def _row(by: str, key: str, total: Total) -> SpendRow:
    return cast(SpendRow, ({by: key} if key else {}) | dict(figures(total)))


def _budget_row(ctx: Context, budget: Budget) -> BudgetRow:
    return compact(
        BudgetRow(
            setting=budget.setting,
            topic=maybe(str(budget.topics) if budget.day is None else None),
            used=amount(budget.unit, budget.used),
            limit=amount(budget.unit, budget.limit),
            state=maybe([*rules.levels(ctx, budget)]),
        )
    )


def _details(ctx: Context, task: Task, pager: Pager) -> None:
    """Once any attempt has reported, those that have not are listed as unknown."""
    if not (found := queries.of_task(ctx.view, task.id)):
        return
    attempts = {one.fence: one for one in tasks.attempts(ctx.view, task.id, limits.ATTEMPTS)}
    reported = {fence for fence, *_ in found}
    found += [
        (fence, one.agent, "", Total())
        for fence, one in attempts.items()
        if fence not in reported and one.outcome != "lapsed"
    ]

    def build(item: tuple[int, str, str, Total]) -> SpendRow:
        fence, agent, model, total = item
        attempt = tasks.attempt(ctx.view, task.id, fence)
        number = attempt.number if attempt else None
        return cast(SpendRow, row(attempt=number, agent=agent, model=model, **figures(total)))

    pager.rows("spend", ATTEMPT_COLUMNS, sorted(found, key=lambda item: -item[0]), build)


SPEND = Query(
    name="spend_totals",
    description="Tokens and cost, and how much of each budget is used.",
    details="A figure that is unknown is absent. `unpriced_tokens` are not in `cost_usd`, and `partial` "
    "marks usage that is still running or was cut short. Usage outside any task has a row with no `task` "
    "or `topic`, and counts only for callers who see all topics. Usage belongs to the time of its report, "
    "and days are those of UTC. A budget's `state` is `low` from 80%, `spent`, or `unpriced` while it "
    "leaves out a model that has no price. A price counts from when it is set. Budgets hold "
    "whether or not the policy `quotas` is on.",
    arguments=SpendArguments,
    reply=SpendReply,
    right="read",
    tool_sets=(),
    answer=_spend,
)

PROVIDES = (
    OPERATIONS.provide(SPEND),
    TASK_DETAILS.provide(_details),
)
