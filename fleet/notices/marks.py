"""What each target has been told of a board, and the endings that it is still owed.

They are files in the state folder, which all of this user's runners share.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from tallyboard.board.user_state import files, folders, state_files
from tallyboard.fleet.notices.message import Ending
from tallyboard.fleet.notices.targets import Target

_KIND = "notices"
# Far more than the query lists at once. To forget one is at worst to tell it again.
_MOST_TOLD = 10_000
_MOST_ENDINGS = 20


def of_need(board_id: str, need: dict[str, Any]) -> str:
    """With the board's id, since a board made afresh in the same place repeats its keys."""
    return state_files.key(f"{board_id} {need['kind']} {need['key']}")


class Marks:
    def __init__(self, location: str, target: Target) -> None:
        # Only its hash is ever written.
        self._name = f"{location} {target.value}"

    def read(self) -> tuple[set[str], list[Ending]]:
        record = state_files.read(_KIND, self._name)
        return set(record.get("told", ())), record.get("endings", [])

    def owe(self, ending: Ending) -> None:
        with state_files.changing(_KIND, self._name) as record:
            owed = record.get("endings", [])
            if ending["key"] not in (*record.get("told", ()), *(one["key"] for one in owed)):
                record["endings"] = [*owed, ending][-_MOST_ENDINGS:]

    def told(self, marks: Sequence[str]) -> None:
        with state_files.changing(_KIND, self._name) as record:
            record["told"] = [*record.get("told", ()), *marks][-_MOST_TOLD:]
            record["endings"] = [one for one in record.get("endings", ()) if one["key"] not in marks]

    @contextmanager
    def turn(self, timeout_s: float) -> Iterator[None]:
        """One delivery at a time, so that the second sees what the first has told."""
        path = folders.state() / _KIND / f"{state_files.key(self._name)}.turn"
        path.parent.mkdir(mode=0o700, exist_ok=True)
        with open(path, "ab", opener=files.owner_only) as lock:
            files.lock(lock, timeout_s=timeout_s)
            yield
