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
_SCAN_BYTES = 256 * limits.KIB
_WORDS = vectors.RECORD_BYTES // 8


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
    """Those whose codes differ from the query's in the fewest bits."""
    wanted = pattern = np.frombuffer(bytes(8) + np.packbits(query > 0).tobytes(), "<u8")
    numbers, distances, worst = np.empty(0, "<u8"), np.empty(0, np.uint16), vectors.DIMENSIONS + 1
    for words in _scanned(blocks):
        # One flat pass is several times faster than one by rows.
        if len(pattern) < len(words):
            pattern = np.tile(wanted, len(words) // _WORDS)
        counts = np.bitwise_count(words ^ pattern[: len(words)])
        differing = counts[1::_WORDS].astype(np.uint16)
        for column in range(2, _WORDS):
            differing += counts[column::_WORDS]
        near = np.flatnonzero(differing < worst)
        numbers, distances = np.append(numbers, words[near * _WORDS]), np.append(distances, differing[near])
        if len(numbers) > _CANDIDATES:
            kept = np.argpartition(distances, _CANDIDATES)[:_CANDIDATES]
            numbers, distances, worst = numbers[kept], distances[kept], distances[kept].max()
    return sorted(numbers.tolist())


def _scanned(blocks: Iterable[bytes]) -> Iterator[NDArray[np.uint64]]:
    """Several blocks at a time, since a board of many topics has many small ones."""
    batch, size = [], 0
    for block in blocks:
        batch.append(block)
        if (size := size + len(block)) >= _SCAN_BYTES:
            yield np.frombuffer(b"".join(batch), "<u8")
            batch, size = [], 0
    if batch:
        yield np.frombuffer(b"".join(batch), "<u8")
