"""Where the tasks whose ids are made from their titles are on the board."""

import re
from collections import Counter, deque
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import count, takewhile
from typing import NamedTuple

from tallyboard.kernel import Context
from tallyboard.policies.tasks.imports.matching import Line, Request, first_text, nth, plans_of
from tallyboard.projections.tasks import plans, queries


def on_board(ctx: Context, request: Request, lines: Sequence[Line]) -> dict[str, str]:
    """The board's id for each line that has none of its own. Lines of one title share an id's stem."""
    families: dict[str, list[Line]] = {}
    for one in lines:
        if one.place:
            families.setdefault(re.sub(r"~[0-9]+$", "", one.id), []).append(one)
    known = {stem: _family(ctx, stem) for stem in families}
    same = _same_plans(ctx, request, lines, families, known)
    own_ids = {one.id for one in lines if not one.place}
    ids: dict[str, str] = {}
    for stem, members in families.items():
        ours = {
            one.id: one.place
            for one in known[stem]
            if one.id not in own_ids and (one.is_erased or not same.isdisjoint(one.plans))
        }
        fresh = (nth(stem, number) for number in count(len(known[stem]) + 1))
        free = (name for name in fresh if name not in own_ids and queries.find(ctx.view, name) is None)
        ids |= _pair(members, ours, free)
    return ids


class _Namesake(NamedTuple):
    id: str
    plans: Collection[str]
    place: str | None
    is_erased: bool


def _family(ctx: Context, stem: str) -> list[_Namesake]:
    found = takewhile(bool, (queries.find(ctx.view, nth(stem, number)) for number in count(1)))
    texts = ((task, first_text(ctx, task)) for task in found if task)
    return [
        _Namesake(task.id, plans_of(ctx, task), (text or {}).get("place"), text is None)
        for task, text in texts
    ]


def _same_plans(
    ctx: Context,
    request: Request,
    lines: Sequence[Line],
    families: Mapping[str, Sequence[Line]],
    known: Mapping[str, Sequence[_Namesake]],
) -> set[str]:
    """Its own name, or that of a plan which it is a renamed copy of: one has all of the other's titles."""
    titles: Counter[str] = Counter()
    places: Counter[str] = Counter()
    for stem, members in families.items():
        here = {one.place for one in members}
        titles.update({plan for one in known[stem] for plan in one.plans})
        places.update({plan for one in known[stem] if one.place in here for plan in one.plans})
    if titles[request.key]:
        is_other = request.is_piped and not request.update and 2 * titles[request.key] < len(families)
        return set() if is_other else {request.key}
    ids = {one.id for namesakes in known.values() for one in namesakes} | {one.id for one in lines}
    return {
        plan
        for plan, shared in places.items()
        if 2 * shared > len(families)
        and (titles[plan] == len(families) or plans.tasks_in(ctx.view, plan) <= ids)
    }


def _pair(members: Sequence[Line], ours: Mapping[str, str | None], free: Iterator[str]) -> dict[str, str]:
    """First those that stand where they stood, then those that have moved. The rest are new."""
    by_place: dict[str | None, deque[str]] = {}
    for name, place in ours.items():
        by_place.setdefault(place, deque()).append(name)
    ids = {one.id: names.popleft() for one in members if (names := by_place.get(one.place))}
    paired = set(ids.values())
    moved = (name for name in ours if name not in paired)
    return ids | {one.id: next(moved, None) or next(free) for one in members if one.id not in ids}
