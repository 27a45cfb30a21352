"""Reading the peers, the envelopes for them, and those from them."""

from typing import Any, NamedTuple

import orjson

from tallyboard.kernel import Cache, View, scalar
from tallyboard.projections.peers.events import Queued

CACHE = Cache("peers")


class Peer(NamedTuple):
    name: str
    key: str
    # A removed one is kept, so that its agents' names stay its own and its old mail stays a repeat.
    is_current: int
    shares_spend: int
    # Numbers of envelopes: the last before it was added, the last queued, and the last that it has.
    floor: int
    queued: int
    delivered: int
    # Of the receipt that `delivered` comes from.
    signed_at: int


class Outbound(NamedTuple):
    number: int
    id: str
    seq: int
    at: int
    bounced: int
    data: Queued


class Link(NamedTuple):
    """A thread that spans a peer. Both boards know it by `id`, that of the first envelope in it."""

    thread: str
    peer: str
    id: str


_OUTBOX = "SELECT number, id, seq, at, bounced, data FROM mail_outbox"


@CACHE
def every(view: View) -> dict[str, Peer]:
    rows = view.all("SELECT * FROM mail_peers ORDER BY name")
    return {row[0]: Peer(*row) for row in rows}


def current(view: View) -> list[Peer]:
    return [peer for peer in every(view).values() if peer.is_current]


def with_key(view: View, key: str) -> Peer | None:
    return next((peer for peer in current(view) if peer.key == key), None)


def _outbound(row: tuple[Any, ...]) -> Outbound:
    return Outbound._make((*row[:-1], orjson.loads(row[-1])))


def outbox(view: View, peer: str, after: int, limit: int) -> list[Outbound]:
    rows = view.all(f"{_OUTBOX} WHERE peer = ? AND number > ? ORDER BY number LIMIT ?", peer, after, limit)
    return [*map(_outbound, rows)]


def outbound(view: View, peer: str, envelope: str) -> Outbound | None:
    row = view.one(f"{_OUTBOX} WHERE peer = ? AND id = ?", peer, envelope)
    return _outbound(row) if row else None


def has_received(view: View, peer: str, envelope: str) -> bool:
    return view.one("SELECT 1 FROM mail_arrivals WHERE peer = ? AND id = ?", peer, envelope) is not None


def furthest(view: View, peer: str) -> str | None:
    """The envelope with the highest number that has come from it."""
    sql = "SELECT id FROM mail_arrivals WHERE peer = ? ORDER BY number DESC, seq DESC LIMIT 1"
    found: str | None = scalar(view, sql, peer)
    return found


def count_received(view: View, peer: str) -> int:
    return int(scalar(view, "SELECT count(*) FROM mail_arrivals WHERE peer = ?", peer))


def received_ms(view: View, peer: str, back: int) -> int | None:
    """The board time of its latest envelope but `back`."""
    sql = "SELECT board_ms FROM mail_arrivals WHERE peer = ? ORDER BY seq DESC LIMIT 1 OFFSET ?"
    at_ms: int | None = scalar(view, sql, peer, back)
    return at_ms


def _either_way(view: View, wanted: str, known: str, peer: str, value: str) -> str | None:
    where = f"WHERE peer = ? AND {known} = ?"
    sql = f"SELECT {wanted} FROM mail_outbox {where} UNION ALL SELECT {wanted} FROM mail_arrivals {where}"
    found: str | None = scalar(view, sql, peer, value, peer, value)
    return found


def envelope_of(view: View, peer: str, message_id: str) -> str | None:
    """Both boards know a message by the envelope that carried it."""
    return _either_way(view, "id", "message", peer, message_id)


def message_in(view: View, peer: str, envelope: str) -> str | None:
    return _either_way(view, "message", "id", peer, envelope)


def link_of(view: View, thread: str) -> Link | None:
    row = view.one("SELECT thread, peer, id FROM mail_links WHERE thread = ?", thread)
    return Link(*row) if row else None


def linked_thread(view: View, peer: str, link: str) -> str | None:
    found: str | None = scalar(view, "SELECT thread FROM mail_links WHERE peer = ? AND id = ?", peer, link)
    return found
