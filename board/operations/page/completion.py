"""`complete`: the ids and names that match what a person has begun to type."""

from collections.abc import Callable, Iterable
from typing import Annotated, Literal, NotRequired

from pydantic import Field
from typing_extensions import TypedDict

from tallyboard.board.protocol.arguments import Arguments
from tallyboard.board.protocol.operation import OPERATIONS, Query
from tallyboard.board.protocol.replies import BaseReply
from tallyboard.board.render.reply import Reply, compact, maybe
from tallyboard.kernel import Context, limits
from tallyboard.projections import agents, gates
from tallyboard.projections.entries import queries as entries
from tallyboard.projections.tasks import browsing, queries

_SHOWN = 6
# Titles and digests are in no index, so this many of the newest are read.
_READ = 1000

_Text = Annotated[str, Field(max_length=limits.QUERY_CHARS)]


class CompleteArguments(Arguments):
    kind: Literal["task", "agent", "topic", "label", "gate", "entry"] = Field(description="What is named.")
    q: _Text = Field("", description="Words that must all be in the name, or in a task's title.")
    without: list[_Text] = Field([], description="Names that are chosen already.")


class Choice(TypedDict):
    value: str
    hint: NotRequired[str]


class CompleteReply(BaseReply):
    choices: list[Choice]
    total: int
    # Older tasks or entries were not read.
    partial: NotRequired[bool]


def _tasks(ctx: Context, typed: str) -> Iterable[tuple[str, str]]:
    found = browsing.to_choose_from(ctx.view, typed, ctx.caller.scope.topics, _READ)
    return ((task.id, f"{queries.title(ctx.view, task)} ({task.state})") for task in found)


def _entries(ctx: Context, typed: str) -> Iterable[tuple[str, str]]:
    found = entries.newest(ctx.view, ctx.caller.scope.topics, None, ctx.head.seq + 1, _READ)
    return ((version.uri, "") for version in found)


def _names(find: Callable[[Context], Iterable[str]]) -> Callable[[Context, str], Iterable[tuple[str, str]]]:
    return lambda ctx, typed: ((name, "") for name in sorted(find(ctx)))


_SOURCES = {
    "task": _tasks,
    "entry": _entries,
    "agent": _names(lambda ctx: (agent.name for agent in agents.every(ctx.view))),
    "topic": _names(lambda ctx: browsing.topics_in_use(ctx.view, ctx.caller.scope.topics)),
    "label": _names(lambda ctx: browsing.labels_in_use(ctx.view, ctx.caller.scope.topics)),
    "gate": _names(lambda ctx: gates.named(ctx.view, ctx.caller.scope.topics)),
}


def _complete(ctx: Context, arguments: CompleteArguments) -> Reply[CompleteReply]:
    typed, chosen = arguments.q.strip().casefold(), set(arguments.without)
    read = list(_SOURCES[arguments.kind](ctx, typed))
    is_partial = arguments.kind in ("task", "entry") and len(read) >= _READ
    found = [
        (value, hint)
        for value, hint in read
        if value not in chosen and all(word in f"{value} {hint}".casefold() for word in typed.split())
    ]
    found.sort(key=lambda one: (one[0].casefold() != typed, not one[0].casefold().startswith(typed)))
    choices = [compact(Choice(value=value, hint=maybe(hint))) for value, hint in found[:_SHOWN]]
    return Reply(compact(CompleteReply(choices=choices, total=len(found), partial=maybe(is_partial or None))))


COMPLETE = Query(
    name="complete",
    description="The first ids or names of a kind that match some words, and how many were found.",
    details="It reads the newest 1,000 tasks or entries, and 1,000 tasks whose ids match.",
    arguments=CompleteArguments,
    reply=CompleteReply,
    right="read",
    tool_sets=(),
    answer=_complete,
)

PROVIDES = (OPERATIONS.provide(COMPLETE),)
