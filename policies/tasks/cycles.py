"""Refusing plans in which a task would wait for itself.

Each task is two points, its start and its finish. A finish follows its own start and its children's
finishes. A start follows the finish of each task it comes after, and its parent's start.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import groupby
from math import inf

from tallyboard.kernel import Context, Refusal, View
from tallyboard.policies.tasks.lookup import shown
from tallyboard.projections.tasks import queries
from tallyboard.projections.tasks.queries import Edge, Task

# A task's id, and whether this is its finish.
Point = tuple[str, bool]

_MOST_SHOWN = 24
_SHORT_WALK_STEPS = 500


def refuse_cycles(ctx: Context, changed: Iterable[str]) -> None:
    _refuse(ctx, _find_cycle(ctx.view, list(changed)))


def refuse_cycles_through(ctx: Context, task_id: str) -> None:
    """For a task with a new parent, whose start and finish both have new links."""
    followers = partial(_followers, partial(queries.needed_by, ctx.view), partial(queries.needs, ctx.view))
    cycle = _walk([(task_id, False)], followers, set(), _SHORT_WALK_STEPS)
    _refuse(ctx, _walk_all(ctx.view, [(task_id, False)], set()) if cycle is None else cycle)


def refuse_own_ancestor(ctx: Context, task: Task, parent: Task) -> None:
    above = [member.id for member in queries.lineage(ctx.view, parent)]
    if task.id in above:
        _refuse(ctx, [(name, True) for name in (task.id, *above[: above.index(task.id) + 1])])


def _refuse(ctx: Context, cycle: list[Point]) -> None:
    if cycle:
        raise refusal(cycle, lambda task_id: shown(ctx, queries.get(ctx.view, task_id)))


def _find_cycle(view: View, changed: list[str]) -> list[Point]:
    """A new cycle passes through a new link, so a walk from there in either direction finds it.

    Most often one of the two is short. If neither is, reading all edges at once beats a query for each.
    """
    starts, outside = [(task_id, False) for task_id in changed], _outside(view, changed)
    steps = _SHORT_WALK_STEPS + 2 * len(changed)
    followers = partial(_followers, partial(queries.needed_by, view), partial(queries.needs, view))
    if (cycle := _walk(starts, followers, outside, steps)) is not None:
        return cycle
    if (cycle := _walk(_link_ends(view, changed), partial(_leaders, view), outside, steps)) is not None:
        return cycle[::-1]
    return _walk_all(view, starts, outside)


def _walk_all(view: View, starts: list[Point], outside: set[Point]) -> list[Point]:
    needed_by: dict[str, list[tuple[str, Edge]]] = {}
    children: dict[str, list[str]] = {}
    for task_id, edge, needed in queries.all_edges(view):
        needed_by.setdefault(needed, []).append((task_id, edge))
        if edge == "child":
            children.setdefault(task_id, []).append(needed)
    followers = partial(
        _followers, lambda name: needed_by.get(name, []), lambda name, edge: children.get(name, [])
    )
    return _walk(starts, followers, outside, inf) or []


def _outside(view: View, changed: list[str]) -> set[Point]:
    """Where all new links are among the children of one parent, the shortest cycle stays inside it."""
    parents = set()
    for task_id in changed:
        for name in (task_id, *queries.needs(view, task_id, "after")):
            parents.add(queries.get(view, name).parent)
            if None in parents or len(parents) > 1:
                return set()
    return {(parent, end) for parent in parents if parent and parent not in changed for end in (False, True)}


def _link_ends(view: View, changed: list[str]) -> Iterator[Point]:
    """The points that new links come from."""
    among = set(changed)
    for task_id in changed:
        yield from (point for point in _leaders(view, (task_id, False)) if point[1] or point[0] in among)


def _walk(
    starts: Iterable[Point],
    neighbours: Callable[[Point], Iterator[Point]],
    outside: set[Point],
    steps: float,
) -> list[Point] | None:
    """Depth first. Gives a cycle, which is empty if there is none, or None if the steps ran out."""
    cleared = set(outside)
    for start in starts:
        path = {} if start in cleared else {start: neighbours(start)}
        while path:
            point = next(path[next(reversed(path))], None)
            if point is None:
                cleared.add(path.popitem()[0])
            elif point in path:
                points = list(path)
                return [*points[points.index(point) :], point]
            elif point not in cleared:
                if (steps := steps - 1) < 0:
                    return None
                path[point] = neighbours(point)
    return []


def _followers(
    needed_by: Callable[[str], list[tuple[str, Edge]]], needs: Callable[[str, Edge], list[str]], point: Point
) -> Iterator[Point]:
    task_id, is_finish = point
    if is_finish:
        return iter([(task, edge == "child") for task, edge in needed_by(task_id)])
    return iter([(task_id, True), *((child, False) for child in needs(task_id, "child"))])


def _leaders(view: View, point: Point) -> Iterator[Point]:
    task_id, is_finish = point
    if is_finish:
        return iter([(task_id, False), *((child, True) for child in queries.needs(view, task_id, "child"))])
    parent = queries.get(view, task_id).parent
    finishes = [(needed, True) for needed in queries.needs(view, task_id, "after")]
    return iter([*finishes, (parent, False)] if parent else finishes)


def refusal(points: list[Point], name: Callable[[str], str]) -> Refusal:
    ids = [task_id for task_id, _ in groupby(task_id for task_id, _ in reversed(points))]
    ids = ids * 2 if len(ids) == 1 else ids
    names = [name(task_id) for task_id in ids[: _MOST_SHOWN + 1]]
    if len(ids) > len(names):
        names[-1:] = [f"({len(ids) - len(names)} more)", names[0]]
    return Refusal(
        "invalid",
        f"That makes a cycle, in which each waits for the next: {' -> '.join(names)}. Remove one link. "
        "A parent waits for its children, and children wait for what their parent comes after.",
        {"cycle": names},
    )
