"""Which events name a task, entry or path: a file in the cache for each full segment of the journal.

It only offers positions, whose events are then read and checked. A segment with no sound file is scanned.
"""

import hashlib
import unicodedata
import zlib
from array import array
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from tallyboard.board.history import terms
from tallyboard.board.history.keeper import SEGMENT, VERSION
from tallyboard.board.history.why import Subject
from tallyboard.board.user_state import folders
from tallyboard.kernel import Event, journal
from tallyboard.kernel.past import cache
from tallyboard.kernel.past.replica import Check
from tallyboard.kernel.storage import Store

# A file is a checksum and sorted 32-bit numbers: a term's hash, then an event's place in the segment.
_PLACE_BITS = 14
_CHECKSUM_BYTES = 32
_READ_EVENTS = 512


def candidates(store: Store, subject: Subject, after: int, last: int) -> Iterator[Event[Any]]:
    """Without their text: all the subject's events after one position and up to another, and a few more."""
    folder = None
    with suppress(OSError):
        folder = cache.folder_of(store, folders.cache()) if after // SEGMENT < last // SEGMENT else None
    while after < last:
        start = after - after % SEGMENT
        end = min(last, start + SEGMENT)
        if folder is None or (numbers := _load(store, folder, start)) is None:
            yield from journal.scan(store, after, end, subject.needles)
        else:
            seqs = {start + 1 + place for term in subject.terms for place in _places(numbers, term)}
            yield from journal.picked(store, sorted(seq for seq in seqs if after < seq <= end))
        after = end


def keep(store: Store, folder: Path, head_seq: int, check: Check) -> None:
    """Make each file that is missing or unsound, and delete those of events that the journal has lost."""
    starts = range(0, head_seq - SEGMENT + 1, SEGMENT)
    for path in set(folder.glob("*.index")).difference(_path(folder, start) for start in starts):
        path.unlink(missing_ok=True)
    for start in starts:
        check()
        if _load(store, folder, start) is None:
            # Taken first, so that it is wrong if the journal changes meanwhile.
            label = _label(store, start)
            payload = array("I", sorted(_numbers(store, start))).tobytes()
            with cache.temporary(folder) as file:
                file.write_bytes(hashlib.sha256(label + payload).digest() + payload)
                file.replace(_path(folder, start))


def _numbers(store: Store, start: int) -> set[int]:
    numbers: set[int] = set()
    for after in range(start, start + SEGMENT, _READ_EVENTS):
        with store.reading() as view:
            events = journal.without_text(view, after, min(start + SEGMENT, after + _READ_EVENTS))
        numbers.update(_hash(term) | (one.seq - start - 1) for one in events for term in terms.of_event(one))
    return numbers


def _load(store: Store, folder: Path, start: int) -> "array[int] | None":
    try:
        stored = _path(folder, start).read_bytes()
    except OSError:
        return None
    checksum, payload = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
    is_sound = checksum == hashlib.sha256(_label(store, start) + payload).digest()
    return array("I", payload) if is_sound else None


def _label(store: Store, start: int) -> bytes:
    """What a checksum also covers: the journal up to the segment's end, and how terms were found."""
    with store.reading() as view:
        last_hash = journal.hash_at(view, start + SEGMENT) or b""
    return f"{VERSION} {unicodedata.unidata_version} {start} {last_hash.hex()}\n".encode()


def _places(numbers: "array[int]", term: str) -> Iterable[int]:
    low = _hash(term)
    found = numbers[bisect_left(numbers, low) : bisect_left(numbers, low + (1 << _PLACE_BITS))]
    return (number - low for number in found)


def _hash(term: str) -> int:
    return zlib.crc32(term.encode(errors="replace")) >> _PLACE_BITS << _PLACE_BITS


def _path(folder: Path, start: int) -> Path:
    return folder / f"{start}.index"
