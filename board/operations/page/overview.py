"""The board at a glance, for a person: its counts and the threads."""

from collections import Counter
from typing import Annotated

from pydantic import Field

from tallyboard.board.operations.mail.read import header
from tallyboard.board.operations.mail.replies import MessageRow
from tallyboard.board.operations.needs.query import gather
from tallyboard.board.operations.page.replies import (
    ConversationRow,
    ConversationsReply,
    OverviewReply,
    Viewer,
)
from tallyboard.board.protocol import values
from tallyboard.board.protocol.arguments import Arguments
from tallyboard.board.protocol.operation import OPERATIONS, Query
from tallyboard.board.render.reply import Reply, compact, maybe
from tallyboard.kernel import Context, journal, settings
from tallyboard.policies import access
from tallyboard.projections import threads
from tallyboard.projections.entries import queries as entries
from tallyboard.projections.mail import queries as mail
from tallyboard.projections.mail.queries import Message
from tallyboard.projections.tasks import browsing, queue
from tallyboard.projections.threads import Thread

_MOST_ROWS = 200
_NAMED = 8
_EXCERPT_CHARS = 400


class PageArguments(Arguments):
    offset: values.Position = Field(0, description="How many to pass over.")
    limit: Annotated[int, Field(ge=1, le=_MOST_ROWS)] = Field(50, description="How many to give.")


def _threads(ctx: Context, state: threads.State | None, offset: int, limit: int) -> tuple[list[Thread], int]:
    member = None if ctx.caller.scope.audits else ctx.caller.agent or ""
    return threads.page(ctx.view, member, state, offset, limit)


def excerpt(ctx: Context, message: Message) -> MessageRow:
    text = journal.text(ctx.view, message.seq) or {"body": journal.ERASED}
    body = text.get("body", "(a long message)")
    return compact(
        MessageRow(
            **header(message),
            thread=message.thread,
            at=message.at,
            subject=maybe(text.get("subject") or text.get("charter")),
            body=maybe(body[:_EXCERPT_CHARS] + "…" * (len(body) > _EXCERPT_CHARS)),
            need_ack=maybe(message.data.get("need_ack")),
        )
    )


def conversation(ctx: Context, thread: Thread) -> ConversationRow:
    """From the messages that the caller may read, since the others' number and names are not its to know."""
    reader = None if ctx.caller.scope.audits else ctx.agent
    (first,), count = mail.of_thread(ctx.view, thread.id, reader, 0, 1)
    latest = mail.latest(ctx.view, thread.id, reader, _NAMED)
    opening = excerpt(ctx, first)
    return {
        "thread": thread.id,
        "state": thread.state,
        "subject": opening.get("subject") or opening.get("body", ""),
        "messages": count,
        "agents": list(dict.fromkeys(name for one in (first, *latest) for name in one.parties))[:_NAMED],
        "last": excerpt(ctx, latest[0]),
    }


def _own_work(ctx: Context) -> list[str]:
    found = browsing.in_state(ctx.view, "review", ctx.caller.scope.topics, 0, _MOST_ROWS)
    return [task.id for task in found if access.is_own(ctx, task.holder or "", task.fence or 0)]


def _overview(ctx: Context, arguments: Arguments) -> Reply[OverviewReply]:
    view, caller, topics = ctx.view, ctx.caller, ctx.caller.scope.topics
    counts = queue.counts(view, topics)
    found = gather(ctx, topics)
    you = compact(
        Viewer(
            role=caller.role,
            rights=list(access.RIGHTS[caller.role]),
            topics=str(topics),
            name=maybe(caller.agent or caller.grant),
            grant=maybe(caller.grant),
            own_work=maybe(_own_work(ctx) if counts.get("review") and caller.agent else None),
        )
    )
    return Reply(
        {
            "name": settings.identity(view).name,
            "seq": ctx.head.seq,
            "cursor": ctx.head.cursor,
            "now": ctx.wall_ms,
            "you": you,
            "counts": counts,
            "needs": dict(Counter(need.kind for need in found.needs)),
            "entries": entries.count(view, topics),
        }
    )


def _conversations(ctx: Context, arguments: PageArguments) -> Reply[ConversationsReply]:
    found, total = _threads(ctx, None, arguments.offset, arguments.limit)
    return Reply({"total": total, "threads": [conversation(ctx, thread) for thread in found]})


OVERVIEW = Query(
    name="overview",
    description="The board's head, the caller's rights, and counts of tasks and of what needs a person.",
    arguments=Arguments,
    reply=OverviewReply,
    right="read",
    tool_sets=(),
    answer=_overview,
)
CONVERSATIONS = Query(
    name="conversations",
    description="The threads that the caller may read, each with its last message.",
    arguments=PageArguments,
    reply=ConversationsReply,
    right="read",
    tool_sets=(),
    answer=_conversations,
)

PROVIDES = tuple(OPERATIONS.provide(query) for query in (OVERVIEW, CONVERSATIONS))
