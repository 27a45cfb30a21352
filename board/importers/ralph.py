"""Ralph's prd.json: stories that run one after another, in the order of their `priority`."""

import re
from typing import Any

from tallyboard.board.importers import records, vocabulary
from tallyboard.board.importers.plan import Item, Plan
from tallyboard.kernel import Refusal

_ABOUT_THE_PLAN = ("userstories", "project", "branchname", "description")


def recognises(document: Any) -> bool:
    return isinstance(records.folded(document).get("userstories"), list)


def read(plan: Plan, document: Any) -> None:
    if not recognises(document):
        raise Refusal("invalid", "The file has no list of userStories, as Ralph's has. Leave out --format.")
    whole, reader = records.folded(document), records.Reader(plan)
    plan.format = "ralph"
    # Ralph uses the same file and ids for every feature, and tells them apart by the branch.
    plan.source = records.text(whole.get("branchname")).strip() or None
    stories: list[Item] = []
    states_links = False
    for where, given in records.numbered(whole["userstories"], "story "):
        if item := reader.add(where, given):
            states_links |= "after" in map(vocabulary.FIELDS.get, records.folded(given))
            item.append("Feature", records.text(whole.get("description")))
            stories.append(item)
    reader.finish()
    plan.ignore(records.without(document, _ABOUT_THE_PLAN))
    earlier: list[Item] = []
    turns = {item: _take_turn(item) for item in stories}
    for item in sorted(stories, key=turns.__getitem__):
        # Some variants of Ralph state dependencies, so as to run stories side by side.
        plan.link(item, () if states_links else earlier)
        is_dropped = vocabulary.STATUSES.get(vocabulary.folded(item.status)) == "cancelled"
        earlier = earlier if is_dropped else [item]


def _take_turn(item: Item) -> float:
    """A number is the story's turn and no urgency, so it is taken off the task."""
    if not re.fullmatch(r"-?[0-9]{1,9}(?:\.[0-9]{1,9})?", item.priority):
        return float("inf")
    turn, item.priority = float(item.priority), ""
    return turn
