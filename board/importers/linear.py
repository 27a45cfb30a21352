"""Linear's CSV export: teams name their own statuses, and the times say which issues are finished."""

from collections.abc import Collection, Sequence
from typing import Any

from tallyboard.board.importers import records, vocabulary
from tallyboard.board.importers.plan import Plan, Remark

# An assignee is a person, and as the board's assignee would keep every agent off the task.
_IN_BODY = {
    "project": "Project",
    "assignee": "Assignee",
    "duedate": "Due",
    "relatedto": "Related to",
    "duplicateof": "Duplicate of",
}
_TIMES = {"canceled": "cancelled", "completed": "done", "started": "started"}
_OWN = {"archived", *_TIMES, *_IN_BODY}
_PRIORITIES = {"nopriority": "", "0": "", "1": "urgent", "2": "high", "3": "medium", "4": "low"}


def recognises(columns: Collection[str]) -> bool:
    signs = {"team", "parentissue", "cyclenumber", "cyclename", "triaged", "canceled"}
    return "id" in columns and "title" in columns and len(signs.intersection(columns)) > 1


def read(plan: Plan, found: Sequence[tuple[str, Any]]) -> None:
    plan.format = plan.source = "linear"
    reader = records.Reader(plan)
    for where, given in found:
        if not (item := reader.add(where, records.without(given, _OWN))):
            continue
        row, word = records.folded(given), vocabulary.folded(item.status)
        item.priority = _PRIORITIES.get(vocabulary.folded(item.priority.removesuffix(".0")), item.priority)
        if word not in vocabulary.STATUSES:
            unstarted = "parked" if word == "triage" else ""
            item.meaning = next((state for name, state in _TIMES.items() if name in row), unstarted)
        if "archived" in row and not vocabulary.is_finished(item.meaning or item.status):
            plan.park(item, "It was archived in Linear before it was finished.")
        for name, heading in _IN_BODY.items():
            item.append(heading, row.get(name, ""))
    reader.finish()
    if found and "blockedby" not in map(vocabulary.folded, found[0][1]):
        plan.remarks.append(Remark("link", "It has no column Blocked by, so no task waits for a blocker."))
