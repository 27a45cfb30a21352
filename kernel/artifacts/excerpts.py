"""The ends of what this process has just stored, so that indexing it under the lock needs no download."""

import threading
import time
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from tallyboard.kernel import limits

_END_BYTES = limits.INDEXED_BYTES // 2
_KEPT_BYTES = 64 * limits.MIB
_KEPT_S = 600


class _Ends(NamedTuple):
    head: bytes
    # Never overlaps the head.
    tail: bytes
    size: int
    at: float


class Excerpts:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._kept: dict[str, _Ends] = {}
        self._bytes = 0

    def keeping(self, artifact: str, chunks: Iterable[bytes]) -> Iterator[bytes]:
        head, tail, size = b"", b"", 0
        for chunk in chunks:
            room = _END_BYTES - len(head)
            head += chunk[:room]
            tail = (tail + chunk[max(room, len(chunk) - _END_BYTES) :])[-_END_BYTES:]
            size += len(chunk)
            yield chunk
        now = time.monotonic()
        with self._lock:
            self._drop(artifact)
            self._kept[artifact] = _Ends(head, tail, size, now)
            self._bytes += len(head) + len(tail)
            while self._kept:
                oldest, ends = next(iter(self._kept.items()))
                if self._bytes <= _KEPT_BYTES and now - ends.at < _KEPT_S:
                    break
                self._drop(oldest)

    def find(self, artifact: str, start: int, size: int) -> bytes | None:
        ends = self._kept.get(artifact)
        if ends is None:
            return None
        tail_start = ends.size - len(ends.tail)
        if tail_start == len(ends.head) or start + size <= len(ends.head):
            return (ends.head + ends.tail)[start : start + size]
        return ends.tail[start - tail_start :][:size] if start >= tail_start else None

    def forget(self, artifact: str) -> None:
        with self._lock:
            self._drop(artifact)

    def _drop(self, artifact: str) -> None:
        if ends := self._kept.pop(artifact, None):
            self._bytes -= len(ends.head) + len(ends.tail)
