"""Reading the journal within a caller's scope."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from itertools import islice
from typing import Annotated, Any, NamedTuple

from pydantic import Field

from tallyboard.board.history import time_spec
from tallyboard.board.history.describe import sentence
from tallyboard.board.operations.replies import EventRow, EventsReply
from tallyboard.board.protocol import values
from tallyboard.board.protocol.arguments import Arguments
from tallyboard.board.protocol.operation import OPERATIONS, Query
from tallyboard.board.protocol.replies import BaseReply
from tallyboard.board.render.reply import Reply, compact, maybe
from tallyboard.kernel import (
    Context,
    Event,
    Refusal,
    Scope,
    Topics,
    chain,
    journal,
    limits,
    settings,
)
from tallyboard.kernel.canonical import canonical
from tallyboard.kernel.refusal import quote, suggest
from tallyboard.kernel.rules import Rules

# A page ends here even if nothing was visible, so that a narrow grant cannot cause a long read.
_SCAN_EVENTS = 20_000


class Filter(Arguments):
    after: values.Id | None = Field(None, description="A cursor or a position: only what came later.")
    types: values.Labels = Field([], description="Event types or patterns, such as `task.done` or `task.*`.")
    topic: values.TopicPattern | None = Field(None, description="Only events in this topic or pattern.")
    actor: values.Name | None = Field(
        None, description="Only what this agent did; `board` for what time caused."
    )


class EventsArguments(Filter):
    since: values.Id | None = Field(None, description="A time or a position: only from then on.")
    until: values.Id | None = Field(None, description="A time or a position: only up to then.")
    limit: Annotated[int, Field(ge=1, le=limits.EVENTS_PER_PAGE)] = Field(
        100, description="Events in a page."
    )


class Interest(NamedTuple):
    """Which events a caller may see and has asked for. `waking` leaves out its own, and the quiet ones."""

    scope: Scope
    rules: Rules
    types: Sequence[str]
    topics: Topics | None
    actor: str | None
    waking: bool

    @classmethod
    def of(cls, ctx: Context, wanted: Filter, waking: bool) -> "Interest":
        types = [name.strip() for names in wanted.types for name in names.split(",") if name.strip()]
        for pattern in types:
            # A mistyped name would otherwise be a watcher that never wakes.
            if not any(fnmatchcase(known, pattern) for known in ctx.rules.types):
                hint = suggest(pattern, ctx.rules.types)
                raise Refusal(
                    "invalid", f"No event type matches {quote(pattern)}.{hint} Try task.* for all of tasks."
                )
        scope = ctx.caller.scope
        return cls(
            scope,
            ctx.rules,
            types,
            None if wanted.topic is None else scope.topics.narrow(wanted.topic),
            wanted.actor,
            waking,
        )

    def matches(self, event: Event[Any]) -> bool:
        # Every watcher asks this of every event, so what most often fails comes first.
        return (
            self.actor in (None, event.actor)
            and (self.topics is None or (event.topic is not None and self.topics.covers(event.topic)))
            and self.scope.sees(event)
            and not (self.waking and (event.actor == self.scope.agent or not self.rules.wakes(event)))
            and (not self.types or any(fnmatchcase(event.type, pattern) for pattern in self.types))
        )


class HeadReply(BaseReply):
    seq: int
    board: str
    name: str


def shown(rules: Rules, event: Event[Any]) -> EventRow:
    """Without the chain's fields, which would let a reader test guesses about events that it cannot see."""
    return compact(
        EventRow(
            seq=event.seq,
            type=event.type,
            at=event.at,
            actor=event.actor,
            about=maybe(event.about),
            topic=maybe(event.topic),
            by=maybe(event.by),
            via=maybe(event.via),
            what=sentence(rules, event),
            data=event.data,
            text=maybe(None if event.text is None else dict(event.text)),
            erased=maybe(True if event.erased else None),
        )
    )


def page(ctx: Context, wanted: Interest, after: int, limit: int, last: int | None = None) -> EventsReply:
    last = ctx.head.seq if last is None else last
    found: list[EventRow] = []
    cursor, size, more = ctx.head.cursor, 0, False
    for event in islice(journal.events(ctx.view, after), max(0, min(_SCAN_EVENTS, last - after))):
        if wanted.matches(event):
            if len(found) == limit or size > limits.REQUEST_BYTES:
                more = True
                break
            found.append(shown(ctx.rules, event))
            size += len(canonical(found[-1]))
        cursor, more = chain.cursor(event.seq, event.hash), event.seq < last
    return {"events": found, "cursor": cursor, "more": more}


def _events(ctx: Context, arguments: EventsArguments) -> Reply[EventsReply]:
    after, last = time_spec.span(ctx, arguments.since, arguments.until)
    if arguments.after is not None:
        after = max(after, time_spec.position(ctx, arguments.after))
    return Reply(page(ctx, Interest.of(ctx, arguments, waking=False), after, arguments.limit, last))


def _head(ctx: Context, arguments: Arguments) -> Reply[HeadReply]:
    board = settings.identity(ctx.view)
    return Reply(HeadReply(cursor=ctx.head.cursor, seq=ctx.head.seq, board=board.id, name=board.name))


EVENTS = Query(
    name="events",
    description="The events that the caller may see, oldest first.",
    details=(
        "A pattern that matches no type is refused. Quiet events and the caller's own are included. Hashes "
        "are left out; an export has them."
    ),
    arguments=EventsArguments,
    reply=EventsReply,
    right="read",
    tool_sets=(),
    answer=_events,
)
HEAD = Query(
    name="head",
    description="The cursor of the last event, and the board's id and name.",
    arguments=Arguments,
    reply=HeadReply,
    right="read",
    tool_sets=(),
    catches_up=False,
    answer=_head,
)

PROVIDES = (OPERATIONS.provide(EVENTS), OPERATIONS.provide(HEAD))
