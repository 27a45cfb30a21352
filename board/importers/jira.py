"""Jira's CSV export: links have a column for each type and direction, and parents go by a numeric id."""

import re
from collections.abc import Collection, Sequence
from typing import Any

from tallyboard.board.importers import records, vocabulary
from tallyboard.board.importers.plan import Item, Plan, Remark
from tallyboard.kernel.refusal import quote

_LINK = re.compile(r"\s*(inward|outward)[ _]issue[ _]link[ _]*[(（](.*)[)）]\s*", re.I)
# For each type of link that orders work, the direction in which the row's own issue is the one that waits.
_WAITS = dict.fromkeys(("blocks", "blocker", "ganttendtostart"), "inward")
_WAITS |= dict.fromkeys(("depends", "dependency", "dependson"), "outward")
_PARENTS = ("parentkey", "parent", "parentid", "customfieldepiclink", "epiclink", "customfieldparentlink")
# An assignee is a person, and as the board's assignee would keep every agent off the task.
_IN_BODY = {
    "issuetype": "Type",
    "assignee": "Assignee",
    "customfieldacceptancecriteria": "Acceptance criteria",
}
_OWN = {"issueid", "resolution", "statuscategory", "parentsummary", *_PARENTS, *_IN_BODY}
_NOT_DONE = ("declined", "cannotreproduce", "incomplete", "invalid", "notabug")


def recognises(columns: Collection[str]) -> bool:
    return "issuekey" in columns and "summary" in columns


def read(plan: Plan, found: Sequence[tuple[str, Any]]) -> None:
    plan.format = plan.source = "jira"
    reader, rows = records.Reader(plan), [records.folded(row) for _, row in found]
    keys = {_number(row["issueid"]): row.get("issuekey") for row in rows if "issueid" in row}
    for (where, given), row in zip(found, rows, strict=True):
        links = {name: link for name in given if (link := _LINK.fullmatch(name))}
        plain = {name: cell for name, cell in given.items() if name not in links}
        if not (item := reader.add(where, records.without(plain, _OWN))):
            continue
        parent = next((row[name] for name in _PARENTS if name in row), "")
        item.parent = keys.get(_number(parent)) or parent or None
        _settle_state(item, row)
        for name, heading in _IN_BODY.items():
            if row.get(name) != "Task":
                item.append(heading, row.get(name, ""))
        for name, link in links.items():
            if given[name]:
                _link(plan, item, link[1].lower(), link[2], given[name])
    reader.finish()
    if found and not any(map(_LINK.fullmatch, found[0][1])) and not any(item.after for item in plan.items):
        plan.remarks.append(
            Remark("link", "It has no columns of links. If issues block others, export all fields.")
        )


def _number(cell: str) -> float | str:
    """However a spreadsheet has spelled it."""
    try:
        return float(cell)
    except ValueError:
        return cell


def _settle_state(item: Item, row: dict[str, str]) -> None:
    """Each site names its own statuses, but an issue with a resolution is finished everywhere."""
    resolution, category = (vocabulary.folded(row.get(name, "")) for name in ("resolution", "statuscategory"))
    known = vocabulary.STATUSES.get(vocabulary.folded(item.status))
    is_resolved = category == "done" if category else resolution not in ("", "unresolved")
    if known == "done" or (known is None and is_resolved):
        is_dropped = resolution in _NOT_DONE or vocabulary.STATUSES.get(resolution) == "cancelled"
        item.meaning = "cancelled" if is_dropped else "done"
    elif known is None and category:
        item.meaning = "open" if category == "todo" else "started"


def _link(plan: Plan, item: Item, direction: str, kind: str, others: str) -> None:
    if waits := _WAITS.get(vocabulary.folded(kind)):
        (item.after if direction == waits else item.before).append(others)
    else:
        item.append(f"Link ({kind}, {direction})", others)
        plan.remark("link", item, f"Its {quote(kind)} links do not block, and are only named in the body.")
