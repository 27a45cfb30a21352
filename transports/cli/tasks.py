"""`status` and `task`."""

from typing import Any

import click

from tallyboard.board.operations.tasks.status import COLUMNS
from tallyboard.board.workspace import input_files
from tallyboard.projections.tasks.events import STATES
from tallyboard.transports.cli import needs, options, output, search, spend
from tallyboard.transports.cli.invocation import Invocation, command
from tallyboard.transports.cli.options import Duration, topic_option

_STATUS_ROWS = 30
_STATUS_NEEDS = 15
_LISTS = ("after", "labels", "paths", "gates")
_REPORT_COLUMNS = (
    "id",
    "attempt",
    "state",
    "outcome",
    "agent",
    "digest",
    "results",
    "branch",
    "commit",
    "worktree",
)


def _marked(tasks: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Not in `state`, which `import` reads from the CSV."""
    return [{"why": "changed nothing"} | task if task.get("unchanged") else task for task in tasks]


def _print_not_landed(failure: dict[str, Any]) -> None:
    output.block("\nDid not land:")
    output.fields({name: value for name, value in failure.items() if name != "output"})
    if "output" in failure:
        output.block(f"\n{failure['output']}")


def _print_tasks(reply: dict[str, Any], topic: str | None) -> None:
    if reply["tasks"]:
        output.table(COLUMNS, _marked(reply["tasks"]))
    else:
        output.line(
            "No task matches."
            if reply["counts"] or topic
            else "There are no tasks. Add one with `tallyboard task add`."
        )


@command()
@topic_option
@options.at_option
async def status(run: Invocation, topic: str | None, at: str | None) -> None:
    """Show how many tasks are in each state, the first that are not finished, and what needs you."""
    reply = await run.ask("status", topic=topic, at=at)
    waiting = await run.ask_all("needs", topic=topic, at=at)
    reply["needs"] = waiting["needs"]

    def for_people() -> None:
        options.announce(reply)
        counts = reply["counts"]
        rows = [row for row in reply["tasks"] if row["state"] not in ("done", "cancelled")][:_STATUS_ROWS]
        if counts:
            output.line(", ".join(f"{count} {state}" for state, count in counts.items()))
        if "health" in reply:
            output.line("Needs attention: " + ", ".join(f"{n} {name}" for name, n in reply["health"].items()))
        if rows or not counts:
            _print_tasks(reply | {"tasks": rows}, topic)
        if rest := sum(counts.values()) - len(rows):
            output.line(f"`tallyboard task list` also shows the other {rest}.")
        if reply["needs"]:
            output.block("\nNeeds you:")
            needs.show(reply["needs"], waiting.get("partial", ()), _STATUS_NEEDS)

    run.show(reply, for_people)


@command("list")
@click.option("--state", type=click.Choice(STATES), help="Only tasks in this state.")
@topic_option
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV that is safe to open in a spreadsheet.")
@options.at_option
async def list_tasks(
    run: Invocation, state: str | None, topic: str | None, as_csv: bool, at: str | None
) -> None:
    """List every task.

    \f
    With `--csv`, text that a spreadsheet would take for a formula gets an apostrophe, which `import`
    removes. In a file, text that is not ASCII gets a byte-order mark for Excel.
    """
    if as_csv and run.as_json:
        raise click.UsageError("Give --csv or --json, not both.")
    reply = await run.ask_all("status", state=state, topic=topic, at=at)

    def for_people() -> None:
        options.announce(reply)
        _print_tasks(reply, topic)

    run.show(reply, (lambda: output.csv(COLUMNS, _marked(reply["tasks"]))) if as_csv else for_people)


@command()
@click.argument("task_id", metavar="ID")
@options.at_option
async def show(run: Invocation, task_id: str, at: str | None) -> None:
    """Show one task whole, and why it is blocked."""
    reply = await run.ask_all("status", id=task_id, at=at)

    def for_people() -> None:
        options.announce(reply)
        task = dict(reply["task"])
        body = task.pop("body", None)
        output.fields(task)
        if body:
            output.block(f"\n{body}")
        for name, rows in reply.items():
            if name == "not_landed":
                _print_not_landed(rows[0])
            elif name == "spend":
                spend.print_attempts(rows)
            elif isinstance(rows, list) and rows and isinstance(rows[0], dict):
                output.block(f"\n{name.capitalize()}:")
                others = {column for row in rows for column in row} - {*_REPORT_COLUMNS}
                output.table([*_REPORT_COLUMNS, *sorted(others)], rows)

    run.show(reply, for_people)


@command()
@click.argument("title")
@click.option("--id", help="Default: t1, t2 and so on.")
@click.option("--body", help="The details, or - to read them from standard input.")
@click.option("--topic", help="Default: its parent's, else general.")
@click.option("--priority", type=click.IntRange(0, 4), help="0 (most urgent) to 4. Default: 2.")
@click.option("--after", multiple=True, metavar="ID", help="A task that must be done first; may be repeated.")
@click.option("--parent", metavar="ID", help="The task that this is part of.")
@click.option("--assignee", metavar="AGENT", help="The only agent that may claim it.")
@click.option("--label", "labels", multiple=True, help="May be repeated.")
@click.option("--path", "paths", multiple=True, help="A file that it changes; may be repeated.")
@click.option("--input", "inputs", multiple=True, help="What it builds on; may be repeated.")
@click.option("--review", is_flag=True, help="Done only once another agent has endorsed it.")
@click.option("--max-attempts", type=int, help="Default: the setting tasks.max_attempts.")
@click.option("--delay", "delay_s", type=Duration(), help="Not ready before then, such as 10m.")
@click.option(
    "--gate", "gates", multiple=True, metavar="NAME", help="Wait until it is open; may be repeated."
)
async def add(run: Invocation, **task: Any) -> None:
    """Add a task and print its id."""
    task["body"], task["paths"] = input_files.given_text(task["body"]), [*map(run.path, task["paths"])]
    reply = await run.ask("add_tasks", tasks=[task])
    run.show(reply, reply["ids"][0])


async def _change(run: Invocation, operation: str, task_id: str, **arguments: Any) -> None:
    reply = await run.ask(operation, id=task_id, **arguments)
    run.show(reply, f"{task_id} is {reply['state']}.")


@command()
@click.argument("task_id", metavar="ID")
@click.option("--title", help="Replaces the title.")
@click.option("--body", help="Replaces the details; - reads them from standard input.")
@click.option("--priority", type=click.IntRange(0, 4), help="0 (most urgent) to 4.")
@click.option("--assignee", metavar="AGENT", help="The only agent that may claim it, or '*' for anyone.")
@click.option("--after", multiple=True, metavar="ID", help="Replaces its prerequisites; may be repeated.")
@click.option("--label", "labels", multiple=True, help="Replaces its labels; may be repeated.")
@click.option("--path", "paths", multiple=True, help="Replaces its paths; may be repeated.")
@click.option("--gate", "gates", multiple=True, metavar="NAME", help="Replaces its gates; may be repeated.")
@click.option("--clear", multiple=True, type=click.Choice(_LISTS), help="Empty that list; may be repeated.")
async def edit(run: Invocation, task_id: str, clear: tuple[str, ...], **given: Any) -> None:
    """Change a task. What is left out stays as it is."""
    given["body"], given["paths"] = (
        input_files.given_text(given["body"]),
        tuple(map(run.path, given["paths"])),
    )
    changes = {name: value for name, value in given.items() if value not in (None, (), "")}
    if not (changes or clear):
        raise click.UsageError("Say what to change, such as --priority 0 or --assignee '*'.")
    await _change(run, "edit_task", task_id, **{name: [] for name in clear} | changes)


@command()
@click.argument("task_id", metavar="ID")
async def cancel(run: Invocation, task_id: str) -> None:
    """Cancel a task. Those that come after it stay blocked."""
    await _change(run, "edit_task", task_id, state="cancelled")


@command()
@click.argument("task_id", metavar="ID")
async def reopen(run: Invocation, task_id: str) -> None:
    """Put a failed, cancelled, parked or done task back in the queue."""
    await _change(run, "edit_task", task_id, state="open")


@command()
@click.argument("task_id", metavar="ID")
async def release(run: Invocation, task_id: str) -> None:
    """Take a task from its holder and put it back in the queue."""
    await _change(run, "take_back_task", task_id)


task = click.Group(
    "task",
    [add, list_tasks, search.tasks, show, edit, cancel, reopen, release],
    help="Add, list and steer tasks.",
)

COMMANDS = (status, task)
