"""Loading the policies that a board has switched on. Each table and event type has one owner."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

import orjson

from tallyboard.kernel import erasure, receipts, settings
from tallyboard.kernel.protocols import Projection
from tallyboard.kernel.rules import Catalog, Policy, Rules
from tallyboard.kernel.storage import Row, named_indexes

_KERNEL = (settings.PROJECTION, receipts.PROJECTION, erasure.PROJECTION)


# Those of any store, so that a board can move to the other.
STORES_TABLES = ("journal", "texts", "meta", "commits", "artifact_chunks")
BUILT_IN = "the board"
# SQLite keeps a full-text index in further tables.
_FULL_TEXT_PARTS = ("", "_data", "_idx", "_content", "_docsize", "_config")


def load_rules(catalog: Catalog, setting_rows: Sequence[Row] = ()) -> Rules:
    values = {name: orjson.loads(value) for name, value in setting_rows}
    switches = dict.fromkeys(catalog.optional, False) | dict.fromkeys(catalog.on_by_default, True)
    for name, value in values.items():
        if name.startswith(settings.SWITCH):
            switches[name.removeprefix(settings.SWITCH)] = value
    loaded, missing = _load_optional(catalog, sorted(name for name, on in switches.items() if on))
    policies = [*catalog.required, *loaded]
    brought = (projection for policy in policies for projection in policy.projections)
    projections = list(dict.fromkeys((*_KERNEL, *catalog.projections, *brought)))
    return Rules(catalog, setting_rows, values, switches, policies, projections, missing)


def _load_optional(catalog: Catalog, wanted: Iterable[str]) -> tuple[list[Policy], list[str]]:
    loaded, missing, names = [], [], Names()
    names.take((*_KERNEL, *catalog.projections), BUILT_IN)
    for name in wanted:
        if name not in catalog.optional:
            missing.append(f"{name} (not installed)")
            continue
        try:
            policy = catalog.optional[name]()
            require_own_settings(policy)
            names.take(policy.projections, f"the policy {name}")
            loaded.append(policy)
        except Exception as error:
            missing.append(f"{name} ({type(error).__name__}: {error})")
    return loaded, missing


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
