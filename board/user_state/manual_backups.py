"""When and where this user last backed up a board."""

from typing import NamedTuple

from tallyboard.board.user_state import state_files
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
    with state_files.changing(_KIND, location) as last:
        last.update(backup._asdict(), folder=state_files.stored(backup.folder))


def last(location: str, board: str) -> Backup | None:
    found = state_files.read(_KIND, location)
    try:
        folder = state_files.as_path(found["folder"])
        backup = Backup(found["board"], int(found["at"]), str(found["cursor"]), folder)
        return backup if backup.board == board and backup.events else None
    except (LookupError, TypeError, ValueError, Refusal):
        return None
