"""The id that each of a plan's tasks has or gets on the board. No plan takes another's task."""

import re
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from itertools import count
from typing import Literal, NamedTuple

from tallyboard.kernel import Context
from tallyboard.policies.tasks.imports import generated_ids, matching
from tallyboard.policies.tasks.imports.matching import SERIAL, Line, Planned, Request, has_title, is_own, nth
from tallyboard.policies.tasks.lookup import sees
from tallyboard.projections.tasks import plans, queries
from tallyboard.projections.tasks.queries import Task

# Ids that mean one task in whichever file they stand: LIB-12, or a UUID.
_KEY = re.compile(r"[A-Z]\w*-[0-9]+|.*[0-9a-f]{8}.*")

# The board's tasks that have the ids of some of the file's.
_Pairs = Sequence[tuple[Task, Planned]]


class BoardIds(NamedTuple):
    # By the file's ids, in its order.
    ids: dict[str, str]
    # Before all of the file's own ids, since another plan has them.
    prefix: str
    # By the file's ids, why single tasks have others on the board.
    exceptions: dict[str, Literal["renamed", "renumbered"]]


def assign(ctx: Context, request: Request) -> BoardIds:
    lines = [Line(one.id, one.text["title"], one.text.get("place")) for one in request.tasks]
    found = generated_ids.on_board(ctx, request, lines) | _read_as_plain(ctx, request)
    named = [one for one in request.tasks if one.id not in found]
    prefix, is_copy, moved = _place(ctx, request, named)
    found |= moved
    ids = {one.id: found.get(one.id) or prefix + one.id for one in request.tasks}
    result = BoardIds(ids, prefix, dict.fromkeys(moved, "renumbered"))
    used, kept = {*ids.values()}, {*found.values()}
    pairs = _pairs(ctx, prefix, [one for one in named if one.id not in moved])
    displaced = [one for task, one in pairs if task.id in kept]
    for one in (
        *displaced,
        *_foreign(ctx, request, [two for two in pairs if two[0].id not in kept], is_copy),
    ):
        names = (nth(prefix + one.id, number) for number in count(2))
        ids[one.id] = next(name for name in names if name not in used and _is_available(ctx, request, name))
        result.exceptions[one.id] = "renamed"
    return result


def _is_available(ctx: Context, request: Request, name: str) -> bool:
    task = queries.find(ctx.view, name)
    return task is None or is_own(ctx, request, task)


def _pairs(ctx: Context, prefix: str, named: Sequence[Planned]) -> _Pairs:
    return [(task, one) for one in named if (task := queries.find(ctx.view, prefix + one.id))]


def _read_as_plain(ctx: Context, request: Request) -> dict[str, str]:
    """Tasks that have an id in the file, and that the board has under one made from their title."""
    lines = {one.id: one.plain for one in request.tasks if one.plain}
    ids = generated_ids.on_board(ctx, request, [*lines.values()])
    unnamed = {one.id for one in request.tasks if "place" in one.text}
    return {
        name: ids[line.id]
        for name, line in lines.items()
        if name not in unnamed and line.id in ids and queries.find(ctx.view, ids[line.id])
    }


def _renumbered(ctx: Context, request: Request, prefix: str, named: Sequence[Planned]) -> dict[str, str]:
    """Spec Kit and Kiro number from the top, so one new line shifts the rest. Those go by their titles."""
    numbered = [one for one in named if one.plain]
    stayed = {task.id for task, one in _pairs(ctx, prefix, numbered) if has_title(ctx, task, one)}
    if not (shifted := [one for one in numbered if prefix + one.id not in stayed]):
        return {}
    left = (name for name in plans.tasks_in(ctx.view, request.key) - stayed if name.startswith(prefix))
    tasks = (queries.get(ctx.view, name) for name in left if SERIAL.fullmatch(name.removeprefix(prefix)))
    by_title: dict[str | None, deque[str]] = defaultdict(deque)
    for task in sorted(tasks, key=lambda task: task.added_seq):
        for title in matching.titles(ctx, task):
            by_title[title].append(task.id)
    owners: dict[str, str] = {}
    for one in shifted:
        names = by_title[matching.gist(one.text["title"])]
        while names and owners.setdefault(names.popleft(), one.id) != one.id:
            pass
    return {name: task_id for task_id, name in owners.items()}


class _Place(NamedTuple):
    prefix: str
    # The tasks there are a plan of which this file is a copy.
    is_copy: bool
    # The board's ids of the tasks that the file has renumbered.
    moved: dict[str, str]


def _place(ctx: Context, request: Request, named: Sequence[Planned]) -> _Place:
    tried = {"": _pairs(ctx, "", named)}
    for stem in request.stems:
        for prefix in (f"{nth(stem, number)}-" for number in count(1)):
            tried[prefix] = _pairs(ctx, prefix, named)
            if not tried[prefix]:
                break
    unknown = []
    for prefix, found in tried.items():
        if own := [(task, one) for task, one in found if is_own(ctx, request, task)]:
            moved = _renumbered(ctx, request, prefix, named)
            own = [(task, one) for task, one in own if one.id not in moved]
            own += ((queries.get(ctx.view, moved[one.id]), one) for one in named if one.id in moved)
            if not _is_overwritten(ctx, request, own, len(named)):
                return _Place(prefix, False, moved)
        elif found:
            unknown.append(prefix)
    for prefix in unknown:
        if _is_copy(ctx, request, tried[prefix], len(named)):
            return _Place(prefix, True, {})
    return _Place(next(prefix for prefix, found in tried.items() if not found), False, {})


def _are_keys(request: Request, found: _Pairs) -> bool:
    return all(
        not SERIAL.fullmatch(one.id) and (request.source or _KEY.fullmatch(one.id)) for _, one in found
    )


def _is_overwritten(ctx: Context, request: Request, own: _Pairs, size: int) -> bool:
    """Whether another plan has come in the same file, or through the same pipe."""
    if _are_keys(request, own):
        return False
    same = sum(has_title(ctx, task, one) for task, one in own)
    other, is_few = len(own) - same, 2 * len(own) < size
    are_words = not any(SERIAL.fullmatch(one.id) for _, one in own)
    if request.is_piped and not request.is_export:
        return other > same if request.update else other > 0 or (are_words and is_few)
    if are_words:
        # Unlike numbers, many of the same words do not come about by chance.
        return not request.update and is_few and other > same
    # Who asks for an update expects titles to have changed.
    return (same == 0 and other > 2) if request.update else other > max(same, 1)


def _is_copy(ctx: Context, request: Request, found: _Pairs, size: int) -> bool:
    """Whether the file is a known plan by a new name. Some shared titles may be mere boilerplate."""
    same = sum(has_title(ctx, task, one) for task, one in found)
    if request.is_export or _are_keys(request, found):
        return 2 * same >= len(found)
    if same < len(found):
        return False
    ids, first = {task.id for task, _ in found}, found[0][0]
    if len(found) == size or not matching.first_plan(ctx, first):
        return True
    return any(_has_all(ctx, plan, ids, size) for plan in matching.plans_of(ctx, first))


def _has_all(ctx: Context, plan: str, ids: set[str], size: int) -> bool:
    """Of a plan that 0.1.0 imported the board has no list, so most of the file must match."""
    theirs = plans.tasks_in(ctx.view, plan)
    return theirs <= ids if theirs else 2 * len(ids) > size


def _foreign(ctx: Context, request: Request, found: _Pairs, is_copy: bool) -> Iterator[Planned]:
    """Those whose id some other task has."""
    if is_copy:
        yield from (one for task, one in found if not sees(ctx, task))
        return
    others = [(task, one) for task, one in found if not is_own(ctx, request, task)]
    strangers = {task.id for task, _ in others}
    ours = (task for task, _ in found if others and task.id not in strangers)
    # A copy of the file may have brought a task first, or a person added it by hand.
    related = {None, *(plan for task in ours for plan in matching.plans_of(ctx, task))}
    for task, one in others:
        may_be_same = _are_keys(request, [(task, one)]) or matching.first_plan(ctx, task) in related
        if not (may_be_same and has_title(ctx, task, one)):
            yield one
