"""What an import says about the things that it found."""

from collections.abc import Iterator, Sequence

from tallyboard.board.operations.tasks.replies import ImportWarning
from tallyboard.kernel import Context, event_text, listing, quote
from tallyboard.policies.tasks.imports.matching import Request
from tallyboard.policies.tasks.imports.surveying import Imported
from tallyboard.projections import agents
from tallyboard.projections.tasks import queries

_FIELDS_NAMED = 20
_DOUBLED = (
    "This is taken for a new plan, though many of its titles are on the board already: {}. "
    "If it is the same plan, `tallyboard task cancel` drops the tasks that you do not want twice."
)
_ABSENT = "No longer in the file, and left on the board: {}. `tallyboard task cancel` drops a task."
_ABOUT_TASKS = {
    "parked": "Parked: it depends on {}, which the import could not find.",
    "parked_above": "Parked: it is part of {}, which depends on a task that was not found.",
    "missing": "Its dependency on {} is left out: neither the file nor the board has that task.",
    "orphan": "It has no parent: neither the file nor the board has {}.",
    "cancelled": "It is done, so its dependency on the cancelled {} is left out.",
    "waiting": "It is done in the plan, but waits for a task or a gate. It stays blocked until then.",
    "renamed": "Renamed, since another task has the id {}.",
    "renumbered": "It has another number in the file, and is known by its title.",
}
_ABOUT_FIELDS = {
    "changed": "The file differs in {}. Only --update brings that to the board.",
    "conflict": "Left alone, since the board has changed it too: {}.",
    "unknown": "Left alone, since the board has not noted what it exported to this file: {}.",
    "fixed": "Left alone, since it cannot change once a task is added: {}.",
    "busy_claimed": "Left alone, since an agent holds it: {}.",
    "busy_review": "Left alone, since it is in review: {}.",
    "busy_landing": "Left alone, since its work has yet to land: {}.",
    "busy_failed": "Left alone, since it has failed on the board: {}.",
}


def notes(
    ctx: Context, request: Request, imported: Imported, positions: Sequence[int]
) -> Iterator[ImportWarning]:
    if prefix := imported["prefix"]:
        yield {"kind": "id", "message": f"Another plan has these ids, so each begins with {prefix}"}
    if shared := imported.get("shared_with"):
        others = (event_text(ctx.view, queries.get(ctx.view, name).added_seq, "plan") for name in shared)
        message = f"Tasks that match those of {listing(map(quote, others))} are taken for the same."
        yield {"kind": "same_plan", "message": f"{message} If they are not, import with --prefix."}
    if imported.get("resumed"):
        yield {"kind": "resumed", "message": "This finishes an import that had stopped part way."}
    for position, kind, names in imported["findings"]:
        yield {"task": positions[position], "kind": _kind(kind), "message": _message(request, kind, names)}
    for kind, message, (names, count) in (
        ("doubled", _DOUBLED, imported.get("doubled", ([], 0))),
        ("absent", _ABSENT, imported.get("absent", ([], 0))),
    ):
        if count:
            more = f" and {count - len(names)} more" if count > len(names) else ""
            yield {"kind": kind, "message": message.format(", ".join(names) + more)}
    yield from _strangers(ctx, request, imported)


def _kind(finding: str) -> str:
    return "busy" if finding.startswith("busy") else "missing" if finding.startswith("parked") else finding


def _message(request: Request, kind: str, names: list[str]) -> str:
    if kind in _ABOUT_TASKS:
        return _ABOUT_TASKS[kind].format(listing(map(quote, names)))
    if kind == "updated":
        return f"{'Would change' if request.dry_run else 'Changed'}: {'; '.join(names)}."
    hint = " If it is another task, import with --prefix." if kind == "changed" and "title" in names else ""
    return _ABOUT_FIELDS[kind].format(listing(names, _FIELDS_NAMED)) + hint


def _strangers(ctx: Context, request: Request, imported: Imported) -> Iterator[ImportWarning]:
    """In another tool's file an assignee is mostly a person, who would keep every agent off the task."""
    names = {one.task.assignee for one in request.tasks if one.task.assignee and one.state == "open"}
    unknown = sorted(name for name in names if agents.owner(ctx.view, name) is None)
    assigns = any(kind == "updated" and "assignee" in "".join(what) for _, kind, what in imported["findings"])
    if unknown and (imported["states"].get("open") or assigns):
        message = f"Only its assignee can claim a task, and these have not joined: {listing(unknown)}."
        yield {"kind": "field", "message": f"{message} edit_task with assignee * opens a task to anyone."}
