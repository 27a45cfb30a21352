"""The writer's memory of what it has read. Policies ask the same few questions for every command."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any

from tallyboard.kernel.storage import Row

_STATEMENTS = 2048
_ANSWERS = 256
_ROWS = 32
# After this many reads of a table have found nothing, it is worth asking whether it is empty.
_MISSES = 4

_READ = re.compile(r"\s*SELECT\b.*\bFROM \w+\b(?!\()", re.DOTALL)
# Without an aggregate or a second SELECT, no row in its first table means no row in its result.
_PLAIN_READ = re.compile(
    r"\s*SELECT (?:(?!\bFROM\b)[\w\s,.*])+FROM (\w+)\b(?![(.])(?!.*\b(?i:SELECT|RIGHT|FULL|VALUES|HAVING)\b)",
    re.S,
)
_WRITE = re.compile(r"\s*(?:(INSERT) INTO|UPDATE|DELETE FROM) (\w+)\s")
_UPDATE = re.compile(r"\s*UPDATE \w+\s+SET\s(.*)", re.DOTALL)
_ASSIGNED = re.compile(r"(?:^|,)\s*(\w+)\s*=")
# A query with one of these may read columns that it does not name.
_UNNAMED = re.compile(r"(?<!\()\*|\bNATURAL\b|\browid\b|\bMATCH\b", re.IGNORECASE)
_UNKNOWN: Any = object()

Answers = dict[tuple[Any, ...], Any]


@lru_cache(maxsize=_STATEMENTS)
def table_written(sql: str) -> str | None:
    """None if the statement may change any."""
    match = _WRITE.match(sql)
    return match[2].lower() if match else None


def _columns_set(sql: str) -> frozenset[str] | None:
    """At least those that an UPDATE sets. None if the statement may change any."""
    match = _UPDATE.match(sql)
    if match is None or re.search(r"""["`\[]|\)\s*=|--|/\*|(?i:rowid)""", match[1]):
        return None
    return frozenset(_ASSIGNED.findall(match[1].lower()))


class _Table:
    __slots__ = ("is_empty", "misses", "reads", "writes")

    def __init__(self) -> None:
        self.reads: list[_Read] = []
        self.writes: list[_Write] = []
        self.is_empty = False
        self.misses = 0


class _Read:
    __slots__ = ("answers", "columns", "source", "table")

    def __init__(self, source: str | None, table: _Table, columns: frozenset[str] | None) -> None:
        self.answers: Answers = {}
        self.source = source
        self.table = table
        self.columns = columns


class _Write:
    __slots__ = ("adds", "columns", "spoils", "table")

    def __init__(self, table: _Table, adds: bool, columns: frozenset[str] | None) -> None:
        self.table = table
        self.adds = adds
        self.columns = columns
        self.spoils: list[Answers] = []

    def meet(self, read: _Read) -> None:
        if self.columns is None or read.columns is None or self.columns & read.columns:
            self.spoils.append(read.answers)


class Statements:
    """What a store's connection does with SQL."""

    def one(self, sql: str, *params: Any) -> Row | None:
        raise NotImplementedError

    def all(self, sql: str, *params: Any) -> list[Row]:
        raise NotImplementedError

    def run(self, sql: str, *params: Any) -> None:
        raise NotImplementedError

    def many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        raise NotImplementedError


class Memo(Statements):
    """Mixed into a store's writing connection. An answer lasts until what its query names is written.

    The store calls `forget` when anything else may have changed the board: another process, or a rollback.
    """

    def start_memo(self) -> None:
        self._one, self._all, self._run = super().one, super().all, super().run
        self._firsts: dict[str, _Read] = {}
        self._lists: dict[str, _Read] = {}
        self._writes: dict[str, _Write] = {}
        # By every word of a query, so that no way of naming a table is missed.
        self._tables: dict[str, _Table] = defaultdict(_Table)
        self._used: set[_Read] = set()

    def forget(self) -> None:
        for read in self._used:
            read.answers.clear()
            read.table.is_empty, read.table.misses = False, 0
        self._used.clear()

    def forget_table(self, name: str) -> None:
        """Enough when another process is known to have written only there."""
        self._changes(f"INSERT INTO {name} ")

    def one(self, sql: str, *params: Any) -> Row | None:
        read = self._firsts.get(sql) or self._plan_read(sql, first=True)
        if read is None:
            return self._one(sql, *params)
        if read.table.is_empty:
            return None
        row: Row | None = read.answers.get(params, _UNKNOWN)
        if row is _UNKNOWN:
            self._keep(read, params, row := self._one(sql, *params))
        return row

    def all(self, sql: str, *params: Any) -> list[Row]:
        read = self._lists.get(sql) or self._plan_read(sql, first=False)
        if read is None:
            return self._all(sql, *params)
        if read.table.is_empty:
            return []
        if params in read.answers:
            return list(read.answers[params])
        rows = self._all(sql, *params)
        if len(rows) <= _ROWS:
            self._keep(read, params, tuple(rows))
        return rows

    def run(self, sql: str, *params: Any) -> None:
        if self._changes(sql):
            self._run(sql, *params)

    def many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        # The rows may be read from the very table that they go to.
        rows = list(rows)
        if rows and self._changes(sql):
            super().many(sql, rows)

    def _changes(self, sql: str) -> bool:
        """Forgets what the statement may make untrue. False if it has nothing to act on."""
        write = self._writes.get(sql) or self._plan_write(sql)
        if write is None:
            self.forget()
            return True
        if write.table.is_empty:
            if not write.adds:
                return False
            write.table.is_empty = False
        for answers in filter(None, write.spoils):
            answers.clear()
        return True

    def _keep(self, read: _Read, params: tuple[Any, ...], answer: Any) -> None:
        if not read.answers:
            self._used.add(read)
        elif len(read.answers) >= _ANSWERS:
            read.answers.clear()
        read.answers[params] = answer
        if not answer and read.source:
            table = read.table
            table.misses += 1
            # Ever more seldom, for a table that has rows.
            if table.misses >= _MISSES and table.misses.bit_count() == 1:
                table.is_empty = self._one(f"SELECT 1 FROM {read.source} LIMIT 1") is None

    def _plan_read(self, sql: str, first: bool) -> _Read | None:
        if not _READ.match(sql):
            # It may be a write that returns rows.
            if not sql.lstrip().startswith("SELECT"):
                self.forget()
            return None
        self._make_room()
        plain = _PLAIN_READ.match(sql)
        source = plain[1].lower() if plain else None
        words = frozenset(re.findall(r"\w+", sql.lower()))
        read = _Read(
            source, self._tables[source] if source else _Table(), None if _UNNAMED.search(sql) else words
        )
        (self._firsts if first else self._lists)[sql] = read
        for table in map(self._tables.__getitem__, words):
            table.reads.append(read)
            for write in table.writes:
                write.meet(read)
        return read

    def _plan_write(self, sql: str) -> _Write | None:
        """None if it may change anything."""
        match = _WRITE.match(sql)
        if match is None and not sql.startswith(("SAVEPOINT", "RELEASE")):
            return None
        self._make_room()
        table = self._tables[match[2].lower()] if match else _Table()
        write = self._writes[sql] = _Write(table, bool(match and match[1]), _columns_set(sql))
        table.writes.append(write)
        for read in table.reads:
            write.meet(read)
        return write

    def _make_room(self) -> None:
        if len(self._firsts) + len(self._lists) + len(self._writes) >= _STATEMENTS:
            self.start_memo()
