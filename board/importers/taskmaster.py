"""Task Master's tasks.json: lists of tasks by tag, whose sub-tasks are numbered within their task."""

from collections.abc import Iterable
from typing import Any

from tallyboard.board.importers import records
from tallyboard.board.importers.plan import Item, Plan, Remark
from tallyboard.kernel import Refusal
from tallyboard.kernel.refusal import listing, quote, suggest

DEFAULT_TAG = "master"


def tags(document: Any) -> dict[str, list[Any]]:
    if not isinstance(document, dict) or isinstance(document.get("tasks"), list):
        return {}
    return {
        name: value["tasks"]
        for name, value in document.items()
        if isinstance(value, dict) and isinstance(value.get("tasks"), list) and "title" not in value
    }


def choose(plan: Plan, tagged: dict[str, list[Any]], tag: str | None) -> list[Any]:
    filled = [name for name, tasks in tagged.items() if tasks] or [*tagged]
    if tag is None and DEFAULT_TAG not in filled and len(filled) > 1:
        raise Refusal(
            "invalid", f"The file has the tags {listing(map(quote, filled), 32)}. Choose one with --tag."
        )
    plan.tag = tag or (DEFAULT_TAG if DEFAULT_TAG in filled else filled[0])
    if plan.tag not in tagged:
        raise Refusal(
            "not_found",
            f"The file has no tag {quote(tag)}.{suggest(plan.tag, tagged)} "
            f"It has {listing(map(quote, tagged), 32)}.",
        )
    for name in filled:
        if name != plan.tag:
            message = f"The tag {quote(name)} has {len(tagged[name])} task(s) more. --tag imports them."
            plan.remarks.append(Remark("tag", message))
    return tagged[plan.tag]


def recognises(found: Iterable[Any]) -> bool:
    return any(isinstance(task, dict) and ("subtasks" in task or "testStrategy" in task) for task in found)


def read(plan: Plan, found: Iterable[tuple[str, Any]]) -> None:
    plan.format = "taskmaster"
    records.Reader(plan).read(found)
    subtasks = [(item, item.parent) for item in plan.items if isinstance(item.parent, Item)]
    siblings: dict[tuple[Item, str], Item] = {}
    for item, parent in subtasks:
        item.priority = item.priority or parent.priority
        if item.id and parent.id:
            number = item.id.removeprefix(f"{parent.id}.")
            if number.isdecimal():
                item.id = f"{parent.id}.{number}"
                siblings.setdefault((parent, number), item)
    for item, parent in subtasks:
        item.after = [_meant(plan, item, parent, link, siblings) for link in item.after]


def _meant(
    plan: Plan, item: Item, parent: Item, link: Item | str, siblings: dict[tuple[Item, str], Item]
) -> Item | str:
    """A bare number is a sibling if there is one, and otherwise a task."""
    if isinstance(link, Item):
        return link
    sibling = siblings.get((parent, link.removeprefix(f"{parent.id}.")), item)
    if sibling is item and link.isdecimal():
        plan.remark(
            "link", item, f"No other sub-task has the number {link}, so that is taken as task {link}."
        )
    return link if sibling is item else sibling
