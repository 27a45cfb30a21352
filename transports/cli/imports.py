"""`import`."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from tallyboard.board.importers import formats, ids, normalize, taskmaster
from tallyboard.board.importers.plan import Plan, Remark
from tallyboard.board.render.reply import row
from tallyboard.board.workspace import input_files
from tallyboard.board.workspace.locate import Place
from tallyboard.kernel import limits
from tallyboard.transports.cli import output
from tallyboard.transports.cli.invocation import Invocation, command

_STATES = ("open", "parked", "done", "cancelled")
_COUNTED = {state: state for state in _STATES} | {"waiting": "done but waiting for open tasks"}
_PREFIX_CHARS = 24
_PREVIEW_ROWS = 30


def _states(ctx: click.Context, param: click.Parameter, given: Sequence[str]) -> dict[str, str]:
    meant = {word: state for word, _, state in (one.rpartition("=") for one in given)}
    if not all(word and state in _STATES for word, state in meant.items()):
        raise click.BadParameter(f"Give the file's word, =, and one of {', '.join(_STATES)}: verified=done.")
    return meant


def _prefix(ctx: click.Context, param: click.Parameter, given: str) -> str:
    if not re.fullmatch(rf"[\w.:/-]{{0,{_PREFIX_CHARS}}}", given):
        raise click.BadParameter(f"Use up to {_PREFIX_CHARS} letters, digits and _ . : / -, such as web-.")
    return given


def _name(file: str, place: Place, tag: str | None) -> str:
    """The same from every folder and worktree of the project."""
    path = Path(os.path.realpath(file))
    name = path.relative_to(place.root).as_posix() if path.is_relative_to(place.root) else path.name
    name = ("stdin" if file == "-" else name) + ("" if tag in (None, taskmaster.DEFAULT_TAG) else f"#{tag}")
    return ids.one_line(name.encode(errors="replace").decode())[-limits.REFERENCE_CHARS :] or "plan"


def _notes(plan: Plan, reply: dict[str, Any]) -> list[dict[str, Any]]:
    """The file's and the board's, in the file's order, each under the id that its task has on the board."""
    id_at = {item.where: name for item, name in zip(plan.items, reply["ids"], strict=True)}
    notes = plan.notes + [
        Remark(note["kind"], note["message"], plan.items[note["task"]].where if "task" in note else "")
        for note in reply["notes"]
    ]
    notes.sort(key=lambda note: [int(number) for number in re.findall("[0-9]+", note.where)])
    return [
        row(where=note.where, id=id_at.get(note.where, note.id), kind=note.kind, message=note.message)
        for note in notes
    ]


def _print(report: dict[str, Any], tasks: list[dict[str, Any]]) -> None:
    if report["dry_run"] and tasks:
        output.table(("id", "state", "priority", "parent", "after", "labels", "title"), tasks[:_PREVIEW_ROWS])
        output.line(f"and {len(tasks) - _PREVIEW_ROWS} more" if tasks[_PREVIEW_ROWS:] else "")
    for note in report["notes"]:
        about = f"{note['id']} ({note['where']})" if "id" in note else note.get("where")
        output.line(f"{about}: {note['message']}" if about else note["message"])
    added, existing = report["added"], report["existing"]
    counts = report["states"]
    states = ", ".join(f"{counts[state]} {words}" for state, words in _COUNTED.items() if state in counts)
    parts = [f"{'Would add' if report['dry_run'] else 'Added'} {added} task{'s' * (added != 1)}"]
    parts[0] += f" ({states})" if states else ""
    parts += [f"{existing} already on the board"] if existing else []
    parts += [f"{left_out} left out"] if (left_out := report["skipped"] - existing) else []
    output.line("; ".join(parts) + ".")


@command("import")
@click.argument("file")
@click.option("--dry-run", is_flag=True, help="Show what would be added, and write nothing.")
@click.option("--tag", help="Which list of a tagged Task Master file. Default: master.")
@click.option("--topic", help="For tasks that name none. Default: general.")
@click.option("--prefix", default="", callback=_prefix, help="Put this before every id.")
@click.option(
    "--state",
    "states",
    multiple=True,
    metavar="WORD=STATE",
    callback=_states,
    help="What one of the file's states means: open, parked, done or cancelled; may be repeated.",
)
@click.option("--format", "kind", type=click.Choice(formats.FORMATS), help="Default: by its name or content.")
@click.option("--cancel", is_flag=True, help="Cancel the tasks of FILE's unfinished import instead.")
async def import_plan(
    run: Invocation,
    file: str,
    dry_run: bool,
    tag: str | None,
    topic: str | None,
    prefix: str,
    states: dict[str, str],
    kind: str | None,
    cancel: bool,
) -> None:
    """Add the tasks of a plan, and say what had to be changed or left out.

    FILE is a Markdown checklist; JSON, YAML or CSV; Beads' issues.jsonl; Task Master's tasks.json;
    or - for standard input. Tasks that the board has already are skipped, so importing
    again finishes an import that stopped part way.
    """
    if cancel:
        if dry_run:
            raise click.UsageError("--cancel has no dry run. `tallyboard status` counts the tasks.")
        reply = await run.ask("cancel_import", plan=_name(file, run.place, tag))
        run.show(reply, f"Cancelled the import and its {reply['cancelled']} task(s).")
        return
    with input_files.reading(file) as source:
        plan = formats.read(source.read(formats.FILE_BYTES + 1), file, kind, tag)
    tasks = normalize.mend(plan, run.place, states, prefix)
    name = _name(file, run.place, plan.tag)
    reply = await run.ask("import_tasks", plan=name, tasks=tasks, topic=topic, dry_run=dry_run)
    report = reply | {
        "skipped": reply["skipped"] + plan.left_out,
        "ids": [*filter(None, reply["ids"])],
        "notes": _notes(plan, reply),
        "format": plan.format,
        "dry_run": dry_run,
    }
    shown = [task | {"id": name} for task, name in zip(tasks, reply["ids"], strict=True) if name]
    run.show(report, lambda: _print(report, shown))


COMMANDS = (import_plan,)
