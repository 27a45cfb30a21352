"""Artifacts as rows beside a PostgreSQL board, where every machine that has the board can reach them."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager

from tallyboard.kernel.storage import Db, Table

_NOW_S = "CAST(extract(epoch FROM clock_timestamp()) AS BIGINT)"


class DatabaseArtifacts:
    TABLE = Table(
        "artifact_chunks", "id TEXT, part INTEGER, saved_s INTEGER NOT NULL, bytes BLOB NOT NULL", "id, part"
    )

    def __init__(self, transaction: Callable[[str], AbstractContextManager[Db]]) -> None:
        self._transaction = transaction

    def put(self, artifact: str, chunks: Iterable[bytes]) -> None:
        with self._transaction("BEGIN") as db:
            db.run("DELETE FROM artifact_chunks WHERE id = ?", artifact)
            # The empty first part marks even an empty artifact as present.
            for part, chunk in enumerate(itertools.chain([b""], chunks)):
                db.run(f"INSERT INTO artifact_chunks VALUES (?, ?, {_NOW_S}, ?)", artifact, part, chunk)
            db.run("COMMIT")

    def get(self, artifact: str) -> Iterator[bytes]:
        for part in itertools.count():
            with self._transaction("BEGIN") as db:
                row = db.one("SELECT bytes FROM artifact_chunks WHERE id = ? AND part = ?", artifact, part)
            if row is None:
                if part == 0:
                    raise FileNotFoundError(artifact)
                return
            if row[0]:
                yield row[0]

    def delete(self, artifact: str) -> None:
        with self._transaction("BEGIN") as db:
            db.run("DELETE FROM artifact_chunks WHERE id = ?", artifact)
            db.run("COMMIT")

    def older_than(self, age_s: float) -> Iterator[str]:
        with self._transaction("BEGIN") as db:
            rows = db.all(f"SELECT id FROM artifact_chunks WHERE part = 0 AND saved_s < {_NOW_S} - ?", age_s)
        return (artifact for (artifact,) in rows)
