"""One thread as a person reads it, and what they can do in it."""

from typing import Annotated, NotRequired, cast

from pydantic import Field
from typing_extensions import TypedDict

from tallyboard.board.operations.mail.read import describe_message
from tallyboard.board.operations.mail.replies import MessageRow
from tallyboard.board.protocol import values
from tallyboard.board.protocol.arguments import Arguments
from tallyboard.board.protocol.operation import OPERATIONS, Query
from tallyboard.board.protocol.replies import BaseReply
from tallyboard.board.render.reply import Reply
from tallyboard.kernel import BOARD, ERASED, Artifact, Context, Store, clip, load_artifact, read_text
from tallyboard.policies import access, mail
from tallyboard.policies import threads as thread_rules
from tallyboard.projections import threads
from tallyboard.projections.mail import queries
from tallyboard.projections.mail.queries import Message
from tallyboard.projections.threads import Thread

_PER_PAGE = 50
_SUBJECT_CHARS = 120


class ThreadArguments(Arguments):
    thread: values.Id = Field(description="The thread.")
    offset: values.Position | None = Field(
        None, description="How many messages to pass over. By default all but the latest."
    )
    whole: Annotated[list[values.Id], Field(max_length=_PER_PAGE)] = Field(
        [], description="Long messages whose bodies are wanted."
    )


class MessageArguments(Arguments):
    id: values.Id = Field(description="The message.")


class ShownMessage(MessageRow, total=False):
    """A long one has its `body` only on request."""

    acknowledged: list[str]
    # It is in the caller's mail.
    waits: bool
    may_reply: bool


class Turns(TypedDict):
    agent: str
    left: int


class ThreadReply(BaseReply):
    thread: str
    state: str
    subject: str
    total: int
    offset: int
    per_page: int
    messages: list[ShownMessage]
    waiting_for: NotRequired[list[str]]
    turns_left: NotRequired[list[Turns]]
    # How many of the caller's waiting messages are on other pages, and the offset of the first.
    waiting_elsewhere: NotRequired[int]
    waiting_from: NotRequired[int]
    # Who would get a message of the caller's, or why the thread takes none.
    reaches: NotRequired[list[str]]
    objection: NotRequired[str]


class ReplyFormReply(BaseReply):
    message: ShownMessage
    # Beside its author: who gets a reply in any case, and who else a reply to all.
    copied: list[str]
    others: list[str]


def may_reply(ctx: Context, message: Message) -> bool:
    return (
        access.may(ctx, "work")
        and message.author not in (BOARD.actor, ctx.agent)
        and access.elsewhere(ctx, message.author) != "removed"
        and thread_rules.objection(ctx, threads.get(ctx.view, message.thread)) is None
    )


class _Messages:
    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        self._unread: list[tuple[ShownMessage, Artifact]] = []

    def show(self, message: Message, is_whole: bool) -> ShownMessage:
        ctx = self._ctx
        text = read_text(ctx.view, message.seq) or {"body": ERASED}
        is_told = ctx.caller.scope.audits or message.author == ctx.agent
        done = [one.agent for one in queries.deliveries(ctx.view, message.seq) if one.acknowledged]
        shown = cast(ShownMessage, describe_message(ctx, message, text, in_thread=True))
        shown["at"], shown["may_reply"] = message.written_at, may_reply(ctx, message)
        shown["acknowledged"] = [agent for agent in done if is_told or agent == ctx.agent]
        if "body" in text:
            shown["body"] = text["body"]
        if "sha256" in text and is_whole:
            self._unread.append((shown, Artifact(message.data["artifact"], text["sha256"])))
        return shown

    def read_artifacts(self, reply: object, store: Store) -> None:
        for shown, artifact in self._unread:
            shown["body"] = b"".join(load_artifact(store.artifacts, artifact)).decode()


def _subject(ctx: Context, first: Message) -> str:
    text = read_text(ctx.view, first.seq) or {"body": ERASED}
    if given := text.get("subject"):
        return str(given)
    line = (text.get("charter") or text.get("body", "A long message")).strip().partition("\n")[0]
    return clip(line, _SUBJECT_CHARS)


def _objection(ctx: Context, thread: Thread) -> str | None:
    if (refusal := thread_rules.objection(ctx, thread)) is None:
        return None
    if refusal.code == "forbidden":
        return "Only those named in its first message write in this thread."
    if thread.state == "pending":
        return "You can write again once everyone has written."
    if thread.state == "closed":
        return "This thread is closed."
    return "You have no turn left in this thread. The operator can give more."


def _browse(ctx: Context, arguments: ThreadArguments) -> Reply[ThreadReply]:
    view, reader = ctx.view, mail.reader(ctx)
    thread = mail.visible_thread(ctx, arguments.thread)
    (first,), total = queries.of_thread(view, thread.id, reader, 0, 1)
    is_latest = arguments.offset is None or arguments.offset >= total
    offset = max(0, total - _PER_PAGE) if is_latest else arguments.offset or 0
    messages, rows = _Messages(ctx), []
    waiting = dict.fromkeys(queries.waiting_in(view, ctx.agent, thread.id))
    for message in queries.stretch(view, thread.id, reader, offset, _PER_PAGE):
        rows.append(messages.show(message, message.id in arguments.whole))
        if message.seq in waiting:
            del waiting[message.seq]
            rows[-1]["waits"] = True
    head = ThreadReply(
        thread=thread.id,
        state=thread.state,
        subject=_subject(ctx, first),
        total=total,
        offset=offset,
        per_page=_PER_PAGE,
        messages=rows,
    )
    if waiting:
        head["waiting_elsewhere"] = len(waiting)
        head["waiting_from"] = total - queries.of_thread(view, thread.id, reader, min(waiting), 1)[1]
    members = threads.members(view, thread.id)
    if thread.state == "pending":
        head["waiting_for"] = thread_rules.unconfirmed(members)
    if thread.turns is not None and thread.state != "closed":
        head["turns_left"] = [
            Turns(agent=one.agent, left=thread.turns - one.said)
            for one in members.values()
            if one.participant
        ]
    if access.may(ctx, "work"):
        head["reaches"] = mail.reached(ctx, thread.id)
        if objection := _objection(ctx, thread):
            head["objection"] = objection
    return Reply(head, complete=messages.read_artifacts)


def _reply_form(ctx: Context, arguments: MessageArguments) -> Reply[ReplyFormReply]:
    message, messages = mail.visible(ctx, arguments.id), _Messages(ctx)
    anyway = mail.reached(ctx, message.thread, message, [message.author])
    head = ReplyFormReply(
        message=messages.show(message, is_whole=True),
        copied=[agent for agent in anyway if agent != message.author],
        others=[agent for agent in mail.reached(ctx, message.thread, message) if agent not in anyway],
    )
    return Reply(head, complete=messages.read_artifacts)


BROWSE_THREAD = Query(
    name="browse_thread",
    description="Fifty messages of a thread, who has acknowledged each, and whom an answer would reach.",
    arguments=ThreadArguments,
    reply=ThreadReply,
    right="read",
    tool_sets=(),
    needs_agent=True,
    answer=_browse,
)
REPLY_FORM = Query(
    name="reply_form",
    description="One whole message, and whom a reply to it would reach.",
    arguments=MessageArguments,
    reply=ReplyFormReply,
    right="work",
    tool_sets=(),
    needs_agent=True,
    answer=_reply_form,
)

PROVIDES = (OPERATIONS.provide(BROWSE_THREAD), OPERATIONS.provide(REPLY_FORM))
