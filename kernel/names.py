"""Projections, tables and event types each have one name on a board, whoever brings them."""

from collections.abc import Iterable, Iterator

from tallyboard.kernel.protocols import Projection

# Those of any store, so that a board can move to the other.
STORES_TABLES = ("journal", "texts", "meta", "commits", "artifact_chunks")


def _declared(projection: Projection) -> Iterator[tuple[str, object]]:
    yield f"the projection {projection.name}", projection
    tables = (table.name for table in (*projection.tables, *projection.side_tables))
    yield from ((f"the table {name.lower()}", projection) for name in (*tables, *projection.full_text))
    yield from ((f"the event type {kind.name}", kind) for kind in projection.apply)


class Names:
    def __init__(self) -> None:
        self._taken: dict[str, object] = {f"the table {name}": None for name in STORES_TABLES}

    def take(self, projections: Iterable[Projection]) -> None:
        """All or none. Several may apply the same event type."""
        taken = dict(self._taken)
        for projection in projections:
            for name, declared in _declared(projection):
                if taken.setdefault(name, declared) is not declared:
                    raise ValueError(f"{name} exists already, so its own needs another name")
        self._taken = taken
