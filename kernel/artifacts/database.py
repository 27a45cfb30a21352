"""Artifacts as rows beside a PostgreSQL board, where every machine that has the board can reach them."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, suppress

from tallyboard.kernel.refusal import Refusal
from tallyboard.kernel.storage import Db, Table

_NOW_S = "CAST(extract(epoch FROM clock_timestamp()) AS BIGINT)"


class DatabaseArtifacts:
    TABLE = Table(
        "artifact_chunks",
        "id TEXT, ends_at INTEGER, saved_s INTEGER NOT NULL, bytes BLOB NOT NULL",
        "id, ends_at",
    )

    def __init__(self, transaction: Callable[[], AbstractContextManager[Db]]) -> None:
        """`transaction` commits durably when its block ends."""
        self._transaction = transaction

    def put(self, artifact: str, chunks: Iterable[bytes]) -> None:
        """A commit for each chunk, so that a slow source holds no connection. The sweep fixes a crash."""
        insert = f"INSERT INTO artifact_chunks VALUES (?, ?, {_NOW_S}, ?)"
        pieces, end = filter(None, chunks), 0
        try:
            for chunk in itertools.chain([next(pieces, b"")], pieces):
                with self._transaction() as db:
                    if not end:
                        db.run("DELETE FROM artifact_chunks WHERE id = ?", artifact)
                        # The empty first row marks even an empty artifact as present.
                        db.run(insert, artifact, 0, b"")
                    if chunk:
                        end += len(chunk)
                        db.run(insert, artifact, end, chunk)
        except BaseException:
            with suppress(Refusal):
                self.delete(artifact)
            raise

    def get(self, artifact: str, start: int = 0) -> Iterator[bytes]:
        sql = (
            "SELECT ends_at, bytes FROM artifact_chunks WHERE id = ? AND ends_at > ? ORDER BY ends_at LIMIT 1"
        )
        while True:
            with self._transaction() as db:
                row = db.one(sql, artifact, start)
                # A sweep during `put` takes the first rows and leaves the later ones.
                if not db.one("SELECT 1 FROM artifact_chunks WHERE id = ? AND ends_at = 0", artifact):
                    raise FileNotFoundError(artifact)
            if row is None:
                return
            yield row[1][start - row[0] :]
            start = row[0]

    def delete(self, artifact: str) -> None:
        with self._transaction() as db:
            db.run("DELETE FROM artifact_chunks WHERE id = ?", artifact)

    def older_than(self, age_s: float) -> Iterator[str]:
        with self._transaction() as db:
            rows = db.all(
                f"SELECT id FROM artifact_chunks GROUP BY id HAVING min(saved_s) < {_NOW_S} - ?", age_s
            )
        return (artifact for (artifact,) in rows)
