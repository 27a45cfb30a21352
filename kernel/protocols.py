"""What a feature is made of. Built-in features and outside packages use the same protocols."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

from tallyboard.kernel.cache import Cache
from tallyboard.kernel.chain import Head
from tallyboard.kernel.event import Draft, Event, EventType
from tallyboard.kernel.refusal import Refusal, quote
from tallyboard.kernel.scope import Caller
from tallyboard.kernel.storage import Db, Table, View

if TYPE_CHECKING:
    from tallyboard.kernel.registry import Rules

T = TypeVar("T")

# A decision yields the events it wants and returns its outcome. By the time it goes on,
# the event has been appended, applied and reacted to, so the view shows the result.
Decision = Generator[Draft, None, T]


@dataclass(frozen=True, eq=False)
class Projection:
    """A read model. `apply` may use the event and projections' tables, and nothing else.

    Raise `version` whenever the tables or `apply` change: boards are then rebuilt as they open.
    `dump` gives this projection's part of `state`, in a fixed order.
    `forget` removes any copy of the text of the given events.
    `side_tables` hold what no decision reads, such as presence. Rebuilding leaves them alone.
    `full_text` names the search indexes that it keeps, through `db.full_text(name)`.
    `cache` marks those of its queries that the writer asks for nearly every command.
    """

    name: str
    version: int
    tables: Sequence[Table]
    apply: Mapping[EventType[Any], Callable[[Db, Event[Any]], None]]
    dump: Callable[[View], Iterable[Mapping[str, Any]]]
    forget: Callable[[Db, Sequence[int]], None] | None = None
    side_tables: Sequence[Table] = ()
    full_text: Sequence[str] = ()
    cache: Cache | None = None


@dataclass(frozen=True, eq=False)
class Setting(Generic[T]):
    """A value that the operator changes by an event. `check` refuses a bad one."""

    name: str
    default: T
    summary: str
    check: Callable[[Any], T]

    @staticmethod
    def integer(name: str, default: int, low: int, high: int, summary: str) -> Setting[int]:
        def check(value: Any) -> int:
            if type(value) is not int or not low <= value <= high:
                raise Refusal(
                    "invalid", f"{name} takes a whole number from {low} to {high}, not {quote(value)}."
                )
            return value

        return Setting(name, default, summary, check)

    @staticmethod
    def switch(name: str, default: bool, summary: str) -> Setting[bool]:
        def check(value: Any) -> bool:
            if type(value) is not bool:
                raise Refusal("invalid", f"{name} takes true or false, not {quote(value)}.")
            return value

        return Setting(name, default, summary, check)


@dataclass(frozen=True, eq=False)
class ExtensionPoint(Generic[T]):
    """A place where one feature lets others plug in, without importing them."""

    name: str

    def provide(self, value: T) -> Provision:
        return Provision(self, value)


class Provision(NamedTuple):
    point: ExtensionPoint[Any]
    value: Any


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
        return self.rules.provided.get(point, ())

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
