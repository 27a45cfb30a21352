"""Kiro's tasks.md: numbered tasks that build on each other, from the top or in the waves of its graph."""

import json
import re
from collections.abc import Sequence
from pathlib import PurePath

from tallyboard.board.importers import checklist, dependencies, json_yaml, order, records
from tallyboard.board.importers.checklist import Checklist, Prose
from tallyboard.board.importers.cycles import ancestors
from tallyboard.board.importers.plan import Item, Plan, Remark

OPTIONAL = "optional"
_MARKS = checklist.MARKS | {"-": "in progress", "~": "queued"}
_TASK = re.compile(
    rf"(?P<star>\\?\*(?!\*) ?)?(?P<bold>\*\*)?(?P<number>{dependencies.NUMBER})(?P<dot>[.):]?)"
    r"(?P<close>\*\*|\\?\*)?\s+(?P<title>.*)"
)
_SIGNS = re.compile(r"(?m)^#\s+Implementation Plan\b|^[ \t]*- _Requirements?:")


def recognises(text: str, name: str) -> bool:
    tasks = [task for words in checklist.boxes(text) if (task := _TASK.fullmatch(words))]
    whole = {task["number"] for task in tasks if task["dot"] == "." and "." not in task["number"]}
    # OpenSpec has sub-tasks with such numbers too, but under headings.
    has_parts = any("." in task["number"] and task["number"].partition(".")[0] in whole for task in tasks)
    is_signed = _SIGNS.search(text) or any(task["star"] for task in tasks)
    return ".kiro" in PurePath(name).parts or has_parts or bool(tasks and is_signed)


def read(text: str) -> Plan:
    found = Checklist(Plan("kiro"), _MARKS)
    plan = found.read(text)
    numbered: dict[str, Item] = {}
    for item in plan.items:
        _name(item, numbered)
        is_left = OPTIONAL in item.labels and item.status == "open"
        if is_left and isinstance(item.parent, Item) and item.parent.status == "done":
            item.status = "cancelled"
            plan.remark("state", item, "It is optional and its parent is done, so it is cancelled.")
    reader = dependencies.Reader(plan, {item: item.id for item in plan.items if item.id})
    reader.read_tasks(plan.items, is_ordered=True)
    _link_in_order(plan, _waves(plan, found.prose, numbered))
    return plan


def _name(item: Item, numbered: dict[str, Item]) -> None:
    if not (task := _TASK.fullmatch(item.title)):
        if item.title.startswith(("* ", "\\* ")):
            item.title, item.labels = item.title.partition(" ")[2], [OPTIONAL]
        return
    item.id, item.title = task["number"], task["title"]
    if task["bold"] and task["close"] != "**":
        item.title = item.title.replace("**", "", 1)
    if task["star"] or task["close"] in ("*", "\\*"):
        item.labels.append(OPTIONAL)
    # The number says whose part it is, however the line is indented.
    above = item.id
    while (above := above.rpartition(".")[0]) and above not in numbered:
        pass
    item.parent = numbered.get(above, item.parent)
    numbered[item.id] = item


def _waves(plan: Plan, prose: Sequence[Prose], numbered: dict[str, Item]) -> list[list[Item]]:
    lines = [
        line.text for line in prose if line.is_code and "dependenc" in "".join(line.headings[-1:]).lower()
    ]
    text = "\n".join(lines)
    if '"waves"' not in text:
        return []
    try:
        graph = json_yaml.from_json(text[text.find("{") : text.rfind("}") + 1], [])
    except json.JSONDecodeError:
        graph = {}
    names = [records.names(wave.get("tasks")) for wave in records.objects(graph, "waves")]
    if not names or any(name not in numbered for wave in names for name in wave):
        unread = "The dependency graph is broken or names unknown tasks, so the tasks run from the top."
        plan.remarks.append(Remark("link", unread))
        return []
    return [[numbered[name] for name in wave] for wave in names]


def _link_in_order(plan: Plan, waves: Sequence[Sequence[Item]]) -> None:
    """Nothing waits for an optional task but its parent."""
    earlier: list[Item] = []
    for wave in waves:
        for item in wave:
            plan.link(item, earlier)
        earlier = [one for one in wave if OPTIONAL not in one.labels and one.status != "cancelled"] or earlier
    placed = {item for wave in waves for item in wave}
    placed |= {one for item in placed for one in ancestors(item)}
    for group in order.siblings(plan).values():
        earlier = []
        for item in group:
            if item not in placed:
                plan.link(item, earlier)
            if OPTIONAL not in item.labels:
                earlier = earlier if item in placed else []
                earlier.append(item)
