"""What waits for what among tasks that are not on the board yet, in the terms of `cycles`."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from graphlib import CycleError, TopologicalSorter

from tallyboard.kernel import Context
from tallyboard.policies.tasks import cycles
from tallyboard.policies.tasks.cycles import Point
from tallyboard.policies.tasks.imports.matching import Planned
from tallyboard.policies.tasks.lookup import shown
from tallyboard.projections.tasks import imports, queries


def prerequisites_first(new: Mapping[str, Planned]) -> Iterator[Planned]:
    """In the plan's order, except that each follows its parent and the tasks that it comes after."""
    seen: set[str] = set()
    path: list[tuple[Planned | None, Iterator[str | None]]] = [(None, iter(new))]
    while path:
        one, links = path[-1]
        if name := next((name for name in links if name in new and name not in seen), None):
            seen.add(name)
            path.append((new[name], iter((new[name].task.parent, *new[name].task.after))))
        else:
            path.pop()
            if one:
                yield one


def done_too_early(ctx: Context, new: Mapping[str, Planned], walk_board: bool) -> set[str]:
    """The tasks that the plan has as done, and that wait for one that is not. Refuses a cycle.

    `walk_board` also follows the links among the board's tasks, which may be too many for the write lock.
    """
    children = defaultdict(list)
    for one in new.values():
        children[one.task.parent].append(one.id)

    def state(name: str) -> str:
        if name in new:
            return new[name].state
        is_marked = walk_board and imports.is_marked(ctx.view, name)
        return "done" if is_marked else queries.state_of(ctx.view, name)

    def leaders(point: Point) -> list[Point]:
        name, is_finish = point
        if is_finish and name not in new and not walk_board:
            return []
        if is_finish:
            old = () if name in new else queries.needs(ctx.view, name, "child")
            return [(name, False), *((child, True) for child in (*old, *children.get(name, ())))]
        if name in new:
            after, parent = new[name].task.after, new[name].task.parent
        else:
            after, parent = queries.needs(ctx.view, name, "after"), queries.get(ctx.view, name).parent
        return [*((needed, True) for needed in after), *([(parent, False)] if parent else [])]

    reached: dict[Point, bool] = {}
    for point, before in _in_order(ctx, new, leaders):
        name, is_finish = point
        if not is_finish:
            reached[point] = all(reached[other] for other in before)
        elif name not in new and queries.state_of(ctx.view, name) == "done":
            reached[point] = True
        else:
            reached[point] = state(name) == "done" and all(
                reached[other] or (other[1] and state(other[0]) == "cancelled") for other in before
            )
    return {name for name, one in new.items() if one.state == "done" and not reached[name, True]}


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
