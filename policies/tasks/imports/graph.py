"""What waits for what once a plan is in, in the terms of `cycles`."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple, TypeVar

from tallyboard.kernel import Context
from tallyboard.policies.tasks import cycles
from tallyboard.policies.tasks.cycles import Point
from tallyboard.policies.tasks.imports.matching import Planned
from tallyboard.policies.tasks.lookup import shown
from tallyboard.policies.tasks.planning import WOULD_HOLD
from tallyboard.policies.tasks.readiness import holds
from tallyboard.projections.tasks import imports, queries

T = TypeVar("T")


def prerequisites_first(tasks: Mapping[str, T], links: Callable[[T], Iterable[str | None]]) -> Iterator[T]:
    """In the given order, except that each follows those that it is linked to."""
    seen: set[str] = set()
    path: list[tuple[str | None, Iterator[str | None]]] = [(None, iter(tasks))]
    while path:
        last, rest = path[-1]
        if name := next((name for name in rest if name in tasks and name not in seen), None):
            seen.add(name)
            path.append((name, iter(links(tasks[name]))))
        else:
            path.pop()
            if last:
                yield tasks[last]


def in_order(tasks: Mapping[str, Planned]) -> Iterator[Planned]:
    return prerequisites_first(tasks, lambda one: (one.task.parent, *one.task.after))


class Outlook(NamedTuple):
    # The plan has them as done, and they wait for a task that is not, or at a gate.
    waiting: set[str]
    ready: set[str]


def outlook(ctx: Context, planned: Mapping[str, Planned], walk_board: bool) -> Outlook:
    """For new tasks, and for the board's as an update leaves them. Refuses a cycle.

    `walk_board` also follows the links among the board's tasks, which may be too many for the write lock.
    """
    children = defaultdict(list)
    for one in planned.values():
        children[one.task.parent].append(one.id)

    def state(name: str) -> str:
        if name in planned:
            return planned[name].state
        is_marked = walk_board and imports.is_marked(ctx.view, name)
        return "done" if is_marked else queries.state_of(ctx.view, name)

    def leaders(point: Point) -> list[Point]:
        name, is_finish = point
        if is_finish and name not in planned and not walk_board:
            return []
        if is_finish:
            old = queries.needs(ctx.view, name, "child") if walk_board else ()
            parts = (*(child for child in old if child not in planned), *children.get(name, ()))
            return [(name, False), *((child, True) for child in parts)]
        if name in planned:
            after, parent = planned[name].task.after, planned[name].task.parent
        else:
            after, parent = queries.needs(ctx.view, name, "after"), queries.get(ctx.view, name).parent
        return [*((needed, True) for needed in after), *([(parent, False)] if parent else [])]

    def is_held(name: str) -> bool:
        if name in planned:
            return any(would_hold(ctx, planned[name].task) for would_hold in ctx.extensions(WOULD_HOLD))
        return bool(holds(ctx, queries.get(ctx.view, name)))

    clear: dict[Point, bool] = {}
    reached: dict[Point, bool] = {}
    for point, before in _in_order(ctx, planned, leaders):
        name, is_finish = point
        if not is_finish:
            reached[point] = all(reached[other] for other in before) and not is_held(name)
            continue
        clear[point] = all(
            reached[other] or (other[1] and state(other[0]) == "cancelled") for other in before
        )
        is_done = state(name) == "done"
        reached[point] = is_done and (
            clear[point] or ((task := queries.find(ctx.view, name)) is not None and task.state == "done")
        )
    return Outlook(
        {name for name, one in planned.items() if one.state == "done" and not reached[name, True]},
        {
            name
            for name, one in planned.items()
            if one.state == "open" and clear[name, True] and not one.task.delay_ms
        },
    )


def _in_order(
    ctx: Context, new: Mapping[str, Planned], leaders: Callable[[Point], list[Point]]
) -> list[tuple[Point, list[Point]]]:
    graph: dict[Point, list[Point]] = {}
    unseen = [(name, True) for name in reversed([*new])]
    while unseen:
        if (point := unseen.pop()) not in graph:
            graph[point] = leaders(point)
            unseen += graph[point]
    try:
        return [(point, graph[point]) for point in TopologicalSorter(graph).static_order()]
    except CycleError as error:
        raise cycles.refusal(
            error.args[1], lambda name: name if name in new else shown(ctx, queries.get(ctx.view, name))
        ) from None
