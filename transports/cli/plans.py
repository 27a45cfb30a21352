"""`plan export`."""

import json
import sys
from pathlib import Path
from typing import Any

import click

from tallyboard.board.importers import exported, formats
from tallyboard.board.user_state import files
from tallyboard.board.workspace import input_files
from tallyboard.kernel import Refusal, limits, listing
from tallyboard.policies.tasks.imports import graph
from tallyboard.transports.cli import output
from tallyboard.transports.cli.imports import has_news, plan_name
from tallyboard.transports.cli.invocation import Invocation, command

_WRITERS = {"yaml": exported.as_yaml, "markdown": exported.as_checklist}


async def _records(run: Invocation, topic: str | None) -> tuple[list[dict[str, Any]], int]:
    """With the position at which the export began."""
    arguments = {"topic": topic, "budget_tokens": limits.BUDGET_MAX_TOKENS}
    async with run.open() as board:
        pages = [await run.ask_on(board, "export_plan", arguments)]
        while "next_page" in pages[-1]:
            pages.append(await run.ask_on(board, "export_plan", arguments | {"page": pages[-1]["next_page"]}))
    lines = "".join(page.get("lines", "") for page in pages).split("\n")[:-1]
    return sorted(map(json.loads, lines), key=lambda record: record["position"]), pages[0]["seq"]


async def _refuse_to_replace(run: Invocation, path: Path) -> None:
    """Nothing may be lost that only the file has."""
    text = input_files.text(path.read_bytes()).strip() if path.is_file() else ""
    if not path.exists() or (path.is_file() and not text):
        return
    if not (exported.is_yaml(text) or exported.is_checklist(text)):
        raise Refusal("conflict", f"{path} is not an exported plan. Name another file, or remove it.")
    try:
        is_edited = await has_news(run, str(path), "yaml" if exported.is_yaml(text) else "markdown")
    except Refusal as refusal:
        # Whoever cannot import at all must still be able to export.
        if refusal.code == "forbidden":
            return
        cause = f"{path} may have changes that the board lacks, and was left as it is: {refusal.cause}"
        raise Refusal(refusal.code, cause, remedy="To export all the same, remove the file.") from None
    if is_edited:
        remedy = f"Bring them with `tallyboard import --update {path}`, or remove the file to drop them."
        raise Refusal("conflict", f"{path} has changes that the board lacks. {remedy}")


@command()
@click.argument("file", required=False, type=click.Path(dir_okay=False, allow_dash=True))
@click.option("--format", "kind", type=click.Choice([*_WRITERS]), help="Default: by FILE's name, else yaml.")
@click.option("--topic", help="Only the tasks of these topics.")
async def export(run: Invocation, file: str | None, kind: str | None, topic: str | None) -> None:
    """Write the tasks as a plan that can be edited, kept in git and imported.

    With no FILE it goes to standard output. The board notes what FILE or `> FILE` has in it, so that
    `tallyboard import --update FILE` can tell your edits from its own.

    \f
    A task has the fields of `add_tasks` and `state`, less those that have their usual values. A claimed or
    failed task is open. Tasks stand in the order that they were added, after their parents and prerequisites.
    Without `max_attempts` a task has 3, whatever the board's setting. A checklist has the other fields in a
    comment on each line. FILE is replaced only if it is empty, or an export with no changes that the board
    lacks. `--json` gives `tasks`.
    """
    path = None if file in (None, "-") else Path(str(file))
    target = path or _redirected_to()
    by_name = _syntax(target) if target else None
    kind = kind or (by_name if by_name in _WRITERS else "yaml")
    if path:
        if by_name not in (None, kind):
            raise click.UsageError(
                f"`import` would read {path} as {by_name}, and this writes {kind}. "
                "End the name in .yaml, or in .md for Markdown."
            )
        if not path.resolve().parent.is_dir():
            raise Refusal("not_found", f"There is no folder {path.parent}. Make it first.")
        await _refuse_to_replace(run, path)
    records, seq = await _records(run, topic)
    by_id = {record["task"]["id"]: record["task"] for record in records}
    # A large import adds them in this order, which is how it comes out the same elsewhere.
    tasks = [*graph.prerequisites_first(by_id, lambda task: (task.get("parent"), *task.get("after", ())))]
    text = _WRITERS[kind](tasks)
    if partial := [record["task"]["id"] for record in records if record.get("hidden_links")]:
        output.warn(f"Links of {listing(partial)} lead outside your topics, and are left out.")
    if path:
        with files.atomic_write(path.resolve(), mode=0o666) as out:
            out.write(text.encode())
    else:
        run.show({"tasks": tasks}, lambda: _write(text))
    if target:
        await _note(run, target, seq, topic)
    if path:
        run.show({"tasks": tasks}, f"Wrote {len(tasks)} task{'s' * (len(tasks) != 1)} to {path}.")


def _syntax(path: Path) -> str | None:
    return formats.SUFFIXES.get(path.suffix.lower())


def _redirected_to() -> Path | None:
    """The plan's file that the shell has opened for `>`."""
    import psutil

    paths = (Path(file.path) for file in psutil.Process().open_files() if file.fd == 1)
    return next((path for path in paths if _syntax(path) in _WRITERS), None)


async def _note(run: Invocation, path: Path, seq: int, topic: str | None) -> None:
    try:
        await run.ask("note_export", plan=plan_name(str(path), run.place, None), seq=seq, topic=topic)
    except Refusal as refusal:
        # Whoever may only read cannot import either.
        if refusal.code != "forbidden":
            raise


def _write(text: str) -> None:
    """As UTF-8, whatever the terminal's encoding."""
    sys.stdout.flush()
    sys.stdout.buffer.write(text.encode())


COMMANDS = (click.Group("plan", [export], help="Write the tasks as a plan for git."),)
