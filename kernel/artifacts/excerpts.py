"""The start of what this process has just stored, so that indexing it under the lock needs no download."""

import threading
import time
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from tallyboard.kernel import limits

# More than a write indexes while it holds the lock.
_HEAD_BYTES = 256 * limits.KIB
_KEPT_BYTES = 64 * limits.MIB
_KEPT_S = 600


class _Head(NamedTuple):
    content: bytes
    is_whole: bool
    at: float


class Excerpts:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._kept: dict[str, _Head] = {}
        self._bytes = 0

    def keeping(self, artifact: str, chunks: Iterable[bytes]) -> Iterator[bytes]:
        content, size = b"", 0
        for chunk in chunks:
            content += chunk[: _HEAD_BYTES - len(content)]
            size += len(chunk)
            yield chunk
        now = time.monotonic()
        with self._lock:
            self._drop(artifact)
            self._kept[artifact] = _Head(content, size == len(content), now)
            self._bytes += len(content)
            while self._kept:
                oldest, head = next(iter(self._kept.items()))
                if self._bytes <= _KEPT_BYTES and now - head.at < _KEPT_S:
                    break
                self._drop(oldest)

    def find(self, artifact: str, start: int, size: int) -> bytes | None:
        head = self._kept.get(artifact)
        if head is not None and (head.is_whole or start + size <= len(head.content)):
            return head.content[start : start + size]
        return None

    def forget(self, artifact: str) -> None:
        with self._lock:
            self._drop(artifact)

    def _drop(self, artifact: str) -> None:
        if head := self._kept.pop(artifact, None):
            self._bytes -= len(head.content)
