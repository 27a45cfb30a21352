"""What can happen to a message."""

from typing import Literal, NotRequired, TypedDict

from tallyboard.kernel import EventType, listing

Mark = Literal["acknowledged", "read"]

EVERYONE = "*"


class Sent(TypedDict):
    """Its text has `body` or the artifact's `sha256`, and any `subject`, `charter` and `off_topic`."""

    id: str
    thread: str
    # As addressed, so `to` may be `*`.
    to: list[str]
    cc: NotRequired[list[str]]
    # Everyone that those two came to.
    recipients: list[str]
    reply_to: NotRequired[str]
    need_ack: NotRequired[bool]
    off_topic: NotRequired[bool]
    # Passed between a Bcc recipient and the thread, and so left out wherever Bcc is.
    aside: NotRequired[bool]
    # Opens a governed thread, with this many messages for each participant.
    turns: NotRequired[int]
    # Other boards' operators, who are no more participants than this one's.
    observers: NotRequired[list[str]]
    # When another board's agent wrote it. Or, for what follows that, a later time than this board's clock's.
    written_at: NotRequired[int]
    closes: NotRequired[bool]
    artifact: NotRequired[str]


class Copied(TypedDict):
    id: str
    thread: str
    to: str


class Marked(TypedDict):
    id: str
    mark: Mark


class Bounced(TypedDict):
    peer: str
    id: str
    thread: str
    reason: str
    # Those who did not get it, and those of them whom that board does not know.
    missed: list[str]
    unknown: list[str]


def _bounced(d: Bounced) -> str:
    why = f"it has no {listing(d['unknown'])}" if d["unknown"] else d["reason"]
    return f"bounced {d['id']}: {why}"


SENT = EventType[Sent](
    "mail.sent", describe=lambda d: f"wrote to {listing(d['to']) or 'others'} in {d['thread']}"
)
# An event is visible whole or not at all, so each Bcc is one of its own.
COPIED = EventType[Copied]("mail.copied", describe=lambda d: f"sent {d['to']} a blind copy in {d['thread']}")
MARKED = EventType[Marked]("mail.marked", wakes=False, describe=lambda d: f"marked {d['id']} {d['mark']}")
BOUNCED = EventType[Bounced]("mail.bounced", wakes=False, guarded=False, describe=_bounced)


def about(thread: str) -> str:
    return f"thread:{thread}"
