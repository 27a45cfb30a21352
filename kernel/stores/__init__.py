"""The databases that can hold a board."""

from pathlib import Path

from tallyboard.kernel.clock import Clock
from tallyboard.kernel.refusal import Refusal
from tallyboard.kernel.storage import Store


def is_postgres(location: str) -> bool:
    return location.startswith(("postgresql://", "postgres://"))


def open_store(location: str, *, create: bool, clock: Clock | None = None) -> Store:
    """`location` is a folder or a PostgreSQL URL. Without a `clock`, the store's own is used."""
    if location.startswith(("http://", "https://")):
        raise Refusal(
            "invalid",
            f"This needs the board's own folder or database, and {location} is a server. "
            "Run it where the server runs, with the server's --board.",
        )
    if not is_postgres(location):
        from tallyboard.kernel.stores.sqlite.store import SqliteStore

        return SqliteStore(Path(location), create=create, clock=clock)
    try:
        from tallyboard.kernel.stores.postgres.store import PostgresStore
    except ImportError as error:
        raise Refusal(
            "unavailable",
            f"A PostgreSQL board needs psycopg ({error}). Install Tallyboard with its `postgres` extra.",
        ) from None
    return PostgresStore(location, clock=clock)
