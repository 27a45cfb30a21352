"""Which of SQLite's errors mean that the store failed, and what the user is told of each."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager

from tallyboard.kernel import chain
from tallyboard.kernel.refusal import Refusal
from tallyboard.kernel.stores import errors

_FAILURES = {
    sqlite3.SQLITE_BUSY,
    sqlite3.SQLITE_CANTOPEN,
    sqlite3.SQLITE_CORRUPT,
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_NOMEM,
    sqlite3.SQLITE_NOTADB,
    sqlite3.SQLITE_PERM,
    sqlite3.SQLITE_PROTOCOL,
    sqlite3.SQLITE_READONLY,
}


def code(error: BaseException) -> int:
    # Python's own error, which has no code. Only UTF-8 is ever written.
    if isinstance(error, sqlite3.OperationalError) and str(error).startswith("Could not decode to UTF-8"):
        return sqlite3.SQLITE_CORRUPT
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def is_failure(error: BaseException) -> bool:
    return isinstance(error, sqlite3.Error) and code(error) in _FAILURES


@contextmanager
def on_scratch() -> Iterator[None]:
    """A block that writes only to a temporary database, so that the board's disk is not blamed for it."""
    try:
        yield
    except sqlite3.Error as error:
        if getattr(error, "sqlite_errorcode", 0) in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_WRITE):
            raise errors.no_scratch(error) from error
        raise


class Explained:
    """A block that failures of the store leave as refusals. It may be entered any number of times."""

    def __init__(self, location: str) -> None:
        self._location = location

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if error is None or isinstance(error, BrokenPipeError):
            return
        if isinstance(error, OSError):
            raise errors.from_os(error, self._location) from error
        # SQLite's complaint quotes the damaged bytes, and Python fails to make an error of it.
        if isinstance(error, UnicodeDecodeError) and error.object.startswith(b"malformed database schema"):
            raise chain.damaged(f"The database at {self._location} has a malformed schema") from error
        if isinstance(error, sqlite3.Error) and is_failure(error):
            raise _refusal(error, self._location) from error


def _refusal(error: sqlite3.Error, location: str) -> Refusal:
    found = code(error)
    if found == sqlite3.SQLITE_BUSY:
        return errors.busy(location)
    if found == sqlite3.SQLITE_FULL:
        return errors.disk_full(location)
    if found in (sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_PERM):
        return errors.read_only(location)
    if found in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
        # Python's own error goes on to quote the stored text.
        cause = str(error).partition(" with text ")[0]
        # SQLite reports a read that ends in EIO as corruption too.
        return chain.damaged(f"The database at {location} is damaged ({cause}), unless a second try works")
    return Refusal(
        "unavailable",
        f"The disk that holds {location} failed ({error}).",
        remedy="It may be full: free some space, then try again.",
    )
