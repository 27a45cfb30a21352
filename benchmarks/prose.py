"""Seeded filler whose words, like those of real text, are a few common ones and many rare ones."""

import random
from itertools import accumulate, product

_COMMON = """the of to and a in is that for it on with was not when after from we test request error file
worker queue retry cache build client server value timeout change fails returns before because table index
query user order payment invoice lock write read slow missing config deploy check update batch schema"""

# Without e, s or y, so that stemming merges none of them.
_SYLLABLES = [consonant + vowel for consonant, vowel in product("bdfgklmnprtv", "aou")]
_COINED = ["".join(parts) for parts in product(_SYLLABLES, repeat=3)]
random.Random(0).shuffle(_COINED)

_WORDS = [*_COMMON.split(), *_COINED[:20_000]]
_ZIPF = list(accumulate(1 / rank for rank in range(1, len(_WORDS) + 1)))
# Words that `words` never gives.
UNUSED = _COINED[20_000:]


def words(chance: random.Random, count: int) -> str:
    return " ".join(chance.choices(_WORDS, cum_weights=_ZIPF, k=count))
