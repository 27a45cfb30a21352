from itertools import pairwise

import numpy as np

from tallyboard.board.semantic import nearest
from tallyboard.projections.search import fusion, vectors
from tallyboard.projections.search.ranking import Found


def test_the_scan_keeps_the_nearest_codes_of_blocks_of_any_size(monkeypatch):
    monkeypatch.setattr(nearest, "_SCAN_BYTES", 100 * vectors.RECORD_BYTES)
    query, *others = np.random.default_rng(1).normal(size=(2001, vectors.DIMENSIONS)).astype(np.float32)
    records = [number.to_bytes(8, "little") + nearest.packed([one])[0] for number, one in enumerate(others)]
    ends = [0, 1, 3, 150, 160, 900, 1990, 2000]
    blocks = [b"".join(records[start:end]) for start, end in pairwise(ends)]
    differing = [int(((one > 0) != (query > 0)).sum()) for one in others]
    kept = nearest._candidates(blocks, query, 200)
    assert sorted(differing[number] for number in kept) == sorted(differing)[:200]


def test_a_weak_likeness_counts_only_if_it_stands_out():
    def found(best, rest):
        likeness = {"best": best} | {f"n{number}": rest for number in range(fusion.RANKED - 1)}
        return list(fusion.fuse(Found({}), likeness, set(), set()).matches)

    assert (found(0.3, 0.1), found(0.3, 0.28), found(0.2, 0)) == (["best"], [], [])
    assert len(found(0.6, 0.59)) == 10
