"""Addresses: `topic/kind/name`, with `@N` for a version and `bb://board/` in front if wanted."""

import re
import unicodedata
from typing import NamedTuple

from tallyboard.kernel import Refusal, is_word, limits, parse_topic, quote

SCHEME = "bb://"
# The entry with the goal and the constraints.
GOAL = "run/state/current"
# The kind of the logs that `work` keeps. They are listed and searched only when asked for.
LOG_KIND = "output"

_VERSION = re.compile(r"@([0-9]+)$")


class Address(NamedTuple):
    topic: str
    kind: str
    name: str
    version: int | None = None
    # As given after bb://, if at all.
    board: str | None = None

    @property
    def uri(self) -> str:
        return f"{self.topic}/{self.kind}/{self.name}"

    def __str__(self) -> str:
        return self.uri if self.version is None else f"{self.uri}@{self.version}"


def parse_kind(text: str) -> str:
    kind = unicodedata.normalize("NFC", text)
    if len(kind) > limits.NAME_CHARS:
        raise Refusal("too_large", f"A kind has at most {limits.NAME_CHARS} characters. Shorten it.")
    if not is_word(kind, "_-"):
        raise Refusal("invalid", f"{quote(text)} is not a kind. Use one word, such as note, decision or log.")
    return kind


def parse(text: str) -> Address:
    rest, board = unicodedata.normalize("NFC", text.strip()), None
    if rest[: len(SCHEME)].lower() == SCHEME:
        board, _, rest = rest[len(SCHEME) :].partition("/")
    version = None
    if match := _VERSION.search(rest):
        if len(match[1]) > 15 or not (version := int(match[1])):
            raise Refusal("invalid", f"{quote(text)} names no version. They count from @1.")
        rest = rest[: match.start()]
    parts = rest.split("/", 2)
    if len(parts) < 3 or not all(parts):
        raise Refusal(
            "invalid",
            f"{quote(text)} is not an address. Use topic/kind/name, such as api.auth/decision/tokens.",
        )
    return Address(parse_topic(parts[0]), parse_kind(parts[1]), _name(parts[2]), version, board)


def _name(name: str) -> str:
    if len(name) > limits.NAME_CHARS:
        raise Refusal("too_large", f"An entry's name has at most {limits.NAME_CHARS} characters. Shorten it.")
    breaks = not name.isprintable() and any(unicodedata.category(c) in ("Cc", "Cs", "Zl", "Zp") for c in name)
    if breaks or name != name.strip() or _VERSION.search(name):
        raise Refusal(
            "invalid",
            f"{quote(name)} cannot be an entry's name. Use one line that has no space at either end, "
            "and does not end like a version.",
        )
    return name
