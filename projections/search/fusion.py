"""One order from two: that of the words, and that of the meaning."""

from collections.abc import Mapping, Set

from tallyboard.projections.search.ranking import Found, Match

# Less alike than this, a text is no result unless it also has some of the words.
ALIKE = 0.25
# Nor if it is this far behind the best.
_BEHIND = 0.15
# The more texts there are, the nearer the nearest comes by chance. So a weak result must also stand out from
# the last of those that are ranked.
RANKED = 30
_STANDS_OUT = 0.08
_SURE = 0.4
_MOST_ADDED = 10
# Of reciprocal rank fusion. Small, so that the first of one order beats what is middling in both.
_DAMPING = 2


def fuse(words: Found, likeness: Mapping[str, float], exact: Set[str], jargon: Set[str]) -> Found:
    """`likeness` has the nearest first. Those that are `exact`, and then the full matches, stay ahead.

    One word of a sentence mostly matches by chance, so a match counts by its share of the words. It counts in
    full if it has `jargon` of the query, to which the model is blind.
    """
    crowd = min(likeness.values()) if len(likeness) == RANKED else 0
    least = max(ALIKE, max(likeness.values(), default=0) - _BEHIND, min(_SURE, crowd + _STANDS_OUT))
    added = [name for name, value in likeness.items() if value >= least][:_MOST_ADDED]
    scores = {name: 1 / (_DAMPING + rank) for rank, name in enumerate(likeness, 1)}
    for rank, (name, match) in enumerate(words.matches.items(), 1):
        scores[name] = scores.get(name, 0) + (1 if name in jargon else match.share) / (_DAMPING + rank)
    matches = dict(words.matches) | {name: Match(0, ()) for name in added if name not in words.matches}
    order = sorted(matches, key=lambda name: (name not in exact, name not in words.full, -scores[name]))
    return Found({name: matches[name] for name in order}, words.full)
