"""The peers' tables, and how each event changes them."""

from collections.abc import Iterator
from typing import Any

from tallyboard.kernel import Db, Event, Projection, Table, View, compact_json
from tallyboard.projections.mail import events as mail
from tallyboard.projections.peers import events, queries

_ID_BYTES = 16

_TABLES = (
    Table(
        "mail_peers",
        """name TEXT, public_key TEXT NOT NULL, is_current INTEGER NOT NULL, shares_spend INTEGER NOT NULL,
        floor_number INTEGER NOT NULL, queued INTEGER NOT NULL, delivered INTEGER NOT NULL,
        signed_at INTEGER NOT NULL""",
        key="name",
    ),
    Table(
        "mail_outbox",
        """peer TEXT, number INTEGER, id TEXT NOT NULL, seq INTEGER NOT NULL, at INTEGER NOT NULL,
        message TEXT, bounced INTEGER NOT NULL, data TEXT NOT NULL""",
        key="peer, number",
        indexes=("(peer, id)", "(peer, message)"),
    ),
    Table(
        "mail_arrivals",
        """peer TEXT, id TEXT, number INTEGER NOT NULL, seq INTEGER NOT NULL, board_ms INTEGER NOT NULL,
        message TEXT""",
        key="peer, id",
        indexes=("(peer, number, seq)", "(peer, seq)", "(peer, message)"),
    ),
    Table("mail_links", "thread TEXT, peer TEXT NOT NULL, id TEXT NOT NULL", "thread", ("(peer, id)",)),
)


def _added(db: Db, event: Event[events.Added]) -> None:
    db.run(
        """INSERT INTO mail_peers VALUES (?, ?, 1, ?, 0, 0, 0, 0) ON CONFLICT (name) DO UPDATE
        SET public_key = excluded.public_key, is_current = 1, shares_spend = excluded.shares_spend""",
        *(event.data["peer"], event.data["key"], int(event.data["shares_spend"])),
    )


def _removed(db: Db, event: Event[events.Removed]) -> None:
    changes = "is_current = 0, floor_number = queued, delivered = queued, signed_at = 0"
    db.run(f"UPDATE mail_peers SET {changes} WHERE name = ?", event.data["peer"])


def _link(db: Db, link: queries.Link) -> None:
    db.run("INSERT INTO mail_links VALUES (?, ?, ?) ON CONFLICT (thread) DO NOTHING", *link)


def _queued(db: Db, event: Event[events.Queued]) -> None:
    data, envelope = event.data, event.hash[:_ID_BYTES].hex()
    message = data["id"] if data["kind"] == "message" else None
    db.run(
        "INSERT INTO mail_outbox VALUES (?, ?, ?, ?, ?, ?, 0, ?)",
        *(data["peer"], data["number"], envelope, event.seq, event.at, message, compact_json(data)),
    )
    db.run("UPDATE mail_peers SET queued = ? WHERE name = ?", data["number"], data["peer"])
    if message:
        _link(db, queries.Link(data["thread"], data["peer"], envelope))


def _received(db: Db, event: Event[events.Received]) -> None:
    data = event.data
    db.run(
        "INSERT INTO mail_arrivals VALUES (?, ?, ?, ?, ?, ?)",
        *(data["peer"], data["envelope"], data["number"], event.seq, event.board_ms, data.get("id")),
    )
    if "link" in data:
        _link(db, queries.Link(data["thread"], data["peer"], data["link"]))


def _delivered(db: Db, event: Event[events.Delivered]) -> None:
    sql = "UPDATE mail_peers SET delivered = ?, signed_at = ? WHERE name = ?"
    db.run(sql, event.data["number"], event.data["signed_at"], event.data["peer"])


def _bounced(db: Db, event: Event[mail.Bounced]) -> None:
    sql = "UPDATE mail_outbox SET bounced = 1 WHERE peer = ? AND message = ?"
    db.run(sql, event.data["peer"], event.data["id"])


def _dump(view: View) -> Iterator[dict[str, Any]]:
    for peer in queries.every(view).values():
        yield peer._asdict() | {"received": queries.count_received(view, peer.name)}


PROJECTION = Projection(
    name="mail_peers",
    version=1,
    tables=_TABLES,
    apply={
        events.ADDED: _added,
        events.REMOVED: _removed,
        events.QUEUED: _queued,
        events.RECEIVED: _received,
        events.DELIVERED: _delivered,
        mail.BOUNCED: _bounced,
    },
    dump=_dump,
    cache=queries.CACHE,
)
