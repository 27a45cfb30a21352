"""The tables that are not projections: the events, their texts, and the kernel's own metadata."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import orjson

from tallyboard.kernel import chain
from tallyboard.kernel.cache import Cache
from tallyboard.kernel.chain import Head, Record
from tallyboard.kernel.event import Event
from tallyboard.kernel.refusal import Refusal
from tallyboard.kernel.storage import END, Connection, Db, Row, Store, Table, View, marks, scalar

JOURNAL = Table("journal", "seq INTEGER, hash BLOB NOT NULL, body BLOB NOT NULL", "seq")
TEXTS = Table("texts", "seq INTEGER, content BLOB, salt BLOB, text BLOB", "seq")
META = Table("meta", "name TEXT, value TEXT NOT NULL", "name")

BATCH = 256
_SCAN_BATCH = 2048
# What readers are shown in place of erased text.
ERASED = "[erased]"
# What erasing leaves of a row of texts.
_BLANK = (None, None, None)

# SQLite keeps whatever type a hand edit gave a value.
_TEXT = "SELECT content, CAST(salt AS BLOB), CAST(text AS BLOB) FROM texts WHERE seq = ?"
_RECORDS = """
    SELECT j.seq, CAST(j.hash AS BLOB), CAST(j.body AS BLOB), CAST(t.salt AS BLOB), CAST(t.text AS BLOB)
    FROM journal j LEFT JOIN texts t ON t.seq = j.seq WHERE j.seq > ? AND j.seq <= ? ORDER BY j.seq LIMIT ?"""
_BODIES = """
    SELECT seq, CAST(hash AS BLOB), CAST(body AS BLOB) FROM journal WHERE seq > ? AND seq <= ? ORDER BY seq"""
_PICKED = "SELECT seq, CAST(hash AS BLOB), CAST(body AS BLOB) FROM journal WHERE seq IN ({}) ORDER BY seq"
_HEAD = "SELECT seq, hash, CAST(body AS BLOB) FROM journal WHERE seq <= ? ORDER BY seq DESC LIMIT 1"

_TEXT_CACHE = Cache("texts")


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
        _TEXT_CACHE.forget(db)
    elif b'"content":"' in record.body:
        # A copy of an erased event. The empty row tells erased text from lost text.
        db.run("INSERT INTO texts (seq) VALUES (?)", record.seq)


def _row_at(view: View, sql: str, seq: int) -> Row | None:
    source, last = view.journal()
    return source.one(sql, seq) if seq <= last else None


def _rows_after(view: View, after: int, count: int) -> list[Row]:
    source, last = view.journal()
    return source.all(_RECORDS, after, last, count)


def head(view: View, likely: Head = chain.NO_HEAD) -> Head:
    """`likely` spares parsing the event, if it is that one."""
    if view.caches is not None and view.caches.head is not None:
        return view.caches.head
    source, last_seq = view.journal()
    row = source.one(_HEAD, last_seq)
    if row is None:
        raise chain.damaged("The journal has no events")
    if row[0] == likely.seq and row[1] == likely.hash == chain.leaf_hash(row[2] or b""):
        return likely
    last = chain.unseal(Record(*row))
    return Head(last.seq, last.hash, last.at, last.board_ms)


def records(view: View, after: int = 0) -> Iterator[Record]:
    while rows := _rows_after(view, after, BATCH):
        yield from map(Record._make, rows)
        after = rows[-1][0]


async def fetch(store: Store, after: int) -> list[Record]:
    """The next batch. One shorter than `BATCH` reached the head."""
    return [Record._make(row) for row in await store.fetch(_RECORDS, after, END, BATCH)]


def events(view: View, after: int = 0) -> Iterator[Event[Any]]:
    """The events after a position, oldest first, with their texts."""
    for seq, record in enumerate(records(view, after), after + 1):
        yield _whole(view, seq, record)


def _whole(view: View, seq: int, record: Record) -> Event[Any]:
    """The event at `seq`, provided that neither it nor its text has been lost."""
    if record.seq != seq:
        raise chain.damaged(f"Event {seq} is missing")
    found = chain.unseal(record)
    if found.erased and _row_at(view, _TEXT, seq) != _BLANK:
        raise chain.damaged(f"The text of event {seq} is missing, and was not erased")
    return found


def _bodies(view: View, after: int, last: int) -> list[Record]:
    source, last_seq = view.journal()
    rows = source.all(_BODIES, after, min(last, last_seq))
    if [row[0] for row in rows] != list(range(after + 1, last + 1)):
        raise chain.damaged(f"Events are missing between {after} and {last}")
    return [Record(*row) for row in rows]


def without_text(view: View, after: int, last: int) -> list[Event[Any]]:
    """The events after one position and up to another, as if every text had been erased."""
    return [chain.unseal(record) for record in _bodies(view, after, last)]


def picked(store: Store, seqs: Sequence[int]) -> Iterator[Event[Any]]:
    """The events at these rising positions, without their text. No transaction lasts long."""
    for start in range(0, len(seqs), BATCH):
        wanted = list(seqs[start : start + BATCH])
        with store.reading() as view:
            rows = view.all(_PICKED.format(marks(len(wanted))), *wanted)
        if lost := set(wanted).difference(row[0] for row in rows):
            raise chain.damaged(f"Event {min(lost)} is missing")
        yield from (chain.unseal(Record(*row)) for row in rows)


def scan(store: Store, after: int, last: int, needles: Sequence[bytes]) -> Iterator[Event[Any]]:
    """The events, without their text, whose bytes hold one of the needles. No transaction lasts long."""
    found = re.compile(b"|".join(map(re.escape, needles))).search
    for start in range(after, last, _SCAN_BATCH):
        with store.reading() as view:
            batch = _bodies(view, start, min(last, start + _SCAN_BATCH))
        for record in batch:
            # Also those that are passed over: damage may be why they hold no needle.
            chain.require_hash(record)
            if found(record.body):
                yield chain.unseal(record)


def last_by(view: View, wall_ms: int, head_seq: int) -> int:
    """The position of the last event at or before a time, or 0. A time that came twice gives either."""
    seqs = range(1, head_seq + 1)
    return bisect_right(seqs, wall_ms, key=lambda seq: without_text(view, seq - 1, seq)[0].at)


def hash_at(view: View, seq: int) -> bytes | None:
    row = _row_at(view, "SELECT hash FROM journal WHERE seq = ?", seq)
    return row[0] if row else None


def cursor_at(view: View, seq: int) -> str:
    """The cursor of the event at a position."""
    return chain.cursor(seq, hash_at(view, seq) or chain.NO_HEAD.hash)


def events_backward(view: View, last: int, after: int) -> Iterator[Event[Any]]:
    while last > after:
        count = min(BATCH, last - after)
        rows = _rows_after(view, last - count, count)
        if len(rows) != count:
            raise chain.damaged(f"Events are missing between {last - count} and {last}")
        yield from (_whole(view, last - back, Record(*row)) for back, row in enumerate(reversed(rows)))
        last -= count


def event(view: View, seq: int) -> Event[Any] | None:
    """The event at a position, with its text, or None."""
    rows = _rows_after(view, seq - 1, 1)
    return _whole(view, seq, Record(*rows[0])) if rows and rows[0][0] == seq else None


@_TEXT_CACHE
def text(view: View, seq: int | None) -> Mapping[str, Any] | None:
    """The free text of an event; None if it has none or it was erased."""
    if seq is None:
        return None
    row = _row_at(view, _TEXT, seq)
    if row is None:
        # It refuses if the event should have had a text.
        event(view, seq)
    if row is None or row == _BLANK:
        return None
    if chain.content_hash(row[1] or b"", row[2] or b"") != row[0]:
        raise chain.damaged(f"The text of event {seq} does not match its hash")
    parsed: Mapping[str, Any] = orjson.loads(row[2])
    return parsed


def has_text(view: View, seq: int) -> bool:
    return _row_at(view, "SELECT 1 FROM texts WHERE seq = ? AND salt IS NOT NULL", seq) is not None


def text_is_sound(view: View, seq: int) -> bool:
    # In a damaged tree, a look-up can miss a row that a scan has found.
    content, salt, stored = _row_at(view, _TEXT, seq) or _BLANK
    return bool(chain.content_hash(salt or b"", stored or b"") == content)


def words(view: View, seq: int | None, field: str) -> str | None:
    """One field of an event's text, or `ERASED`."""
    if seq is None:
        return None
    found = text(view, seq)
    return ERASED if found is None else found.get(field)


def blank_text(db: Db, seq: int) -> None:
    # Deleting the row could make SQLite move its neighbours and leave stray copies of them.
    db.run("UPDATE texts SET content = NULL, salt = NULL, text = NULL WHERE seq = ?", seq)
    _TEXT_CACHE.forget(db)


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


def meta(view: View, name: str) -> str | None:
    value: str | None = scalar(view, "SELECT value FROM meta WHERE name = ?", name)
    return value


def set_meta(db: Db, name: str, value: str | None) -> None:
    db.run("DELETE FROM meta WHERE name = ?", name)
    if value is not None:
        db.run("INSERT INTO meta VALUES (?, ?)", name, value)
