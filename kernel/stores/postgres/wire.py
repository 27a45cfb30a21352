"""One connection to PostgreSQL, on which statements wait in a queue until a result is needed.

It drives libpq's pipeline itself, since psycopg's cursors cost several times what the server does.
"""

import itertools
import re
import select
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import psycopg
from psycopg import errors
from psycopg.abc import Buffer
from psycopg.adapt import PyFormat, Transformer
from psycopg.pq import ExecStatus, Format, TransactionStatus
from psycopg.pq.abc import PGresult
from psycopg.types.numeric import NumericBinaryLoader

from tallyboard.kernel.storage import Row

_KNOWN_STATEMENTS = 1024
_REPLAN_STATEMENTS = 4096
_FATAL, _SYNC = int(ExecStatus.FATAL_ERROR), int(ExecStatus.PIPELINE_SYNC)
_BINARY = int(Format.BINARY)
_AUTO = [PyFormat.AUTO]

# A statement's text, and the types of its parameters.
_Shape = tuple[str, tuple[int, ...]]


@lru_cache(maxsize=_KNOWN_STATEMENTS)
def _translate(sql: str) -> bytes:
    numbers = itertools.count(1)
    sql = re.sub(r"'[^']*'|\?", lambda found: f"${next(numbers)}" if found[0] == "?" else found[0], sql)
    return sql.replace(" AS BLOB)", " AS BYTEA)").encode()


def is_failure(error: BaseException) -> bool:
    # Class 54 is one statement over a limit, although psycopg counts it as operational.
    return not (getattr(error, "sqlstate", None) or "").startswith("54") and isinstance(
        error,
        psycopg.OperationalError
        | psycopg.InterfaceError
        | errors.IdleInTransactionSessionTimeout
        | errors.InsufficientPrivilege
        | errors.ReadOnlySqlTransaction,
    )


class _PlainNumber(NumericBinaryLoader):
    """A sum is an int, as on SQLite, and not a Decimal."""

    def load(self, data: Buffer) -> Any:
        number = super().load(data)
        return int(number) if number == number.to_integral_value() else float(number)


class Wire:
    def __init__(self, raw: psycopg.Connection[Row], timeout_s: float) -> None:
        # How long the server may stay silent.
        self.timeout_s = timeout_s
        self.prepares = False
        # How many statements of the last exchange succeeded.
        self.done = 0
        self._raw = raw
        self._pg = raw.pgconn
        raw.adapters.register_loader("numeric", _PlainNumber)
        self._adapt = Transformer(raw)
        self._queue: list[tuple[_Shape, Any, Any]] = []
        # Empty for a statement that has run only once, as most that change tables do.
        self._names: dict[_Shape, bytes] = {}
        self._numbers = itertools.count()
        self._since_replan = 0
        self._poll = select.poll()
        self._socket = self._pg.socket
        self._poll.register(self._socket, select.POLLIN)
        self._pg.enter_pipeline_mode()

    @property
    def closed(self) -> bool:
        return self._raw.closed

    @property
    def queued(self) -> int:
        return len(self._queue)

    @property
    def aborted(self) -> bool:
        return self._pg.transaction_status == TransactionStatus.INERROR

    def close(self) -> None:
        self._raw.close()

    def queue(self, sql: str, params: Sequence[Any] = ()) -> None:
        if params:
            adapt = self._adapt
            values = adapt.dump_sequence(params, _AUTO * len(params))
            self._queue.append(((sql, adapt.types or ()), values, adapt.formats))
        else:
            self._queue.append(((sql, ()), None, None))

    def take_back(self, sql: str) -> bool:
        """False unless that statement is still the last in the queue."""
        if is_last := bool(self._queue) and self._queue[-1][0][0] == sql:
            self._queue.pop()
        return is_last

    def ask(self, sql: str, params: Sequence[Any] = ()) -> list[Row]:
        self.queue(sql, params)
        return self.exchange()

    def exchange(self) -> list[Row]:
        """Sends the queue in one round trip. Gives the last statement's rows, or raises the first error."""
        queue, self._queue = self._queue, []
        self.done = 0
        self._since_replan += len(queue)
        try:
            last = self._receive(self._send(queue))
        except BaseException:
            # Nobody knows what is left on the line.
            self.close()
            raise
        if last.status == _FATAL:
            raise errors.error_from_result(last)
        if not (count := last.ntuples):
            return []
        self._adapt.set_pgresult(last)
        rows: list[Row] = self._adapt.load_rows(0, count, tuple)
        self._adapt.set_pgresult(None, set_loaders=False)
        return rows

    def replan_if_due(self) -> None:
        """A plan that was made for a small table may read all of it, and the server keeps it as it grows."""
        if self.prepares and self._since_replan >= _REPLAN_STATEMENTS:
            self._since_replan = 0
            self.queue("DISCARD PLANS")

    def reset(self) -> None:
        """Ends the transaction, if there is one, and keeps nothing of it."""
        self._queue.clear()
        if self._pg.transaction_status != TransactionStatus.IDLE:
            self.ask("ROLLBACK")
        if len(self._names) >= _KNOWN_STATEMENTS:
            self._names.clear()
            self.ask("DEALLOCATE ALL")

    def _send(self, queue: list[tuple[_Shape, Any, Any]]) -> list[_Shape | None]:
        """Gives, for each result to come, the statement that it prepares, if it does."""
        pg, names = self._pg, self._names
        expected: list[_Shape | None] = []
        for shape, values, formats in queue:
            name = names.get(shape)
            if name is None:
                if self.prepares and len(names) < _KNOWN_STATEMENTS:
                    names[shape] = b""
                pg.send_query_params(_translate(shape[0]), values, shape[1] or None, formats, _BINARY)
            else:
                if not name:
                    name = names[shape] = b"s%d" % next(self._numbers)
                    pg.send_prepare(name, _translate(shape[0]), shape[1] or None)
                    expected.append(shape)
                pg.send_query_prepared(name, values, formats, _BINARY)
            expected.append(None)
        # Only after a sync does the server count a silent client as idle.
        pg.pipeline_sync()
        if pg.flush():
            self._poll.modify(self._socket, select.POLLIN | select.POLLOUT)
            while pg.flush():
                self._wait()
            self._poll.modify(self._socket, select.POLLIN)
        return expected

    def _receive(self, expected: list[_Shape | None]) -> PGresult:
        """The first result that is an error, or else the last."""
        pg = self._pg
        failed = None
        try:
            for prepared in expected:
                result = self._result()
                # Each result is followed by a None.
                pg.get_result()
                if failed is None and result.status == _FATAL:
                    failed = result
                if prepared is None:
                    self.done += failed is None
                elif failed is not None:
                    del self._names[prepared]
            # A commit that the sync implies can fail too.
            while (end := self._result()).status != _SYNC:
                failed = failed or end
                pg.get_result()
        except psycopg.OperationalError:
            if failed is None:
                raise
            # The server said why before it hung up.
            self.close()
        return failed or result

    def _result(self) -> PGresult:
        while self._pg.is_busy():
            self._wait()
        result = self._pg.get_result()
        if result is None:
            raise psycopg.OperationalError("the connection was lost")
        return result

    def _wait(self) -> None:
        if not self._poll.poll(self.timeout_s * 1000):
            raise errors.ConnectionTimeout(f"no answer in {self.timeout_s:.0f} s")
        self._pg.consume_input()
