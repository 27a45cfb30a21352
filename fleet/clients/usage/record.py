"""A client's own record of a conversation and its helpers, read from where the last reading ended.

Only counts, models, ids and offsets are kept. Answers from before `since_ms` do not count, which leaves out
the history that a resumed or forked conversation brings along.
"""

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar

from tallyboard.fleet.clients.usage import counts, rows
from tallyboard.fleet.clients.usage.counts import Counts, Models
from tallyboard.fleet.clients.usage.rows import Row
from tallyboard.kernel import limits

_ANSWERS_REMEMBERED = 4096
_ID_CHARS = 120
# Of one file in one reading, so that a long history cannot hold up a hook. The rest waits for the next.
_READ_BYTES = 64 * limits.MIB


class Record:
    def __init__(self, conversation: str, since_ms: int, path: Path | None = None) -> None:
        self.conversation, self.since_ms, self.path = conversation, since_ms, path
        # By the id of the helper, which is empty for the conversation itself.
        self.parts: dict[str, Models] = {}
        self.is_found = False
        # Whether it has answers from before `since_ms`.
        self.has_history = False
        self._answers: dict[str, list[int]] = {}
        # Where the reading stands, as JSON.
        self._places: dict[str, Any] = {}

    @classmethod
    def locate(cls, conversation: str, environment: Mapping[str, str]) -> Path | None:
        raise NotImplementedError

    def read(self) -> None:
        """Takes in what is new. What cannot be read now is left for the next time."""
        raise NotImplementedError

    def note(self, helper: str, answer: str, model: str, used: Counts) -> None:
        """An answer may be written many times, and the first may have only part of its output."""
        answer = answer[-_ID_CHARS:]
        before = Counts(*self._answers.pop(answer, [0] * 4)[:4])
        more = used.beyond(before)
        self._answers[answer] = list(before.plus(more).tokens)
        if len(self._answers) > _ANSWERS_REMEMBERED:
            del self._answers[next(iter(self._answers))]
        if any(more.tokens):
            counts.add(self.parts.setdefault(helper, {}), model, more)

    def is_new(self, at_ms: int) -> bool:
        self.has_history |= at_ms < self.since_ms
        return at_ms >= self.since_ms

    def saved(self) -> Row:
        return {"parts": self.parts, "answers": self._answers, "places": self._places}

    def restore(self, saved: Row) -> None:
        self._answers, self._places = saved.get("answers", {}), saved.get("places", {})
        self.parts = {
            helper: {model: Counts(*used) for model, used in models.items()}
            for helper, models in saved.get("parts", {}).items()
        }


class JsonLines(Record):
    """A file for the conversation, and one for each helper."""

    # A line with none of these is not parsed.
    MARKS: ClassVar[tuple[bytes, ...]]

    def helpers(self, path: Path) -> Iterable[tuple[str, Path]]:
        raise NotImplementedError

    def take(self, row: Row, helper: str, place: Row) -> None:
        """`place` is kept from one row of a file to the next."""
        raise NotImplementedError

    def read(self) -> None:
        if self.path is None:
            return
        with suppress(OSError, ValueError):
            # First, so that an answer which a helper's file repeats is the conversation's own.
            self._read("", self.path)
            for helper, path in self.helpers(self.path):
                with suppress(OSError):
                    self._read(helper, path)

    def _read(self, helper: str, path: Path) -> None:
        # Opening a pipe would wait.
        if not path.is_file():
            return
        self.is_found = True
        place, size = self._places.setdefault(f"file {helper}", {"offset": 0}), path.stat().st_size
        if size < place["offset"]:
            # It has been written anew.
            place.clear()
            place["offset"] = 0
        if size == place["offset"]:
            return
        lines, end = rows.Lines(), min(size, place["offset"] + _READ_BYTES)
        with path.open("rb") as file:
            file.seek(place["offset"])
            while file.tell() < end and (data := file.read(rows.CHUNK_BYTES)):
                for line in lines.feed(data):
                    if line and any(mark in line for mark in self.MARKS):
                        for row in rows.parse(line):
                            self.take(row, helper, place)
                # A line that has not ended is read again, unless it is too long already.
                unread = lines.pending_bytes if lines.pending_bytes <= limits.CLIENT_LINE_BYTES else 0
                place["offset"] = file.tell() - unread


def folder(environment: Mapping[str, str], variable: str, *in_home: str) -> Path:
    return Path(
        environment.get(variable) or Path(environment.get("HOME") or os.path.expanduser("~"), *in_home)
    )


def first_row(path: Path) -> Row:
    with suppress(OSError), path.open("rb") as file:
        return next(iter(rows.parse(file.readline(limits.CLIENT_LINE_BYTES))), {})
    return {}
