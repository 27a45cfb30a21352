"""The one way to say no."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from difflib import get_close_matches
from typing import Any, Literal

Code = Literal[
    "held",
    "none_ready",
    "conflict",
    "stale_claim",
    "paused",
    "invalid",
    "not_found",
    "forbidden",
    "too_large",
    "busy",
    "outcome_unknown",
    "unavailable",
    "damaged",
    "internal",
]

_ORDINARY = frozenset({"held", "none_ready", "conflict", "stale_claim", "paused"})


class Refusal(Exception):
    """A call that the board turned down. `message` gives the cause and what to do.

    `details` become fields of the reply. `about` and `topic` say what was refused, for the journal.
    The events that the decision had yielded are undone unless `keeps_events` is set.
    A caller that is willing to wait is parked until `retry_when` holds of a context.
    """

    def __init__(
        self,
        code: Code,
        message: str,
        details: Mapping[str, Any] | None = None,
        *,
        about: str | None = None,
        topic: str | None = None,
        keeps_events: bool = False,
        retry_when: Callable[[Any], bool] | None = None,
    ) -> None:
        super().__init__(code, message)
        self.code: Code = code
        self.message = message
        self.details = dict(details or {})
        self.about = about
        self.topic = topic
        self.keeps_events = keeps_events
        self.retry_when = retry_when

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"

    @property
    def is_error(self) -> bool:
        """False for the refusals that a correct caller meets in ordinary work."""
        return self.code not in _ORDINARY

    def reply(self) -> dict[str, Any]:
        return {"ok": False, "error": self.code, "message": self.message, **self.details}


def quote(value: object, chars: int = 80) -> str:
    """A caller's value, short and printable enough to repeat in a message."""
    shown = repr(value[: chars + 1] if isinstance(value, str) else value)
    return shown if len(shown) <= chars + 2 else shown[:chars] + "…"


def listing(names: Iterable[str], most: int = 8) -> str:
    everything = list(names)
    rest = len(everything) - most
    return ", ".join(everything[:most]) + (f" and {rest} more" if rest > 0 else "")


def suggest(wrong: str, known: Iterable[str], cutoff: float = 0.6) -> str:
    """A sentence that offers the nearest known name, or nothing."""
    nearest = get_close_matches(wrong[:200], list(known), n=1, cutoff=cutoff)
    return f" Did you mean {nearest[0]!r}?" if nearest else ""
