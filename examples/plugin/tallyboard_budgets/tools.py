"""The tool `spend`, and `status view=spending`."""

from typing import Any

from pydantic import Field

from tallyboard.board.plugin import Command, Pager, Reply, StatusView, WriteArguments, values, visible_task
from tallyboard.kernel import Context, Decision
from tallyboard_budgets import ledger

_MOST_CENTS = 10**8


class SpendArguments(WriteArguments):
    id: values.Id = Field(description="The task.")
    cents: int = Field(ge=1, le=_MOST_CENTS, description="What it has cost since your last report.")
    note: values.Title | None = Field(None, description="What was paid for.")


def _spend(ctx: Context, arguments: SpendArguments) -> Decision[int]:
    task = visible_task(ctx, arguments.id)
    yield ledger.SPENT(
        {"task": task.id, "cents": arguments.cents},
        about=f"task:{task.id}",
        topic=task.topic,
        text={"note": arguments.note} if arguments.note else None,
    )
    # The event has been applied by now.
    return ledger.of_task(ctx.view, task.id)


def _spending(ctx: Context, arguments: Any) -> Reply:
    totals = ledger.by_topic(ctx.view, ctx.caller.scope.topics.narrow(arguments.topic))
    pager = Pager(arguments.page, arguments.budget_tokens)
    pager.rows("spending", ("topic", "cents"), totals, lambda one: {"topic": one[0], "cents": one[1]})
    return pager.reply({"cents": sum(cents for _, cents in totals)})


SPEND = Command(
    name="spend",
    description="Report what a task has cost, before you release it. Sums: status view=spending.",
    arguments=SpendArguments,
    right="work",
    tool_sets=("all", "worker"),
    policy="budgets",
    decide=_spend,
    answer=lambda ctx, arguments, cents: Reply({"spent_cents": cents}),
)
SPENDING = StatusView("spending", _spending, filters=("topic",))
