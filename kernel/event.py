"""Events: their types, the drafts that policies propose, and what the journal gives back."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

D = TypeVar("D", bound=Mapping[str, Any])

# The audience of events that only auditors and the operator may see.
AUDITORS: tuple[str, ...] = ()


class Draft(NamedTuple):
    """A proposed event. With neither `topic` nor `audience`, everyone may see it.

    `also` lists other topics whose things it names. Only those who may see them all see the event.
    """

    type: EventType[Any]
    data: Mapping[str, Any]
    about: str | None
    topic: str | None
    audience: Sequence[str] | None
    text: Mapping[str, Any] | None
    also: Sequence[str] = ()
    # A policy's own notice: its actor is the board, whoever caused it, and no guard sees it.
    from_board: bool = False
    # The policy that decided it, where that is not the one whose command or reaction is running.
    by: str | None = None


@dataclass(frozen=True, eq=False)
class EventType(Generic[D]):
    """A kind of event, with the shape of its `data`. Call it to make a draft.

    `upcast` turns the data of an older version into today's.
    `describe` gives the words that follow the actor's name in `why`, `events` and the page: "claimed t1".
    """

    name: str
    version: int = 1
    wakes: bool = True
    guarded: bool = True
    upcast: Callable[[int, Mapping[str, Any]], D] | None = None
    describe: Callable[[D], str] | None = None

    def __call__(
        self,
        data: D,
        *,
        about: str | None = None,
        topic: str | None = None,
        audience: Sequence[str] | None = None,
        text: Mapping[str, Any] | None = None,
        also: Iterable[str] = (),
    ) -> Draft:
        return Draft(
            self, data, about, topic, audience, text, sorted(set(also) - {topic or ""}) if also else ()
        )


class Event(NamedTuple, Generic[D]):
    """An event in the journal. `text` is None where there is none, or it was erased."""

    seq: int
    hash: bytes
    at: int
    board_ms: int
    actor: str
    type: str
    v: int
    data: D
    cmd: int
    by: str
    grant: str | None
    via: str | None
    about: str | None
    topic: str | None
    audience: Sequence[str] | None
    text: Mapping[str, Any] | None
    erased: bool
    also: Sequence[str]
    # The plug-in that brought its type, if one did.
    owner: str | None
