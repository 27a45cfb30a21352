"""Lines of JSON that another program wrote. A field of the wrong type reads as empty."""

import json
import re
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from tallyboard.kernel import limits

Row = dict[str, Any]

CHUNK_BYTES = 256 * limits.KIB
# Above any real count or cost.
_MOST = 10**11
_ID = re.compile(r"[\w-]{1,80}", re.ASCII)


class Lines:
    """Splits bytes that come in pieces. A line that is too long is given as None, and is never held."""

    def __init__(self) -> None:
        self._held = bytearray()
        # Of the line that has not ended yet.
        self.pending_bytes = 0

    def feed(self, data: bytes) -> Iterator[bytes | None]:
        *ended, rest = data.split(b"\n")
        for piece in ended:
            self._hold(piece)
            line = bytes(self._held) if self.pending_bytes <= limits.CLIENT_LINE_BYTES else None
            self._held, self.pending_bytes = bytearray(), 0
            yield line
        self._hold(rest)

    def _hold(self, piece: bytes) -> None:
        self.pending_bytes += len(piece)
        if self.pending_bytes <= limits.CLIENT_LINE_BYTES:
            self._held += piece


def parse(line: bytes) -> list[Row]:
    """The object, or the objects of an array."""
    try:
        value = json.loads(line.decode("utf-8-sig", errors="replace"))
    except (ValueError, RecursionError):
        return []
    return objects(value if isinstance(value, list) else [value])


def objects(value: object) -> list[Row]:
    return [one for one in value if isinstance(one, dict)] if isinstance(value, list) else []


def inner(row: Row, *keys: str) -> Row:
    for key in keys:
        row = value if isinstance(value := row.get(key), dict) else {}
    return row


def text(row: Row, key: str) -> str:
    # JSON can spell half of a surrogate pair, which cannot be written out.
    return value.encode(errors="replace").decode() if isinstance(value := row.get(key), str) else ""


def is_identifier(value: str) -> bool:
    """Safe in a file name or a pattern."""
    return bool(_ID.fullmatch(value))


def identifier(row: Row, key: str) -> str:
    return value if is_identifier(value := text(row, key)) else ""


def number(row: Row, key: str) -> int:
    return value if type(value := row.get(key)) is int and 0 <= value <= _MOST else 0


def cost(row: Row, key: str) -> float | None:
    """Clients say 0 for a subscription, and for a model whose price they do not know."""
    value = row.get(key)
    return (
        float(value) if isinstance(value, int | float) and value is not True and 0 < value < 10**6 else None
    )


def time_ms(row: Row) -> int:
    try:
        return round(datetime.fromisoformat(text(row, "timestamp")).timestamp() * 1000)
    except (ValueError, OverflowError):
        return 0
