"""Beads' issues.jsonl: an issue on each line, with typed links to others."""

import re
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import Any

from tallyboard.board.importers import records, vocabulary
from tallyboard.board.importers.plan import Item, Plan
from tallyboard.kernel.refusal import listing, quote

# The links that keep an issue out of `bd ready`, and how the board's own link differs.
_BLOCKING = {
    "blocks": None,
    "waits-for": "In Beads it waits for that issue's children",
    "conditional-blocks": "In Beads it runs only if that issue fails",
}
# The types that `bd ready` leaves out.
_OTHER_TYPES = ("gate", "merge-request", "molecule", "message", "agent", "role", "rig")
FRESH = (
    "Since 1.0.5 Beads keeps issues.jsonl fresh only if told to. `bd export | tallyboard import -` is fresh."
)
_NOT_WORK = ("is_template", "ephemeral", "pinned")
# A Beads assignee is mostly a person, and as the board's assignee would keep every agent off the task.
_IN_BODY = {"issue_type": "Type", "assignee": "Assignee", "external_ref": "Reference", "due_at": "Due"}
_OWN = {"dependencies", "comments", "defer_until", "_type", "await_type", "await_id", *_NOT_WORK, *_IN_BODY}


def recognises(found: Iterable[Any]) -> bool:
    return any(
        "issue_type" in record
        or any("depends_on_id" in link for link in records.objects(record, "dependencies"))
        for record in found
        if isinstance(record, dict)
    )


def read(plan: Plan, found: Sequence[tuple[str, Any]]) -> None:
    plan.format = plan.source = "beads"
    reader, issues = records.Reader(plan), {}
    for where, issue in _latest(plan, found):
        if item := reader.add(where, {name: value for name, value in issue.items() if name not in _OWN}):
            issues[item] = issue
            _complete(plan, item, issue)
    reader.finish()
    _keep_only_work(plan, issues)


def _keep_only_work(plan: Plan, issues: dict[Item, dict[str, Any]]) -> None:
    """What is no work but blocks some, such as a gate, becomes a gate of that name until it is closed."""
    parents, others = {item.parent for item in plan.items}, {}
    for item, issue in issues.items():
        kind = records.text(issue.get("issue_type")).lower()
        if vocabulary.folded(item.status) in vocabulary.DELETED:
            others[item.id] = item
        elif kind == "molecule" and item.id in parents:
            # Done in the plan, a task is nobody's work, and finishes once its parts have.
            item.meaning = "" if vocabulary.is_finished(item.status) or item.status == "parked" else "done"
        elif kind in _OTHER_TYPES:
            others[item.id] = item
    gone = {item for item in plan.items if item.id in others}
    plan.items = [item for item in plan.items if item not in gone]
    held: dict[Item, list[str]] = {}
    for item in plan.items:
        gates = _gates(plan, item, others, gone)
        for gate in gates:
            held.setdefault(gate, []).append(str(item.id))
        if gates:
            item.extras["gates"] = [*map(_gate_name, gates)]
    for item in (item for item in issues if item in gone):
        why = f"an issue of type {quote(records.text(issues[item].get('issue_type')))} is not work"
        if item in held:
            awaits = " ".join(records.text(issues[item].get(name)) for name in ("await_type", "await_id"))
            why += f". {listing(held[item])} wait(s) for {quote(item.title)}"
            why += f" ({awaits.strip()})" if awaits.strip() else ""
            why += f", until `tallyboard gate open {_gate_name(item)}`"
        plan.leave_out("gate" if item in held else "not_work", item, why)


def _gates(plan: Plan, item: Item, others: dict[str | None, Item], gone: set[Item]) -> list[Item]:
    """Takes its links to what is not work away. It inherits what an open one of those waits for."""
    above = others.get(item.parent) if isinstance(item.parent, str) else None
    links, item.after = [*item.after, *(above.after if above else ())], []
    gates: dict[Item, None] = {}
    item.parent = None if above else item.parent
    for link in links:
        other = others.get(link) if isinstance(link, str) else None
        if other is None:
            item.after.append(link)
        elif other not in gone:
            plan.remark("link", item, f"Its dependency on the deleted {quote(other.id)} is left out.")
        elif other not in gates and not vocabulary.is_finished(other.status):
            gates[other] = None
            links += other.after
            plan.count_links(len(other.after))
    return [] if vocabulary.is_finished(item.status) else [*gates]


def _gate_name(item: Item) -> str:
    return re.sub(r"[^\w.:/-]+", "-", item.id or "").strip("-.:/") or "gate"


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
    for comment in records.objects(issue, "comments"):
        author = records.text(comment.get("author"))
        item.append(f"Comment by {author}" if author else "Comment", records.text(comment.get("text")))
    if vocabulary.is_finished(item.status):
        return
    if flag := next((name for name in _NOT_WORK if vocabulary.truth(records.text(issue.get(name)))), None):
        plan.park(item, f"Beads has it marked {flag}, which is not ordinary work.")
    elif (left_s := (_time(issue, "defer_until") - datetime.now(UTC)).total_seconds()) > 0:
        item.extras["delay_s"] = round(left_s)
        item.status = "parked" if item.status == "parked" else "open"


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
        if kind == "conditional-blocks" and not vocabulary.is_finished(item.status):
            item.status, item.reason = "parked", f"In Beads it runs only if {quote(other)} fails."
    else:
        item.append(f"Link ({kind})", other)
        why = "A task has one parent" if kind == "parent-child" else "It does not block"
        plan.remark(
            "link", item, f"{why}, so its {quote(kind)} link to {quote(other)} is only named in the body."
        )
