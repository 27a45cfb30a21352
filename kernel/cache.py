"""What a process's writer remembers between commands, since on PostgreSQL each read is a round trip."""

from collections.abc import Callable, Hashable, Iterable
from functools import wraps
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar

from tallyboard.kernel.chain import Head

P = ParamSpec("P")
T = TypeVar("T")
V = TypeVar("V", bound="Caching")

_ANSWERS = 256


class Caches:
    """All of one writer's. It is cleared by a rollback, and by any write that it is not told of."""

    def __init__(self) -> None:
        self.answers: dict[str, dict[Hashable, Any]] = {}
        # The caches that the open transaction has outdated, for the writers of other processes.
        self.outdated: set[str] = set()
        self.head: Head | None = None
        # While an event is being applied, a table may change between any two reads.
        self.is_paused = False

    def clear(self) -> None:
        self.answers.clear()
        self.head = None

    def forget(self, names: Iterable[str]) -> None:
        """What another process has outdated."""
        for name in names:
            self.answers.pop(name, None)
        self.head = None


class Caching(Protocol):
    @property
    def caches(self) -> Caches | None:
        """None except in the writer's ordinary transactions."""


class Cache:
    """A decorator for queries of one owner's tables, whose answers last until the owner writes.

    A projection that names it as its `cache` forgets them with each event that it applies.
    The queries' arguments must be hashable, and their answers must not be changed.
    """

    def __init__(self, name: str) -> None:
        """`name` is one word, the same in every process."""
        self.name = name

    def __call__(self, query: Callable[Concatenate[V, P], T]) -> Callable[Concatenate[V, P], T]:
        @wraps(query)
        def cached(view: V, /, *args: P.args, **kwargs: P.kwargs) -> T:
            caches = view.caches
            if caches is None or caches.is_paused or kwargs:
                return query(view, *args, **kwargs)
            answers = caches.answers.get(self.name)
            if answers is None or len(answers) >= _ANSWERS:
                answers = caches.answers[self.name] = {}
            key = (query, view, *args)
            if key not in answers:
                answers[key] = query(view, *args, **kwargs)
            answer: T = answers[key]
            return answer

        return cached

    def forget(self, db: Caching) -> None:
        if db.caches is not None:
            db.caches.answers.pop(self.name, None)
            db.caches.outdated.add(self.name)
