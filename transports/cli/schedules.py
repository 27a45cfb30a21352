"""`schedule`."""

from typing import Any

import click

from tallyboard.board.protocol.columns import SCHEDULES
from tallyboard.board.workspace import input_files
from tallyboard.transports.cli import options, output, tasks
from tallyboard.transports.cli.invocation import Invocation, command
from tallyboard.transports.cli.options import Duration

_SHARED = ("body", "after", "assignee", "labels", "paths", "inputs", "review", "max_attempts", "gates")


@command()
@click.argument("name")
@click.option("--every", "every_s", type=Duration(), help="The time between turns, such as 10m.")
@click.option("--cron", metavar="EXPR", help="Or five cron fields, such as '0 9 * * mon-fri'.")
@click.option("--tz", metavar="ZONE", help="The time zone of --cron, such as Europe/Berlin. Default: UTC.")
@click.option("--title", required=True, help="The title of each task.")
@click.option("--topic", help="Default: general.")
@click.option("--priority", type=click.IntRange(0, 4), help="0 (most urgent) to 4. Default: 2.")
async def add(
    run: Invocation, name: str, every_s: float | None, cron: str | None, tz: str | None, **task: Any
) -> None:
    """Add the tasks NAME-1, NAME-2 and so on, one at each turn.

    Missed turns make one task, and none is added while the last is unfinished.
    """
    if (every_s is None) == (cron is None):
        raise click.UsageError("Say when, with either --every or --cron.")
    task["body"], task["paths"] = input_files.given_text(task["body"]), [*map(run.path, task["paths"])]
    reply = await run.ask("add_schedule", name=name, every_s=every_s, cron=cron, tz=tz, task=task)
    run.show(reply, f"{name}: {reply['when']}. The next turn is at {output.when(reply['next_at'])}.")


# The options of `task add`, ahead of the three that every command has.
add.params[-3:-3] = [option for option in tasks.add.params if option.name in _SHARED]


@command("list")
@options.at_option
async def list_schedules(run: Invocation, at: str | None) -> None:
    """List the schedules, with the next turn and the latest task of each."""
    reply = await run.ask_all("schedules", at=at)

    def for_people() -> None:
        options.announce(reply)
        if reply["schedules"]:
            output.table(SCHEDULES, reply["schedules"])
        else:
            output.line("There are no schedules. Add one with `tallyboard schedule add`.")

    run.show(reply, for_people)


@command()
@click.argument("name")
async def remove(run: Invocation, name: str) -> None:
    """End a schedule. The tasks that it has added stay."""
    run.show(await run.ask("remove_schedule", name=name), f"Removed the schedule {name}.")


schedule = click.Group("schedule", [add, list_schedules, remove], help="Add tasks at intervals or set times.")

COMMANDS = (schedule,)
