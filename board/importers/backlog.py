"""Backlog.md: a Markdown file for each task, with its fields in YAML at the top."""

import json
import re
from collections.abc import Iterable
from pathlib import Path

from tallyboard.board.importers import json_yaml, records
from tallyboard.board.importers.plan import Item, Plan, Remark
from tallyboard.kernel import Refusal
from tallyboard.policies.tasks.lookup import loose

_FRONT_MATTER = re.compile(r"\s*+---[ \t]*+\n(.*?)\n---[ \t]*+(?:\n|$)(.*)", re.DOTALL)
# Backlog.md lets these begin with an @ that YAML wants quoted.
_PEOPLE = re.compile(r"(?m)^((?:assignee|reporter):[ \t]*+| *+- )(@.*|\[ ?@.*)$")
_MARKER = re.compile(r"(?m)^<!-- [A-Z_:]{1,40}:(?:BEGIN|END) -->[ \t]*\n?")
_FOLDERS = ("tasks", "completed", "drafts")
# An assignee is mostly a person, and as the board's assignee would keep every agent off the task.
_IN_BODY = {"assignee": "Assignee", "references": "References", "documentation": "Documentation"}
_OWN = {"ordinal", "subtasks", "createddate", "updateddate", *_IN_BODY}


def recognises(text: str) -> bool:
    front = _FRONT_MATTER.match(text)
    return front is not None and all(
        re.search(f"(?m)^{name}:", front[1]) for name in ("id", "title", "status")
    )


def root(folder: Path) -> Path:
    """`tasks` alone would lack the finished tasks that others depend on."""
    is_part = folder.name == "tasks" and folder.parent.name in ("backlog", ".backlog")
    return folder.parent if is_part else folder


def files(folder: Path) -> list[Path]:
    inner = [folder / name for name in _FOLDERS] if (folder / "tasks").is_dir() else [folder]
    return [path for one in inner for path in sorted(one.glob("*.md")) if path.is_file()]


def read(plan: Plan, texts: Iterable[tuple[str, str]]) -> None:
    """Each text comes with its path in the folder."""
    plan.format, reader = "backlog", records.Reader(plan)
    turns = {}
    for where, text in texts:
        try:
            fields, body = _parts(text, plan.remarks)
        except Refusal as refusal:
            plan.leave_out("unreadable", Item(where), refusal.message.rstrip("."))
            continue
        if item := reader.add(where, records.without(fields, _OWN) | {"body": body}):
            given = records.folded(fields)
            item.status = "draft" if where.startswith("drafts/") else item.status
            for name, heading in _IN_BODY.items():
                item.append(heading, ", ".join(records.names(given.get(name))))
            ordinal = re.match("[0-9]{1,15}", records.text(given.get("ordinal")))
            numbers = [int(number) for number in re.findall("[0-9]{1,15}", item.id or "")]
            turns[item] = (int(ordinal[0]) if ordinal else float("inf"), numbers)
    reader.finish()
    plan.items.sort(key=lambda item: turns.get(item, (float("inf"), [])))
    _follow_renames(plan)


def _parts(text: str, remarks: list[Remark]) -> tuple[object, str]:
    if front := _FRONT_MATTER.match(text):
        quoted = _PEOPLE.sub(lambda found: found[1] + json.dumps(found[2].strip()), front[1])
        documents = json_yaml.from_yaml(f"\n{quoted}", remarks)
        if documents and "id" in records.folded(documents[0]):
            return documents[0], _MARKER.sub("", front[2])
    raise Refusal("invalid", "it does not begin with a task's id between two lines of ---")


def _follow_renames(plan: Plan) -> None:
    """Links keep saying task-12, or just 12, in a project whose ids have become BACK-12."""
    known = {loose(item.id or "") for item in plan.items}
    by_number: dict[str, Item | None] = {}
    for item in (item for item in plan.items if item.status != "draft"):
        number = loose(item.id or "").rpartition("-")[2]
        by_number[number] = None if number in by_number else item

    def meant(link: Item | str) -> Item | str:
        if isinstance(link, Item) or loose(link) in known:
            return link
        return by_number.get(loose(link).removeprefix("task-")) or link

    for item in plan.items:
        item.after, item.parent = [*map(meant, item.after)], item.parent and meant(item.parent)
