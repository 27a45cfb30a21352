"""What happens between this board and its peers."""

from typing import Literal, NotRequired, TypedDict

from tallyboard.kernel import EventType

Kind = Literal["message", "ack", "bounce", "pause", "resume"]
# The codes of the refusals that a message can bounce with.
Reason = Literal["not_found", "invalid", "too_large", "forbidden", "paused", "conflict"]


class Added(TypedDict):
    peer: str
    key: str
    shares_spend: bool


class Removed(TypedDict):
    peer: str


class Item(TypedDict):
    """What one envelope is to carry, by this board's own ids."""

    kind: Kind
    thread: NotRequired[str]
    # The message, or the one that is acknowledged.
    id: NotRequired[str]
    # Who acknowledged it.
    agent: NotRequired[str]
    # Of a bounce: the envelope, why, and the indexes among its recipients of those who are unknown here.
    envelope: NotRequired[str]
    reason: NotRequired[Reason]
    unknown: NotRequired[list[int]]


class Queued(Item):
    """The start of this event's hash is the envelope's id, which no restored board can give out again."""

    peer: str
    number: int


class Received(TypedDict):
    peer: str
    number: int
    envelope: str
    # The message that it became, its thread, and what both boards call that thread.
    id: NotRequired[str]
    thread: NotRequired[str]
    link: NotRequired[str]
    # The text has the `reason`.
    refused: NotRequired[Reason]


class Delivered(TypedDict):
    """The peer has every envelope up to `number`. It goes down if the peer was restored from a backup."""

    peer: str
    number: int
    # When the peer signed its receipt, by its own clock.
    signed_at: int


def _queued(d: Queued) -> str:
    what = {
        "message": d.get("id"),
        "ack": f"the acknowledgement of {d.get('id')}",
        "bounce": "a bounce",
    }.get(d["kind"], f"the {d['kind']} of {d.get('thread')}")
    return f"queued {what} for {d['peer']}, as envelope {d['number']}"


def _received(d: Received) -> str:
    outcome = f", refused as {d['refused']}" if "refused" in d else f", now {d['id']}" if "id" in d else ""
    return f"sent envelope {d['number']}{outcome}"


ADDED = EventType[Added]("mail.peer_added", describe=lambda d: f"added the peer {d['peer']}")
REMOVED = EventType[Removed]("mail.peer_removed", describe=lambda d: f"removed the peer {d['peer']}")
QUEUED = EventType[Queued]("mail.queued", wakes=False, guarded=False, describe=_queued)
RECEIVED = EventType[Received]("mail.received", wakes=False, guarded=False, describe=_received)
DELIVERED = EventType[Delivered](
    "mail.delivered",
    wakes=False,
    guarded=False,
    describe=lambda d: f"signed for the envelopes up to {d['number']}",
)


def about(peer: str) -> str:
    return f"peer:{peer}"
