"""`add_peer`, `remove_peer`, `peers` and `outbox`. No route or private key passes through the board."""

import re
from functools import partial
from typing import Annotated, NotRequired

from pydantic import Field
from typing_extensions import TypedDict

from tallyboard.board.peers import keys
from tallyboard.board.protocol import values
from tallyboard.board.protocol.arguments import ReadArguments, WriteArguments
from tallyboard.board.protocol.operation import OPERATIONS, Command, Query
from tallyboard.board.protocol.replies import BaseReply
from tallyboard.board.render.reply import Pager, Reply, compact, maybe
from tallyboard.kernel import Context, Refusal, board_identity, limits
from tallyboard.policies.peers import incoming, membership, outgoing
from tallyboard.projections.mail import queries as messages
from tallyboard.projections.peers import queries
from tallyboard.projections.peers.queries import Outbound, Peer

_PEER_COLUMNS = ("peer", "owed", "delivered", "received", "shares_spend", "public_key")
OUTBOX_COLUMNS = ("peer", "number", "kind", "id", "thread", "to", "age_s")


def _peer_name(value: str) -> str:
    if not re.fullmatch(r"\w[\w.-]*", value):
        raise Refusal("invalid", "A peer's name is letters, digits and _ - . Try laptop.")
    if len(value) > limits.PEER_NAME_CHARS:
        raise Refusal("too_large", f"A peer's name has at most {limits.PEER_NAME_CHARS} characters.")
    return value


PeerName = Annotated[values.OwnName, values.checked(_peer_name)]


class RemoveArguments(WriteArguments):
    name: PeerName = Field(description="This board's name for the peer, as in `bob@NAME`.")


class AddArguments(RemoveArguments):
    public_key: Annotated[values.Title, values.checked(keys.parse)] = Field(
        description="What `tallyboard peer key` prints on the other board."
    )
    share_spend: bool = Field(False, description="Tell it this board's total tokens and cost.")


class PeerReply(BaseReply):
    peer: str
    # Messages that it was still owed.
    unsent: NotRequired[int]


class PeerRow(TypedDict):
    peer: str
    public_key: str
    # Envelopes: those that no receipt covers yet, those that one does, and those from it.
    owed: int
    delivered: int
    received: int
    shares_spend: NotRequired[bool]


class PeersReply(BaseReply):
    board: str
    peers: NotRequired[list[PeerRow]]


class OutboxRow(TypedDict):
    peer: str
    number: int
    kind: str
    id: NotRequired[str]
    thread: NotRequired[str]
    to: NotRequired[list[str]]
    age_s: int


class OutboxReply(BaseReply, total=False):
    outbox: list[OutboxRow]


def _peer_row(ctx: Context, peer: Peer) -> PeerRow:
    return compact(
        PeerRow(
            peer=peer.name,
            public_key=peer.key,
            owed=peer.queued - peer.delivered,
            delivered=peer.delivered - peer.floor,
            received=queries.count_received(ctx.view, peer.name),
            shares_spend=maybe(bool(peer.shares_spend) or None),
        )
    )


def _peers(ctx: Context, arguments: ReadArguments) -> Reply[PeersReply]:
    pager = Pager(arguments.page, arguments.budget_tokens)
    pager.rows("peers", _PEER_COLUMNS, queries.current(ctx.view), partial(_peer_row, ctx), even_if_empty=True)
    return pager.reply(PeersReply(board=board_identity(ctx.view).id))


def _outbox_row(ctx: Context, one: Outbound) -> OutboxRow:
    item = one.data
    message = messages.find(ctx.view, item["id"], None) if item["kind"] == "message" else None
    return compact(
        OutboxRow(
            peer=item["peer"],
            number=one.number,
            kind=item["kind"],
            id=maybe(item.get("id")),
            thread=maybe(item.get("thread")),
            to=maybe(incoming.addressed(ctx, item["peer"], message) if message else None),
            age_s=max(0, ctx.wall_ms - one.at) // 1000,
        )
    )


def _outbox(ctx: Context, arguments: ReadArguments) -> Reply[OutboxReply]:
    peers = queries.current(ctx.view)
    owed = [one for peer in peers for one in queries.outbox(ctx.view, peer.name, peer.delivered, peer.queued)]
    pager = Pager(arguments.page, arguments.budget_tokens)
    pager.rows("outbox", OUTBOX_COLUMNS, owed, partial(_outbox_row, ctx), even_if_empty=True)
    return pager.reply(OutboxReply())


ADD = Command(
    name="add_peer",
    description="Accept mail that a key has signed, and let agents write to `bob@NAME`.",
    details="Nothing moves until `tallyboard peer add` has given this machine a route. A key from which mail "
    "has come keeps its name, and no agent here can have a name that ends in `@NAME`, even once the peer is "
    "removed. A name takes another key only after `remove_peer`.",
    arguments=AddArguments,
    reply=PeerReply,
    right="operate",
    tool_sets=(),
    policy=outgoing.NAME,
    decide=lambda ctx, a: membership.add(ctx, a.name, a.public_key, a.share_spend),
    answer=lambda ctx, arguments, outcome: Reply(PeerReply(peer=arguments.name)),
    idempotent=True,
)
REMOVE = Command(
    name="remove_peer",
    description="Stop all mail to and from a peer at once.",
    details="What it was still owed is never sent, and the authors are told. If it is added again, what it "
    "sent meanwhile arrives, and nothing arrives twice.",
    arguments=RemoveArguments,
    reply=PeerReply,
    right="operate",
    tool_sets=(),
    policy=outgoing.NAME,
    decide=lambda ctx, arguments: membership.remove(ctx, arguments.name),
    answer=lambda ctx, arguments, unsent: Reply(PeerReply(peer=arguments.name, unsent=unsent)),
    destructive=True,
)
PEERS = Query(
    name="peers",
    description="The boards that this one exchanges mail with.",
    arguments=ReadArguments,
    reply=PeersReply,
    right="audit",
    tool_sets=(),
    answer=_peers,
)
OUTBOX = Query(
    name="outbox",
    description="The envelopes for peers that no receipt covers yet.",
    arguments=ReadArguments,
    reply=OutboxReply,
    right="audit",
    tool_sets=(),
    answer=_outbox,
)

PROVIDES = (
    OPERATIONS.provide(ADD),
    OPERATIONS.provide(REMOVE),
    OPERATIONS.provide(PEERS),
    OPERATIONS.provide(OUTBOX),
)
