"""Which of a plan's tasks the board has already, and the ids that the others get.

An imported task's first event names its plan, and its place there if its id was made up. Matching
goes by that event, so that it holds whatever has been done to the task since.
"""

import re
from collections import Counter, deque
from collections.abc import Iterator, Mapping, Sequence
from itertools import count, takewhile
from typing import Literal, NamedTuple

from tallyboard.kernel import Context, read_text
from tallyboard.policies.tasks.lookup import sees
from tallyboard.policies.tasks.planning import NewTask
from tallyboard.projections.tasks import queries
from tallyboard.projections.tasks.queries import Task

State = Literal["open", "parked", "done", "cancelled"]

# Ids that every plan has: 1, 4.2, T001.
_SERIAL = re.compile(r"[Tt]?[0-9][0-9.]{0,40}(?:~[0-9]{1,6})?")


class Planned(NamedTuple):
    id: str
    task: NewTask
    state: State = "open"

    @property
    def text(self) -> Mapping[str, str]:
        return self.task.wording.text


def nth(stem: str, number: int) -> str:
    return stem if number == 1 else f"{stem}~{number}"


def first_text(ctx: Context, task: Task) -> Mapping[str, str] | None:
    """None once erased. Such a task matches anything, so that an import does not bring its text back."""
    return read_text(ctx.view, task.added_seq) if sees(ctx, task) else {}


def kinship(ctx: Context, task: Task, planned: Planned) -> Literal["plan", "title", "none"]:
    text = first_text(ctx, task)
    if text is None or text.get("plan") == planned.text["plan"]:
        return "plan"
    return "title" if text.get("title") == planned.text["title"] else "none"


def prefix_for(ctx: Context, tasks: Sequence[Planned], stem: str) -> str:
    """Nothing, unless another plan has taken this one's numbers."""
    named = [one for one in tasks if "place" not in one.text]
    if not all(_SERIAL.fullmatch(one.id) for one in named):
        return ""
    for number in count():
        prefix = "" if number == 0 else f"{nth(stem, number)}-"
        found = ((queries.find(ctx.view, prefix + one.id), one) for one in named)
        kin = Counter(kinship(ctx, task, one) for task, one in found if task)
        if kin["plan"] or not kin["none"] or kin["title"] > kin["none"]:
            break
    return prefix


def generated_ids(ctx: Context, tasks: Sequence[Planned]) -> dict[str, str]:
    """The board's id for each task that has none of its own. Tasks of one title share an id's stem."""
    families: dict[str, list[Planned]] = {}
    for one in tasks:
        if "place" in one.text:
            families.setdefault(re.sub(r"~[0-9]+$", "", one.id), []).append(one)
    known = {stem: dict(_family(ctx, stem)) for stem in families}
    # A file that was renamed or copied is known by having most of its titles where another plan has them.
    shared: Counter[str | None] = Counter()
    for stem, members in families.items():
        places = {one.text["place"] for one in members}
        shared.update(
            {text.get("plan") for text in known[stem].values() if text and text.get("place") in places}
        )
    plans = {plan for plan, n in shared.items() if plan and 2 * n > len(families)}
    plans |= {one.text["plan"] for one in tasks[:1]}
    own_ids = {one.id for one in tasks if "place" not in one.text}
    ids: dict[str, str] = {}
    for stem, members in families.items():
        ours = {name: text for name, text in known[stem].items() if text is None or text.get("plan") in plans}
        fresh = (nth(stem, number) for number in count(len(known[stem]) + 1))
        free = (name for name in fresh if name not in own_ids and queries.find(ctx.view, name) is None)
        ids |= _pair(members, ours, free)
    return ids


def _family(ctx: Context, stem: str) -> Iterator[tuple[str, Mapping[str, str] | None]]:
    found = takewhile(bool, (queries.find(ctx.view, nth(stem, number)) for number in count(1)))
    return ((task.id, first_text(ctx, task)) for task in found if task)


def _pair(
    members: Sequence[Planned], ours: Mapping[str, Mapping[str, str] | None], free: Iterator[str]
) -> dict[str, str]:
    """First those that stand where they stood, then those that have moved. The rest are new."""
    by_place: dict[str | None, deque[str]] = {}
    for name, text in ours.items():
        by_place.setdefault(text.get("place") if text else None, deque()).append(name)
    ids = {one.id: names.popleft() for one in members if (names := by_place.get(one.text["place"]))}
    paired = set(ids.values())
    moved = (name for name in ours if name not in paired)
    return ids | {one.id: next(moved, None) or next(free) for one in members if one.id not in ids}
