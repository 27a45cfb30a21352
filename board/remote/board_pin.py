"""Which board a location's servers must have, so that no later command fails over to another."""

from contextlib import suppress

from tallyboard.board.user_state import state_files
from tallyboard.board.workspace import remote_config

_KIND = "server-lists"


def board(location: str) -> str | None:
    """The one that `install` saved, or else the first that this list of servers ever answered with."""
    if saved := remote_config.saved_at(location):
        return saved.board
    with suppress(OSError):
        if "," in location and (found := state_files.read(_KIND, location).get("board")):
            return str(found)
    return None


def remember(location: str, board: str) -> None:
    # With no state folder, each process still keeps to one board.
    with suppress(OSError), state_files.changing(_KIND, location) as record:
        record["board"] = board
