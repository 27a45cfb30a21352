"""`browse_tasks`: pages of the tasks in each state, for a person."""

from typing import Annotated

from pydantic import Field

from tallyboard.board.operations.page.overview import PageArguments
from tallyboard.board.operations.page.replies import (
    BrowsedTask,
    BrowseReply,
    TaskGroup,
)
from tallyboard.board.operations.tasks.status import describe
from tallyboard.board.protocol import values
from tallyboard.board.protocol.operation import OPERATIONS, Query
from tallyboard.board.render.reply import Reply, compact, maybe
from tallyboard.kernel import Context, Topics, limits
from tallyboard.policies.tasks import lookup
from tallyboard.projections.tasks import browsing, queries, queue
from tallyboard.projections.tasks.events import State
from tallyboard.projections.tasks.queries import Task

# Titles are in no index, so a filter reads this many tasks of each state at most.
_FILTERED_TASKS = 20_000


class BrowseArguments(PageArguments):
    state: State | None = Field(None, description="By default, a page of each state.")
    topic: values.TopicPattern | None = Field(None, description="Only this topic or pattern.")
    q: Annotated[str, Field(max_length=limits.QUERY_CHARS)] = Field(
        "", description="Words that must all be in the id, title, topic, labels, assignee or holder."
    )
    parked: bool = Field(False, description="Only those that wait for a planner.")
    holder: values.Name | None = Field(None, description="Only those that this agent holds.")
    held_up_by: values.Id | None = Field(None, description="Only those that wait, or waited, for this task.")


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


def _chosen(ctx: Context, topics: Topics, arguments: BrowseArguments) -> list[Task] | None:
    """The tasks that every narrowing argument admits, or None if there is no such argument."""
    view, lists = ctx.view, list[list[Task]]()
    if arguments.parked:
        lists.append(browsing.latest_parked(view, topics))
    if arguments.holder:
        held = (queries.get(view, name) for name in browsing.held(view, arguments.holder))
        lists.append([task for task in held if topics.covers(task.topic)])
    if arguments.held_up_by:
        lists.append(browsing.held_up(view, lookup.visible(ctx, arguments.held_up_by), topics))
    if not lists:
        return None
    common = set(lists[0]).intersection(*lists[1:])
    return [task for task in lists[0] if task in common]


def _browse(ctx: Context, arguments: BrowseArguments) -> Reply[BrowseReply]:
    topics, words = ctx.caller.scope.topics.narrow(arguments.topic), arguments.q.casefold().split()
    counts, groups, partial = queue.counts(ctx.view, topics), [], False
    chosen = _chosen(ctx, topics, arguments)
    for state, total in counts.items():
        if arguments.state not in (None, state):
            continue
        if words or chosen is not None:
            if chosen is None:
                partial |= total > _FILTERED_TASKS
                read = browsing.in_state(ctx.view, state, topics, 0, _FILTERED_TASKS)
            else:
                read = [task for task in chosen if task.state == state]
            found = [task for task in read if not words or _matches(ctx, task, words)]
            total, found = len(found), found[arguments.offset : arguments.offset + arguments.limit]
        else:
            found = browsing.in_state(ctx.view, state, topics, arguments.offset, arguments.limit)
        if total:
            shown = [
                compact(BrowsedTask(**describe(ctx, task), last_holder=maybe(task.holder))) for task in found
            ]
            groups.append(TaskGroup(state=state, total=total, tasks=shown))
    parked = browsing.parked(ctx.view, topics, 0)[1]
    return Reply(compact(BrowseReply(groups=groups, parked=parked, partial=maybe(partial or None))))


BROWSE = Query(
    name="browse_tasks",
    description="A page of the tasks in each state, and how many there are.",
    arguments=BrowseArguments,
    reply=BrowseReply,
    right="read",
    tool_sets=(),
    answer=_browse,
)

PROVIDES = (OPERATIONS.provide(BROWSE),)
