"""When and where this user last backed up a board."""

import os
from typing import NamedTuple

from tallyboard.board import remembered
from tallyboard.kernel import Refusal, chain

_KIND = "last-backups"


class Backup(NamedTuple):
    board: str
    at: int
    cursor: str
    folder: str

    @property
    def events(self) -> int:
        return chain.cursor_seq(self.cursor)


def record(location: str, backup: Backup) -> None:
    with remembered.changing(_KIND, location) as last:
        # A folder's name need not be UTF-8.
        last.update(backup._asdict(), folder=os.fsencode(backup.folder).decode("latin-1"))


def last(location: str, board: str) -> Backup | None:
    found = remembered.read(_KIND, location)
    try:
        folder = os.fsdecode(found["folder"].encode("latin-1"))
        backup = Backup(found["board"], int(found["at"]), str(found["cursor"]), folder)
        return backup if backup.board == board and backup.events else None
    except (LookupError, TypeError, ValueError, AttributeError, Refusal):
        return None
