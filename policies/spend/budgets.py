"""Budgets of money or tokens, for a day or a topic. They hold back new claims, and never a report."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeVar

from tallyboard.kernel import (
    ALL_TOPICS,
    AUDITORS,
    SETTING_CHANGED,
    Context,
    Decision,
    Event,
    Policy,
    Refusal,
    Setting,
    SettingChanged,
    Topics,
    quote,
)
from tallyboard.policies.spend.recording import PRICES, micro, usd
from tallyboard.policies.tasks.blockers import PAUSES, Pause
from tallyboard.policies.tasks.claiming import OBJECTIONS, PASS_OVER
from tallyboard.projections.spend import budgets, events
from tallyboard.projections.spend.budgets import Level, Unit, Warned
from tallyboard.projections.spend.queries import day_of
from tallyboard.projections.tasks.queries import Task

T = TypeVar("T")

MOST_USD = 10**9
MOST_TOKENS = 10**15
_LOW_PERCENT = 80


def _dollars(name: str, value: Any) -> str:
    if (kept := usd(value, MOST_USD)) is None:
        raise Refusal("invalid", f"{name} takes US dollars, such as 20 or 7.50, not {quote(value)}.")
    return kept


def _tokens(name: str, value: Any) -> int:
    return Setting.integer(name, 0, 0, MOST_TOKENS, "").check(value)


def _for_topics(name: str, summary: str, check: Callable[[str, Any], T]) -> Setting[dict[str, T]]:
    def each(value: Any) -> dict[str, T]:
        if not isinstance(value, dict) or not all(pattern.isascii() for pattern in value):
            raise Refusal(
                "invalid",
                f'{name} takes a number for each ASCII topic pattern, such as {{"api.**":50}}, '
                f"not {quote(value)}.",
            )
        return {str(Topics.parse([pattern])): check(name, most) for pattern, most in value.items()}

    return Setting(name, {}, summary, each)


DAILY_USD = Setting[str](
    "quotas.daily_usd",
    "0",
    "How many US dollars the board may spend in a day of UTC. 0 is no limit.",
    lambda value: _dollars("quotas.daily_usd", value),
)
DAILY_TOKENS = Setting.integer(
    "quotas.daily_tokens", 0, 0, MOST_TOKENS, "The same in tokens, the cache included. 0 is no limit."
)
TOPIC_USD = _for_topics(
    "quotas.topic_usd", "For each topic or pattern, how many US dollars its tasks may ever cost.", _dollars
)
TOPIC_TOKENS = _for_topics("quotas.topic_tokens", "The same in tokens, the cache included.", _tokens)
_SETTINGS: tuple[Setting[Any], ...] = (DAILY_USD, DAILY_TOKENS, TOPIC_USD, TOPIC_TOKENS)


class Budget(NamedTuple):
    setting: str
    unit: Unit
    limit: int
    topics: Topics
    # None for a topic's.
    day: int | None
    used: int

    @property
    def name(self) -> str:
        kind = "token" if self.unit == "tokens" else "cost"
        return f"The {kind} budget " + (f"for {self.topics}" if self.day is None else "for today")

    @property
    def is_spent(self) -> bool:
        return self.used >= self.limit

    def warning(self, level: Level) -> Warned:
        data = Warned(setting=self.setting, unit=self.unit, limit=self.limit, level=level)
        if self.day is None:
            data["pattern"] = str(self.topics)
        else:
            data["day"] = self.day
        return data


def current(ctx: Context) -> Iterator[Budget]:
    for setting in _SETTINGS:
        if (value := ctx.setting(setting)) == setting.default:
            continue
        if isinstance(value, dict):
            yield from (_budget(ctx, setting, most, Topics.parse([one]), None) for one, most in value.items())
        else:
            yield _budget(ctx, setting, value, ALL_TOPICS, day_of(ctx.wall_ms))


def _budget(ctx: Context, setting: Setting[Any], limit: str | int, topics: Topics, day: int | None) -> Budget:
    unit: Unit = "micro_usd" if isinstance(limit, str) else "tokens"
    most = micro(limit) if isinstance(limit, str) else limit
    return Budget(setting.name, unit, most, topics, day, budgets.used(ctx.view, unit, topics, day))


def unpriced_models(ctx: Context, budget: Budget) -> list[str]:
    """Those that the budget will go on missing."""
    found = budgets.unpriced_models(ctx.view, budget.topics, budget.day) if budget.unit != "tokens" else ()
    return [model for model in found if model not in ctx.setting(PRICES)]


def is_seen(ctx: Context, budget: Budget) -> bool:
    """Its figures tell of all the topics that it covers."""
    return budget.topics.patterns[0] in budget.topics.meet(ctx.caller.scope.topics).patterns


def levels(ctx: Context, budget: Budget) -> Iterator[Level]:
    if budget.is_spent:
        yield "spent"
        return
    if budget.used * 100 >= budget.limit * _LOW_PERCENT:
        yield "low"
    if unpriced_models(ctx, budget):
        yield "unpriced"


def _warn(ctx: Context, event: Event[Any]) -> Decision[None]:
    for budget in [*current(ctx)]:
        for data in [budget.warning(level) for level in levels(ctx, budget)]:
            if budgets.warned_at(ctx.view, data) is None:
                # Like the setting itself.
                warning = budgets.WARNED(data, about=f"setting:{budget.setting}", audience=AUDITORS)
                yield warning._replace(from_board=True)


def _warn_of_setting(ctx: Context, event: Event[SettingChanged]) -> Decision[None]:
    if event.data["name"] in {setting.name for setting in (*_SETTINGS, PRICES)}:
        yield from _warn(ctx, event)


def is_committed(ctx: Context, budget: Budget) -> bool:
    """Whether the attempts in flight will use the rest, if each costs what those that ended did."""
    running = budgets.in_flight(ctx.view, budget.unit, budget.topics)
    if not running:
        return False
    every = budgets.all_attempts(ctx.view, budget.unit, budget.topics)
    so_far = [used for used in running if used is not None]
    ended = every.number - len(so_far)
    mean = (every.used - sum(so_far)) // ended if ended else 0
    return budget.used + sum(max(0, mean - (used or 0)) for used in running) >= budget.limit


def pause(budget: Budget) -> Pause:
    until = "" if budget.day is None else "until midnight UTC, or "
    return Pause(budget.topics, f"{budget.name} is spent, {until}until the operator raises {budget.setting}.")


def pauses(ctx: Context) -> Iterator[Pause]:
    return (pause(budget) for budget in current(ctx) if budget.is_spent)


def _objection(ctx: Context, task: Task) -> Refusal | None:
    covering = [budget for budget in current(ctx) if budget.topics.covers(task.topic)]
    if spent := next((budget for budget in covering if budget.is_spent), None):
        return Refusal("paused", pause(spent).reason)
    if tight := next((budget for budget in covering if is_committed(ctx, budget)), None):
        return Refusal("paused", f"{tight.name} is kept for the attempts in flight. Wait for one to end.")
    return None


def _pass_over(ctx: Context) -> tuple[str, tuple[Any, ...]] | None:
    full = [one.topics.patterns[0] for one in current(ctx) if one.is_spent or is_committed(ctx, one)]
    if not full:
        return None
    condition, params = Topics(tuple(full)).sql("lane.topic")
    return f"NOT {condition}", params


POLICY = Policy(
    "quota_budgets",
    "Budgets of money or tokens for a day or a topic, all off until set.",
    react={events.REPORTED: _warn, SETTING_CHANGED: _warn_of_setting},
    settings=_SETTINGS,
    provides=(OBJECTIONS.provide(_objection), PASS_OVER.provide(_pass_over), PAUSES.provide(pauses)),
)
