"""What the kernel needs from a database and from an artifact store."""

from __future__ import annotations

import hashlib
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from typing import Any, Protocol

from tallyboard.kernel.cache import Caching
from tallyboard.kernel.refusal import Refusal

# One row of a query, as a tuple.
Row = tuple[Any, ...]

_KEY_CHARS = 128
# Beyond any position.
END = 2**53


@dataclass(frozen=True)
class Table:
    """`columns` uses the types INTEGER, TEXT and BLOB, with no foreign key or generated column.

    An index is `(columns)`, with or without a WHERE. PostgreSQL takes 2,700 bytes for a row of the key or
    of an index: four names, or an address and a name. Anything longer goes in as its `index_key`.
    """

    name: str
    columns: str
    key: str
    indexes: tuple[str, ...] = ()


class FullText(Protocol):
    """An index of numbered documents, each given as lower-case terms. The store adds English stemming."""

    def add(self, doc: int, head: Sequence[str], body: Sequence[str]) -> None:
        """Terms of the `head` count for more."""

    def clear_head(self, doc: int) -> None: ...

    def remove(self, doc: int) -> None: ...

    def documents(self) -> str:
        """A subquery of the numbers of those that it has."""

    def purge(self) -> None:
        """Leave no trace of what was removed, once the store has been scrubbed."""

    def matching(self, terms: Sequence[str], *, every: bool, scored: bool) -> tuple[str, tuple[Any, ...]]:
        """A subquery with the columns `doc` and `score`, and its parameters. Rare terms score higher."""


class View(Caching, Protocol):
    """One consistent, read-only state of the board. SQL takes `?` parameters and must suit every store."""

    def one(self, sql: str, *params: Any) -> Row | None: ...

    def all(self, sql: str, *params: Any) -> list[Row]: ...

    def stream(self, sql: str, *params: Any) -> Iterator[Row]:
        """Like `all`, in bounded memory."""

    def full_text(self, name: str) -> FullText: ...

    def journal(self) -> tuple[View, int]:
        """Where its events and texts are read, and the last position there that is part of this state."""


class Db(View, Protocol):
    """The open write transaction. Only projections change it."""

    def run(self, sql: str, *params: Any) -> None: ...

    def many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None: ...

    def excerpt(self, artifact: str, start: int, size: int) -> bytes:
        """Part of an artifact, unchecked and only for indexing. Empty if the artifact is gone."""


class Fallible(View, Protocol):
    """What every view has besides, for the kernel to run a plug-in's queries on it."""

    def is_failure(self, error: BaseException) -> bool:
        """Whether the store failed, rather than one statement being wrong."""

    def contained(self) -> AbstractContextManager[None]:
        """A block of reads, after which the transaction goes on even if one of them was wrong."""


class Connection(Db, Fallible, Protocol):
    """What only the kernel does with a transaction."""

    def wall_ms(self) -> int: ...

    def tables(self) -> set[str]: ...

    def create(self, table: Table, *, append_only: bool = False) -> None: ...

    def create_full_text(self, name: str) -> None: ...


class Artifacts(Protocol):
    """Large bodies, by random id."""

    def put(self, artifact: str, chunks: Iterable[bytes]) -> None:
        """Returns once the bytes are durable."""

    def get(self, artifact: str, start: int = 0) -> Iterator[bytes]:
        """Raises FileNotFoundError when there is no such artifact."""

    def delete(self, artifact: str) -> None: ...

    def older_than(self, age_s: float) -> Iterator[str]: ...


class Store(Protocol):
    """A board's database. Failures of the store itself leave these methods as refusals."""

    # For messages: never holds a password.
    location: str
    artifacts: Artifacts
    # Whether a read waits for neither a network nor a writer.
    is_local: bool

    def writing(
        self, wait_s: float, *, bulk: bool = False, cached: bool = False
    ) -> AbstractContextManager[Connection]:
        """Hold the board's write lock over one transaction, durable when the block has ended.

        Only one that changes the projections by nothing but events may be `cached`.
        """

    def reading(self) -> AbstractContextManager[Connection]: ...

    async def fetch(self, sql: str, *params: Any) -> list[Row]:
        """One read, for those who follow the journal from the event loop."""

    def watch(self, changed: Callable[[], None], stop: threading.Event) -> None:
        """Until `stop` is set, call `changed` whenever another process may have committed."""

    def scrub(self) -> bool:
        """Remove deleted bytes from the files. False if a reader is in the way."""

    def check(self) -> None:
        """Refuse if a write is bound to fail."""

    def inspect(self, view: View, tables: Iterable[Table]) -> None:
        """Refuse if the store's own structures, such as its indexes or these tables' columns, are damaged."""

    def discard(self) -> None:
        """Remove what this process set up for a board that was then never made."""

    async def close(self) -> None: ...


def no_board(location: str) -> Refusal:
    return Refusal(
        "not_found",
        f"There is no board at {location}. Create one with `tallyboard init`, or name another with --board.",
    )


def named_indexes(table: Table) -> dict[str, str]:
    return {f"{table.name}_{number}": index for number, index in enumerate(table.indexes)}


def index_key(text: str) -> str:
    """A stand-in for any text, as unique as it and hardly longer than a name. It begins as the text does."""
    if len(text) <= _KEY_CHARS:
        return text
    return text[: _KEY_CHARS - 31] + hashlib.sha256(text.encode()).hexdigest()[:32]


def read_range(store: Artifacts, artifact: str, start: int, size: int) -> bytes:
    found = b""
    with suppress(FileNotFoundError):
        for chunk in store.get(artifact, start):
            found += chunk
            if len(found) >= size:
                break
    return found[:size]


def scalar(view: View, sql: str, *params: Any) -> Any:
    """The first column of the first row, or None."""
    row = view.one(sql, *params)
    return None if row is None else row[0]


def marks(count: int) -> str:
    """That many placeholders, for `IN (...)`."""
    return ", ".join("?" * count)
