"""The passages nearest to a query: a few hundred by their codes, and those in order by their vectors."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from tallyboard.board.semantic.encoder import Vector
from tallyboard.kernel import View, limits
from tallyboard.projections.search import vectors
from tallyboard.projections.search.changes import Corpus
from tallyboard.projections.search.ranking import Within

_CANDIDATES = 200
# As much as is in memory at once.
_SCAN_BYTES = 512 * limits.KIB


def packed(readings: Sequence[Vector]) -> tuple[bytes, bytes]:
    """A passage's code and vectors, as they are stored."""
    rows = np.array(readings)
    scaled = np.round(rows * (127 / np.abs(rows).max(axis=1, keepdims=True)))
    return np.packbits(rows.sum(axis=0) > 0).tobytes(), scaled.astype(np.int8).tobytes()


def passages(view: View, corpus: Corpus, within: Within, query: Vector) -> list[tuple[float, int, str]]:
    """Each one's cosine, number and name, the nearest first."""
    numbers = _candidates(vectors.blocks(view, corpus, within.topics), query)
    rows = vectors.listed(view, corpus, within.kind, numbers) if numbers else []
    if not rows:
        return []
    stored = np.frombuffer(b"".join(row[2] for row in rows), np.int8).reshape(-1, vectors.DIMENSIONS)
    matrix = stored.astype(np.float32)
    cosines = np.einsum("ij,j->i", matrix, query) / np.sqrt(np.einsum("ij,ij->i", matrix, matrix))
    starts = np.cumsum([0, *(len(row[2]) // vectors.DIMENSIONS for row in rows[:-1])])
    best = np.maximum.reduceat(cosines, starts).tolist()
    return sorted(((value, *row[:2]) for value, row in zip(best, rows, strict=True)), reverse=True)


def _candidates(blocks: Iterable[bytes], query: Vector) -> list[int]:
    code = np.frombuffer(np.packbits(query > 0).tobytes(), "<u8")
    numbers, distances = np.empty(0, "<u8"), np.empty(0, np.uint16)
    for records in _scanned(blocks):
        differing = np.zeros(len(records), np.uint16)
        for column, word in enumerate(code, 1):
            differing += np.bitwise_count(records[:, column] ^ word)
        numbers, distances = np.append(numbers, records[:, 0]), np.append(distances, differing)
        if len(numbers) > _CANDIDATES:
            kept = np.argpartition(distances, _CANDIDATES)[:_CANDIDATES]
            numbers, distances = numbers[kept], distances[kept]
    return sorted(numbers.tolist())


def _scanned(blocks: Iterable[bytes]) -> Iterator[NDArray[np.uint64]]:
    """Several blocks at a time, since a board of many topics has many small ones."""
    joined = bytearray()
    for block in blocks:
        joined += block
        if len(joined) >= _SCAN_BYTES:
            yield _records(joined)
            joined = bytearray()
    yield _records(joined)


def _records(joined: bytearray) -> NDArray[np.uint64]:
    return np.frombuffer(joined, "<u8").reshape(-1, vectors.RECORD_BYTES // 8)
