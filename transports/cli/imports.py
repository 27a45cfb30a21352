"""`import`."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from tallyboard.board.importers import backlog, beads, formats, ids, normalize, taskmaster
from tallyboard.board.importers.plan import Plan, Remark
from tallyboard.board.render.reply import row
from tallyboard.board.workspace import input_files
from tallyboard.board.workspace.locate import Place
from tallyboard.kernel import Refusal, limits
from tallyboard.policies.tasks.imports.matching import STDIN
from tallyboard.transports.cli import output
from tallyboard.transports.cli.invocation import Invocation, command

_STATES = ("open", "parked", "done", "cancelled")
_COUNTED = {state: state for state in _STATES} | {"waiting": "done but waiting for open tasks"}
_EDITS = ("updated", "conflict", "busy", "fixed")
_PREFIX_CHARS = 24
_PREVIEW_ROWS = 30
# More tasks than this with one note share a line.
_ALIKE_NOTES = 3


def _states(ctx: click.Context, param: click.Parameter, given: Sequence[str]) -> dict[str, str]:
    meant = {word: state for word, _, state in (one.rpartition("=") for one in given)}
    if not all(word and state in _STATES for word, state in meant.items()):
        raise click.BadParameter(f"Give the file's word, =, and one of {', '.join(_STATES)}: verified=done.")
    return meant


def _prefix(ctx: click.Context, param: click.Parameter, given: str) -> str:
    if not re.fullmatch(rf"[\w.:/-]{{0,{_PREFIX_CHARS}}}", given):
        raise click.BadParameter(f"Use up to {_PREFIX_CHARS} letters, digits and _ . : / -, such as web-.")
    return given


def plan_name(file: str, place: Place, tag: str | None) -> str:
    """The same from every folder and worktree of the project."""
    path = Path(os.path.realpath(file))
    path = backlog.root(path) if path.is_dir() else path
    if path.is_relative_to(place.root):
        name = path.relative_to(place.root).as_posix()
    else:
        # Many plans have one file name.
        name = f"~/{path.relative_to(Path.home())}" if path.is_relative_to(Path.home()) else str(path)
    name = (STDIN if file == "-" else name) + ("" if tag in (None, taskmaster.DEFAULT_TAG) else f"#{tag}")
    return ids.one_line(name.encode(errors="replace").decode())[-limits.REFERENCE_CHARS :] or "plan"


def _notes(plan: Plan, reply: dict[str, Any]) -> list[dict[str, Any]]:
    """The file's and the board's, in the file's order, each under the id that its task has on the board."""
    id_at = {item.where: name for item, name in zip(plan.items, reply["ids"], strict=True)}
    notes = plan.remarks + [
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
    alike: dict[str, list[str]] = {}
    for note in (note for note in report["notes"] if "id" in note):
        alike.setdefault(note["message"], []).append(note["id"])
    for note in report["notes"]:
        about = f"{note['id']} ({note['where']})" if "id" in note else note.get("where")
        if "id" in note and len(names := alike[note["message"]]) > _ALIKE_NOTES:
            if note["id"] != names[0]:
                continue
            about = ", ".join(names)
        output.line(f"{about}: {note['message']}" if about else note["message"])
    added, updated, links = report["added"], report["updated"], report["links"]
    counts = report["states"]
    states = ", ".join(f"{counts[state]} {words}" for state, words in _COUNTED.items() if state in counts)
    parts = [f"{'Would add' if report['dry_run'] else 'Added'} {added} task{'s' * (added != 1)}"]
    parts[0] += (
        f" ({states}), with {links} link{'s' * (links != 1)}; {report['ready']} ready" if added else ""
    )
    parts += [f"{'would change' if report['dry_run'] else 'changed'} {updated}"] if updated else []
    parts += [f"{same} already on the board"] if (same := report["existing"] - updated) else []
    parts += [f"{left_out} left out"] if (left_out := report["skipped"] - report["existing"]) else []
    output.line(f"Read as {report['format']}. {'; '.join(parts)}.")


def _read(file: str, kind: str | None, tag: str | None) -> Plan:
    path = Path(os.path.abspath(file))
    if file != "-" and path.is_dir():
        return formats.read_folder(backlog.root(path), kind, tag)
    if path.parent.name == ".beads" and not path.exists():
        raise Refusal("not_found", f"There is no {file}. {beads.FRESH}")
    with input_files.reading(file) as source:
        return formats.read(
            source.read(formats.FILE_BYTES + 1), file if file == "-" else str(path), kind, tag
        )


async def _send(run: Invocation, file: str, plan: Plan, **arguments: Any) -> dict[str, Any]:
    source = plan.source and ids.one_line(plan.source.encode(errors="replace").decode())[: limits.NAME_CHARS]
    about = {
        "plan": plan_name(file, run.place, plan.tag),
        "source": source or None,
        "exported": plan.is_export,
    }
    return await run.ask("import_tasks", **about, **arguments)


async def has_news(run: Invocation, file: str, kind: str) -> bool:
    """Whether the file has a task or an edit that the board lacks, even one that `--update` would leave."""
    plan = _read(file, kind, None)
    reply = await _send(run, file, plan, tasks=normalize.to_tasks(plan, run.place), dry_run=True, update=True)
    return bool(reply["added"]) or any(note["kind"] in _EDITS for note in reply["notes"])


def _with_ids(task: dict[str, Any], on_board: dict[str, str]) -> dict[str, Any]:
    return (
        task
        | {field: on_board.get(task[field], task[field]) for field in ("id", "parent") if field in task}
        | {"after": [on_board.get(name, name) for name in task.get("after", ())]}
    )


@command("import")
@click.argument("file")
@click.option("--dry-run", is_flag=True, help="Show what would be added or changed, and write nothing.")
@click.option("--update", is_flag=True, help="Also bring the file's changes and ticks to tasks on the board.")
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
@click.option(
    "--format", "kind", type=click.Choice(formats.FORMATS), help="Default: by its name, place or content."
)
@click.option("--cancel", is_flag=True, help="Cancel the tasks of FILE's unfinished import instead.")
async def import_plan(
    run: Invocation,
    file: str,
    dry_run: bool,
    update: bool,
    tag: str | None,
    topic: str | None,
    prefix: str,
    states: dict[str, str],
    kind: str | None,
    cancel: bool,
) -> None:
    """Add the tasks of a plan, and say what had to be changed or left out.

    FILE is a Markdown checklist; JSON, YAML or CSV; a plan of Spec Kit, Kiro, Task Master or Ralph;
    an export of Beads, Jira, Linear or GitHub; Backlog.md's folder; or - for standard input. Tasks that
    the board has already are skipped, so importing again finishes an import that stopped part way.

    \f
    If the file is not Unicode, the import guesses its encoding and says which it took. A file may have
    two million lines and about four million values. Deleted and repeated records count towards its 50,000
    tasks. `--json` gives the counts `added` and `skipped`, `states`, `existing`, `updated`,
    `links` and `ready` (of the added tasks), `format`, `ids`, and
    `notes`, each with `kind`, `message` and mostly `where` and `id`. Done tasks that still wait for others
    are counted as `waiting`.

    In Markdown, a box may also follow `*`, `+` or `1.`, and a title in `~~` is cancelled. Headings and
    items with no box are named in the bodies of the tasks under them. Items in code blocks and HTML
    comments are not tasks.

    A task's text may say `depends on`, `blocked by`, `requires`, `after`, `Dependencies:` or `Blocks:`, with
    ids or ranges such as `T004-T007`. Ranges and order may come to 1,000,000 links. `--format markdown`
    reads any checklist as a plain one. `json`, `yaml` and `csv` name only the syntax.

    From Spec Kit, a tag such as `[US1]` is a label, and a heading that begins with an id is a task. A box
    with no id is part of the task above it, or is left out if no box under its heading has one. The section
    on dependencies may say `T008 blocks T009`, and which stories wait for which. What is stated goes before
    the order. From Kiro, only its parent waits for an optional task, which is cancelled if that is done.

    From Ralph, stories that state `dependsOn` have only those links. From Jira, links of the types Blocks,
    Depends and Gantt End to Start count, and the resolution or category settles an unknown status. From
    Linear, an issue in triage, or archived unfinished, is parked. From GitHub, `Depends on #7` or a list
    under `Blocked by` counts too, and an issue closed as not planned is cancelled. Backlog.md's
    `archive` is not read.

    With `--update`, a plan is known by its path, or by its tracker, repository or Ralph's branch. A tick is
    not brought to work that the board has sent back or reopened, nor new `paths` to a claimed task. Erased
    text does not come back. A file that is new to a task takes nothing away from it by leaving a field out.

    In JSON, YAML and CSV, the list may be under `tasks`. Case, spaces and underscores in names do not
    matter. Other names include:

    - `id`: `key`, `number`.
    - `title`: `summary`, `name`, `task`, `subject`.
    - `body`: `description`. `details`, `design`, `acceptance criteria`, `steps`, `test strategy`, `notes`
      and `comments` are added to it.
    - `state`: `status`, or `done` or `passes` as true or false.
    - `labels`: `tags`.
    - `after`: `dependencies`, `depends on`, `blocked by`.
    - `blocks` names the tasks that come after this one.
    - `parent`: `epic`, or nesting under `subtasks` or `children`.

    Except in an exported plan, a task with no labels has its parent's.
    `priority` takes 0 to 4, `P0` to `P4`, or `critical`, `high`, `medium`, `low` and `lowest`. In a cell,
    commas, semicolons or bars separate a list. Values stay text: `4.10` is not `4.1`, and YAML's `no` is
    not false. YAML's tags build no objects, and its aliases may expand to 16 MiB.

    From Beads, `conditional-blocks` becomes `after` and parks the task, since the board cannot start one on
    another's failure. `related` and `discovered-from` are named in the body, and `defer_until` becomes a
    delay. Pinned, ephemeral and template issues are parked, and a `tombstone` is left out. Of several lines
    for one id, the one updated last counts. An open gate, message, merge request, agent, role or rig that
    blocks an issue becomes a gate named by its id. A molecule is done once its steps are.

    From Task Master, and in any list with `subtasks`, a sub-task inherits its task's priority, and its
    dependency `2` is its sibling if there is one, else task 2. Without `master`, the only tag with tasks is
    used.

    The import makes these fixes:

    - It drops a missing parent, a done task's dependency on a cancelled one, and a dependency on
      the task's own parent or child. From a cycle it drops one dependency, usually on a later task.
    - A second use of an id becomes `4.2~2`, and links lead to the first. An exact repeat is left out.
    - A task with no title takes the first line of its text, or is left out.
    - A title over 500 characters, over 32 labels, or a field that the board refuses is kept in the body. A
      body over 1 MiB is cut.
    - With the policy `secrets` on, a body with a credential is left out, as is a task with one in its title
      or labels.
    - A broken line of JSON Lines, or a row with too many cells, is left out.

    Links, labels and long bodies make batches smaller than 400 tasks. Equally urgent tasks are claimed in
    the file's order, except that a large plan moves a task up to the first one that needs it. The journal
    shows a done task as claimed and released in one commit, which neither `report` nor the
    timeline counts as work.
    """
    if cancel:
        if dry_run:
            raise click.UsageError("--cancel has no dry run. `tallyboard status` counts the tasks.")
        reply = await run.ask("cancel_import", plan=plan_name(file, run.place, tag))
        run.show(reply, f"Cancelled the import and its {reply['cancelled']} task(s).")
        return
    plan = _read(file, kind, tag)
    tasks = normalize.to_tasks(plan, run.place, states, prefix)
    reply = await _send(run, file, plan, tasks=tasks, topic=topic, dry_run=dry_run, update=update)
    report: dict[str, Any] = reply | {
        "skipped": reply["skipped"] + plan.left_out,
        "ids": [*filter(None, reply["ids"])],
        "notes": _notes(plan, reply),
        "format": plan.format,
        "dry_run": dry_run,
    }
    on_board = {task["id"]: name for task, name in zip(tasks, reply["ids"], strict=True) if name}
    shown = [_with_ids(tasks[position], on_board) for position in report.pop("new", ())]
    run.show(report, lambda: _print(report, shown))


COMMANDS = (import_plan,)
