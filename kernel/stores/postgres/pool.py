"""A process's connections to one PostgreSQL database: few, kept for reuse, and replaced when they die."""

import logging
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import psycopg
from psycopg import errors
from psycopg.conninfo import conninfo_to_dict
from psycopg_pool import ConnectionPool, PoolTimeout

from tallyboard.kernel.refusal import Refusal
from tallyboard.kernel.storage import Row
from tallyboard.kernel.stores.postgres.url import PostgresUrl
from tallyboard.kernel.stores.postgres.wire import Wire

# Its warnings quote libpq, which may repeat a password. Callers get the same news as refusals.
logging.getLogger("psycopg.pool").setLevel(logging.ERROR)

_LOOK_S = 0.05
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


class Exhausted(Exception):
    """Other threads kept a share's connections for as long as this one would wait."""


class _Pooled(psycopg.Connection[Row]):
    wire: Wire


class Share:
    """A pool whose callers learn at once why it cannot connect, where psycopg's would only time out."""

    def __init__(self, size: int, connect: Callable[[], _Pooled]) -> None:
        self._failure: Exception | None = None
        self._is_connecting = False
        share = self

        class Watched(_Pooled):
            @classmethod
            def connect(cls, *arguments: Any, **options: Any) -> Any:
                share._is_connecting = True
                try:
                    return connect()
                except Exception as error:
                    share._failure = error
                    raise
                finally:
                    share._is_connecting = False

        self.connections = ConnectionPool(
            connection_class=Watched, min_size=0, max_size=size, reconnect_timeout=0, num_workers=1, open=True
        )

    def take(self, wait_s: float) -> Any:
        give_up_at, earlier = time.monotonic() + wait_s, self._failure
        while True:
            with suppress(PoolTimeout):
                return self.connections.getconn(_LOOK_S)
            if self._failure is not None and self._failure is not earlier:
                raise self._failure
            if time.monotonic() > give_up_at and not self._is_connecting:
                raise Exhausted


class Pool:
    """Each kind of use has its own share, so that one which needs another never waits for itself."""

    def __init__(self, url: PostgresUrl) -> None:
        self._url = url
        self.writer = Share(1, self._open)
        self.readers = Share(url.readers, self._open)
        # For what takes a moment and needs no second connection.
        self.short = Share(2, self._open)
        # Both are known once there has been a connection.
        self.behind_pooler = False
        self.synchronous_commit = "on"

    @contextmanager
    def lend(self, share: Share, wait_s: float, begin: Callable[[Wire], None]) -> Iterator[Wire]:
        """`begin` may be called twice. Whatever the block has not committed is rolled back."""
        for is_last_try in (False, True):
            raw = share.take(wait_s)
            has_begun = False
            try:
                begin(raw.wire)
                has_begun = True
                yield raw.wire
                return
            except errors.ReadOnlySqlTransaction:
                # After a failover, a new connection may find the new primary.
                self.drain()
                raise
            except psycopg.Error as error:
                if has_begun or is_last_try or not raw.closed or isinstance(error, errors.ConnectionTimeout):
                    raise
                # What ended this one, such as a restart of the server, has ended the others.
                self.drain()
            finally:
                try:
                    if not raw.closed:
                        raw.wire.reset()
                except psycopg.Error:
                    raw.close()
                finally:
                    share.connections.putconn(raw)

    def drain(self) -> None:
        for share in (self.writer, self.readers, self.short):
            share.connections.drain()

    def close(self) -> None:
        for share in (self.writer, self.readers, self.short):
            share.connections.close(timeout=0)

    def connect(self) -> _Pooled:
        try:
            given = conninfo_to_dict(self._url.for_libpq)
        except psycopg.ProgrammingError as error:
            raise Refusal(
                "invalid", f"The URL of {self._url.shown} is wrong ({self._url.explain(error)}). Fix it."
            ) from None
        options: dict[str, Any] = {name: value for name, value in _DEFAULTS.items() if name not in given}
        if "PGCONNECT_TIMEOUT" in os.environ:
            options.pop("connect_timeout", None)
        try:
            return _Pooled.connect(
                self._url.for_libpq,
                autocommit=True,
                prepare_threshold=None,
                client_encoding="utf8",
                **options,
            )
        except psycopg.ProgrammingError as error:
            raise psycopg.OperationalError(str(error)) from None

    def _open(self) -> _Pooled:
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
            wire = raw.wire = Wire(raw, _CONNECT_S)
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
        return raw
