"""What the kernel and the projections do with a transaction, in PostgreSQL's terms."""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import psycopg

from tallyboard.kernel import journal
from tallyboard.kernel.artifacts.router import Placement
from tallyboard.kernel.cache import Caches
from tallyboard.kernel.clock import Clock
from tallyboard.kernel.storage import END, Row, Table, View, named_indexes
from tallyboard.kernel.stores.fulltext import TextSearch
from tallyboard.kernel.stores.postgres.wire import Wire, is_failure

_TYPES = {"INTEGER": "BIGINT", "BLOB": "BYTEA", "TEXT": 'TEXT COLLATE "C"'}
_STREAM_ROWS = 256
_QUEUED_STATEMENTS = 128
NOW_MS = "SELECT CAST(floor(date_part('epoch', clock_timestamp()) * 1000) AS BIGINT)"

_cursor_numbers = itertools.count()


class PostgresConnection:
    caches: Caches | None = None
    wire: Wire

    def __init__(self, clock: Clock | None, artifacts: Placement) -> None:
        self._artifacts = artifacts
        self._clock = clock

    def one(self, sql: str, *params: Any) -> Row | None:
        rows = self._ask(sql, params)
        return rows[0] if rows else None

    def all(self, sql: str, *params: Any) -> list[Row]:
        return self._ask(sql, params)

    def stream(self, sql: str, *params: Any) -> Iterator[Row]:
        # One that is left unfinished ends with its transaction.
        name = f"stream_{next(_cursor_numbers)}"
        self.wire.queue(f"DECLARE {name} NO SCROLL CURSOR FOR {sql}", params)
        while len(rows := self.wire.ask(f"FETCH {_STREAM_ROWS} FROM {name}")) == _STREAM_ROWS:
            yield from rows
        self.wire.queue(f"CLOSE {name}")
        yield from rows

    def run(self, sql: str, *params: Any) -> None:
        self._ask(sql, params)

    def many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        for row in rows:
            self._ask(sql, row)

    def wall_ms(self) -> int:
        return self._clock() if self._clock else int(self.wire.ask(NOW_MS)[0][0])

    def journal(self) -> tuple[View, int]:
        return self, END

    def excerpt(self, artifact: str, start: int, size: int) -> bytes:
        return self._artifacts.excerpt(self, artifact, start, size)

    def full_text(self, name: str) -> TextSearch:
        return TextSearch(self, name)

    def create_full_text(self, name: str) -> None:
        self.full_text(name).create()

    def is_failure(self, error: BaseException) -> bool:
        return is_failure(error)

    @contextmanager
    def contained(self) -> Iterator[None]:
        wire = self.wire
        wire.queue("SAVEPOINT reads")
        try:
            yield
        finally:
            # A query that was answered from a cache has sent nothing.
            if not wire.closed and not wire.take_back("SAVEPOINT reads"):
                if wire.aborted:
                    wire.ask("ROLLBACK TO SAVEPOINT reads")
                wire.queue("RELEASE SAVEPOINT reads")

    def tables(self) -> set[str]:
        sql = "SELECT tablename FROM pg_tables WHERE schemaname = current_setting('search_path')"
        return {name for (name,) in self.wire.ask(sql)}

    def create(self, table: Table, *, append_only: bool = False) -> None:
        columns = re.sub(r"\b(INTEGER|BLOB|TEXT)\b", lambda match: _TYPES[match[0]], table.columns)
        name = table.name
        self.run(f"CREATE TABLE {name} ({columns}, PRIMARY KEY ({table.key}))")
        for called, index in named_indexes(table).items():
            self.run(f"CREATE INDEX {called} ON {name} {index}")
        # The planner's statistics would keep samples of text after it is erased.
        for column in re.findall(r"(\w+) BLOB", table.columns):
            self.run(f"ALTER TABLE {name} ALTER {column} SET STATISTICS 0")
        if append_only:
            self.run(
                f"CREATE OR REPLACE FUNCTION {name}_refuse() RETURNS trigger LANGUAGE plpgsql "
                f"AS $$ BEGIN RAISE EXCEPTION 'the {name} is append-only'; END $$"
            )
            self.run(
                f"CREATE TRIGGER {name}_append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON {name} "
                f"EXECUTE FUNCTION {name}_refuse()"
            )

    def _ask(self, sql: str, params: Sequence[Any]) -> list[Row]:
        return self.wire.ask(sql, params)


class Writing(PostgresConnection):
    """A change is sent with the next read. Its error is raised there, or at the next savepoint's edge."""

    def start(self, wire: Wire, bulk: bool, caches: Caches | None, locked_ms: int) -> None:
        self.wire, self.caches = wire, caches
        self._locked_ms = locked_ms if caches else None
        self.has_written = False
        # A replay names the event that it cannot apply, so its errors must come at once.
        self._room = 1 if bulk else _QUEUED_STATEMENTS
        self._unchecked = self._shut_out_readers = False

    def wall_ms(self) -> int:
        """An ordinary transaction's first reading came with its lock."""
        locked_ms, self._locked_ms = self._locked_ms, None
        return locked_ms if locked_ms and not self._clock else super().wall_ms()

    def run(self, sql: str, *params: Any) -> None:
        if sql.startswith(("SAVEPOINT", "RELEASE")):
            self._check()
            self.wire.queue(sql)
            # Someone has swallowed an error. Unless it was rolled back, this step must fail too.
            if self.wire.aborted:
                self.wire.exchange()
        elif sql.startswith("ROLLBACK"):
            try:
                self._check()
            except psycopg.Error as error:
                if is_failure(error):
                    raise
            self._shut_out_readers = False
            self.wire.queue(sql)
        else:
            self._change(sql, params, self._room)

    def many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        for row in rows:
            self._change(sql, row, _QUEUED_STATEMENTS)
        if self.wire.queued >= self._room:
            self._check()

    def _change(self, sql: str, params: Sequence[Any], room: int) -> None:
        if sql.startswith("DROP TABLE") and not self._shut_out_readers:
            # A snapshot from before a table was made again would find it empty.
            self._shut_out_readers = True
            if journal.META.name in self.tables():
                self.wire.queue(f"LOCK TABLE {journal.META.name}")
        self.wire.replan_if_due()
        self.wire.queue(sql, params)
        self.has_written = self._unchecked = True
        if self.wire.queued >= room:
            self._check()

    def _ask(self, sql: str, params: Sequence[Any]) -> list[Row]:
        self.wire.queue(sql, params)
        self._unchecked = False
        return self.wire.exchange()

    def _check(self) -> None:
        unchecked, self._unchecked = self._unchecked, False
        if unchecked and self.wire.queued:
            self.wire.exchange()
