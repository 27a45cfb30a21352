"""Journal format 1: how an event is hashed, chained and pointed at."""

import hashlib
import os
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import orjson

from tallyboard.kernel.canonical import canonical
from tallyboard.kernel.event import Event
from tallyboard.kernel.refusal import Refusal, quote

FORMAT = 1
SALT_BYTES = 16
NONCE_BYTES = 16

_CURSOR = re.compile(r"(0|[1-9][0-9]{0,15})\.([0-9a-f]{12})")


class Record(NamedTuple):
    """An event as it is stored: its exact bytes, and its text apart."""

    seq: int
    hash: bytes
    body: bytes
    salt: bytes | None = None
    text: bytes | None = None


class Head(NamedTuple):
    """The journal's last event, which the next one chains to and takes board time from."""

    seq: int
    hash: bytes
    at: int
    board_ms: int

    @property
    def cursor(self) -> str:
        return cursor(self.seq, self.hash)


NO_HEAD = Head(0, bytes(32), 0, 0)


def leaf_hash(body: bytes) -> bytes:
    return hashlib.sha256(b"\x00" + body).digest()


def seq_of(cursor: str) -> int:
    """The position in a cursor that the board itself made. It is not checked."""
    return int(cursor.partition(".")[0])


def content_hash(salt: bytes, text: bytes) -> bytes:
    return hashlib.sha256(salt + text).digest()


def cursor(seq: int, event_hash: bytes) -> str:
    """The cursor of an event."""
    return f"{seq}.{event_hash[:6].hex()}"


def cursor_seq(text: str) -> int:
    match = _CURSOR.fullmatch(text)
    if match is None:
        raise Refusal(
            "invalid",
            f"{quote(text)} is not a cursor. Pass one back as it was given, such as 42.9f86d081884c.",
        )
    return int(match[1])


def seal(head: Head, fields: dict[str, Any], text: Mapping[str, Any] | None) -> Record:
    """Chain an event's fields onto `head`."""
    random = os.urandom(NONCE_BYTES + SALT_BYTES)
    fields["seq"], fields["prev"], fields["nonce"] = head.seq + 1, head.hash.hex(), random[:NONCE_BYTES].hex()
    salt = encoded = None
    if text is not None:
        salt, encoded = random[NONCE_BYTES:], canonical(dict(text))
        fields["content"] = content_hash(salt, encoded).hex()
    body = canonical(fields)
    return Record(head.seq + 1, leaf_hash(body), body, salt, encoded)


def require_hash(record: Record) -> None:
    # A damaged page can give a row with no bytes at all.
    if leaf_hash(record.body or b"") != record.hash:
        raise damaged(f"Event {record.seq} does not match its hash")


def unseal(record: Record) -> Event[Any]:
    """The event that a record holds, provided that it still matches its hashes."""
    require_hash(record)
    fields = orjson.loads(record.body)
    if record.text is not None and content_hash(record.salt or b"", record.text).hex() != fields.get(
        "content"
    ):
        raise damaged(f"The text of event {record.seq} does not match its hash")
    return as_event(record, fields)


def as_event(record: Record, fields: Mapping[str, Any]) -> Event[Any]:
    optional = fields.get
    values = (
        record.seq,
        record.hash,
        fields["at"],
        fields["board_ms"],
        fields["actor"],
        fields["type"],
        fields["v"],
        fields["data"],
        optional("cmd", record.seq),
        optional("by", ""),
        optional("grant"),
        optional("via"),
        optional("about"),
        optional("topic"),
        optional("audience"),
        None if record.text is None else orjson.loads(record.text),
        record.text is None and "content" in fields,
        optional("also", ()),
        optional("owner"),
    )
    # Every event that is written or read passes here, and the class's own constructor costs as much again.
    return tuple.__new__(Event, values)


def damaged(what: str) -> Refusal:
    return Refusal(
        "damaged", f"{what}. Run `tallyboard verify`, and restore the board from a backup or an export."
    )
