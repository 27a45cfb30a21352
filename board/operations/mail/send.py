"""`say` and `ack_mail`, and the operator's hand on a thread."""

from typing import Annotated

from pydantic import Field

from tallyboard.board.operations.mail.replies import SayReply, ThreadStateReply
from tallyboard.board.protocol import values
from tallyboard.board.protocol.arguments import WriteArguments
from tallyboard.board.protocol.operation import OPERATIONS, Command, Supplies
from tallyboard.board.protocol.replies import BaseReply
from tallyboard.board.render.reply import Reply
from tallyboard.kernel import Context, Refusal, Remedy, limits
from tallyboard.policies import mail
from tallyboard.policies import threads as thread_rules
from tallyboard.policies.mail import Outgoing, Posted
from tallyboard.projections import threads
from tallyboard.projections.mail.events import Mark
from tallyboard.projections.tasks.events import ANSWERED

Recipients = Annotated[list[values.Assignee], Field(max_length=limits.ITEMS_PER_CALL)]

_DEFAULT_TURNS = 5


class SayArguments(WriteArguments):
    UNLISTED = frozenset({"budget_tokens", "bcc", "off_topic", "ack"})

    body: values.Note = Field(description="The message.")
    to: Recipients = Field(
        [], description="Names, `*` or `operator`. In a thread, by default everyone openly in it."
    )
    cc: Recipients = Field([], description="Copied, openly.")
    bcc: Recipients = Field([], description="Copied, unknown to the others.")
    subject: values.Title | None = Field(None, description="One line.")
    thread: values.Id | None = Field(None, description="Post in this thread.")
    reply_to: values.Id | None = Field(
        None, description="The message that this answers, and so acknowledges."
    )
    need_ack: bool = Field(False, description="It stays in each recipient's mail until acknowledged.")
    charter: values.Note | None = Field(None, description="Topic and scope. It opens a governed thread.")
    turns: Annotated[int, Field(ge=1, le=limits.TURNS)] | None = Field(
        None, description=f"With a charter: messages for each participant, by default {_DEFAULT_TURNS}."
    )
    off_topic: values.Title | None = Field(
        None, description="Flags this message as off the topic, with the reason."
    )
    close: bool = Field(False, description="End the thread for good with this message.")
    ack: values.Ids = Field([], description="More messages that it acknowledges, if it is sent.")


class AckArguments(WriteArguments):
    ids: Annotated[values.Ids, Field(min_length=1)] = Field(description="Messages that you received.")
    mark: Mark = Field("acknowledged", description="`read` leaves one that needs acknowledging in your mail.")


class ThreadArguments(WriteArguments):
    thread: values.Id = Field(description="The thread.")
    body: values.Title | None = Field(None, description="What its agents are told.")
    if_state: threads.State | None = Field(None, description="Refuse unless the thread is in this state.")


async def prepare(arguments: SayArguments, supplies: Supplies) -> Outgoing:
    if len(arguments.to) + len(arguments.cc) + len(arguments.bcc) > limits.ITEMS_PER_CALL:
        raise Refusal(
            "too_large", f"A message has at most {limits.ITEMS_PER_CALL} recipients. Use * for everyone."
        )
    if arguments.turns is not None and arguments.charter is None:
        raise Refusal(
            "invalid",
            "goes with a charter.",
            field=("turns",),
            remedy=Remedy(
                "Add `charter`: the thread's topic and scope.",
                shell="Add --charter: the thread's topic and scope.",
            ),
        )
    turns = arguments.turns
    if arguments.charter is not None:
        await supplies.require_tokens("charter", arguments.charter, limits.DIGEST_TOKENS)
        turns = turns or min(_DEFAULT_TURNS, await supplies.look(lambda c: c.setting(thread_rules.MAX_TURNS)))
    text, artifact = await supplies.keep_body(arguments.body)
    return Outgoing(
        text=text | arguments.model_dump(include={"subject", "charter", "off_topic"}, exclude_none=True),
        artifact=artifact,
        turns=turns,
        **arguments.model_dump(include={"to", "cc", "bcc", "thread", "reply_to", "need_ack", "close", "ack"}),
    )


def _said(ctx: Context, message: Outgoing, posted: Posted) -> Reply[SayReply]:
    thread, head = threads.get(ctx.view, posted["thread"]), SayReply(id=posted["id"], thread=posted["thread"])
    if thread.state != "active":
        head["state"] = thread.state
    elif thread.turns is not None and (me := threads.members(ctx.view, thread.id)[ctx.agent]).participant:
        head["turns_left"] = thread.turns - me.said
    if answered := next((one for one in ctx.written if one.type == ANSWERED.name), None):
        head["answered"] = answered.data["id"]
    return Reply(head)


def _expected(ctx: Context, arguments: ThreadArguments) -> str:
    thread = mail.visible_thread(ctx, arguments.thread)
    if arguments.if_state not in (None, thread.state):
        raise Refusal(
            "conflict",
            f"Thread {thread.id} is {thread.state} now, and not {arguments.if_state}.",
            {"thread": thread.id, "state": thread.state},
            effect="Nothing was changed.",
        )
    return thread.id


def _thread_state(
    ctx: Context, arguments: ThreadArguments, kept: list[str] | None
) -> Reply[ThreadStateReply]:
    head = ThreadStateReply(thread=arguments.thread, state=threads.get(ctx.view, arguments.thread).state)
    if kept:
        head["not_resumed"] = kept
    return Reply(head)


SAY = Command(
    name="say",
    description="Send mail. to: names, * or operator; in a reply, everyone by default. charter and turns "
    "open a bounded discussion.",
    details="A name that has not joined is refused, with the nearest one. `*` leaves out the operator. "
    "`bob@NAME` is an agent of the peer NAME; if it has not joined there, the board tells you by mail. "
    "With `thread` and no `to`, the message goes to everyone openly on the last 100 messages "
    "that you can see. An operator who only stepped in gets a blind copy of the answer, and no more. "
    "A peer's operator also gets the answers to its resume. "
    "A message that closes a thread is copied to everyone openly in it, "
    "unless it is an aside. In a governed thread, posting past a message that needs your "
    "acknowledgement gets `conflict`, with the ids. A paused thread refuses with `paused`, as "
    "does `mail.per_hour`, which adds `retry_in_s`. `threads.max_turns` does not bind the "
    "operator.",
    arguments=SayArguments,
    reply=SayReply,
    right="work",
    tool_sets=("all", "worker"),
    policy="mail",
    prepare=prepare,
    decide=mail.send,
    answer=_said,
    is_small=True,
)
ACK = Command(
    name="ack_mail",
    description="Mark mail as handled.",
    arguments=AckArguments,
    reply=BaseReply,
    right="work",
    tool_sets=("all", "worker"),
    policy="mail",
    decide=lambda ctx, arguments: mail.mark(ctx, arguments.ids, arguments.mark),
    answer=lambda ctx, arguments, outcome: Reply(BaseReply()),
    idempotent=True,
)
RESUME = Command(
    name="resume_thread",
    description="Make a paused or pending thread active, with all its turns, and tell its agents.",
    arguments=ThreadArguments,
    reply=ThreadStateReply,
    right="operate",
    tool_sets=(),
    policy="threads",
    decide=lambda ctx, a: thread_rules.resume(ctx, _expected(ctx, a), a.body),
    answer=_thread_state,
)
CLOSE = Command(
    name="close_thread",
    description="End a thread for good, and tell its agents.",
    arguments=ThreadArguments,
    reply=ThreadStateReply,
    right="operate",
    tool_sets=(),
    policy="threads",
    decide=lambda ctx, a: thread_rules.close(ctx, _expected(ctx, a), a.body),
    answer=_thread_state,
    destructive=True,
)

PROVIDES = (
    OPERATIONS.provide(SAY),
    OPERATIONS.provide(ACK),
    OPERATIONS.provide(RESUME),
    OPERATIONS.provide(CLOSE),
)
