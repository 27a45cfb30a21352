"""The order in which a plan's tasks follow each other, where its tool runs them from the top."""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeVar

from tallyboard.board.importers import ids
from tallyboard.board.importers.cycles import ancestors
from tallyboard.board.importers.plan import Item, Plan

T = TypeVar("T")


def postponed(things: Sequence[T], needs: Mapping[T, Iterable[T]]) -> list[T]:
    """As given, except that each is put off until after those that it needs. A cycle comes last."""
    places = {one: place for place, one in enumerate(things)}
    unmet = {one: {*needs.get(one, ())} - {one} for one in things}
    waiting = defaultdict(list)
    for one in things:
        for other in unmet[one]:
            waiting[other].append(one)
    free, found = [places[one] for one in things if not unmet[one]], []
    while free:
        found.append(one := things[heapq.heappop(free)])
        for other in waiting[one]:
            unmet[other].discard(one)
            if not unmet[other]:
                heapq.heappush(free, places[other])
    return found + [one for one in things if unmet[one]]


def siblings(plan: Plan) -> dict[Item | str | None, list[Item]]:
    """The tasks under each parent, in an order that the stated dependencies do not contradict."""
    ids.turn_round(plan, lambda link: [link])
    groups: dict[Item | str | None, list[Item]] = defaultdict(list)
    needs = defaultdict(list)
    for item in plan.items:
        # Whatever came after one of these would never start.
        if item.title and item.status != "cancelled":
            groups[item.parent].append(item)
        line = {one.parent: one for one in (item, *ancestors(item))} if item.after else {}
        for other in (one for one in item.after if isinstance(one, Item)):
            theirs = next(one for one in (other, *ancestors(other)) if one.parent in line)
            if theirs.title and theirs.status != "cancelled":
                needs[line[theirs.parent]].append(theirs)
    return {parent: postponed(group, needs) for parent, group in groups.items()}
