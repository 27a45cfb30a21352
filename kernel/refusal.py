"""The one way to say no."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, Self, TypedDict, Unpack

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


NOTHING_WRITTEN = "Nothing was written."
MAYBE_WRITTEN = "The write may or may not have happened."

# The steps to an argument, such as ("tasks", 0, "topic").
FieldPath = tuple[str | int, ...]


@dataclass(frozen=True)
class Action:
    """A button on the page. It calls `operation` with `arguments`, or opens `view` with them."""

    label: str
    operation: str | None = None
    arguments: Mapping[str, Any] | None = None
    view: str | None = None


@dataclass(frozen=True)
class Remedy:
    """What to do about a refusal. `text` is for a model or program, and for readers with no words here.

    `page` may be empty, where the action's label says it all.
    """

    text: str
    shell: str | None = None
    page: str | None = None
    action: Action | None = None


class _Parts(TypedDict, total=False):
    code: Code
    cause: str
    effect: str
    remedy: Remedy | None
    field: FieldPath
    where: str
    also: tuple[Refusal, ...]
    details: dict[str, Any]


def spell_field(field: FieldPath) -> str:
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in field).removeprefix(".")


class Refusal(Exception):
    """A call that the board turned down, in parts that each transport words for its reader.

    The second argument is the `cause`, and may be the whole text. `effect` says what was written all the
    same, if anything, and `remedy` what to do. `field` is the argument at fault, and `where` names a place
    that is no argument. A cause in lower case goes on from that name: "must be at least 1." `also` has
    further faults of the same call.

    `details` become fields of the reply. `about` and `topic` say what was refused, for the journal.
    The events that the decision had yielded are undone unless `keeps_events` is set.
    A caller that is willing to wait does so until `retry_when` holds of a context.
    """

    def __init__(
        self,
        code: Code,
        message: str,
        details: Mapping[str, Any] | None = None,
        *,
        remedy: Remedy | str | None = None,
        field: FieldPath = (),
        where: str = "",
        effect: str = "",
        also: Iterable[Refusal] = (),
        about: str | None = None,
        topic: str | None = None,
        keeps_events: bool = False,
        retry_when: Callable[[Any], bool] | None = None,
    ) -> None:
        super().__init__(code, message)
        self.code: Code = code
        self.cause = message
        self.remedy = Remedy(remedy) if isinstance(remedy, str) else remedy
        self.field = field
        self.where = where
        self.effect = effect
        self.also = tuple(also)
        self.details = dict(details or {})
        self.about = about
        self.topic = topic
        self.keeps_events = keeps_events
        self.retry_when = retry_when

    @property
    def message(self) -> str:
        """The whole text, for a model or program."""
        return self._text(lambda remedy: remedy.text, spell_field)

    def for_shell(self, name: Callable[[FieldPath], str] = spell_field) -> str:
        """The whole text, for a person at the command line. `name` gives the flag for a field."""
        return self._text(lambda remedy: remedy.shell or remedy.text, name)

    def _text(self, word: Callable[[Remedy], str], name: Callable[[FieldPath], str]) -> str:
        cause = self.cause
        if subject := self.where or (self.field and name(self.field)):
            cause = f"{subject} {cause}" if cause[:1].islower() else f"{subject}: {cause}"
        remedy = word(self.remedy) if self.remedy else ""
        others = (other._text(word, name) for other in self.also)
        return " ".join(filter(None, (cause, self.effect, remedy, *others)))

    def replace(self, **parts: Unpack[_Parts]) -> Self:
        """A copy with some parts changed."""
        # A subclass may take other arguments.
        changed = type(self).__new__(type(self))
        vars(changed).update(vars(self), details=dict(self.details))
        vars(changed).update(parts)
        changed.args = changed.code, changed.cause
        return changed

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


def clip(text: str, chars: int) -> str:
    """The first characters of a text, and an ellipsis if there are more."""
    return text if len(text) <= chars else text[:chars] + "…"


def listing(names: Iterable[str], most: int = 8) -> str:
    """The first few names, and how many more there are."""
    everything = list(names)
    rest = len(everything) - most
    return ", ".join(everything[:most]) + (f" and {rest} more" if rest > 0 else "")


def suggest(wrong: str, known: Iterable[str], cutoff: float = 0.6) -> str:
    """A sentence that offers the nearest known name, or nothing."""
    from difflib import get_close_matches

    nearest = get_close_matches(wrong[:200], list(known), n=1, cutoff=cutoff)
    return f" Did you mean {nearest[0]!r}?" if nearest else ""
