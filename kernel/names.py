"""Projections, tables and event types each have one name on a board, whoever brings them."""

from collections.abc import Iterable, Iterator

from tallyboard.kernel.protocols import Policy, Projection
from tallyboard.kernel.storage import named_indexes

# Those of any store, so that a board can move to the other.
STORES_TABLES = ("journal", "texts", "meta", "commits", "artifact_chunks")
BUILT_IN = "the board"
# SQLite keeps a full-text index in further tables.
_FULL_TEXT_PARTS = ("", "_data", "_idx", "_content", "_docsize", "_config")


def _declared(projection: Projection) -> Iterator[tuple[str, object]]:
    yield f"the projection {projection.name}", projection
    tables = [name + part for name in projection.full_text for part in _FULL_TEXT_PARTS]
    for table in (*projection.tables, *projection.side_tables):
        tables += [table.name, *named_indexes(table)]
    yield from ((f"the table {name.lower()}", projection) for name in tables)
    yield from ((f"the event type {kind.name}", kind) for kind in projection.apply)


def require_own_settings(policy: Policy) -> None:
    for setting in policy.settings:
        if not setting.name.startswith(f"{policy.name}."):
            raise ValueError(
                f"the name of its setting {setting.name} must begin with {policy.name} and a dot"
            )


class Names:
    def __init__(self) -> None:
        self._taken: dict[str, tuple[object, str]] = {
            f"the table {name}": (None, BUILT_IN) for name in STORES_TABLES
        }

    def take(self, projections: Iterable[Projection], by: str) -> None:
        """All or none. Several may apply the same event type."""
        taken = dict(self._taken)
        for projection in projections:
            for name, declared in _declared(projection):
                first, holder = taken.setdefault(name, (declared, by))
                if first is not declared:
                    raise ValueError(f"{name} exists already in {holder}, and {by} cannot have it too")
        self._taken = taken
