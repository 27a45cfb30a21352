"""What a process's writer remembers between commands, since on PostgreSQL each read is a round trip."""

from collections.abc import Callable, Hashable, Iterable
from functools import wraps
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar

from tallyboard.kernel.chain import Head

P = ParamSpec("P")
T = TypeVar("T")
V = TypeVar("V", bound="Caching")

_ANSWERS = 256
_NONE: Any = {}


class Caches:
    """All of one writer's. It is cleared by a rollback, and by any write that it is not told of."""

    def __init__(self) -> None:
        # For each cache, a dict from a query, its view and its arguments to the answer.
        self.answers: dict[str, Any] = {}
        # The caches that the open transaction has outdated, for the writers of other processes.
        self.outdated: set[str] = set()
        self.head: Head | None = None
        # While an event is being applied, a table may change between any two reads.
        self.is_paused = False

    def keep(self, name: str, key: object, answer: Any) -> None:
        answers = self.answers.get(name)
        if answers is None or len(answers) >= _ANSWERS:
            answers = self.answers[name] = {}
        answers[key] = answer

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

    def __init__(self, name: str, *, is_exact: bool = False) -> None:
        """`name` is one word, the same in every process.

        The owner of one that `is_exact` calls `forget` or `put` right after each statement that
        changes an answer. In return its handlers get cached answers too.
        """
        self.name = name
        self._is_exact = is_exact

    def __call__(self, query: Callable[Concatenate[V, P], T]) -> Callable[Concatenate[V, P], T]:
        name, is_exact = self.name, self._is_exact

        @wraps(query)
        def cached(view: V, /, *args: P.args, **kwargs: P.kwargs) -> T:
            caches = view.caches
            if caches is None or kwargs or (caches.is_paused and not is_exact):
                return query(view, *args, **kwargs)
            key = (query, view, *args)
            answer: T = caches.answers.get(name, _NONE).get(key, _NONE)
            if answer is _NONE:
                answer = query(view, *args, **kwargs)
                caches.keep(name, key, answer)
            return answer

        return cached

    def put(self, db: Caching, query: Any, args: tuple[Hashable, ...], answer: object) -> None:
        """In place of `forget`, if this is the one answer that a write has changed."""
        if db.caches is not None:
            db.caches.keep(self.name, (query.__wrapped__, db, *args), answer)
            db.caches.outdated.add(self.name)

    def peek(self, db: Caching, query: Any, args: tuple[Hashable, ...]) -> Any:
        """The answer if it is cached, or None. For a write that can work out the next one."""
        return db.caches and db.caches.answers.get(self.name, _NONE).get((query.__wrapped__, db, *args))

    def forget(self, db: Caching) -> None:
        if db.caches is not None:
            db.caches.answers.pop(self.name, None)
            db.caches.outdated.add(self.name)
