"""`task_graph`: the dependency graph, in pieces small enough to draw."""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import Annotated

from pydantic import Field

from tallyboard.board.operations.page.replies import (
    GraphNode,
    GraphReply,
)
from tallyboard.board.operations.tasks.status import describe
from tallyboard.board.protocol import values
from tallyboard.board.protocol.arguments import Arguments
from tallyboard.board.protocol.operation import OPERATIONS, Query
from tallyboard.board.render.reply import Reply, compact, maybe
from tallyboard.kernel import Context, Topics
from tallyboard.policies.tasks import lookup
from tallyboard.projections.tasks import browsing, queries
from tallyboard.projections.tasks.browsing import Link
from tallyboard.projections.tasks.events import STATES, State

_MOST_NODES = 200
_MOST_EDGES = 1000
_BOTH_ENDS: tuple[str, ...] = ("needed", "needing")
_IN_FLIGHT: tuple[State, ...] = ("claimed", "review", "landing", "failed")


class GraphArguments(Arguments):
    id: values.Id | None = Field(
        None, description="What this task waits for and holds up. By default, the work in flight."
    )
    topic: values.TopicPattern | None = Field(None, description="Only this topic or pattern.")
    limit: Annotated[int, Field(ge=1, le=_MOST_NODES)] = Field(60, description="The most tasks to give.")


def _seeds(ctx: Context, topics: Topics, limit: int) -> Iterator[list[str]]:
    """First the work in flight, leaving room for its neighbours. Then other tasks, one at a time."""
    busy = [task.id for state in _IN_FLIGHT for task in browsing.with_edges(ctx.view, state, topics, limit)]
    yield busy[: limit // 3]
    for state in STATES:
        yield from ([task.id] for task in browsing.with_edges(ctx.view, state, topics, limit))


def _spread(
    ctx: Context, topics: Topics, seeds: Iterable[list[str]], limit: int, keeps_direction: bool
) -> dict[str, list[Link]]:
    """Tasks take turns to add a neighbour, so that a parent of thousands leaves room for the rest."""
    around: dict[str, list[Link]] = {}
    for first in seeds:
        turns = deque((iter([name]), _BOTH_ENDS) for name in first)
        while turns and len(around) < limit:
            names, ends = turn = turns.popleft()
            if (name := next((one for one in names if one not in around), None)) is not None:
                around[name] = browsing.edges(ctx.view, name, topics)
                turns.append(turn)
                for end in ends:
                    others = [edge[0] if end == "needed" else edge[1] for edge in around[name]]
                    turns.append((iter(others), (end,) if keeps_direction else _BOTH_ENDS))
        if len(around) == limit:
            break
    return around


def _without_implied(edges: list[Link]) -> list[Link]:
    """An inherited edge says nothing new where the task waits for another that has the same one."""
    inherited = {edge[:2] for edge in edges if edge[2] == "inherited"}
    before: dict[str, list[str]] = {}
    for needed, needing, _ in edges:
        before.setdefault(needing, []).append(needed)
    return [
        edge
        for edge in edges
        if edge[2] != "inherited" or not any((edge[0], other) in inherited for other in before[edge[1]])
    ]


def _graph(ctx: Context, arguments: GraphArguments) -> Reply[GraphReply]:
    topics, limit = ctx.caller.scope.topics.narrow(arguments.topic), arguments.limit
    seeds = _seeds(ctx, topics, limit) if arguments.id is None else [[lookup.visible(ctx, arguments.id).id]]
    around = _spread(ctx, topics, seeds, limit, keeps_direction=arguments.id is not None)

    def node(name: str) -> GraphNode:
        task = queries.get(ctx.view, name)
        beyond = {end for edge in around[name] for end in edge[:2] if end not in around}
        return compact(
            GraphNode(
                id=name,
                state=task.state,
                title=queries.title(ctx.view, task),
                holder=maybe(task.holder if task.state == "claimed" else None),
                unchanged=maybe(describe(ctx, task).get("unchanged")),
                more=maybe(len(beyond) or None),
            )
        )

    edges = [edge for name, own in around.items() for edge in own if edge[1] == name and edge[0] in around]
    edges = _without_implied(edges)
    return Reply(
        compact(
            GraphReply(
                tasks=[node(name) for name in around],
                edges=edges[:_MOST_EDGES],
                full=len(around) == limit,
                edges_omitted=maybe(max(0, len(edges) - _MOST_EDGES) or None),
            )
        )
    )


GRAPH = Query(
    name="task_graph",
    description="Connected tasks, and their edges as [needed, needing, after, child or inherited].",
    details="A task inherits what its ancestors come after.",
    arguments=GraphArguments,
    reply=GraphReply,
    right="read",
    tool_sets=(),
    answer=_graph,
)

PROVIDES = (OPERATIONS.provide(GRAPH),)
