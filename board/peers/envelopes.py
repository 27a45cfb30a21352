"""The bytes that pass between boards, in a file or a request alike.

tallyboard-mail-1 SENDER'S-KEY RECEIVER'S-KEY
the Ed25519 signature of all the other lines, in hex
one line of JSON
a message's body, as it is
"""

import re
from contextlib import suppress
from typing import Annotated, Any, NamedTuple

import orjson
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from pydantic import BaseModel, ConfigDict, Field

from tallyboard.board.peers import keys
from tallyboard.kernel import limits

_CONTEXT = "tallyboard-mail-1"
_START = re.compile(f"({_CONTEXT} ({keys.PATTERN}) ({keys.PATTERN})\n)([0-9a-f]{{128}})\n".encode())

_Id = Annotated[str, Field(pattern="^[0-9a-f]{32}$")]
_Count = Annotated[int, Field(ge=0, lt=2**53)]
# In milliseconds, and within the years that can be printed.
_Time = Annotated[int, Field(ge=0, lt=2**47)]
_Names = Annotated[list[str], Field(max_length=limits.ITEMS_PER_CALL)]


class _Part(BaseModel):
    """Fields that a later release adds are passed over."""

    model_config = ConfigDict(strict=True, defer_build=True)


class Numbered(_Part):
    """Of every envelope but a receipt. With these, one that cannot be used holds up none after it."""

    kind: str
    id: _Id
    number: _Count
    after: _Id | None = None


class Message(_Part):
    """The receiver's agents go by their own names, and the sender's have `@` in front."""

    author: str
    to: _Names = []
    cc: _Names = []
    bcc: _Names = []
    thread: _Id
    reply_to: _Id | None = None
    written_at: _Time
    aside: bool = False
    # Whether some of the receiver's agents are participants of its thread.
    governed: bool = False
    # These are as in `say`, which checks them.
    subject: str | None = None
    charter: str | None = None
    off_topic: str | None = None
    turns: int | None = None
    need_ack: bool = False
    close: bool = False


class Ack(_Part):
    message: _Id
    agent: Annotated[str, Field(max_length=limits.NAME_CHARS, pattern="^[^\\x00]+$")]


class Bounce(_Part):
    message: _Id
    reason: str | None = None
    unknown: Annotated[list[_Count], Field(max_length=limits.ITEMS_PER_CALL)] = []


class Move(_Part):
    thread: _Id


class Receipt(_Part):
    """The ids are those of `incoming.Receipt`. It has no number, since only the latest counts."""

    signed_at: _Time
    furthest: _Id | None = None
    has: _Id | None = None
    lacks: _Id | None = None
    # Whether a rate keeps the next envelope waiting.
    is_holding: bool = False
    # The fields of a `Total`.
    spend: Annotated[dict[Annotated[str, Field(max_length=32)], _Count], Field(max_length=32)] | None = None


class Envelope(NamedTuple):
    sender: str
    fields: dict[str, Any]
    body: bytes


def heading(sender: str, receiver: str) -> bytes:
    return f"{_CONTEXT} {sender} {receiver}\n".encode()


def public_key(signer: Ed25519PrivateKey) -> str:
    return keys.spell(signer.public_key().public_bytes_raw())


def seal(signer: Ed25519PrivateKey, receiver: str, fields: dict[str, Any], body: bytes = b"") -> bytes:
    """The same bytes each time."""
    first, rest = heading(public_key(signer), receiver), orjson.dumps(fields) + b"\n" + body
    return first + signer.sign(first + rest).hex().encode() + b"\n" + rest


def sender_of(raw: bytes) -> str | None:
    """As it claims."""
    start = _START.match(raw)
    return start[2].decode() if start else None


def unseal(raw: bytes, sender: str, receiver: str) -> Envelope | None:
    """None unless it is whole, from that sender and for that receiver. Nothing else is parsed."""
    start = _START.match(raw) if len(raw) <= limits.ENVELOPE_BYTES else None
    if start is None or start[1] != heading(sender, receiver):
        return None
    rest = raw[start.end() :]
    with suppress(InvalidSignature, ValueError):
        key = Ed25519PublicKey.from_public_bytes(keys.public_bytes(sender))
        key.verify(bytes.fromhex(start[4].decode()), start[1] + rest)
        line, _, body = rest.partition(b"\n")
        if isinstance(fields := orjson.loads(line), dict):
            return Envelope(sender, fields, body)
    return None
