"""Tasks for a person: pages of each state, and the dependency graph in pieces small enough to draw."""

from collections import deque
from typing import Annotated, Any

from pydantic import Field

from tallyboard.board import values
from tallyboard.board.arguments import Arguments
from tallyboard.board.operation import OPERATIONS, Query
from tallyboard.board.operations.overview import PageArguments
from tallyboard.board.operations.status import describe
from tallyboard.board.render.reply import Reply, row
from tallyboard.kernel import Context, Topics, limits
from tallyboard.policies.tasks import lookup
from tallyboard.projections.tasks import browsing, queries, queue
from tallyboard.projections.tasks.events import STATES, State
from tallyboard.projections.tasks.queries import Edge, Task

# Titles are in no index, so a filter reads this many tasks of each state at most.
_FILTERED_TASKS = 20_000
_MOST_NODES = 200
# Of one task's neighbours, so that a parent of thousands leaves room for the rest.
_FAN = 12


class BrowseArguments(PageArguments):
    state: State | None = Field(None, description="By default, a page of each state.")
    topic: values.TopicPattern | None = Field(None, description="Only this topic or pattern.")
    q: Annotated[str, Field(max_length=limits.QUERY_CHARS)] = Field(
        "", description="Words that must all be in the id, title, topic, labels, assignee or holder."
    )


class GraphArguments(Arguments):
    id: values.Id | None = Field(None, description="Around this task. By default, around the work in flight.")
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


def _browse(ctx: Context, arguments: BrowseArguments) -> Reply:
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
            shown = [describe(ctx, task) | row(last_holder=task.holder) for task in found]
            groups.append({"state": state, "total": total, "tasks": shown})
    return Reply({"groups": groups} | row(partial=partial or None))


def _seeds(ctx: Context, topics: Topics, limit: int) -> list[Task]:
    found: list[Task] = []
    for state in STATES:
        if len(found) < limit:
            found += browsing.with_edges(ctx.view, state, topics, limit - len(found))
    return found


def _graph(ctx: Context, arguments: GraphArguments) -> Reply:
    topics, limit = ctx.caller.scope.topics.narrow(arguments.topic), arguments.limit
    seeds = _seeds(ctx, topics, limit) if arguments.id is None else [lookup.visible(ctx, arguments.id)]
    around: dict[str, list[tuple[str, str, Edge]]] = {}
    for seed in seeds:
        line = deque([seed.id])
        while line and len(around) < limit:
            if (name := line.popleft()) not in around:
                around[name] = list(browsing.edges(ctx.view, name, topics))
                fan = limit if name == arguments.id else _FAN
                line += [needs for needs, _, _ in around[name] if needs != name][:fan]
                line += [task for _, task, _ in around[name] if task != name][:fan]

    def node(name: str) -> dict[str, Any]:
        task = queries.get(ctx.view, name)
        beyond = {end for edge in around[name] for end in edge[:2] if end not in around}
        fields = {"id": name, "state": task.state, "title": queries.title(ctx.view, task)}
        return fields | row(holder=task.holder if task.state == "claimed" else None, more=len(beyond) or None)

    edges = [edge for name, own in around.items() for edge in own if edge[1] == name and edge[0] in around]
    return Reply({"tasks": [node(name) for name in around], "edges": edges, "full": len(around) == limit})


BROWSE = Query(
    name="browse_tasks",
    description="A page of the tasks in each state, and how many there are.",
    arguments=BrowseArguments,
    right="read",
    tool_sets=(),
    answer=_browse,
)
GRAPH = Query(
    name="task_graph",
    description="Connected tasks, and their edges as [needed, needing, after or child].",
    arguments=GraphArguments,
    right="read",
    tool_sets=(),
    answer=_graph,
)

PROVIDES = (OPERATIONS.provide(BROWSE), OPERATIONS.provide(GRAPH))
