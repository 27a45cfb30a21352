"""The RFC 6962 tree over the events' hashes, which are its leaf hashes. Memory grows with its height only."""

import hashlib
from collections.abc import Iterable, Sequence
from itertools import islice


def _node(left: bytes, right: bytes) -> bytes:
    return hashlib.sha256(b"\x01" + left + right).digest()


class Tree:
    """Takes leaves in order, and gives the root of those so far."""

    def __init__(self, leaves: Iterable[bytes] = ()) -> None:
        self.size = 0
        # The roots of the full subtrees, largest first: one for each bit that is set in the size.
        self._peaks: list[bytes] = []
        for leaf in leaves:
            self.add(leaf)

    def add(self, leaf: bytes) -> None:
        carry = self.size
        while carry & 1:
            leaf = _node(self._peaks.pop(), leaf)
            carry >>= 1
        self._peaks.append(leaf)
        self.size += 1

    def root(self) -> bytes:
        if not self._peaks:
            return hashlib.sha256().digest()
        root = self._peaks[-1]
        for peak in reversed(self._peaks[:-1]):
            root = _node(peak, root)
        return root


def _siblings(index: int, size: int) -> list[range]:
    """The leaves under each node of an inclusion path, from the leaf upward."""
    if not 0 <= index < size:
        raise ValueError(f"a tree of {size} has no leaf {index}")
    spans, width = [], 1
    while width < size:
        start = ((index // width) ^ 1) * width
        if start < size:
            spans.append(range(start, min(start + width, size)))
        width *= 2
    return spans


def inclusion(leaves: Iterable[bytes], index: int, size: int) -> tuple[bytes, list[bytes]]:
    """The leaf at `index`, and its path in the tree of the first `size` leaves, in one pass."""
    own, siblings, stream = range(index, index + 1), _siblings(index, size), iter(leaves)
    roots = {}
    for span in sorted((own, *siblings), key=lambda span: span.start):
        tree = Tree(islice(stream, len(span)))
        if tree.size < len(span):
            raise ValueError(f"there are fewer than {size} leaves")
        roots[span] = tree.root()
    return roots[own], [roots[span] for span in siblings]


def root_from(leaf: bytes, index: int, size: int, path: Sequence[bytes]) -> bytes:
    """The root that a path leads to. Raises ValueError if it cannot be a path from that place."""
    for span, sibling in zip(_siblings(index, size), path, strict=True):
        if len(sibling) != len(leaf):
            raise ValueError("a node of the path is not a hash")
        leaf = _node(sibling, leaf) if span.start < index else _node(leaf, sibling)
    return leaf
