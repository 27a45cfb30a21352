"""Tasks for a person: pages of each state, and the dependency graph in pieces small enough to draw."""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import Annotated

from pydantic import Field

from tallyboard.board.operations.page.overview import PageArguments
from tallyboard.board.operations.page.replies import (
    BrowsedTask,
    BrowseReply,
    GraphNode,
    GraphReply,
    TaskGroup,
)
from tallyboard.board.operations.tasks.status import describe
from tallyboard.board.protocol import values
from tallyboard.board.protocol.arguments import Arguments
from tallyboard.board.protocol.operation import OPERATIONS, Query
from tallyboard.board.render.reply import Reply, compact, maybe
from tallyboard.kernel import Context, Topics, limits
from tallyboard.policies.tasks import lookup
from tallyboard.projections.tasks import browsing, queries, queue
from tallyboard.projections.tasks.browsing import Link
from tallyboard.projections.tasks.events import STATES, State
from tallyboard.projections.tasks.queries import Task

# Titles are in no index, so a filter reads this many tasks of each state at most.
_FILTERED_TASKS = 20_000
_MOST_NODES = 200
_MOST_EDGES = 1000
_BOTH_ENDS: tuple[str, ...] = ("needed", "needing")
_IN_FLIGHT: tuple[State, ...] = ("claimed", "review", "landing", "failed")


class BrowseArguments(PageArguments):
    state: State | None = Field(None, description="By default, a page of each state.")
    topic: values.TopicPattern | None = Field(None, description="Only this topic or pattern.")
    q: Annotated[str, Field(max_length=limits.QUERY_CHARS)] = Field(
        "", description="Words that must all be in the id, title, topic, labels, assignee or holder."
    )


class GraphArguments(Arguments):
    id: values.Id | None = Field(
        None, description="What this task waits for and holds up. By default, the work in flight."
    )
    topic: values.TopicPattern | None = Field(None, description="Only this topic or pattern.")
    limit: Annotated[int, Field(ge=1, le=_MOST_NODES)] = Field(60, description="The most tasks to give.")


def _matches(ctx: Context, task: Task, words: list[str]) -> bool:
    parts = (
        task.id,
        queries.title(ctx.view, task),
        task.topic,
        *task.labels,
        task.assignee,
        task.holder or "",
    )
    text = " ".join(parts).casefold()
    return all(word in text for word in words)


def _browse(ctx: Context, arguments: BrowseArguments) -> Reply[BrowseReply]:
    topics, words = ctx.caller.scope.topics.narrow(arguments.topic), arguments.q.casefold().split()
    counts, groups, partial = queue.counts(ctx.view, topics), [], False
    for state, total in counts.items():
        if arguments.state not in (None, state):
            continue
        if words:
            partial |= total > _FILTERED_TASKS
            read = browsing.in_state(ctx.view, state, topics, 0, _FILTERED_TASKS)
            found = [task for task in read if _matches(ctx, task, words)]
            total, found = len(found), found[arguments.offset : arguments.offset + arguments.limit]
        else:
            found = browsing.in_state(ctx.view, state, topics, arguments.offset, arguments.limit)
        if total:
            shown = [
                compact(BrowsedTask(**describe(ctx, task), last_holder=maybe(task.holder))) for task in found
            ]
            groups.append(TaskGroup(state=state, total=total, tasks=shown))
    return Reply(compact(BrowseReply(groups=groups, partial=maybe(partial or None))))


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


BROWSE = Query(
    name="browse_tasks",
    description="A page of the tasks in each state, and how many there are.",
    arguments=BrowseArguments,
    reply=BrowseReply,
    right="read",
    tool_sets=(),
    answer=_browse,
)
GRAPH = Query(
    name="task_graph",
    description="Connected tasks, and their edges as [needed, needing, after or child].",
    arguments=GraphArguments,
    reply=GraphReply,
    right="read",
    tool_sets=(),
    answer=_graph,
)

PROVIDES = (OPERATIONS.provide(BROWSE), OPERATIONS.provide(GRAPH))
