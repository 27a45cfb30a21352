"""A view of the past: projections from a copy, events and texts from the board itself."""

import re
import sqlite3
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from functools import lru_cache
from typing import Any

from tallyboard.kernel.refusal import Refusal
from tallyboard.kernel.storage import Connection, Fallible, FullText, Row
from tallyboard.kernel.stores.sqlite_connection import SqliteConnection

_JOURNAL = re.compile(r"\bFROM (journal|texts)\b( j\b)?")


@lru_cache(maxsize=512)
def _bounded(sql: str) -> str | None:
    """The query on no more than the journal's beginning, or None if it reads projections."""
    bounded, count = _JOURNAL.subn(
        lambda m: f"FROM (SELECT * FROM {m[1]} WHERE seq <= ?) {m[2] or m[1]}", sql, count=1
    )
    return bounded if count else None


class PastView(Fallible):
    """No text is ever copied, so what is erased now is erased in every past."""

    def __init__(self, copy: Connection, live: Connection, seq: int) -> None:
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
        raise Refusal("invalid", f"The index {name} covers only the present. Leave `at` out.")

    def is_failure(self, error: BaseException) -> bool:
        return self._copy.is_failure(error) or self._live.is_failure(error)

    def contained(self) -> AbstractContextManager[None]:
        return self._live.contained()

    @contextmanager
    def scratch(self) -> Iterator[Connection]:
        """An empty database to index some text in. It never reaches a disk, where erasing would miss it."""
        with closing(sqlite3.connect(":memory:", isolation_level=None)) as raw:
            raw.execute("PRAGMA temp_store = MEMORY")
            raw.execute("BEGIN")
            db = SqliteConnection(raw, self._live.wall_ms)
            db.excerpt = self._live.excerpt  # type: ignore[method-assign]
            yield db
