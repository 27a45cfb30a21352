"""Checkpoints, as c2sp.org/tlog-checkpoint has them: making one, and holding a journal to some."""

import base64
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple
from urllib.parse import quote

from tallyboard.kernel.audit.check import fault
from tallyboard.kernel.audit.merkle import Tree
from tallyboard.kernel.chain import Record
from tallyboard.kernel.refusal import Refusal

_TEXT = re.compile(r"([^\n]+)\n([1-9][0-9]{0,18})\n([A-Za-z0-9+/]{43}=)\n(?:[^\n]+\n)*")


class Checkpoint(NamedTuple):
    origin: str
    size: int
    root: bytes

    @classmethod
    def parse(cls, text: str) -> "Checkpoint":
        match = _TEXT.fullmatch(text)
        if match is None:
            raise ValueError("not a checkpoint")
        return cls(match[1], int(match[2]), base64.b64decode(match[3]))

    def __str__(self) -> str:
        return f"{self.origin}\n{self.size}\n{base64.b64encode(self.root).decode()}\n"


def origin(board_id: object) -> str:
    # An export that somebody else wrote can have any id.
    return f"tallyboard/{quote(str(board_id), safe='')}"


class Checkpoints:
    """An anchor that computes the journal's checkpoint, and holds it to the `earlier` ones."""

    def __init__(self, earlier: Iterable[Checkpoint] = ()) -> None:
        self._tree = Tree()
        self._origin = ""
        self._due: dict[int, list[Checkpoint]] = defaultdict(list)
        self._passed = 0
        for checkpoint in earlier:
            self._due[checkpoint.size].append(checkpoint)

    def latest(self) -> Checkpoint:
        return Checkpoint(self._origin, self._tree.size, self._tree.root())

    def feed(self, record: Record, fields: Mapping[str, Any]) -> None:
        if record.seq == 1:
            self._origin = origin(fields["data"].get("id"))
            for other in {one.origin for due in self._due.values() for one in due} - {self._origin}:
                raise Refusal(
                    "damaged",
                    f"The checkpoint is of {other}, and this journal is {self._origin}. "
                    "Check --board and --checkpoint; if both are right, the board was replaced.",
                )
        self._tree.add(record.hash)
        for checkpoint in self._due.pop(record.seq, ()):
            if checkpoint.root != self._tree.root():
                raise fault(
                    record.seq,
                    f"events {self._passed + 1} to {record.seq} are not those that the checkpoint signed: "
                    "the history was rewritten",
                )
            self._passed = record.seq

    def finish(self, seq: int) -> None:
        if self._due:
            raise fault(
                seq + 1,
                f"it is missing: the journal was cut short of a checkpoint of {max(self._due)} events",
            )
