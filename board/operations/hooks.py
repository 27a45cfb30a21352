"""What hooks and the pre-commit guard ask. None of it marks mail read."""

from contextlib import suppress
from typing import Annotated, NotRequired

from pydantic import Field
from typing_extensions import TypedDict

from tallyboard.board.operations import path_views
from tallyboard.board.operations.mail.replies import MessageHeader
from tallyboard.board.operations.replies import PathClaimRow
from tallyboard.board.protocol import values
from tallyboard.board.protocol.arguments import Arguments
from tallyboard.board.protocol.operation import OPERATIONS, Query
from tallyboard.board.protocol.replies import BaseReply, Envelope
from tallyboard.board.render.parts import Rows
from tallyboard.board.render.reply import Reply, compact, maybe
from tallyboard.board.workspace.locate import Place
from tallyboard.board.workspace.paths import Speller
from tallyboard.kernel import ERASED, Context, Refusal, read_text
from tallyboard.policies import access, leases
from tallyboard.policies.tasks import claiming
from tallyboard.projections.mail import queries as mail
from tallyboard.projections.paths import keys
from tallyboard.projections.paths import queries as paths

MOST_PATHS = 10_000
HOLDER_COLUMNS = ("file", "agent", "path", "expires_in_s", "reason")
MESSAGE_COLUMNS = ("id", "from", "thread", "need_ack", "subject", "body", "cut")

_MESSAGES = 8
_BODY_CHARS = 1500
# How much of an inbox is searched for mail that needs acknowledgement.
_INBOX_SEARCHED = 500


class HolderArguments(Arguments):
    paths: Annotated[list[str], Field(max_length=MOST_PATHS)] = Field(
        description="Names of files, taken literally. Those outside the repository are skipped."
    )


class NewsArguments(Arguments):
    after: values.Position = Field(0, description="Only mail that was sent after this position.")


class MailArguments(NewsArguments):
    of: values.Name = Field(description="Whose mail: one of the caller's own agents.")
    wait_s: values.Timeout = Field(0, description="Wait this long for some.")


class HolderRow(PathClaimRow):
    file: str


class HoldersReply(BaseReply, total=False):
    holders: list[HolderRow]


class UnreadRow(MessageHeader, total=False):
    thread: str
    need_ack: bool
    subject: str
    body: str
    cut: bool


class UnreadReply(BaseReply):
    after: int
    unread: int
    messages: NotRequired[list[UnreadRow]]


class OwnClaim(TypedDict):
    id: str
    fence: int


class NewsReply(UnreadReply):
    losses: list[str]
    tasks: list[OwnClaim]
    to_acknowledge: list[str]


class WhoamiReply(Envelope):
    agent: str | None


def _spell(arguments: HolderArguments, place: Place) -> None:
    speller, spelled = Speller(place), []
    for given in filter(None, arguments.paths):
        # These are files, so `@types` is no named resource, and `~` no home.
        with suppress(Refusal, ValueError):
            spelled.append(_literally(speller, given if given.startswith("/") else f"./{given}"))
    arguments.paths = list(dict.fromkeys(spelled))


def _literally(speller: Speller, path: str) -> str:
    """No claim names a file such as `a*.txt`, so only a claim on a folder above can cover it."""
    hidden = {"*": "\ue000", "?": "\ue001", "{": "\ue002"}
    spelled = speller.one(path.translate(str.maketrans(hidden)))
    return spelled.translate(str.maketrans({stand_in: sign for sign, stand_in in hidden.items()}))


def _holders(ctx: Context, arguments: HolderArguments) -> Reply[HoldersReply]:
    me, rule = ctx.caller.agent, keys.rule(ctx.view)
    rows = [
        HolderRow(file=path, **path_views.describe(ctx, claim))
        for path in (arguments.paths if paths.any_held(ctx.view) else ())
        if path != keys.EVERYTHING
        for claim in paths.overlapping(ctx.view, rule.key(path), shared=True, other_than=me or "")
    ]
    return Reply(compact(HoldersReply(agent=maybe(me))), [Rows("holders", HOLDER_COLUMNS, rows)])


def _unread(ctx: Context, agent: str, after: int) -> Reply[UnreadReply]:
    # A position beyond the head is from before the board was restored.
    after = after if after <= ctx.head.seq else 0
    found, total = mail.inbox(ctx.view, agent, after + 1, _MESSAGES, unread=True)

    def describe(message: mail.Message) -> UnreadRow:
        text = read_text(ctx.view, message.seq) or {"body": ERASED}
        body = text.get("body", "")
        shown: UnreadRow = {
            "id": message.id,
            "from": message.author,
            "thread": message.thread,
            "need_ack": maybe(message.data.get("need_ack")),
            "subject": maybe(text.get("subject")),
            "body": maybe(body[:_BODY_CHARS]),
            "cut": maybe(len(body) > _BODY_CHARS or "sha256" in text or None),
        }

        return compact(shown)

    rows = [describe(message) for message in found]
    return Reply({"after": after, "unread": total}, [Rows("messages", MESSAGE_COLUMNS, rows)])


def _news(ctx: Context, arguments: NewsArguments) -> Reply[NewsReply]:
    reply = _unread(ctx, ctx.agent, arguments.after)
    waiting, _ = mail.inbox(ctx.view, ctx.agent, 0, _INBOX_SEARCHED)
    head = NewsReply(
        **reply.head,
        losses=leases.lost(ctx),
        tasks=[OwnClaim(id=lease.name, fence=lease.fence) for lease in claiming.held(ctx)],
        to_acknowledge=[message.id for message in waiting if message.data.get("need_ack")],
    )
    return Reply(head, reply.parts)


def _await_mail(ctx: Context, arguments: MailArguments) -> Reply[UnreadReply]:
    if not access.name_is_free(ctx, arguments.of, ctx.caller.grant) or arguments.of in access.RESERVED_NAMES:
        raise Refusal("forbidden", f"The name {arguments.of} belongs to another grant.")
    reply = _unread(ctx, arguments.of, arguments.after)
    if not reply.head["unread"]:
        start = reply.head["after"] + 1
        reply.retry_when = lambda now: bool(mail.inbox(now.view, arguments.of, start, 1, unread=True)[0])
    return reply


HOLDERS = Query(
    name="path_holders",
    description="Other agents' exclusive claims on these files.",
    arguments=HolderArguments,
    reply=HoldersReply,
    right="read",
    tool_sets=(),
    resolve=_spell,
    answer=_holders,
)
NEWS = Query(
    name="news",
    description="Your unread mail, lost claims, unreleased tasks and mail that needs acknowledgement.",
    arguments=NewsArguments,
    reply=NewsReply,
    right="read",
    tool_sets=(),
    answer=_news,
)
AWAIT_MAIL = Query(
    name="await_mail",
    description="Wait for an agent's mail on its behalf. Unlike `wait`, it renews none of its claims.",
    arguments=MailArguments,
    reply=UnreadReply,
    right="read",
    tool_sets=(),
    catches_up=False,
    timeout_s=lambda arguments: arguments.wait_s,
    answer=_await_mail,
)
WHOAMI = Query(
    name="whoami",
    description="The name that this call acts as.",
    arguments=Arguments,
    reply=WhoamiReply,
    right="read",
    tool_sets=(),
    catches_up=False,
    answer=lambda ctx, arguments: Reply(WhoamiReply(agent=ctx.caller.agent)),
)

PROVIDES = tuple(OPERATIONS.provide(query) for query in (HOLDERS, NEWS, AWAIT_MAIL, WHOAMI))
