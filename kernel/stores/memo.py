"""The writer's memory of what it has read. Policies ask the same few questions for every command."""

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

Answers = dict[tuple[Any, ...], Any]


@lru_cache(maxsize=_STATEMENTS)
def table_written(sql: str) -> str | None:
    """None if the statement may change any."""
    match = _WRITE.match(sql)
    return match[2].lower() if match else None


class _Table:
    __slots__ = ("is_empty", "misses", "readers")

    def __init__(self) -> None:
        self.readers: list[Answers] = []
        self.is_empty = False
        self.misses = 0


class _Read:
    __slots__ = ("every", "first", "source", "table")

    def __init__(self, source: str | None, table: _Table) -> None:
        self.first: Answers = {}
        self.every: Answers = {}
        self.source = source
        self.table = table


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
    """Mixed into a store's writing connection. An answer lasts until a table that its query names is written.

    The store calls `forget` when anything else may have changed the board: another process, or a rollback.
    """

    def start_memo(self) -> None:
        self._reads: dict[str, _Read] = {}
        self._writes: dict[str, tuple[_Table, bool]] = {}
        # By every word of a query, so that no way of naming a table is missed.
        self._tables: dict[str, _Table] = defaultdict(_Table)
        self._used: set[_Read] = set()

    def forget(self) -> None:
        for read in self._used:
            read.first.clear()
            read.every.clear()
            read.table.is_empty, read.table.misses = False, 0
        self._used.clear()

    def forget_table(self, name: str) -> None:
        """Enough when another process is known to have written only there."""
        self._changes(f"INSERT INTO {name} ")

    def one(self, sql: str, *params: Any) -> Row | None:
        read = self._reads.get(sql) or self._plan(sql)
        if read is None:
            return super().one(sql, *params)
        if read.table.is_empty:
            return None
        if params in read.first:
            known: Row | None = read.first[params]
            return known
        row = super().one(sql, *params)
        self._keep(read, read.first, params, row)
        return row

    def all(self, sql: str, *params: Any) -> list[Row]:
        read = self._reads.get(sql) or self._plan(sql)
        if read is None:
            return super().all(sql, *params)
        if read.table.is_empty:
            return []
        if params in read.every:
            return list(read.every[params])
        rows = super().all(sql, *params)
        if len(rows) <= _ROWS:
            self._keep(read, read.every, params, tuple(rows))
        return rows

    def run(self, sql: str, *params: Any) -> None:
        if self._changes(sql):
            super().run(sql, *params)

    def many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        # The rows may be read from the very table that they go to.
        rows = list(rows)
        if rows and self._changes(sql):
            super().many(sql, rows)

    def _changes(self, sql: str) -> bool:
        """Forgets what the statement may make untrue. False if it has nothing to act on."""
        write = self._writes.get(sql)
        if write is None:
            match = _WRITE.match(sql)
            if match is None:
                if not sql.startswith(("SAVEPOINT", "RELEASE")):
                    self.forget()
                return True
            self._make_room()
            write = self._writes[sql] = (self._tables[match[2].lower()], bool(match[1]))
        table, adds = write
        if table.is_empty:
            if not adds:
                return False
            table.is_empty = False
        for answers in table.readers:
            if answers:
                answers.clear()
        return True

    def _keep(self, read: _Read, answers: Answers, params: tuple[Any, ...], answer: Any) -> None:
        if len(answers) >= _ANSWERS:
            answers.clear()
        answers[params] = answer
        self._used.add(read)
        if not answer and read.source:
            table = read.table
            table.misses += 1
            # Ever more seldom, for a table that has rows.
            if table.misses >= _MISSES and table.misses.bit_count() == 1:
                sql = f"SELECT 1 FROM {read.source} LIMIT 1"
                table.is_empty = super().one(sql) is None

    def _plan(self, sql: str) -> _Read | None:
        if not _READ.match(sql):
            # It may be a write that returns rows.
            if not sql.lstrip().startswith("SELECT"):
                self.forget()
            return None
        self._make_room()
        plain = _PLAIN_READ.match(sql)
        source = plain[1].lower() if plain else None
        read = self._reads[sql] = _Read(source, self._tables[source] if source else _Table())
        for word in set(re.findall(r"\w+", sql.lower())):
            self._tables[word].readers += (read.first, read.every)
        return read

    def _make_room(self) -> None:
        if len(self._reads) + len(self._writes) >= _STATEMENTS:
            self.start_memo()
