"""Full-text search on each store. Terms arrive ready-made, so both only stem, index and score them."""

import hashlib
from collections.abc import Sequence
from typing import Any

from tallyboard.kernel import journal
from tallyboard.kernel.storage import Db, View

# Merging an index moves rows about, and SQLite does not wipe the places that they leave.
NEEDS_VACUUM = "vacuum"

_HEAD_WEIGHT = 4
# A tsvector holds at most 1 MB, and positions up to 16,383.
_PIECE_TERMS = 16_000
# So that the terms of one path or identifier are together in some row.
_OVERLAP_TERMS = 128


class Fts5:
    def __init__(self, db: Db, name: str) -> None:
        self._db = db
        self._name = name

    def create(self) -> None:
        # The ascii tokenizer leaves everything beyond ASCII alone, so it splits only where we put spaces.
        self._db.run(f"CREATE VIRTUAL TABLE {self._name} USING fts5(head, body, tokenize = 'porter ascii')")
        self._db.run(
            f"INSERT INTO {self._name} ({self._name}, rank) VALUES ('rank', 'bm25({_HEAD_WEIGHT}, 1)')"
        )

    def add(self, doc: int, head: Sequence[str], body: Sequence[str]) -> None:
        self._db.run(
            f"INSERT INTO {self._name} (rowid, head, body) VALUES (?, ?, ?)",
            doc,
            " ".join(head),
            " ".join(body),
        )

    def clear_head(self, doc: int) -> None:
        self._db.run(f"UPDATE {self._name} SET head = '' WHERE rowid = ?", doc)

    def remove(self, doc: int) -> None:
        self._db.run(f"DELETE FROM {self._name} WHERE rowid = ?", doc)

    def documents(self) -> str:
        return f"SELECT rowid FROM {self._name}"

    def purge(self) -> None:
        # Unlike 'optimize', this also rewrites an index that is already one segment.
        self._db.run(f"INSERT INTO {self._name} ({self._name}) VALUES ('rebuild')")
        journal.set_meta(self._db, NEEDS_VACUUM, "yes")

    def matching(self, terms: Sequence[str], *, every: bool, scored: bool) -> tuple[str, tuple[Any, ...]]:
        query = (" AND " if every else " OR ").join('"' + term.replace('"', '""') + '"' for term in terms)
        score, name = "-rank" if scored else "0", self._name
        return f"SELECT rowid AS doc, {score} AS score FROM {name} WHERE {name} MATCH ?", (query,)


class TextSearch:
    """PostgreSQL's. A long document is several rows."""

    def __init__(self, db: Db, name: str) -> None:
        self._db = db
        self._name = name

    @staticmethod
    def names(view: View) -> list[str]:
        sql = """SELECT table_name FROM information_schema.columns
            WHERE table_schema = current_schema() AND data_type = 'tsvector'"""
        return [name for (name,) in view.all(sql)]

    def create(self) -> None:
        db, name = self._db, self._name
        # The built-in English configuration would drop stop words.
        db.run(f"DROP TEXT SEARCH DICTIONARY IF EXISTS {name} CASCADE")
        db.run(f"CREATE TEXT SEARCH DICTIONARY {name} (TEMPLATE = snowball, Language = english)")
        db.run(f"CREATE TEXT SEARCH CONFIGURATION {name} (COPY = simple)")
        db.run(f"ALTER TEXT SEARCH CONFIGURATION {name} ALTER MAPPING FOR asciiword WITH {name}")
        db.run(f"CREATE TABLE {name} (doc BIGINT, piece BIGINT, terms tsvector, PRIMARY KEY (doc, piece))")
        db.run(f"ALTER TABLE {name} ALTER terms SET STATISTICS 0")
        db.run(f"CREATE INDEX {name}_terms ON {name} USING gin (terms) WITH (fastupdate = off)")

    def add(self, doc: int, head: Sequence[str], body: Sequence[str]) -> None:
        vector = f"to_tsvector('{self._name}', ?)"
        for start in range(0, max(1, len(body) - _OVERLAP_TERMS), _PIECE_TERMS - _OVERLAP_TERMS):
            self._db.run(
                f"INSERT INTO {self._name} VALUES (?, ?, setweight({vector}, 'A') || {vector})",
                *(doc, start, _plain(() if start else head), _plain(body[start : start + _PIECE_TERMS])),
            )

    def clear_head(self, doc: int) -> None:
        self._db.run(
            f"UPDATE {self._name} SET terms = ts_filter(terms, '{{d}}') WHERE doc = ? AND piece = 0", doc
        )

    def remove(self, doc: int) -> None:
        self._db.run(f"DELETE FROM {self._name} WHERE doc = ?", doc)

    def documents(self) -> str:
        return f"SELECT doc FROM {self._name}"

    def purge(self) -> None:
        """Scrubbing rewrites the table and its index."""

    def matching(self, terms: Sequence[str], *, every: bool, scored: bool) -> tuple[str, tuple[Any, ...]]:
        # ts_rank knows nothing of rarity, so the number of matches supplies it.
        score = (
            "10 * ts_rank('{0.25, 0, 0, 1}', terms, query, 1) / ln(1.5 + count(*) OVER ())" if scored else 0
        )
        sql = f"""SELECT doc, {score} AS score FROM {self._name}, to_tsquery('{self._name}', ?) query
            WHERE terms @@ query"""
        return sql, (_plain(terms).replace(" ", " & " if every else " | "),)


def _plain(terms: Sequence[str]) -> str:
    """One token each for PostgreSQL's parser, whatever the database's locale."""
    return " ".join(
        term
        if term.isascii() and term.isalpha()
        else "x0" + hashlib.blake2s(term.encode(), digest_size=6).hexdigest()
        for term in terms
    )
