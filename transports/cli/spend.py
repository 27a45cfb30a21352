"""`spend`."""

from collections.abc import Mapping, Sequence
from typing import Any

import click

from tallyboard.board.operations.spend.replies import FIGURE_COLUMNS
from tallyboard.board.protocol.columns import BUDGETS
from tallyboard.transports.cli import options, output
from tallyboard.transports.cli.invocation import Invocation, command

_GROUPS = ("task", "agent", "model", "topic", "day")


def _table(names: Sequence[str], rows: Sequence[Mapping[str, Any]]) -> None:
    """`names` are the columns before the figures."""

    def cells(row: Mapping[str, Any]) -> dict[str, Any]:
        counts = {
            name.removesuffix("_tokens"): f"{row[name]:,}" for name in FIGURE_COLUMNS[2:] if name in row
        }
        return {name: row.get(name, "-") for name in names} | counts | in_words(row)

    output.table([*names, *(name.removesuffix("_tokens") for name in FIGURE_COLUMNS)], [*map(cells, rows)])


def print_attempts(rows: Sequence[Mapping[str, Any]]) -> None:
    output.block("\nSpend:")
    _table(("attempt", "agent", "model"), rows)


def in_words(row: Mapping[str, Any]) -> dict[str, str]:
    floor = "at least " if row.get("partial") else ""
    return {"cost": row["cost"], "tokens": f"{floor}{row['tokens']:,}" if "tokens" in row else "unknown"}


@command()
@click.option("--by", type=click.Choice(_GROUPS), default="model", help="Default: model.")
@options.since_option
@options.until_option
@options.topic_option
@click.option("--task", metavar="ID", help="Only this task.")
@click.option("--of", metavar="AGENT", help="Only this agent.")
async def spend(run: Invocation, **wanted: Any) -> None:
    """Add up tokens and cost, and show the budgets."""
    reply = await run.ask_all("spend_totals", **wanted)

    def for_people() -> None:
        if "rows" in reply:
            _table([wanted["by"]], reply["rows"])
            output.block("\nCost: {cost}. Tokens: {tokens}.".format(**in_words(reply["total"])))
        else:
            output.line("No usage was reported.")
        if missing := reply.get("attempts_without_usage"):
            output.line(f"{missing} attempt(s) reported no usage, so their cost is unknown.")
        if "budgets" in reply:
            output.block("")
            output.table(BUDGETS, reply["budgets"])

    run.show(reply, for_people)


COMMANDS = (spend,)
