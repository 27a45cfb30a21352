"""The mail tables, and how each event changes them."""

from collections.abc import Iterator
from typing import Any

from tallyboard.kernel import Db, Event, Projection, Table, View, compact_json, read_text
from tallyboard.projections.mail import events, queries

_TABLES = (
    Table(
        "messages",
        """seq INTEGER, thread TEXT NOT NULL, author TEXT NOT NULL, at INTEGER NOT NULL,
        board_ms INTEGER NOT NULL, data TEXT NOT NULL, grant_name TEXT""",
        key="seq",
        indexes=("(thread, seq)", "(author, seq)", "(grant_name, seq) WHERE grant_name IS NOT NULL"),
    ),
    # `owed_to` is the author for as long as an acknowledgement is due; `waiting`, that or unread.
    Table(
        "deliveries",
        """seq INTEGER, agent TEXT, blind INTEGER NOT NULL, read INTEGER NOT NULL,
        acknowledged INTEGER NOT NULL, owed_to TEXT, waiting INTEGER NOT NULL""",
        key="seq, agent",
        indexes=("(agent, waiting, seq, read)", "(owed_to, seq) WHERE owed_to IS NOT NULL"),
    ),
)


def _deliver(db: Db, message: queries.Message, agents: list[str], blind: bool) -> None:
    owed_to = message.author if message.data.get("need_ack") else None
    rows = [(message.seq, agent, int(blind), owed_to) for agent in agents]
    db.many("INSERT INTO deliveries VALUES (?, ?, ?, 0, 0, ?, 1)", rows)


def _message(db: Db, message_id: str) -> queries.Message:
    found = queries.find(db, message_id, None)
    if found is None:
        raise LookupError(f"no message {message_id}")
    return found


def _sent(db: Db, event: Event[events.Sent]) -> None:
    data = event.data
    db.run(
        "INSERT INTO messages VALUES (?, ?, ?, ?, ?, ?, ?)",
        *(event.seq, data["thread"], event.actor, event.at, event.board_ms, compact_json(data), event.grant),
    )
    _deliver(db, _message(db, data["id"]), data["recipients"], blind=False)


def _copied(db: Db, event: Event[events.Copied]) -> None:
    _deliver(db, _message(db, event.data["id"]), [event.data["to"]], blind=True)


def _marked(db: Db, event: Event[events.Marked]) -> None:
    changes = {
        "acknowledged": "acknowledged = 1, owed_to = NULL, waiting = 0",
        "read": "waiting = CASE WHEN owed_to IS NULL THEN 0 ELSE 1 END",
    }[event.data["mark"]]
    sql = f"UPDATE deliveries SET read = 1, {changes} WHERE seq = ? AND agent = ?"
    db.run(sql, _message(db, event.data["id"]).seq, event.actor)


def _bounced(db: Db, event: Event[events.Bounced]) -> None:
    seq = _message(db, event.data["id"]).seq
    sql = "UPDATE deliveries SET owed_to = NULL, waiting = 0 WHERE seq = ? AND agent = ?"
    db.many(sql, [(seq, agent) for agent in event.data["missed"]])


def _dump(view: View) -> Iterator[dict[str, Any]]:
    for message in map(queries.message, view.stream(f"{queries.SELECT} ORDER BY m.seq")):
        deliveries = [
            {
                "agent": one.agent,
                "bcc": bool(one.blind),
                "read": bool(one.read),
                "acknowledged": bool(one.acknowledged),
            }
            for one in queries.deliveries(view, message.seq)
        ]
        text = read_text(view, message.seq)
        yield {
            **message.data,
            "author": message.author,
            "at": message.at,
            "deliveries": deliveries,
            "text": text,
        }


PROJECTION = Projection(
    name="mail",
    version=2,
    tables=_TABLES,
    apply={events.SENT: _sent, events.COPIED: _copied, events.MARKED: _marked, events.BOUNCED: _bounced},
    dump=_dump,
    cache=queries.CACHE,
)
