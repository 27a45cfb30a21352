"""What a feature is made of, beside its policy, whether it is built in or an outside package."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

from tallyboard.kernel.cache import Cache
from tallyboard.kernel.event import Draft, Event, EventType
from tallyboard.kernel.refusal import Refusal, quote
from tallyboard.kernel.storage import Db, Table, View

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
    `find_damage` says what is wrong beyond its tables, which `verify --deep` compares by itself.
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
    find_damage: Callable[[View], str | None] | None = None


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
