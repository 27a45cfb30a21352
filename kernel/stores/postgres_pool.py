"""A process's connections to one PostgreSQL database: few, kept for reuse, and replaced when they die."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import psycopg
from psycopg import errors
from psycopg.conninfo import conninfo_to_dict

from tallyboard.kernel.refusal import Refusal
from tallyboard.kernel.storage import Row
from tallyboard.kernel.stores.postgres_url import PostgresUrl
from tallyboard.kernel.stores.postgres_wire import Wire

_CONNECT_S = 5
# A peer that has vanished is noticed in 25 s. The URL may say otherwise.
_DEFAULTS = {
    "connect_timeout": _CONNECT_S,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "tcp_user_timeout": 25_000,
    "fallback_application_name": "tallyboard",
}
# The same from the server's side, so that a dead machine keeps no snapshot or lock.
_SERVER_KEEPALIVES = (
    "SELECT set_config('tcp_keepalives_idle', '10', false), "
    "set_config('tcp_keepalives_interval', '5', false), set_config('tcp_keepalives_count', '3', false)"
)


class Pool:
    """Each kind of use has its own share, so that one which needs another never waits for itself."""

    def __init__(self, url: PostgresUrl) -> None:
        self.writer = threading.Semaphore(1)
        self.readers = threading.Semaphore(url.readers)
        # For what takes a moment and needs no second connection.
        self.errands = threading.Semaphore(2)
        # Both are known once there has been a connection.
        self.behind_pooler = False
        self.synchronous_commit = "on"
        self._url = url
        self._idle: list[Wire] = []
        self._closed = False

    @contextmanager
    def lend(
        self, share: threading.Semaphore, wait_s: float, begin: Callable[[Wire], None]
    ) -> Iterator[Wire]:
        """`begin` may be called twice. Whatever the block has not committed is rolled back."""
        if not share.acquire(timeout=wait_s):
            raise Exhausted
        try:
            wire = self._begun(begin)
            try:
                yield wire
            except errors.ReadOnlySqlTransaction:
                # After a failover, a new connection may find the new primary.
                wire.close()
                self._drop_idle()
                raise
            finally:
                self._put_back(wire)
        finally:
            share.release()

    def connect(self) -> psycopg.Connection[Row]:
        try:
            given = conninfo_to_dict(self._url.for_libpq)
        except psycopg.ProgrammingError as error:
            raise Refusal(
                "invalid", f"The URL of {self._url.shown} is wrong ({self._url.explain(error)}). Mend it."
            ) from None
        options: dict[str, Any] = {name: value for name, value in _DEFAULTS.items() if name not in given}
        if "PGCONNECT_TIMEOUT" in os.environ:
            options.pop("connect_timeout", None)
        try:
            return psycopg.connect(
                self._url.for_libpq,
                autocommit=True,
                prepare_threshold=None,
                client_encoding="utf8",
                **options,
            )
        except psycopg.ProgrammingError as error:
            raise psycopg.OperationalError(str(error)) from None

    def close(self) -> None:
        self._closed = True
        self._drop_idle()

    def _open(self) -> Wire:
        raw = self.connect()
        try:
            encoding = raw.info.parameter_status("server_encoding")
            if encoding not in ("UTF8", "SQL_ASCII"):
                raise Refusal(
                    "invalid",
                    f"The database at {self._url.shown} has the encoding {encoding}, which cannot hold "
                    "all text. Use one made with `createdb --encoding=UTF8 --template=template0`.",
                )
            announced = raw.info.backend_pid
            wire = Wire(raw, _CONNECT_S)
            [(pid, commit)] = wire.ask("SELECT pg_backend_pid(), current_setting('synchronous_commit')")
            # A pooler makes up the number, and may give each transaction another session.
            self.behind_pooler = pid != announced
            self.synchronous_commit = "remote_apply" if commit == "remote_apply" else "on"
            if not self.behind_pooler:
                wire.ask(_SERVER_KEEPALIVES)
                wire.prepares = True
        except BaseException:
            raw.close()
            raise
        return wire

    def _begun(self, begin: Callable[[Wire], None]) -> Wire:
        while True:
            try:
                wire, fresh = self._idle.pop(), False
            except IndexError:
                wire, fresh = self._open(), True
            try:
                begin(wire)
            except BaseException as error:
                died = wire.closed and isinstance(error, psycopg.Error)
                self._put_back(wire)
                if fresh or not died or isinstance(error, errors.ConnectionTimeout):
                    raise
                # What ended this one, such as a restart of the server, has ended the others.
                self._drop_idle()
            else:
                return wire

    def _put_back(self, wire: Wire) -> None:
        try:
            if not wire.closed:
                wire.reset()
                self._idle.append(wire)
        except psycopg.Error:
            wire.close()
        if self._closed:
            self._drop_idle()

    def _drop_idle(self) -> None:
        with suppress(IndexError):
            while True:
                self._idle.pop().close()


class Exhausted(Exception):
    """Other threads kept a share's connections for as long as this one would wait."""
