"""Which projections and policies this process has, and which of them a board has switched on."""

from __future__ import annotations

import logging
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar, cast

import orjson

from tallyboard.kernel import erasure, receipts, settings
from tallyboard.kernel.cache import Cache
from tallyboard.kernel.event import Event, EventType
from tallyboard.kernel.protocols import Context, Decision, ExtensionPoint, Policy, Projection, Setting
from tallyboard.kernel.refusal import Refusal, listing
from tallyboard.kernel.storage import Db, Fallible, Row, View, named_indexes

log = logging.getLogger("tallyboard")

T = TypeVar("T")

_KERNEL = (settings.PROJECTION, receipts.PROJECTION, erasure.PROJECTION)


@dataclass(frozen=True)
class Catalog:
    """The code that a process can run.

    `required` policies are always on. `optional` ones are loaded by name once a board switches them on,
    or if they are in `on_by_default`.
    """

    projections: Sequence[Projection]
    required: Sequence[Policy]
    optional: Mapping[str, Callable[[], Policy]] = field(default_factory=dict)
    on_by_default: frozenset[str] = frozenset()


class Rules:
    """A catalog under one board's settings, indexed for the write path."""

    def __init__(self, catalog: Catalog, setting_rows: Sequence[Row] = ()) -> None:
        self.catalog = catalog
        self.setting_rows = setting_rows
        self.values: dict[str, Any] = {name: orjson.loads(value) for name, value in setting_rows}
        self.switches = dict.fromkeys(catalog.optional, False) | dict.fromkeys(catalog.on_by_default, True)
        for name, value in self.values.items():
            if name.startswith(settings.SWITCH):
                self.switches[name.removeprefix(settings.SWITCH)] = value
        self.missing: list[str] = []
        self.policies = [*catalog.required, *self._load_optional()]
        brought = (projection for policy in self.policies for projection in policy.projections)
        self.projections = list(dict.fromkeys((*_KERNEL, *catalog.projections, *brought)))
        self._index()

    def _load_optional(self) -> list[Policy]:
        loaded, names = [], Names()
        names.take((*_KERNEL, *self.catalog.projections), BUILT_IN)
        for name in sorted(name for name, on in self.switches.items() if on):
            if name not in self.catalog.optional:
                self.missing.append(f"{name} (not installed)")
                continue
            try:
                policy = self.catalog.optional[name]()
                require_own_settings(policy)
                names.take(policy.projections, f"the policy {name}")
                loaded.append(policy)
            except Exception as error:
                self.missing.append(f"{name} ({type(error).__name__}: {error})")
        return loaded

    def _index(self) -> None:
        self.types: dict[str, EventType[Any]] = {}
        self.handlers: dict[str, list[Callable[[Db, Event[Any]], None]]] = defaultdict(list)
        self.caches: dict[str, list[Cache]] = defaultdict(list)
        for projection in self.projections:
            sees_text = projection.forget is not None or self.owner_of(projection) is None
            for kind, handler in projection.apply.items():
                self.types[kind.name] = kind
                self.handlers[kind.name].append(handler if sees_text else partial(_as_if_erased, handler))
                self.caches[kind.name] += filter(None, [projection.cache])
        self.built_in = {kind.name for p in self.projections if self.owner_of(p) is None for kind in p.apply}
        # A plug-in owns the types that are named for it, and only watches any others that it applies.
        self.owners = {
            name: policy.name
            for policy in self.policies
            for name in self.types.keys() - self.built_in
            if policy.name in self.switches and name.startswith(f"{policy.name}.")
        }
        self.reactions: dict[str, list[tuple[str, Callable[[Context, Event[Any]], Decision[None]]]]] = {}
        self.provided: dict[ExtensionPoint[Any], list[Any]] = {}
        for policy in self.policies:
            for kind, react in policy.react.items():
                self.reactions.setdefault(kind.name, []).append((policy.name, react))
            for point, value in policy.provides:
                self.provided.setdefault(point, []).append(value)
        self.guards = [policy.guard for policy in self.policies if policy.guard]
        self._timed = [(policy, policy.next_deadline) for policy in self.policies if policy.next_deadline]
        self.on_call = [(policy.name, policy.on_call) for policy in self.policies if policy.on_call]

    def owner_of(self, projection: Projection) -> str | None:
        """The optional policy that brought it."""
        if projection in self.catalog.projections:
            return None
        return next(
            (p.name for p in self.policies if projection in p.projections and p.name in self.switches), None
        )

    def deadlines(self, view: View) -> Iterator[tuple[Policy, int]]:
        for policy, next_deadline in self._timed:
            if policy.name in self.switches:
                at_ms = _unless_faulty(policy.name, next_deadline, cast(Fallible, view))
            else:
                at_ms = next_deadline(view)
            if at_ms is not None:
                yield policy, at_ms

    def extensions(self, point: ExtensionPoint[T]) -> Sequence[T]:
        return self.provided.get(point, ())

    def wakes(self, event: Event[Any]) -> bool:
        kind = self.types.get(event.type)
        return kind is None or kind.wakes

    def known_settings(self) -> dict[str, Setting[Any]]:
        known = {setting.name: setting for policy in self.policies for setting in policy.settings}
        summaries = {policy.name: policy.summary for policy in self.policies}
        for name in sorted(self.switches):
            switch = settings.SWITCH + name
            summary = summaries.get(name) or f"Whether the policy {name} is on."
            known[switch] = Setting.switch(switch, name in self.catalog.on_by_default, summary)
        return known

    def require_complete(self) -> None:
        if self.missing:
            raise Refusal(
                "unavailable",
                f"This board runs a policy that this process cannot load: {listing(self.missing)}. "
                "Install its package, or switch it off with `tallyboard config policy.NAME false`.",
            )


def _unless_faulty(policy: str, next_deadline: Callable[[View], int | None], view: Fallible) -> int | None:
    """Claims must expire whatever a plug-in does."""
    try:
        with view.contained():
            return next_deadline(view)
    except Exception as error:
        if view.is_failure(error):
            raise
        log.exception("policy %s failed to name its deadline", policy)
        return None


def _as_if_erased(handler: Callable[[Db, Event[Any]], None], db: Db, event: Event[Any]) -> None:
    """A projection that cannot forget a text must not be able to copy it."""
    handler(db, event if event.text is None else event._replace(text=None, erased=True))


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
