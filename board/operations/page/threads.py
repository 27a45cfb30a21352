"""The threads at a glance, and the start of a message."""

from typing_extensions import TypedDict

from tallyboard.board.operations.mail.read import header
from tallyboard.board.operations.mail.replies import MessageRow
from tallyboard.board.operations.page.overview import PageArguments
from tallyboard.board.protocol.operation import OPERATIONS, Query
from tallyboard.board.protocol.replies import BaseReply
from tallyboard.board.render.reply import Reply, compact, maybe
from tallyboard.kernel import Context, clip, journal
from tallyboard.projections import threads
from tallyboard.projections.mail import queries as mail
from tallyboard.projections.mail.queries import Message
from tallyboard.projections.threads import Thread

_NAMED = 8
_EXCERPT_CHARS = 400


class ConversationRow(TypedDict):
    thread: str
    state: str
    subject: str
    messages: int
    agents: list[str]
    last: MessageRow


class ConversationsReply(BaseReply):
    total: int
    threads: list[ConversationRow]


def excerpt(ctx: Context, message: Message) -> MessageRow:
    text = journal.text(ctx.view, message.seq) or {"body": journal.ERASED}
    body = text.get("body", "(a long message)")
    return compact(
        MessageRow(
            **header(message),
            thread=message.thread,
            at=message.at,
            subject=maybe(text.get("subject") or text.get("charter")),
            body=maybe(clip(body, _EXCERPT_CHARS)),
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


def _conversations(ctx: Context, arguments: PageArguments) -> Reply[ConversationsReply]:
    member = None if ctx.caller.scope.audits else ctx.caller.agent or ""
    found, total = threads.page(ctx.view, member, None, arguments.offset, arguments.limit)
    return Reply({"total": total, "threads": [conversation(ctx, thread) for thread in found]})


CONVERSATIONS = Query(
    name="conversations",
    description="The threads that the caller may read, each with its last message.",
    arguments=PageArguments,
    reply=ConversationsReply,
    right="read",
    tool_sets=(),
    answer=_conversations,
)

PROVIDES = (OPERATIONS.provide(CONVERSATIONS),)
