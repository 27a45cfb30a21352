"""Keys, in which one path lies within another exactly when the other's key is a prefix of its own."""

import unicodedata
from collections.abc import Iterable
from typing import NamedTuple, NewType

from tallyboard.kernel import Setting, View, setting_value

Key = NewType("Key", str)

EVERYTHING = "."
# On by default, since one machine that ignores case makes two spellings one file for the whole team.
IGNORE_CASE = Setting.switch(
    "paths.ignore_case", True, "Whether paths that differ only in letter case are one, on every machine."
)

_STEM_CHARS = 256


class Rule(NamedTuple):
    """How a board compares paths."""

    ignores_case: bool

    def fold(self, text: str) -> str:
        if not self.ignores_case:
            return text
        return unicodedata.normalize("NFC", unicodedata.normalize("NFD", text).casefold())

    def key(self, path: str) -> Key:
        if is_named(path):
            return Key(f"{path}/")
        inner = self.fold(path).removeprefix("./").rstrip("/")
        return Key("/" if inner == EVERYTHING else f"/{inner}/")

    def keys(self, paths: Iterable[str]) -> set[Key]:
        return set(map(self.key, paths))


AS_SPELLED = Rule(ignores_case=False)


def rule(view: View) -> Rule:
    return Rule(setting_value(view, IGNORE_CASE))


def is_named(path: str) -> bool:
    """`@merge` is a resource. `@types/node` and `./@odd` are paths."""
    return path.startswith("@") and "/" not in path


def above(key: Key) -> list[Key]:
    return [Key(key[: end + 1]) for end, char in enumerate(key[:-1]) if char == "/"]


def end(key: Key) -> str:
    """The first string after all that begin with the key."""
    return key[:-1] + "0"


def stem(key: str) -> str:
    """As much of a key as is indexed, since PostgreSQL bounds an index's rows. Stems sort as keys do."""
    return key[:_STEM_CHARS]


def overlap(one: Key, other: Key) -> bool:
    return one.startswith(other) or other.startswith(one)
