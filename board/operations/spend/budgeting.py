"""`set_budget` and `set_price`, which change one figure of a setting and leave its others alone."""

import re
from typing import Any, Literal, NotRequired

from pydantic import Field
from typing_extensions import TypedDict

from tallyboard.board.operations import settings
from tallyboard.board.protocol import values
from tallyboard.board.protocol.arguments import WriteArguments
from tallyboard.board.protocol.operation import OPERATIONS, Command
from tallyboard.board.protocol.replies import BaseReply
from tallyboard.board.render.reply import Reply, compact, maybe
from tallyboard.kernel import Context, Decision, Refusal, Setting, Topics, quote
from tallyboard.policies.spend import budgets as rules
from tallyboard.policies.spend.budgets import Budget
from tallyboard.policies.spend.recording import MOST_PRICE_USD, PRICES, usd
from tallyboard.projections.spend import budgets
from tallyboard.projections.spend.budgets import Level, amount
from tallyboard.projections.spend.events import KINDS, MICRO

Measure = Literal["usd", "tokens"]

# By unit, and by whether it is a topic's.
_SETTINGS: dict[tuple[Measure, bool], Setting[Any]] = {
    ("usd", False): rules.DAILY_USD,
    ("usd", True): rules.TOPIC_USD,
    ("tokens", False): rules.DAILY_TOKENS,
    ("tokens", True): rules.TOPIC_TOKENS,
}
_NONE = "none"
_GROUPED = re.compile(r"\$?[1-9][0-9]{0,2}(,[0-9]{3})+(\.[0-9]+)?")


class BudgetArguments(WriteArguments):
    unit: Measure = Field("usd", description="What it counts.")
    topic: values.TopicPattern | None = Field(None, description="Left out, the budget for each day of UTC.")
    limit: values.Id = Field(description="US dollars or tokens. `none` removes the budget.")
    if_limit: values.Id | None = Field(None, description="Only if this is still the limit, or `none`.")


class PriceArguments(WriteArguments):
    model: values.Id = Field(description="As `spend_totals` names it.")
    input: values.Id = Field(description="US dollars for a million tokens.")
    output: values.Id = Field(description="The same for output.")
    cache_read: values.Id | None = Field(None, description="By default as `input`.")
    cache_write: values.Id | None = Field(None, description="By default as `input`.")
    if_unset: bool = Field(False, description="Only if `quotas.prices` does not have the model.")


class BudgetReply(BaseReply):
    limit: str


class PriceReply(BaseReply):
    model: str


class BudgetState(TypedDict):
    unit: Measure
    topic: NotRequired[str]
    # As `set_budget` takes it.
    limit: str
    used: float
    # Both in words.
    used_text: str
    limit_text: str
    state: list[Level]
    # The models whose cost it leaves out.
    unpriced: list[str]


def seen(ctx: Context) -> list[Budget]:
    return [budget for budget in rules.current(ctx) if rules.is_seen(ctx, budget)]


def state(ctx: Context, budget: Budget) -> BudgetState:
    is_money, topic = budget.unit == "micro_usd", str(budget.topics) if budget.day is None else None
    unit: Measure = "usd" if is_money else "tokens"
    # Not "$0.00", since agents may have used what they did not report.
    used = amount(budget.unit, budget.used) if budget.used else "none counted"
    if is_money and budgets.unpriced_models(ctx.view, budget.topics, budget.day):
        used = f"at least {used}" if budget.used else "unknown"
    return compact(
        BudgetState(
            unit=unit,
            topic=maybe(topic),
            limit=_limit(ctx, unit, topic),
            used=budget.used / MICRO if is_money else budget.used,
            used_text=used,
            limit_text=amount(budget.unit, budget.limit),
            state=[*rules.levels(ctx, budget)],
            unpriced=rules.unpriced_models(ctx, budget),
        )
    )


def warned_of(ctx: Context, key: str) -> BudgetState | None:
    """The budget of a need, with only the level that this one is about."""
    for budget in seen(ctx):
        for level in rules.levels(ctx, budget):
            if budgets.key(budget.warning(level)) == key:
                return state(ctx, budget) | {"state": [level]}
    return None


def _limit(ctx: Context, unit: Measure, topic: str | None) -> str:
    setting = _SETTINGS[unit, topic is not None]
    value = ctx.setting(setting)
    return str(value.get(topic, _NONE)) if topic else _NONE if value == setting.default else str(value)


def _number(field: str, typed: str, unit: Measure, most: int) -> str:
    """As the board itself writes amounts, such as $1,200.50."""
    plain = typed.strip()
    plain = plain.replace(",", "") if _GROUPED.fullmatch(plain) else plain
    kept = usd(plain, most)
    if kept is None or (unit == "tokens" and ("." in kept or "$" in plain)):
        wanted = "US dollars, such as 20 or 7.50" if unit == "usd" else "a whole number, such as 5,000,000"
        raise Refusal("invalid", f"takes {wanted}, up to {most:,}, not {quote(typed)}.", field=(field,))
    return kept


def _set_budget(ctx: Context, asked: BudgetArguments) -> Decision[str]:
    topic = str(Topics.parse([asked.topic])) if asked.topic else None
    setting, before = _SETTINGS[asked.unit, topic is not None], _limit(ctx, asked.unit, topic)
    most = rules.MOST_USD if asked.unit == "usd" else rules.MOST_TOKENS
    limit = None if asked.limit == _NONE else _number("limit", asked.limit, asked.unit, most)
    if limit == "0" and topic is None:
        # The setting reads 0 as no limit, the opposite of what is meant here.
        raise Refusal("invalid", "must be more than 0 for a day.", field=("limit",))
    expected = asked.if_limit
    if expected not in (None, _NONE):
        expected = _number("if_limit", expected or "", asked.unit, most)
    if expected == _NONE != before:
        raise Refusal(
            "conflict", f"There is such a budget already, with the limit {before}. Change that one."
        )
    if expected not in (None, before):
        found = "has been removed" if before == _NONE else f"now has the limit {before}"
        raise Refusal("conflict", f"That budget {found}. Look again.")
    value: Any = int(limit) if limit and asked.unit == "tokens" else limit
    if topic is not None:
        every = ctx.setting(setting) | {topic: value}
        value = {pattern: one for pattern, one in every.items() if one is not None} or None
    yield from settings.change(ctx, setting, value)
    return limit or _NONE


def _set_price(ctx: Context, asked: PriceArguments) -> Decision[None]:
    prices = ctx.setting(PRICES)
    if asked.if_unset and asked.model in prices:
        raise Refusal("conflict", f"{asked.model} has been given a price since you looked. Look again.")
    given = {kind: getattr(asked, kind) for kind in KINDS}
    rates = {kind: _number(kind, rate, "usd", MOST_PRICE_USD) for kind, rate in given.items() if rate}
    yield from settings.change(ctx, PRICES, prices | {asked.model: rates})


SET_BUDGET = Command(
    name="set_budget",
    description="Set, change or remove one budget.",
    details="It changes `quotas.daily_usd`, `quotas.daily_tokens`, or one pattern of `quotas.topic_usd` or "
    "`quotas.topic_tokens`.",
    arguments=BudgetArguments,
    reply=BudgetReply,
    right="operate",
    tool_sets=(),
    policy="kernel",
    decide=_set_budget,
    reconfigures=True,
    answer=lambda ctx, arguments, limit: Reply(BudgetReply(limit=limit)),
)
SET_PRICE = Command(
    name="set_price",
    description="Set one model's price in `quotas.prices`. It counts for usage that is reported from now on.",
    arguments=PriceArguments,
    reply=PriceReply,
    right="operate",
    tool_sets=(),
    policy="kernel",
    decide=_set_price,
    reconfigures=True,
    answer=lambda ctx, arguments, outcome: Reply(PriceReply(model=arguments.model)),
)

PROVIDES = (OPERATIONS.provide(SET_BUDGET), OPERATIONS.provide(SET_PRICE))
