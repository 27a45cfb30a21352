"""One thing that `install` puts in one file, and how ours is told from the user's."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

NAME = "tallyboard"
NOTICE = "Written by `tallyboard install`. Delete this line to keep your own changes."

# Every command that we write goes through the launcher, by its path or by git's setting.
_OURS = re.compile(r"tallyboard[-.]launch\b")
# Ours are only defaults.
_TIMEOUTS = ("timeout", "timeoutSec", "startup_timeout_sec")
# The variables that Codex passes on, in any order.
_NAMES = "env_vars"

# What removing must know to restore a file's bytes. Never its content, which may hold credentials.
UndoInfo = dict[str, str]


class Unusable(Exception):
    """The file cannot be read as its client would read it."""


class Theirs(Exception):
    """The user has something of their own under our name."""


class ConfigEntry(Protocol):
    @property
    def path(self) -> Path: ...

    def add(self, text: str | None, undo: UndoInfo) -> str:
        """The file with this part in it and up to date. None is a missing file."""

    def remove(self, text: str, undo: UndoInfo | None) -> str | None:
        """The file without this part. There is no undo info where somebody else installed it."""


def is_ours(value: Any) -> bool:
    return _OURS.search(str(value)) is not None


def merged(present: Any, wanted: Any) -> Any:
    """Whatever the user added to an entry of ours, such as a timeout or a last argument, stays."""
    if isinstance(present, list) and isinstance(wanted, list):
        if len(present) == len(wanted):
            return list(map(merged, present, wanted))
        return present if present[: len(wanted)] == wanted else wanted
    if not (isinstance(present, dict) and isinstance(wanted, dict)):
        return wanted
    ours = {key: value for key, value in wanted.items() if not (key in _TIMEOUTS and key in present)}
    if isinstance(names := present.get(_NAMES), list) and _NAMES in ours:
        ours[_NAMES] = names + [name for name in ours[_NAMES] if name not in names]
    return present | {key: merged(present.get(key), value) for key, value in ours.items()}


@dataclass(frozen=True)
class WholeFile:
    """A file that is all ours for as long as it has the notice."""

    path: Path
    text: str

    def add(self, text: str | None, undo: UndoInfo) -> str:
        if text is None:
            return self.text
        if NOTICE not in text:
            raise Theirs("it is your own file")
        # Git may have checked it out with other line ends.
        return text if text.replace("\r\n", "\n") == self.text else self.text

    def remove(self, text: str, undo: UndoInfo | None) -> str | None:
        return None if NOTICE in text else text
