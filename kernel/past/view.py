"""A view of the past: projections from a copy, events and texts from the board itself."""

import sqlite3
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from typing import Any

from tallyboard.kernel.journal import JOURNAL, TEXTS
from tallyboard.kernel.refusal import Refusal, Remedy
from tallyboard.kernel.storage import Connection, Fallible, FullText, Row, View
from tallyboard.kernel.stores.sqlite.connection import SqliteConnection


class PastView(Fallible):
    """The `view` of a read with `at`. It has no search index, and what is erased now is erased in it."""

    caches = None

    def __init__(self, copy: SqliteConnection, live: Connection, seq: int) -> None:
        self._copy = copy
        self._live = live
        self._seq = seq

    def one(self, sql: str, *params: Any) -> Row | None:
        return self._copy.one(sql, *params)

    def all(self, sql: str, *params: Any) -> list[Row]:
        return self._copy.all(sql, *params)

    def stream(self, sql: str, *params: Any) -> Iterator[Row]:
        return self._copy.stream(sql, *params)

    def journal(self) -> tuple[View, int]:
        return self._live, self._seq

    @contextmanager
    def guarded(self) -> Iterator[None]:
        """The copy's own tables of events and texts are empty, so SQL that reads them must fail."""

        def authorize(action: int, table: str | None, *more: str | None) -> int:
            is_journal = action == sqlite3.SQLITE_READ and table in (JOURNAL.name, TEXTS.name)
            return sqlite3.SQLITE_DENY if is_journal else sqlite3.SQLITE_OK

        self._copy.raw.set_authorizer(authorize)
        try:
            yield
        finally:
            self._copy.raw.set_authorizer(None)

    def full_text(self, name: str) -> FullText:
        raise Refusal(
            "invalid",
            f"The index {name} covers only the present.",
            remedy=Remedy("Leave `at` out.", shell="Leave --at out.", page="Go back to live."),
        )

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
