"""Refusing plans in which a task would wait for itself.

Each task is two points, its start and its finish. A finish follows its own start and its children's
finishes. A start follows the finish of each task it comes after, and its parent's start.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain, groupby, islice

from tallyboard.kernel import Context, Refusal, View
from tallyboard.policies.tasks.lookup import shown
from tallyboard.projections.tasks import queries

# A task's id, and whether this is its finish.
_Point = tuple[str, bool]

_MOST_SHOWN = 24
_STEPS_PER_TASK = 2
_SHORT_WALK_STEPS = 100


def refuse_cycles(ctx: Context, changed: Iterable[str]) -> None:
    """A new cycle passes through a changed task, so a walk in either direction finds it.

    The two walks take turns, and the shorter one decides.
    """
    view, ids = ctx.view, list(changed)
    outside = _outside(view, ids)
    forward = _walk(ids, partial(_followers, view), outside)
    backward = (cycle and cycle[::-1] for cycle in _walk(ids, partial(_leaders, view), outside))
    # Either walk must cover the changed tasks, and little waits for a new one.
    head_start = islice(forward, _STEPS_PER_TASK * len(ids) + _SHORT_WALK_STEPS)
    for cycle in chain(head_start, chain.from_iterable(zip(forward, backward, strict=False))):
        if cycle:
            raise _cycle(ctx, cycle)


def _outside(view: View, changed: list[str]) -> set[_Point]:
    """Where all new links are among the children of one parent, the shortest cycle stays inside it."""
    parents = set()
    for task_id in changed:
        for name in (task_id, *queries.needs(view, task_id, "after")):
            parents.add(queries.get(view, name).parent)
            if None in parents or len(parents) > 1:
                return set()
    return {(parent, end) for parent in parents if parent and parent not in changed for end in (False, True)}


def _walk(
    changed: list[str], neighbours: Callable[[_Point], Iterator[_Point]], outside: set[_Point]
) -> Iterator[list[_Point] | None]:
    """Depth first. Yields None for each step, and a cycle if it meets one."""
    cleared = set(outside)
    for task_id in changed:
        start = (task_id, False)
        path = {} if start in cleared else {start: neighbours(start)}
        while path:
            point = next(path[next(reversed(path))], None)
            if point is None:
                cleared.add(path.popitem()[0])
            elif point in path:
                points = list(path)
                yield [*points[points.index(point) :], point]
            elif point not in cleared:
                path[point] = neighbours(point)
                yield None


def _leaders(view: View, point: _Point) -> Iterator[_Point]:
    task_id, is_finish = point
    if is_finish:
        return iter([(task_id, False), *((child, True) for child in queries.needs(view, task_id, "child"))])
    parent = queries.get(view, task_id).parent
    finishes = [(needed, True) for needed in queries.needs(view, task_id, "after")]
    return iter([*finishes, (parent, False)] if parent else finishes)


def _followers(view: View, point: _Point) -> Iterator[_Point]:
    task_id, is_finish = point
    if is_finish:
        return iter([(task, edge == "child") for task, edge in queries.needed_by(view, task_id)])
    return iter([(task_id, True), *((child, False) for child in queries.needs(view, task_id, "child"))])


def _cycle(ctx: Context, points: list[_Point]) -> Refusal:
    ids = [task_id for task_id, _ in groupby(task_id for task_id, _ in reversed(points))]
    ids = ids * 2 if len(ids) == 1 else ids
    names = [shown(ctx, queries.get(ctx.view, task_id)) for task_id in ids[: _MOST_SHOWN + 1]]
    if len(ids) > len(names):
        names[-1:] = [f"({len(ids) - len(names)} more)", names[0]]
    return Refusal(
        "invalid",
        f"That makes a cycle, in which each waits for the next: {' -> '.join(names)}. Remove one link. "
        "A parent waits for its children, and children wait for what their parent comes after.",
        {"cycle": names},
    )
