"""Reading mail: `read_mail`, waiting for it, and the operator's `inbox`. None of these marks anything."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import groupby
from typing import Any, TypeVar

from pydantic import Field

from tallyboard.board.extension_points import BRIEF, WAITS, Wait
from tallyboard.board.operations.mail.replies import (
    Acknowledgement,
    MailReply,
    MessageRow,
    ThreadRow,
    ThreadsReply,
)
from tallyboard.board.operations.replies import WaitReply
from tallyboard.board.protocol import columns, values
from tallyboard.board.protocol.arguments import ReadArguments
from tallyboard.board.protocol.operation import OPERATIONS, Query
from tallyboard.board.render.brief import Section
from tallyboard.board.render.parts import Item, Part, Rows, Text, Unread
from tallyboard.board.render.reply import Pager, Reply, bad_page, compact, maybe, most_rows
from tallyboard.kernel import (
    ERASED,
    Artifact,
    Context,
    Store,
    cursor_at,
    limits,
    load_artifact,
    read_text,
)
from tallyboard.policies import access, mail
from tallyboard.policies import threads as thread_rules
from tallyboard.projections import threads
from tallyboard.projections.mail import queries
from tallyboard.projections.mail.queries import Message
from tallyboard.projections.threads import Thread

M = TypeVar("M", bound=MailReply)


# A message, and how far into its body.
_PAGE = re.compile(r"m([0-9]{1,15})\.([0-9]{1,8})")
_NAMED = 10
_CHARS_PER_TOKEN = 12


class MailArguments(ReadArguments):
    thread: values.Id | None = Field(None, description="This whole thread, in place of your waiting mail.")


class InboxArguments(ReadArguments):
    of: values.Name = Field(description="Whose waiting mail.")
    all: bool = Field(
        False, description="Also what it has read or sent. `unread` names who has yet to read each."
    )


class ThreadsArguments(ReadArguments):
    of: values.Name | None = Field(None, description="Only those that this agent is in.")


def _start(page: str | None) -> tuple[int, int]:
    match = _PAGE.fullmatch(page or "m0.0")
    if match is None:
        raise bad_page(page)
    return int(match[1]), int(match[2])


def header(message: Message) -> MessageRow:
    return {"id": message.id, "from": message.author}


def describe_message(ctx: Context, message: Message, text: Any, in_thread: bool) -> MessageRow:
    data, sees_all = message.data, ctx.caller.scope.audits
    own = queries.delivery(ctx.view, message.seq, ctx.agent)
    others = queries.deliveries(ctx.view, message.seq) if sees_all or message.author == ctx.agent else []
    state = None if in_thread else threads.get(ctx.view, message.thread).state
    return compact(
        MessageRow(
            **header(message),
            to=maybe(data["to"]),
            cc=maybe(data.get("cc")),
            bcc=maybe([one.agent for one in others or filter(None, [own]) if one.blind]),
            thread=maybe(None if in_thread else message.thread),
            state=maybe(None if state == "active" else state),
            subject=maybe(text.get("subject")),
            charter=maybe(text.get("charter")),
            turns=maybe(data.get("turns")),
            reply_to=maybe(data.get("reply_to")),
            off_topic=maybe(text.get("off_topic", ERASED) if data.get("off_topic") else None),
            need_ack=maybe(data.get("need_ack")),
            unacknowledged=maybe([one.agent for one in others if not one.acknowledged]),
            age_s=max(0, ctx.wall_ms - message.written_at) // 1000,
            at=maybe(message.written_at if sees_all else None),
            arrived_at=maybe(message.at if sees_all and access.elsewhere(ctx, message.author) else None),
            aside=maybe(data.get("aside") if sees_all else None),
        )
    )


def _messages(
    ctx: Context,
    head: M,
    fetch: Callable[[int, int], tuple[list[Message], int]],
    arguments: ReadArguments,
    with_marks: bool = False,
) -> Reply[M]:
    """`fetch` gives up to so many messages from a position on, and how many there are from there."""
    first_seq, offset = _start(arguments.page)
    found, total = fetch(first_seq, most_rows(arguments.budget_tokens) // 4)
    parts: list[Part] = []
    unread: list[tuple[Text, Artifact]] = []
    to_mark, room = set(), arguments.budget_tokens * _CHARS_PER_TOKEN
    for message in found:
        if room <= 0:
            break
        text = read_text(ctx.view, message.seq) or {"body": ERASED}
        start = offset if message.seq == first_seq else 0
        body = Text("body", text.get("body", "")[start:], start)
        if "sha256" in text:
            unread.append((body, Artifact(message.data["artifact"], text["sha256"])))
        room -= body.size or limits.TEXT_BODY_BYTES
        fields = describe_message(ctx, message, text, in_thread="thread" in head)
        if with_marks:
            names = [one.agent for one in queries.deliveries(ctx.view, message.seq) if not one.read]
            fields |= {"unread": names} if names else {}
        parts.append(Item("messages", message.id, fields, body, partial("{}.{}".format, message.id)))
        own = queries.delivery(ctx.view, message.seq, ctx.agent)
        if own is not None and not own.acknowledged and (not own.read or message.data.get("need_ack")):
            to_mark.add(message.id)
    if total > len(parts):
        parts.append(Unread((), f"m{found[len(parts) - 1].seq + 1}.0", total - len(parts)))

    def read_artifacts(reply: Reply[M], store: Store) -> None:
        for body, artifact in unread:
            body.value = b"".join(load_artifact(store.artifacts, artifact)).decode()[body.offset :]

    def acknowledge(finished: Sequence[Part]) -> tuple[str, Acknowledgement] | None:
        """Only for the messages whose end this reply shows."""
        ids = [part.name for part in finished if isinstance(part, Item) and part.name in to_mark]
        return ("ack_mail", compact(Acknowledgement(ids=ids, agent=maybe(arguments.agent)))) if ids else None

    parts = parts or [Rows("messages", (), [])]
    return Reply(head, parts, complete=read_artifacts if unread else None, next_call=acknowledge)


def _read(ctx: Context, arguments: MailArguments) -> Reply[MailReply]:
    if arguments.thread is None:
        awaited = groupby(queries.awaited(ctx.view, ctx.agent, 3 * _NAMED), lambda one: one[0])
        head = compact(
            MailReply(
                unacknowledged=maybe(
                    {f"m{seq}": [agent for _, agent in owed] for seq, owed in awaited} or None
                )
            )
        )
        return _messages(ctx, head, partial(queries.inbox, ctx.view, ctx.agent), arguments)
    thread = mail.visible_thread(ctx, arguments.thread)
    members = threads.members(ctx.view, thread.id)
    head = MailReply(thread=thread.id, state=thread.state)
    if thread.state == "pending":
        head |= compact(MailReply(waiting_for=maybe(thread_rules.unconfirmed(members))))
    if thread.turns is not None and thread.state != "closed":
        head["turns_left"] = {
            one.agent: thread.turns - one.said for one in members.values() if one.participant
        }
    return _messages(ctx, head, partial(queries.of_thread, ctx.view, thread.id, mail.reader(ctx)), arguments)


def _inbox(ctx: Context, arguments: InboxArguments) -> Reply[MailReply]:
    mail.require_known(ctx, arguments.of)
    fetch = partial(queries.mailbox if arguments.all else queries.inbox, ctx.view, arguments.of)
    return _messages(ctx, MailReply(), fetch, arguments, with_marks=arguments.all)


def _threads(ctx: Context, arguments: ThreadsArguments) -> Reply[ThreadsReply]:
    def describe(thread: Thread) -> ThreadRow:
        (last,) = queries.latest(ctx.view, thread.id, None, 1)
        return compact(
            ThreadRow(
                thread=thread.id,
                state=thread.state,
                messages=thread.messages,
                agents=maybe(
                    [one.agent for one in threads.members(ctx.view, thread.id).values() if not one.hidden][
                        :_NAMED
                    ]
                ),
                age_s=max(0, ctx.wall_ms - last.at) // 1000,
                subject=maybe(_gist(ctx, thread.seq)),
            )
        )

    if arguments.of is not None:
        mail.require_known(ctx, arguments.of)
    pager = Pager(arguments.page, arguments.budget_tokens)
    pager.rows(
        "threads", columns.THREADS, threads.newest(ctx.view, arguments.of), describe, even_if_empty=True
    )
    return pager.reply(ThreadsReply())


def _gist(ctx: Context, seq: int) -> str:
    text = read_text(ctx.view, seq) or {"body": ERASED}
    return " ".join(
        str(text.get("subject") or text.get("charter") or text.get("body", "(long)"))[:200].split()
    )


def _next_message(ctx: Context, arguments: Any, since: int) -> int | None:
    """Without a cursor, any unread message counts."""
    found, _ = queries.inbox(ctx.view, ctx.agent, since + 1 if arguments.cursor else 0, 1, unread=True)
    return found[0].seq if found else None


def _arrival(ctx: Context, arguments: Any, since: int) -> Callable[[Context], Reply[WaitReply] | None]:
    first_page = arguments.model_copy(update={"page": None})

    def check(now: Context) -> Reply[WaitReply] | None:
        if (first := _next_message(now, arguments, since)) is None:
            return None

        def fetch(from_seq: int, limit: int) -> tuple[list[Message], int]:
            return queries.inbox(now.view, now.agent, first, limit, unread=True)

        reply = _messages(now, WaitReply(reason="mail_arrived"), fetch, first_page)
        # Those that are then marked do not come again.
        cursor = cursor_at(now.view, first)
        reply.page_with, reply.cursor_if_cut = READ.name, lambda next_page: cursor
        return reply

    return check


def _waiting(ctx: Context) -> Iterator[Section]:
    found, total = queries.inbox(ctx.view, ctx.agent, 0, 2 * _NAMED)
    rows = [
        compact(
            MessageRow(
                **header(one), need_ack=maybe(one.data.get("need_ack")), subject=maybe(_gist(ctx, one.seq))
            )
        )
        for one in found
    ]
    yield Section("messages", 20, ("id", "from", "need_ack", "subject"), rows, total, prose=("subject",))


READ = Query(
    name="read_mail",
    description="Your waiting mail, or a thread. Marks nothing.",
    details="If the reply is cut to its budget, its `ack_mail` call names only the messages that were "
    "shown to their end.",
    arguments=MailArguments,
    reply=MailReply,
    right="read",
    tool_sets=("all", "worker"),
    needs_agent=True,
    answer=_read,
)
INBOX = Query(
    name="inbox",
    description="Anyone's waiting mail.",
    arguments=InboxArguments,
    reply=MailReply,
    right="audit",
    tool_sets=(),
    answer=_inbox,
)
THREADS = Query(
    name="threads",
    description="Every thread, the latest to be written in first.",
    arguments=ThreadsArguments,
    reply=ThreadsReply,
    right="audit",
    tool_sets=(),
    answer=_threads,
)

PROVIDES = (
    OPERATIONS.provide(READ),
    OPERATIONS.provide(INBOX),
    OPERATIONS.provide(THREADS),
    WAITS.provide(Wait("mail", _arrival, by_default=True, next_after=_next_message)),
    BRIEF.provide(_waiting),
)
