"""Reading mail. `reader` is an agent, or None for one who may see everything."""

import re
from typing import Any, NamedTuple

import orjson

from tallyboard.kernel import Cache, View, scalar
from tallyboard.projections.mail.events import Sent

_ID = re.compile(r"m([0-9]{1,15})")

CACHE = Cache("mail")


class Message(NamedTuple):
    # Its id is `m` and this.
    seq: int
    thread: str
    author: str
    at: int
    data: Sent

    @property
    def id(self) -> str:
        return self.data["id"]

    @property
    def written_at(self) -> int:
        return self.data.get("written_at", self.at)

    @property
    def parties(self) -> list[str]:
        """Everyone who is openly on it."""
        return list(dict.fromkeys((self.author, *self.data["recipients"])))


class Delivery(NamedTuple):
    agent: str
    blind: int
    read: int
    acknowledged: int


SELECT = "SELECT m.seq, m.thread, m.author, m.at, m.data FROM messages m"
_DELIVERIES = f"SELECT {', '.join(Delivery._fields)} FROM deliveries"
_READS = "(m.author = ? OR EXISTS (SELECT 1 FROM deliveries d WHERE d.seq = m.seq AND d.agent = ?))"
_INBOX = "d.agent = ? AND d.waiting = 1"


def message(row: tuple[Any, ...]) -> Message:
    return Message(row[0], row[1], row[2], row[3], orjson.loads(row[4]))


def _reads(reader: str | None) -> tuple[str, tuple[Any, ...]]:
    return ("1 = 1", ()) if reader is None else (_READS, (reader, reader))


def find(view: View, message_id: str, reader: str | None) -> Message | None:
    match = _ID.fullmatch(message_id)
    condition, params = _reads(reader)
    row = match and view.one(f"{SELECT} WHERE m.seq = ? AND {condition}", int(match[1]), *params)
    return message(row) if row else None


def of_thread(
    view: View, thread: str, reader: str | None, from_seq: int, limit: int
) -> tuple[list[Message], int]:
    """The first from a position on, and how many there are from there."""
    condition, params = _reads(reader)
    return _page(
        view, f"WHERE m.thread = ? AND m.seq >= ? AND {condition}", (thread, from_seq, *params), limit
    )


def stretch(view: View, thread: str, reader: str | None, offset: int, limit: int) -> list[Message]:
    condition, params = _reads(reader)
    sql = f"{SELECT} WHERE m.thread = ? AND {condition} ORDER BY m.seq LIMIT ? OFFSET ?"
    return [message(row) for row in view.all(sql, thread, *params, limit, offset)]


def waiting_in(view: View, agent: str, thread: str) -> list[int]:
    """The part of `inbox` that is in one thread."""
    sql = f"""SELECT m.seq FROM deliveries d JOIN messages m ON m.seq = d.seq
        WHERE {_INBOX} AND m.thread = ? ORDER BY m.seq"""
    return [seq for (seq,) in view.all(sql, agent, thread)]


def inbox(
    view: View, agent: str, from_seq: int, limit: int, unread: bool = False
) -> tuple[list[Message], int]:
    """What is unread, or still needs its acknowledgement. Oldest first."""
    where = f"JOIN deliveries d ON d.seq = m.seq WHERE {_INBOX} AND d.seq >= ?" + " AND d.read = 0" * unread
    return _page(view, where, (agent, from_seq), limit)


def mailbox(view: View, agent: str, from_seq: int, limit: int) -> tuple[list[Message], int]:
    """All that an agent has sent or been sent. Oldest first."""
    return _page(view, f"WHERE m.seq >= ? AND {_READS}", (from_seq, agent, agent), limit)


def newest_waiting(view: View, agent: str, limit: int) -> list[Message]:
    """The end of `inbox`, latest first."""
    sql = f"{SELECT} JOIN deliveries d ON d.seq = m.seq WHERE {_INBOX} ORDER BY d.seq DESC LIMIT ?"
    return [message(row) for row in view.all(sql, agent, limit)]


def _page(view: View, where: str, params: tuple[Any, ...], limit: int) -> tuple[list[Message], int]:
    found = [message(row) for row in view.all(f"{SELECT} {where} ORDER BY m.seq LIMIT ?", *params, limit)]
    return found, len(found) if len(found) < limit else scalar(
        view, f"SELECT count(*) FROM messages m {where}", *params
    )


def latest(view: View, thread: str, reader: str | None, limit: int) -> list[Message]:
    condition, params = _reads(reader)
    sql = f"{SELECT} WHERE m.thread = ? AND {condition} ORDER BY m.seq DESC LIMIT ?"
    return [message(row) for row in view.all(sql, thread, *params, limit)]


@CACHE
def unread(view: View, agent: str) -> int:
    return int(scalar(view, f"SELECT count(*) FROM deliveries d WHERE {_INBOX} AND d.read = 0", agent))


def delivery(view: View, seq: int, agent: str) -> Delivery | None:
    row = view.one(f"{_DELIVERIES} WHERE seq = ? AND agent = ?", seq, agent)
    return Delivery(*row) if row else None


def deliveries(view: View, seq: int) -> list[Delivery]:
    return [Delivery(*row) for row in view.all(f"{_DELIVERIES} WHERE seq = ? ORDER BY agent", seq)]


def owed(view: View, agent: str, thread: str) -> list[str]:
    """The messages of a thread that need this agent's acknowledgement."""
    sql = f"""SELECT m.seq FROM deliveries d JOIN messages m ON m.seq = d.seq
        WHERE {_INBOX} AND d.owed_to IS NOT NULL AND m.thread = ? ORDER BY m.seq"""
    return [f"m{seq}" for (seq,) in view.all(sql, agent, thread)]


def awaited(view: View, author: str, limit: int) -> list[tuple[int, str]]:
    """Who has yet to acknowledge which of an author's messages, the latest first."""
    sql = "SELECT seq, agent FROM deliveries WHERE owed_to = ? ORDER BY seq DESC, agent LIMIT ?"
    return [(seq, agent) for seq, agent in view.all(sql, author, limit)]


def sent_ms(view: View, author: str, grant: str | None, back: int) -> int | None:
    """The board time of the latest message but `back` of a grant's agents, or of an author without one."""
    column = "grant_name" if grant else "author"
    sql = f"SELECT board_ms FROM messages WHERE {column} = ? ORDER BY seq DESC LIMIT 1 OFFSET ?"
    at_ms: int | None = scalar(view, sql, grant or author, back)
    return at_ms
