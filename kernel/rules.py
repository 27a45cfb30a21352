"""Policies, the context in which they decide, and the set of them that a board runs."""

from __future__ import annotations

import logging
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar, cast

from tallyboard.kernel import settings
from tallyboard.kernel.cache import Cache
from tallyboard.kernel.chain import Head
from tallyboard.kernel.event import Draft, Event, EventType
from tallyboard.kernel.protocols import Decision, ExtensionPoint, Projection, Provision, Setting
from tallyboard.kernel.refusal import Refusal, listing
from tallyboard.kernel.scope import Caller
from tallyboard.kernel.storage import Db, Fallible, Row, View

log = logging.getLogger("tallyboard")

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Policy:
    """A rule set: plain functions of a context, with no I/O. Every part is optional.

    `guard` objects to a proposed event by raising a refusal.
    `react` answers an event with more events, in the same transaction.
    `next_deadline` names the board time at which `due` next has something to say.
    `on_call` runs before every call, reads included; `on_refusal` after a refused command.
    `on_stall` is told, before `due`, for how many milliseconds the write lock has just kept everyone out.
    """

    name: str
    summary: str = ""
    guard: Callable[[Context, Draft], None] | None = None
    react: Mapping[EventType[Any], Callable[[Context, Event[Any]], Decision[None]]] = field(
        default_factory=dict
    )
    next_deadline: Callable[[View], int | None] | None = None
    due: Callable[[Context], Decision[None]] | None = None
    on_call: Callable[[Context], Decision[None]] | None = None
    on_refusal: Callable[[Context, Refusal], Decision[None]] | None = None
    settings: Sequence[Setting[Any]] = ()
    projections: Sequence[Projection] = ()
    provides: Sequence[Provision] = ()
    on_stall: Callable[[Context, int], Decision[None]] | None = None


@dataclass(slots=True)
class Context:
    """All that a policy or a query may know."""

    view: View
    caller: Caller
    # Board time, on which deadlines run.
    now_ms: int
    wall_ms: int
    head: Head
    rules: Rules
    # The events that this call has appended so far.
    written: list[Event[Any]]
    has_work_left: bool = False

    @property
    def agent(self) -> str:
        """The caller's name. Never its grant's, since an agent of another grant may be called so."""
        return self.caller.scope.agent or "anonymous"

    def setting(self, setting: Setting[T]) -> T:
        value: T = self.rules.values.get(setting.name, setting.default)
        return value

    def extensions(self, point: ExtensionPoint[T]) -> Sequence[T]:
        return self.rules.extensions(point)

    def continue_later(self) -> None:
        """Say, after each batch but the last, that the policy's `due` has more to do at once.

        The call then waits for the rest, which is done one batch to each hold of the lock. So that any
        later call can finish it after a crash, `next_deadline` must give 0 for as long as work is left.
        """
        self.has_work_left = True

    def called_by(self, caller: Caller) -> Context:
        return Context(self.view, caller, self.now_ms, self.wall_ms, self.head, self.rules, [])

    def seconds_until(self, deadline_ms: int) -> int:
        return max(0, -((self.now_ms - deadline_ms) // 1000))


@dataclass(frozen=True)
class Catalog:
    """The code that a process can run.

    `required` policies are always on. `optional` ones are loaded by name once a board switches them on,
    or if they are in `on_by_default`.
    `provided` loads what is built in at an extension point, which comes before what policies provide there.
    Given a name, it may leave out whatever is called otherwise.
    """

    projections: Sequence[Projection]
    required: Sequence[Policy]
    optional: Mapping[str, Callable[[], Policy]] = field(default_factory=dict)
    on_by_default: frozenset[str] = frozenset()
    provided: Callable[[ExtensionPoint[Any], str | None], Sequence[Any]] = lambda point, name: ()


@dataclass(eq=False)
class Rules:
    """A catalog under one board's settings, indexed for the write path."""

    catalog: Catalog
    setting_rows: Sequence[Row]
    values: dict[str, Any]
    # Whether each optional policy is on.
    switches: dict[str, bool]
    policies: list[Policy]
    projections: list[Projection]
    # Those that are on but cannot be loaded, each with the reason.
    missing: list[str]

    def __post_init__(self) -> None:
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
        self._extensions: dict[ExtensionPoint[Any], Sequence[Any]] = {}
        self._called: dict[tuple[ExtensionPoint[Any], str], Sequence[Any]] = {}
        for policy in self.policies:
            for kind, react in policy.react.items():
                self.reactions.setdefault(kind.name, []).append((policy.name, react))
        self.has_plug_ins = any(
            on and name not in self.catalog.on_by_default for name, on in self.switches.items()
        )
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
        found = self._extensions.get(point)
        if found is None:
            found = self._extensions[point] = self._load(point, None)
        return found

    def called(self, point: ExtensionPoint[T], name: str) -> Sequence[T]:
        """The extensions that have this name, without loading the others."""
        found = self._called.get((point, name))
        if found is None:
            found = [one for one in self._load(point, name) if one.name == name]
            # Callers may make up any number of names, so a miss is not kept.
            if found:
                self._called[point, name] = found
        return found

    def _load(self, point: ExtensionPoint[Any], name: str | None) -> Sequence[Any]:
        own = (value for policy in self.policies for at, value in policy.provides if at is point)
        return [*self.catalog.provided(point, name), *own]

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
