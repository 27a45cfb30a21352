"""The tables that are not projections: the events, their texts, and the kernel's own notes."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import orjson

from tallyboard.kernel import chain
from tallyboard.kernel.chain import Head, Record
from tallyboard.kernel.event import Event
from tallyboard.kernel.refusal import Refusal
from tallyboard.kernel.storage import Connection, Db, Store, Table, View, scalar

JOURNAL = Table("journal", "seq INTEGER, hash BLOB NOT NULL, body BLOB NOT NULL", "seq")
TEXTS = Table("texts", "seq INTEGER, content BLOB, salt BLOB, text BLOB", "seq")
META = Table("meta", "name TEXT, value TEXT NOT NULL", "name")

BATCH = 256
_SCAN_BATCH = 2048
# What readers are shown in place of erased text.
ERASED = "[erased]"

# SQLite keeps whatever type a hand edit gave a value.
_TEXT = "SELECT content, CAST(salt AS BLOB), CAST(text AS BLOB) FROM texts WHERE seq = ?"
_RECORDS = """
    SELECT j.seq, CAST(j.hash AS BLOB), CAST(j.body AS BLOB), CAST(t.salt AS BLOB), CAST(t.text AS BLOB)
    FROM journal j LEFT JOIN texts t ON t.seq = j.seq WHERE j.seq > ? ORDER BY j.seq LIMIT ?"""
_BODIES = """
    SELECT seq, CAST(hash AS BLOB), CAST(body AS BLOB) FROM journal WHERE seq > ? AND seq <= ? ORDER BY seq"""


def create(db: Connection) -> None:
    db.create(JOURNAL, append_only=True)
    db.create(TEXTS)
    db.create(META)


def exists(db: Connection) -> bool:
    return JOURNAL.name in db.tables()


def append(db: Db, record: Record) -> None:
    db.run("INSERT INTO journal VALUES (?, ?, ?)", record.seq, record.hash, record.body)
    if record.salt is not None and record.text is not None:
        content = chain.content_hash(record.salt, record.text)
        db.run("INSERT INTO texts VALUES (?, ?, ?, ?)", record.seq, content, record.salt, record.text)


def head(view: View) -> Head:
    row = view.one("SELECT seq, hash, CAST(body AS BLOB) FROM journal ORDER BY seq DESC LIMIT 1")
    if row is None:
        raise chain.damaged("The journal has no events")
    last = chain.unseal(Record(*row))
    return Head(last.seq, last.hash, last.at, last.board_ms)


def records(view: View, after: int = 0) -> Iterator[Record]:
    while rows := view.all(_RECORDS, after, BATCH):
        yield from map(Record._make, rows)
        after = rows[-1][0]


async def fetch(store: Store, after: int) -> list[Record]:
    """The next batch. One shorter than `BATCH` reached the head."""
    return [Record._make(row) for row in await store.fetch(_RECORDS, after, BATCH)]


def events(view: View, after: int = 0) -> Iterator[Event[Any]]:
    return map(chain.unseal, records(view, after))


def without_text(view: View, after: int, last: int) -> list[Event[Any]]:
    """As if every text had been erased."""
    rows = view.all(_BODIES, after, last)
    if len(rows) != last - after:
        raise chain.damaged(f"Events are missing between {after} and {last}")
    return [chain.unseal(Record(*row)) for row in rows]


def scan(store: Store, after: int, last: int, needles: Sequence[bytes]) -> Iterator[Event[Any]]:
    """The events, without their text, whose bytes hold one of the needles. No transaction lasts long."""
    found = re.compile(b"|".join(map(re.escape, needles))).search
    for start in range(after, last, _SCAN_BATCH):
        with store.reading() as view:
            rows = view.all(_BODIES, start, min(last, start + _SCAN_BATCH))
        yield from (chain.unseal(Record(*row)) for row in rows if found(row[2]))


def last_by(view: View, wall_ms: int, head_seq: int) -> int:
    """The position of the last event at or before a time, or 0. A time that came twice gives either."""
    seqs = range(1, head_seq + 1)
    return bisect_right(seqs, wall_ms, key=lambda seq: without_text(view, seq - 1, seq)[0].at)


def hash_at(view: View, seq: int) -> bytes | None:
    found: bytes | None = scalar(view, "SELECT hash FROM journal WHERE seq = ?", seq)
    return found


def events_backward(view: View, last: int, after: int) -> Iterator[Event[Any]]:
    while last > after:
        count = min(BATCH, last - after)
        rows = view.all(_RECORDS, last - count, count)
        yield from (chain.unseal(Record(*row)) for row in reversed(rows))
        last -= count


def event(view: View, seq: int) -> Event[Any] | None:
    row = view.one(_RECORDS, seq - 1, 1)
    return chain.unseal(Record(*row)) if row is not None and row[0] == seq else None


def text(view: View, seq: int | None) -> Mapping[str, Any] | None:
    """The free text of an event; None if it has none or it was erased."""
    if seq is None:
        return None
    row = view.one(_TEXT, seq)
    if row is None or row[2] is None:
        return None
    if chain.content_hash(row[1] or b"", row[2]) != row[0]:
        raise chain.damaged(f"The text of event {seq} does not match its hash")
    parsed: Mapping[str, Any] = orjson.loads(row[2])
    return parsed


def has_text(view: View, seq: int) -> bool:
    return view.one("SELECT 1 FROM texts WHERE seq = ? AND salt IS NOT NULL", seq) is not None


def text_is_sound(view: View, seq: int) -> bool:
    content, salt, stored = view.all(_TEXT, seq)[0]
    return bool(chain.content_hash(salt, stored) == content)


def words(view: View, seq: int | None, field: str) -> str | None:
    """One field of an event's text."""
    if seq is None:
        return None
    found = text(view, seq)
    return ERASED if found is None else found.get(field)


def blank_text(db: Db, seq: int) -> None:
    # Deleting the row could make SQLite move its neighbours and leave stray copies of them.
    db.run("UPDATE texts SET content = NULL, salt = NULL, text = NULL WHERE seq = ?", seq)


def position(view: View, cursor: str) -> int:
    """The position that a cursor names, provided that it lies on this board's history."""
    seq = chain.cursor_seq(cursor)
    stored = hash_at(view, seq) if seq else chain.NO_HEAD.hash
    if stored is None or chain.cursor(seq, stored) != cursor:
        why = "is past this journal's end" if stored is None else "is not in this journal"
        raise Refusal(
            "invalid",
            f"Cursor {cursor} {why}: it comes from another board, or the history was changed. "
            "Start again without it, and have the operator run `tallyboard verify --against` with it.",
        )
    return seq


def note(view: View, name: str) -> str | None:
    value: str | None = scalar(view, "SELECT value FROM meta WHERE name = ?", name)
    return value


def set_note(db: Db, name: str, value: str | None) -> None:
    db.run("DELETE FROM meta WHERE name = ?", name)
    if value is not None:
        db.run("INSERT INTO meta VALUES (?, ?)", name, value)
