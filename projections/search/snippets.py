"""The few words around the place where a text has a search term."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence

from tallyboard.projections.search import terms

_BEFORE_CHARS = 40
_AFTER_CHARS = 80
# The stores do the stemming, so other forms of a word are looked for by its beginning.
_ENDING_CHARS = 5
_STEM_CHARS = 3


def around(text: str, wanted: Sequence[str], unless_in: str = "") -> str | None:
    """None if `unless_in` has as good a match."""
    folded, shown = terms.folded(text), terms.folded(unless_in)
    for pattern in _patterns(wanted):
        if re.search(pattern, shown):
            return None
        if match := re.search(pattern, folded):
            return _cut(text, _unfolded(text, folded, match.start()))
    return None


def count(text: str, wanted: Sequence[str]) -> int:
    """How many of the terms the text seems to have."""
    folded = terms.folded(text)
    return sum(any(re.search(pattern, folded) for pattern in _patterns([term])) for term in wanted)


def _patterns(wanted: Sequence[str]) -> Iterator[str]:
    """Best first: a whole word, another form of it, and then a part of a longer name."""
    spelled = [r"[\W_]{1,3}".join(map(re.escape, term.split("·"))) for term in wanted]
    yield from (rf"(?<![a-z0-9]){term}(?![a-z0-9])" for term in spelled)
    for cut in range(_ENDING_CHARS + 1):
        for term in wanted:
            if term.isascii() and term.isalpha() and len(term) - cut >= _STEM_CHARS:
                yield rf"(?<![a-z0-9]){term[: len(term) - cut]}"
        if not cut:
            yield from spelled


def _unfolded(text: str, folded: str, at: int) -> int:
    """Folding changes the length of some letters, but keeps the lines."""
    if text.isascii():
        return at
    line = text.split("\n")[: folded.count("\n", 0, at) + 1]
    start, column = sum(map(len, line[:-1])) + len(line) - 1, at - folded.rfind("\n", 0, at) - 1
    return start + bisect_left(range(len(line[-1])), column, key=lambda n: len(terms.folded(line[-1][:n])))


def _cut(text: str, at: int) -> str:
    first, last = text.rfind("\n", 0, at) + 1, (text + "\n").index("\n", at)
    start, end = max(first, at - _BEFORE_CHARS), min(last, at + _AFTER_CHARS)
    return "…" * (start > first) + " ".join(text[start:end].lstrip("\ufeff").split()) + "…" * (end < last)
