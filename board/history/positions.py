"""Where a story's events lie. The page asks at every wake, so a process reads on from where it stopped."""

import threading
from array import array
from bisect import bisect_right
from collections.abc import Sequence
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from tallyboard.board.history import index
from tallyboard.board.history.why import Subject
from tallyboard.kernel import Scope, journal
from tallyboard.kernel.storage import Store

_KEPT_STORIES = 32


class _Known(NamedTuple):
    """As far as the event with this position and hash."""

    seq: int
    hash: bytes | None
    seqs: "array[int]"
    under_way: frozenset[Any] = frozenset()


# The latest to be asked for comes last.
_KNOWN: WeakKeyDictionary[Store, dict[tuple[str, Scope], _Known]] = WeakKeyDictionary()
_LOCK = threading.Lock()


def find(store: Store, subject: Subject, scope: Scope, last: int) -> Sequence[int]:
    """The positions, up to `last`, of the subject's events that the scope sees."""
    key = (subject.name, scope)
    with _LOCK:
        kept = _KNOWN.setdefault(store, {})
        known = kept.get(key)
    with store.reading() as view:
        if known is None or journal.hash_at(view, known.seq) != known.hash:
            known = _Known(subject.after, None, array("q"))
        last_hash = journal.hash_at(view, last)
    if known.seq < last:
        offered = index.candidates(store, subject, known.seq, last)
        under_way = set(known.under_way)
        new = array("q", (e.seq for e in offered if scope.sees(e) and subject.tells(e, under_way)))
        known = _Known(last, last_hash, known.seqs + new, frozenset(under_way))
    with _LOCK:
        kept.pop(key, None)
        kept[key] = known
        if len(kept) > _KEPT_STORIES:
            del kept[next(iter(kept))]
    return known.seqs[: bisect_right(known.seqs, last)]
