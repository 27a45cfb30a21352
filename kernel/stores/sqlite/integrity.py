"""Damage in a SQLite file that no comparison of rows shows: in its schema, indexes and search index."""

import sqlite3
from collections.abc import Iterable
from contextlib import closing, suppress

from tallyboard.kernel import chain
from tallyboard.kernel.refusal import Refusal, quote
from tallyboard.kernel.storage import Table, View, marks

_SEARCH_INDEXES = "SELECT name, sql FROM sqlite_master WHERE sql LIKE 'CREATE VIRTUAL TABLE % USING fts5%'"
_SHADOW_TABLES = ("config", "content", "data", "docsize", "idx")


def require_columns(view: View, tables: Iterable[Table], location: str) -> None:
    """A changed letter in the schema renames a column, and SQLite sees nothing wrong."""
    for table in tables:
        found = [name for (name,) in view.all("SELECT lower(name) FROM pragma_table_info(?)", table.name)]
        if found != [column.split()[0].lower() for column in table.columns.split(",")]:
            raise chain.damaged(f"Table {table.name} of the database at {location} has lost a column")


def inspect(view: View, tables: Iterable[Table], location: str) -> None:
    require_columns(view, tables, location)
    indexes = view.all(_SEARCH_INDEXES)
    for name, _ in indexes:
        # Newer SQLite checks FTS5 too, but against what this connection last read of it.
        with suppress(sqlite3.Error):
            view.all(f"SELECT rowid FROM {name} LIMIT 1")
    (finding,) = view.all("PRAGMA integrity_check(1)")[0]
    if finding != "ok":
        raise _damaged(f"the database at {location} is damaged ({quote(finding, 200)})")
    for name, definition in indexes:
        if not _search_index_is_sound(view, name, definition):
            raise _damaged(f"the search index at {location} is damaged")


def _search_index_is_sound(view: View, name: str, definition: str) -> bool:
    """FTS5's own check counts as a write, so it runs on a copy, and the board needs no lock."""
    with closing(sqlite3.connect("", isolation_level=None)) as copy:
        copy.execute(definition)
        copy.execute("BEGIN")
        try:
            for table in (f"{name}_{part}" for part in _SHADOW_TABLES):
                columns = len(copy.execute(f"SELECT * FROM {table} LIMIT 0").description)
                copy.execute(f"DELETE FROM {table}")
                rows = view.stream(f"SELECT * FROM {table}")
                copy.executemany(f"INSERT INTO {table} VALUES ({marks(columns)})", rows)
            copy.execute("COMMIT")
            # Renaming makes FTS5 forget what it knew of the empty index.
            copy.execute(f"ALTER TABLE {name} RENAME TO copied")
            copy.execute("INSERT INTO copied (copied) VALUES ('integrity-check')")
            copy.execute("SELECT rank FROM copied WHERE copied MATCH 'a' LIMIT 1").fetchall()
        except sqlite3.Error as error:
            # No room for the copy says nothing of the index.
            if getattr(error, "sqlite_errorcode", 0) & 0xFF in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR):
                raise
            return False
    return True


def _damaged(what: str) -> Refusal:
    return Refusal(
        "damaged",
        f"The journal is sound, but {what}. Run `tallyboard rebuild`. If that fails, make a new board with "
        "`tallyboard export` and `tallyboard replay`.",
    )
