"""Refusing plans in which a task would wait for itself.

Each task is two points, its start and its finish. A finish follows its own start and its children's
finishes. A start follows the finish of each task it comes after, and its parent's start.
"""

from collections.abc import Iterable, Iterator
from itertools import groupby

from tallyboard.kernel import Context, Refusal, View
from tallyboard.policies.tasks.lookup import shown
from tallyboard.projections.tasks import queries

# A task's id, and whether this is its finish.
_Point = tuple[str, bool]

_MOST_SHOWN = 24


def refuse_cycles(ctx: Context, changed: Iterable[str]) -> None:
    """Walks from the changed tasks to what waits for them, which for a new task is little or nothing."""
    cleared: set[_Point] = set()
    for task_id in changed:
        start = (task_id, False)
        path = {} if start in cleared else {start: _followers(ctx.view, start)}
        while path:
            point = next(reversed(path))
            follower = next(path[point], None)
            if follower is None:
                cleared.add(path.popitem()[0])
            elif follower in path:
                points = list(path)
                raise _cycle(ctx, [*points[points.index(follower) :], follower])
            elif follower not in cleared:
                path[follower] = _followers(ctx.view, follower)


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
