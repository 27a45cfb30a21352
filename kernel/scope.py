"""Who is calling, and what they may see."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Container, Iterable, Mapping, Sequence
from functools import lru_cache
from types import MappingProxyType
from typing import Any, Literal, NamedTuple

from tallyboard.kernel import limits
from tallyboard.kernel.event import Event
from tallyboard.kernel.refusal import Refusal, quote

_ASCII_SEGMENT = re.compile(r"[A-Za-z0-9_-]+")


def is_word(text: str, also: str = "") -> bool:
    """Whether `text` is letters, marks and digits of any script, and characters from `also`."""
    if text.isascii() and text.isalnum():
        return True
    return bool(text) and all(c in also or unicodedata.category(c)[0] in "LMN" for c in text)


def parse_topic(text: str) -> str:
    """A topic in its normal form, or a refusal."""
    topic = unicodedata.normalize("NFC", text)
    if len(topic) > limits.NAME_CHARS:
        raise Refusal("too_large", f"A topic has at most {limits.NAME_CHARS} characters. Shorten it.")
    if not all(_ASCII_SEGMENT.fullmatch(part) or is_word(part, "_-") for part in topic.split(".")):
        raise Refusal(
            "invalid",
            f"{quote(text)} is not a topic. Use words of letters, digits, _ and -, joined by dots: api.auth.",
        )
    return topic


class Pattern(NamedTuple):
    """`a.b` exactly, `a.*` one level below, or `a.**` it and all below."""

    root: str
    reach: Literal["", "*", "**"]

    @classmethod
    def parse(cls, text: str) -> Pattern:
        root, dot, last = text.rpartition(".")
        wild = last in ("*", "**")
        if "*" in (root if wild else text):
            raise Refusal(
                "invalid", f"{quote(text)} is not a topic pattern. Use a.b, a.* (one level), a.** or **."
            )
        if not wild:
            return cls(parse_topic(text), "")
        return cls(parse_topic(root) if dot else "", "*" if last == "*" else "**")

    def __str__(self) -> str:
        return ".".join(part for part in self if part)

    def covers(self, topic: str) -> bool:
        if self.reach == "*":
            return bool(topic) and topic.rpartition(".")[0] == self.root
        if self.reach == "**" and (not self.root or topic.startswith(self.root + ".")):
            return True
        return topic == self.root

    def meet(self, other: Pattern) -> Pattern | None:
        """The topics in both, which are always one pattern or none."""
        narrow, wide = sorted((self, other), key=lambda p: (len(p.reach), -len(p.root)))
        if narrow.reach == "*" and wide.reach == "*":
            return narrow if narrow == wide else None
        if wide.covers(narrow.root):
            return narrow
        if narrow.reach == "*" and narrow.covers(wide.root):
            return Pattern(wide.root, "")
        return None

    def sql(self, column: str) -> tuple[str, tuple[Any, ...]]:
        if not self.reach:
            return f"{column} = ?", (self.root,)
        if not self.root:
            return ("1 = 1" if self.reach == "**" else f"{column} NOT LIKE '%.%'"), ()
        # "/" follows "." in byte order, so this range is everything below the root.
        below, bounds = f"{column} > ? AND {column} < ?", (self.root + ".", self.root + "/")
        if self.reach == "**":
            return f"({column} = ? OR ({below}))", (self.root, *bounds)
        return f"({below} AND substr({column}, {len(self.root) + 2}) NOT LIKE '%.%')", bounds


_ALL = Pattern("", "**")


class Topics(NamedTuple):
    """A set of topics, as patterns."""

    patterns: tuple[Pattern, ...]

    @classmethod
    def parse(cls, texts: Iterable[str]) -> Topics:
        return cls(tuple(Pattern.parse(text) for text in texts))

    def __str__(self) -> str:
        return ", ".join(map(str, self.patterns))

    @property
    def is_all(self) -> bool:
        return _ALL in self.patterns

    def covers(self, topic: str) -> bool:
        return _ALL in self.patterns or any(pattern.covers(topic) for pattern in self.patterns)

    def meet(self, other: Topics) -> Topics:
        """The topics in both."""
        return Topics(tuple(met for own in self.patterns for its in other.patterns if (met := own.meet(its))))

    def narrow(self, pattern: str | None) -> Topics:
        """The part of these topics that a caller named. Naming none of them is forbidden."""
        if pattern is None:
            return self
        both = _within(self, pattern)
        if not both.patterns:
            raise Refusal(
                "forbidden",
                f"Topic {pattern} is outside your grant, which covers {self}. "
                "Use one of those, or ask the operator for a wider grant.",
            )
        return both

    def sql(self, column: str = "topic") -> tuple[str, tuple[Any, ...]]:
        """A condition on `column`, and its parameters."""
        parts = [pattern.sql(column) for pattern in self.patterns]
        condition = " OR ".join(text for text, _ in parts) or "1 = 0"
        return f"({condition})", tuple(value for _, values in parts for value in values)


@lru_cache(256)
def _within(topics: Topics, pattern: str) -> Topics:
    return topics.meet(Topics.parse([pattern]))


# The `Topics` that cover every topic.
ALL_TOPICS = Topics((_ALL,))


class Scope(NamedTuple):
    """The one filter for events, wakes and queries."""

    topics: Topics
    agent: str | None = None
    audits: bool = False

    def allows(self, topic: str | None, audience: Sequence[str] | None = None) -> bool:
        if self.audits:
            return True
        if audience is not None and self.agent not in audience:
            return False
        return topic is None or self.topics.covers(topic)

    def sees(self, event: Event[Any]) -> bool:
        return self.allows(event.topic, event.audience) and all(map(self.allows, event.also))


class Caller(NamedTuple):
    """Who is calling. `grant` is None for a process that opened the board itself, with no token."""

    scope: Scope
    role: str
    grant: str | None = None
    via: str | None = None
    operation: str = ""
    # False when the call is made for the agent and shows nothing about whether it is still there.
    is_present: bool = True
    # Whether this call puts the agent's name on the board, if it is new.
    joins: bool = False
    # Where the journal stood when this call began to wait, and how long ago that was.
    waiting_since: int | None = None
    waited_ms: int = 0
    # Whether this process renews the agent's claims for it.
    keeps_alive: bool = False
    # The machine that it says it is on.
    host: str | None = None
    # For each resource that replies are known to have shown it, the number of the version shown.
    has_read: Mapping[str, int] = MappingProxyType({})
    # The names that its own process has called under.
    process_names: Container[str] = ()

    @property
    def agent(self) -> str | None:
        return self.scope.agent

    @property
    def has_waited(self) -> bool:
        return self.waiting_since is not None

    @property
    def actor(self) -> str:
        return self.scope.agent or self.grant or "anonymous"


# The actor of events that time causes.
BOARD = Caller(Scope(ALL_TOPICS, "board", audits=True), role="operator", is_present=False)
