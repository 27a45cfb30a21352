"""The budgets that need the person."""

import json
import shlex
from collections.abc import Iterator

from tallyboard.board.extension_points import NEEDS, Need
from tallyboard.kernel import Context, Topics, listing
from tallyboard.policies.spend import budgets as rules
from tallyboard.policies.spend.budgets import Budget
from tallyboard.policies.spend.recording import PRICES
from tallyboard.projections.spend import budgets
from tallyboard.projections.spend.budgets import Level, amount
from tallyboard.projections.tasks import queue
from tallyboard.projections.tasks.events import FINISHED

_PRIORITIES: dict[Level, int] = {"spent": 0, "unpriced": 1, "low": 3}


def _needs(ctx: Context, topics: Topics) -> Iterator[Need]:
    """A budget needs nobody once its work is finished."""
    for budget in rules.current(ctx):
        states = queue.counts(ctx.view, budget.topics.meet(topics)).keys() - FINISHED
        if states and rules.is_seen(ctx, budget):
            levels = [*rules.levels(ctx, budget)]
            yield from (_need(ctx, budget, level) for level in levels)
            if "ready" in states and {"low", "spent"}.isdisjoint(levels) and rules.is_committed(ctx, budget):
                need = _need(ctx, budget, "low", "is partly spent")
                # Or its notice would stand for the one at 80%.
                yield need._replace(key=f"{need.key} held")


def _need(ctx: Context, budget: Budget, level: Level, low: str = "is nearly spent") -> Need:
    warning, value = budget.warning(level), "USD" if budget.unit == "micro_usd" else "TOKENS"
    use = f"{amount(budget.unit, budget.used)} of {amount(budget.unit, budget.limit)}"
    if level == "unpriced":
        models = rules.unpriced_models(ctx, budget)
        text = f"{budget.name} leaves out {listing(models, 3)}, whose price is unknown."
        price = dict.fromkeys(("input", "output"), "USD_A_MILLION")
        command = _config(PRICES.name, ctx.setting(PRICES) | dict.fromkeys(models[:3], price))
    else:
        is_spent = level == "spent"
        text = f"{budget.name} {'is spent, so no task starts' if is_spent else low}: {use}."
        if not is_spent and rules.is_committed(ctx, budget):
            text += " The rest is kept for the attempts in flight, so no other task starts."
        command = f"tallyboard config {budget.setting} {value}"
        if budget.day is None:
            command = _config(budget.setting, ctx.rules.values[budget.setting] | {str(budget.topics): value})
    seq = budgets.warned_at(ctx.view, warning) or ctx.head.seq
    about = warning.get("pattern", "today")
    return Need("budget", about, budgets.key(warning), seq, text, command, _PRIORITIES[level])


def _config(name: str, value: object) -> str:
    """The whole value, since it replaces the old one."""
    text = json.dumps(value, separators=(",", ":")).replace('"TOKENS"', "TOKENS")
    return f"tallyboard config {name} {shlex.quote(text)}"


PROVIDES = (NEEDS.provide(_needs),)
