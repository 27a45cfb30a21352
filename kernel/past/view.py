"""A view of the past: projections from a copy, events and texts from the board itself."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from tallyboard.kernel.refusal import Refusal
from tallyboard.kernel.storage import FullText, Row, View

_JOURNAL = re.compile(r"\bFROM (journal|texts)\b( j\b)?")


@lru_cache(maxsize=512)
def _bounded(sql: str) -> str | None:
    """The query on no more than the journal's beginning, or None if it reads projections."""
    bounded, count = _JOURNAL.subn(
        lambda m: f"FROM (SELECT * FROM {m[1]} WHERE seq <= ?) {m[2] or m[1]}", sql, count=1
    )
    return bounded if count else None


class PastView:
    """No text is ever copied, so what is erased now is erased in every past."""

    def __init__(self, copy: View, live: View, seq: int) -> None:
        self._copy = copy
        self._live = live
        self._seq = seq

    def one(self, sql: str, *params: Any) -> Row | None:
        bounded = _bounded(sql)
        return self._live.one(bounded, self._seq, *params) if bounded else self._copy.one(sql, *params)

    def all(self, sql: str, *params: Any) -> list[Row]:
        bounded = _bounded(sql)
        return self._live.all(bounded, self._seq, *params) if bounded else self._copy.all(sql, *params)

    def stream(self, sql: str, *params: Any) -> Iterator[Row]:
        bounded = _bounded(sql)
        return self._live.stream(bounded, self._seq, *params) if bounded else self._copy.stream(sql, *params)

    def full_text(self, name: str) -> FullText:
        raise Refusal("invalid", "Search covers only the present. Leave `at` out, or list the entries.")
