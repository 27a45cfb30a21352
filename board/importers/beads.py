"""Beads' issues.jsonl: an issue on each line, with typed links to others."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import Any

from tallyboard.board.importers import records, vocabulary
from tallyboard.board.importers.plan import Item, Plan
from tallyboard.kernel.refusal import quote

# The links that keep an issue out of `bd ready`, and how the board's own link differs.
_BLOCKING = {
    "blocks": None,
    "waits-for": "In Beads it waits for that issue's children",
    "conditional-blocks": "In Beads it runs only if that issue fails",
}
_NOT_WORK = ("is_template", "ephemeral", "pinned")
# A Beads assignee is mostly a person, and as the board's assignee would keep every agent off the task.
_IN_BODY = {"issue_type": "Type", "assignee": "Assignee", "external_ref": "Reference", "due_at": "Due"}
_OWN = {"dependencies", "comments", "defer_until", "_type", *_NOT_WORK, *_IN_BODY}


def recognises(found: Iterable[Any]) -> bool:
    return any(
        "issue_type" in record or any("depends_on_id" in link for link in _objects(record, "dependencies"))
        for record in found
        if isinstance(record, dict)
    )


def read(plan: Plan, found: Sequence[tuple[str, Any]]) -> None:
    plan.format, reader = "beads", records.Reader(plan)
    for where, issue in _latest(plan, found):
        if item := reader.add(where, {name: value for name, value in issue.items() if name not in _OWN}):
            _complete(plan, item, issue)
    reader.finish()


def _objects(issue: dict[str, Any], name: str) -> list[dict[str, Any]]:
    given = issue.get(name)
    return [one for one in given if isinstance(one, dict)] if isinstance(given, list) else []


def _time(issue: dict[str, Any], name: str) -> datetime:
    try:
        at = datetime.fromisoformat(records.text(issue.get(name)))
    except ValueError:
        at = datetime.min
    return at if at.tzinfo else at.replace(tzinfo=UTC)


def _latest(plan: Plan, found: Sequence[tuple[str, Any]]) -> Iterable[tuple[str, dict[str, Any]]]:
    """A merge of two branches leaves several lines for one issue."""
    kept: dict[str, tuple[str, dict[str, Any]]] = {}
    for where, issue in found:
        if not isinstance(issue, dict) or issue.get("_type", "issue") != "issue":
            plan.leave_out("unreadable", Item(where), "it is not an issue")
            continue
        name = records.text(issue.get("id")).strip() or where
        if name in kept:
            old, kept[name] = sorted(
                (kept[name], (where, issue)), key=lambda one: _time(one[1], "updated_at")
            )
            plan.leave_out("repeated", Item(old[0], id=name), f"{kept[name][0]} has a later state of it")
        else:
            kept[name] = where, issue
    return kept.values()


def _complete(plan: Plan, item: Item, issue: dict[str, Any]) -> None:
    if vocabulary.folded(item.status) in vocabulary.DELETED:
        return
    links = issue.get("dependencies") or []
    for link in links if isinstance(links, list) else [links]:
        _link(plan, item, link if isinstance(link, dict) else {"depends_on_id": link})
    for name, heading in _IN_BODY.items():
        if vocabulary.folded(value := records.text(issue.get(name))) != "task":
            item.append(heading, value)
    for comment in _objects(issue, "comments"):
        author = records.text(comment.get("author"))
        item.append(f"Comment by {author}" if author else "Comment", records.text(comment.get("text")))
    if _is_finished(item):
        return
    if flag := next((name for name in _NOT_WORK if vocabulary.truth(records.text(issue.get(name)))), None):
        item.status = "parked"
        plan.remark("state", item, f"It is marked {flag}, which is not ordinary work, so it is parked.")
    elif (left_s := (_time(issue, "defer_until") - datetime.now(UTC)).total_seconds()) > 0:
        item.extras["delay_s"] = round(left_s)
        item.status = "parked" if item.status == "parked" else "open"


def _is_finished(item: Item) -> bool:
    return vocabulary.STATUSES.get(vocabulary.folded(item.status)) in ("done", "cancelled")


def _link(plan: Plan, item: Item, link: dict[str, Any]) -> None:
    # `bd show --json` gives the other issue whole, with the link's type beside it.
    other = records.text(link.get("depends_on_id") or link.get("id")).strip()
    kind = records.text(link.get("type") or link.get("dependency_type")).strip().lower() or "blocks"
    if not other:
        plan.remark("missing", item, "A link that names no issue is left out.")
    elif kind == "parent-child" and item.parent in (None, other):
        item.parent = other
    elif kind in _BLOCKING:
        item.after.append(other)
        if difference := _BLOCKING[kind]:
            plan.remark("link", item, f"{difference}. Here it comes after {quote(other)}.")
        if kind == "conditional-blocks" and not _is_finished(item):
            item.status = "parked"
    else:
        item.append(f"Link ({kind})", other)
        why = "A task has one parent" if kind == "parent-child" else "It does not block"
        plan.remark(
            "link", item, f"{why}, so its {quote(kind)} link to {quote(other)} is only named in the body."
        )
