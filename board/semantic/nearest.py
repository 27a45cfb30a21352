"""The passages nearest to a query: a few hundred by their codes, and those in order by their vectors."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from tallyboard.board.semantic.encoder import Vector
from tallyboard.kernel import Topics, View, limits
from tallyboard.projections.search import vectors
from tallyboard.projections.search.changes import Corpus

_CANDIDATES = 200
# If most of those are hidden, of another kind, or of one entry.
_MORE_CANDIDATES = 2000
# As much as is in memory at once.
_SCAN_BYTES = 256 * limits.KIB
_WORDS = vectors.RECORD_BYTES // 8


def packed(readings: Sequence[Vector]) -> tuple[bytes, bytes]:
    """A passage's code and vectors, as they are stored."""
    rows = np.array(readings)
    scaled = np.round(rows * (127 / np.abs(rows).max(axis=1, keepdims=True)))
    return np.packbits(rows.sum(axis=0) > 0).tobytes(), scaled.astype(np.int8).tobytes()


def passages(view: View, corpus: Corpus, topics: Topics, query: Vector) -> Iterator[tuple[float, int, str]]:
    """Each one's cosine, number and name, the nearest first. It looks further for a caller who reads on."""
    given: set[int] = set()
    for most in (_CANDIDATES, _MORE_CANDIDATES):
        numbers = _candidates(vectors.blocks(view, corpus, topics), query, most)
        yield from _ranked(vectors.read(view, [one for one in numbers if one not in given]), query)
        if len(numbers) < most:
            return
        given.update(numbers)


def _ranked(rows: Sequence[tuple[int, str, bytes]], query: Vector) -> list[tuple[float, int, str]]:
    if not rows:
        return []
    stored = np.frombuffer(b"".join(row[2] for row in rows), np.int8).reshape(-1, vectors.DIMENSIONS)
    matrix = stored.astype(np.float32)
    cosines = np.einsum("ij,j->i", matrix, query) / np.sqrt(np.einsum("ij,ij->i", matrix, matrix))
    starts = np.cumsum([0, *(len(row[2]) // vectors.DIMENSIONS for row in rows[:-1])])
    best = np.maximum.reduceat(cosines, starts).tolist()
    return sorted(((value, *row[:2]) for value, row in zip(best, rows, strict=True)), reverse=True)


def _candidates(blocks: Iterable[bytes], query: Vector, most: int) -> list[int]:
    """Those whose codes differ from the query's in the fewest bits."""
    wanted = pattern = np.frombuffer(bytes(8) + np.packbits(query > 0).tobytes(), "<u8")
    numbers, distances, worst = np.empty(0, "<u8"), np.empty(0, np.uint16), vectors.DIMENSIONS + 1
    for words in _scanned(blocks):
        # Flat passes are several times faster than those by rows.
        if len(pattern) < len(words):
            pattern = np.tile(wanted, len(words) // _WORDS)
        counts = np.bitwise_count(words ^ pattern[: len(words)])
        # A code is two runs of three words, and the bits of three words can be counted in a byte.
        threes = counts[:-2] + counts[1:-1] + counts[2:]
        differing = np.add(threes[1::_WORDS], threes[4::_WORDS], dtype=np.uint16)
        near = np.flatnonzero(differing < worst)
        numbers = np.concatenate((numbers, words[near * _WORDS]))
        distances = np.concatenate((distances, differing[near]))
        if len(numbers) > 2 * most:
            kept = np.argpartition(distances, most)[:most]
            numbers, distances, worst = numbers[kept], distances[kept], int(distances[kept].max())
    return sorted(numbers[np.argsort(distances, kind="stable")[:most]].tolist())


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
