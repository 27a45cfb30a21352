"""The rules: a topic that has spent its budget takes no new task and gives out none."""

from collections.abc import Iterator
from typing import Any

from tallyboard.board.plugin import OBJECTIONS, OPERATIONS, TASK_FIELDS, VIEWS, Task, notify, row, task_events
from tallyboard.kernel import Context, Decision, Draft, Event, Policy, Refusal, Setting, Topics
from tallyboard_budgets import ledger, tools


def _budgets(value: Any) -> dict[str, int]:
    if not isinstance(value, dict) or not all(
        pattern.isascii() and type(cents) is int and 0 <= cents < 2**53 for pattern, cents in value.items()
    ):
        raise Refusal("invalid", 'budgets.cents takes cents for each topic pattern, such as {"api.**":500}.')
    return {str(Topics.parse([pattern])): cents for pattern, cents in value.items()}


CENTS = Setting[dict[str, int]](
    "budgets.cents", {}, "For each topic or pattern, what it may spend.", _budgets
)


def _exhausted(ctx: Context, topic: str) -> Iterator[tuple[str, int]]:
    """The budgets that cover the topic and are used up, each with how far it is overdrawn."""
    for pattern, cents in ctx.setting(CENTS).items():
        topics = Topics.parse([pattern])
        if topics.covers(topic) and (over := ledger.of_topics(ctx.view, topics) - cents) >= 0:
            yield pattern, over


def _refusal(ctx: Context, topic: str) -> Refusal | None:
    if any(_exhausted(ctx, topic)):
        return Refusal("paused", f"Topic {topic} has spent its budget. Ask the operator to raise it.")
    return None


def _guard(ctx: Context, draft: Draft) -> None:
    if draft.type is task_events.ADDED and draft.topic and (refusal := _refusal(ctx, draft.topic)):
        raise refusal


def _objection(ctx: Context, task: Task) -> Refusal | None:
    """A guard would refuse the whole claim. An objection lets it go on to a task in another topic."""
    return _refusal(ctx, task.topic)


def _warn(ctx: Context, event: Event[ledger.Spent]) -> Decision[None]:
    for pattern, over in _exhausted(ctx, event.topic or ""):
        # Only the report that crosses the line.
        if over < event.data["cents"]:
            body = f"Its tasks wait until you raise {CENTS.name}."
            yield from notify(ctx, "operator", f"The budget of {pattern} is spent", body)


POLICY = Policy(
    "budgets",
    "Stops work in a topic that has spent its budget.",
    guard=_guard,
    react={ledger.SPENT: _warn},
    settings=(CENTS,),
    projections=(ledger.PROJECTION,),
    provides=(
        OPERATIONS.provide(tools.SPEND),
        VIEWS.provide(tools.SPENDING),
        OBJECTIONS.provide(_objection),
        TASK_FIELDS.provide(lambda ctx, task: row(spent_cents=ledger.of_task(ctx.view, task.id) or None)),
    ),
)
