"""`status` and `task`."""

import textwrap
from typing import Any

import click

from tallyboard.board.protocol.columns import TASKS
from tallyboard.board.workspace import input_files
from tallyboard.projections.tasks.events import STATES
from tallyboard.transports.cli import needs, options, output, search, spend
from tallyboard.transports.cli.invocation import Invocation, command
from tallyboard.transports.cli.options import Duration, topic_option

_STATUS_ROWS = 30
_STATUS_NEEDS = 15
# The counts of `health` whose things are listed as needs.
_IN_NEEDS = ("failed", "parked", "contested", "landing_stopped", "no_lander", "paused_threads")
# What empties each field.
_CLEARED = {"body": " ", "assignee": "*", "parent": "*"} | dict.fromkeys(
    ("after", "labels", "paths", "gates", "inputs"), ()
)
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

_label_filter = click.option(
    "--label", "labels", multiple=True, help="Only tasks with this label; may be repeated."
)
_several = click.argument("task_ids", metavar="ID...", nargs=-1, required=True)
_if_state = click.option("--if-state", type=click.Choice(STATES), help="Refuse a task in any other state.")
_note_option = click.option("--note", help="For all later holders, or - to read it from standard input.")


def _marked(tasks: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Not in `state`, which `import` reads from the CSV."""
    return [{"why": "changed nothing"} | task if task.get("unchanged") else task for task in tasks]


def _print_not_landed(failure: dict[str, Any]) -> None:
    output.block("\nDid not land:")
    output.fields({name: value for name, value in failure.items() if name != "output"})
    if "output" in failure:
        output.block(f"\n{failure['output']}")


def _print_answers(answers: list[dict[str, Any]]) -> None:
    for answer in answers:
        about = f" on {answer['task']}" if "task" in answer else ""
        for heading, name in (("Question", "question"), (f"From {answer['by']}", "answer")):
            if name in answer:
                # Indented, so that a question cannot pose as its answer.
                output.block(f"\n{heading}{about}:\n{textwrap.indent(answer[name], '    ')}")


def _print_tasks(reply: dict[str, Any], is_filtered: bool) -> None:
    if reply["tasks"]:
        output.table(TASKS, _marked(reply["tasks"]))
    else:
        output.line(
            "No task matches."
            if reply["counts"] or is_filtered
            else "There are no tasks. Add one with `tallyboard task add`."
        )


@command()
@topic_option
@_label_filter
@options.at_option
async def status(run: Invocation, topic: str | None, labels: tuple[str, ...], at: str | None) -> None:
    """Show how many tasks are in each state, the first that are not finished, and what needs you."""
    reply = await run.ask("status", topic=topic, labels=labels, at=at)
    waiting = await run.ask_all("needs", topic=topic, at=at)
    reply["needs"] = waiting["needs"]

    def for_people() -> None:
        options.announce(reply)
        counts = reply["counts"]
        rows = [row for row in reply["tasks"] if row["state"] not in ("done", "cancelled")][:_STATUS_ROWS]
        if counts:
            output.line(", ".join(f"{count} {state}" for state, count in counts.items()))
        if others := [f"{n} {name}" for name, n in reply.get("health", {}).items() if name not in _IN_NEEDS]:
            output.line(f"Needs attention: {', '.join(others)}")
        if rows or not counts:
            _print_tasks(reply | {"tasks": rows}, bool(topic or labels))
        if rest := sum(counts.values()) - len(rows):
            which = f"also shows the other {rest}" if rows else "shows the finished tasks"
            output.line(f"`tallyboard task list` {which}.")
        if reply["needs"]:
            output.block("\nNeeds you:")
            needs.show(reply["needs"], waiting.get("partial", ()), _STATUS_NEEDS)

    run.show(reply, for_people)


@command("list")
@click.option("--state", type=click.Choice(STATES), help="Only tasks in this state.")
@topic_option
@_label_filter
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV that is safe to open in a spreadsheet.")
@options.at_option
async def list_tasks(
    run: Invocation,
    state: str | None,
    topic: str | None,
    labels: tuple[str, ...],
    as_csv: bool,
    at: str | None,
) -> None:
    """List every task.

    \f
    With `--csv`, text that a spreadsheet would take for a formula gets an apostrophe, which `import`
    removes. In a file, text that is not ASCII gets a byte-order mark for Excel.
    """
    if as_csv and run.as_json:
        raise click.UsageError("Give --csv or --json, not both.")
    reply = await run.ask_all("status", state=state, topic=topic, labels=labels, at=at)

    def for_people() -> None:
        options.announce(reply)
        _print_tasks(reply, bool(topic or labels))

    run.show(reply, (lambda: output.csv(TASKS, _marked(reply["tasks"]))) if as_csv else for_people)


@command()
@click.argument("task_id", metavar="ID")
@options.at_option
async def show(run: Invocation, task_id: str, at: str | None) -> None:
    """Show one task whole, and why it is blocked."""
    reply = await run.ask_all("status", id=task_id, at=at)

    def for_people() -> None:
        options.announce(reply)
        task = dict(reply["task"])
        body, parent_body = task.pop("body", None), task.pop("parent_body", None)
        output.fields(task)
        if body:
            output.block(f"\n{body}")
        for name, rows in reply.items():
            if name == "not_landed":
                _print_not_landed(rows[0])
            elif name == "spend":
                spend.print_attempts(rows)
            elif name == "answers":
                _print_answers(rows)
            elif name == "goal":
                output.block(f"\n{rows}")
            elif isinstance(rows, list) and rows and isinstance(rows[0], dict):
                output.block(f"\n{name.capitalize()}:")
                others = {column for row in rows for column in row} - {*_REPORT_COLUMNS}
                output.table([*_REPORT_COLUMNS, *sorted(others)], rows)
        if parent_body:
            output.block(f"\nIts parent:\n{parent_body}")

    run.show(reply, for_people)


@command()
@click.argument("title")
@click.option("--id", help="Default: t1, t2 and so on.")
@click.option("--body", help="The details, or - to read them from standard input.")
@click.option("--topic", help="Default: its parent's, else general.")
@click.option(
    "--priority", type=click.IntRange(0, 4), help="0 (most urgent) to 4. Default: its parent's, else 2."
)
@click.option("--after", multiple=True, metavar="ID", help="A task that must be done first; may be repeated.")
@click.option("--parent", metavar="ID", help="The task that this is part of.")
@click.option("--assignee", metavar="AGENT", help="The only agent that may claim it.")
@click.option("--label", "labels", multiple=True, help="May be repeated. Default: its parent's.")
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


def _worded(effect: dict[str, Any]) -> str:
    names = [f"{one['id']} ({one['holder']})" if "holder" in one else one["id"] for one in effect["tasks"]]
    rest: int = effect["total"] - len(names)
    return f"{effect['text']} {', '.join(names)}".strip() + f" and {rest} more" * (rest > 0)


async def _change(run: Invocation, operation: str, *task_ids: str, **arguments: Any) -> None:
    async with run.reach() as board:
        # So that a mistyped id changes none of the others.
        for task_id in task_ids if len(task_ids) > 1 else ():
            await run.ask_on(board, "status", {"id": task_id})
        for task_id in dict.fromkeys(task_ids):
            effects = []
            if "state" in arguments and not run.as_json:
                asked = {"id": task_id, "state": arguments["state"]}
                effects = (await run.ask_on(board, "task_effects", asked))["effects"]
            reply = await run.ask_on(board, operation, {"id": task_id, **arguments})
            run.show(reply, f"{task_id} is {reply['state']}.")
            for effect in effects:
                output.warn(_worded(effect))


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
@click.option(
    "--clear", multiple=True, type=click.Choice([*_CLEARED]), help="Empty that field; may be repeated."
)
@click.option("--parent", metavar="ID", help="Moves it under that task.")
@click.option("--input", "inputs", multiple=True, help="Replaces its inputs; may be repeated.")
@click.option("--review/--no-review", default=None, help="Whether another agent must endorse it.")
@click.option("--max-attempts", type=int, help="More of them reopen a failed task.")
@click.option("--delay", "delay_s", type=Duration(), help="Not ready before then, such as 10m; 0 for now.")
@click.option("--topic", hidden=True)
@_note_option
@_if_state
async def edit(
    run: Invocation, task_id: str, clear: tuple[str, ...], if_state: str | None, **given: Any
) -> None:
    """Change a task. What is left out stays as it is.

    \f
    A task keeps its topic, which decides who may read its history.
    """
    given |= {name: input_files.given_text(given[name]) for name in ("body", "note")}
    given["paths"] = tuple(map(run.path, given["paths"]))
    changes = {name: value for name, value in given.items() if value not in (None, (), "")}
    if not (changes or clear):
        raise click.UsageError("Say what to change, such as --priority 0 or --clear body.")
    emptied = {name: _CLEARED[name] for name in clear}
    await _change(run, "edit_task", task_id, if_state=if_state, **emptied | changes)


@command()
@click.argument("task_id", metavar="ID")
@click.argument("note", metavar="TEXT")
@_if_state
async def answer(run: Invocation, task_id: str, note: str, if_state: str | None) -> None:
    """Answer a parked task, and reopen it. Every later holder is given the answer.

    TEXT may be - to read it from standard input.

    \f
    A failed task is reopened too. Any other keeps its state, and its holder is told by mail.
    """
    if not (text := input_files.given_text(note) or "").strip():
        raise click.UsageError("The answer is empty. To reopen the task without one, use `task reopen`.")
    await _change(run, "edit_task", task_id, note=text, if_state=if_state)


@command()
@_several
@click.option("--digest", help="What came of it, for the tasks that follow.")
@click.option("--without-landing", is_flag=True, help="You have merged its work yourself, or it needs none.")
@_if_state
async def done(run: Invocation, task_ids: tuple[str, ...], **arguments: Any) -> None:
    """Mark tasks as done that were done outside the board.

    \f
    They are taken in the order given, up to the first that is refused. A holder loses its claim.
    """
    await _change(run, "finish_task", *task_ids, **arguments)


@command()
@_several
@_if_state
async def cancel(run: Invocation, task_ids: tuple[str, ...], if_state: str | None) -> None:
    """Cancel tasks. Those that come after them stay blocked.

    \f
    They are taken in the order given, up to the first that is refused. `--json` prints a line for each.
    """
    await _change(run, "edit_task", *task_ids, state="cancelled", if_state=if_state)


@command()
@_several
@_note_option
@click.option("--delay", "delay_s", type=Duration(), help="Not ready before then, such as 10m.")
@_if_state
async def reopen(run: Invocation, task_ids: tuple[str, ...], note: str | None, **arguments: Any) -> None:
    """Put failed, cancelled, parked or done tasks back in the queue."""
    text = input_files.given_text(note)
    await _change(run, "edit_task", *task_ids, state="open", note=text, **arguments)


@command()
@click.argument("task_id", metavar="ID")
@click.option("--holder", metavar="AGENT", help="Refuse unless this agent still holds it.")
@click.option("--keep-assignee", is_flag=True, help="Leave it assigned to the agent that it is taken from.")
async def release(run: Invocation, task_id: str, **arguments: Any) -> None:
    """Take a task from its holder and put it back in the queue."""
    await _change(run, "take_back_task", task_id, **arguments)


task = click.Group(
    "task",
    [add, list_tasks, search.tasks, show, edit, answer, done, cancel, reopen, release],
    help="Add, list and steer tasks.",
)

COMMANDS = (status, task)
