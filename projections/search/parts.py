"""A body is indexed in parts of a bounded size, each of which can be read without the others."""

import re
from typing import Any, NamedTuple

from tallyboard.kernel import Db, Event, limits
from tallyboard.projections.entries import events

PART_BYTES = 128 * limits.KIB
# A part reaches this far into the next, so that a word on the border is whole in one of them.
_OVERLAP_BYTES = 2 * limits.KIB
READ_BYTES = PART_BYTES + _OVERLAP_BYTES
# Two edges fit in the overlap, even at four bytes to a character.
_EDGE_CHARS = _OVERLAP_BYTES // 8
_GAP = re.compile(r"""[\s,;"'(){}\[\]<>=|]""")
_DOCS_PER_EVENT = 256


class BodyPart(NamedTuple):
    # Its number in the index.
    doc: int
    start: int
    bytes: int


def seq_of(doc: int) -> int:
    return doc // _DOCS_PER_EVENT


def docs_of(seq: int) -> tuple[int, int]:
    """The first and last number that an event's parts can have."""
    return seq * _DOCS_PER_EVENT, (seq + 1) * _DOCS_PER_EVENT - 1


def is_over_limit(event: Event[events.Written]) -> bool:
    return _size(event) > limits.INDEXED_BYTES


def of(event: Event[events.Written]) -> list[BodyPart]:
    """At least one. Past the limit they cover the two ends, where a log has most to say."""
    size, first = _size(event), docs_of(event.seq)[0]
    starts = range(0, max(size, 1), PART_BYTES)
    half = limits.INDEXED_BYTES // PART_BYTES // 2
    kept = [*starts[:half], *starts[-half - 1 :]] if is_over_limit(event) else starts
    return [
        BodyPart(first + number, start, min(PART_BYTES, size - start)) for number, start in enumerate(kept)
    ]


def text(db: Db, event: Event[Any], doc: int) -> str:
    """Without the halves of words at its edges, which would be found as words of their own."""
    if "artifact" not in event.data:
        return str((event.text or {}).get("body", ""))
    if not (size := _size(event)):
        return ""
    start = next(part.start for part in of(event) if part.doc == doc)
    raw = db.excerpt(event.data["artifact"], start, min(READ_BYTES, size - start))
    found = raw.decode(event.data.get("encoding", "utf-8"), "replace")
    if start + READ_BYTES < size and (gap := _GAP.search(found[-_EDGE_CHARS:][::-1])):
        found = found[: -gap.end()]
    if start and (gap := _GAP.search(found, 0, _EDGE_CHARS)):
        return found[gap.end() :]
    # What is this short lies wholly in the part before.
    return "" if start and len(found) < _EDGE_CHARS else found


def _size(event: Event[events.Written]) -> int:
    return 0 if event.data.get("encoding") == events.BINARY else event.data["bytes"]
