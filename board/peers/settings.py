"""What this machine knows of a board's peers outside the journal.

The private key and the routes are with the user's settings, so that nobody who can write to the board can
choose a folder or URL for this machine. How the last sync went is with the user's state.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from tallyboard.board.user_state import folders, state_files

KIND = "peers"


class Route(NamedTuple):
    key: str
    # A folder's whole path, or a URL.
    via: str

    @property
    def is_url(self) -> bool:
        return not os.path.isabs(self.via)


def folder() -> Path:
    return folders.config(make=False) / KIND


def key_path(board: str) -> Path:
    return folder() / f"{state_files.key(board)}.pem"


def routes(board: str, location: str) -> dict[str, Route]:
    """A copy, such as a backup, has none, or it would take the board's mail. A moved board keeps them."""
    saved = state_files.read(KIND, board, folders.config(make=False))
    home = state_files.as_path(saved.get("home", ""))
    if home != location and ("://" in home or os.path.isdir(home)):
        return {}
    return {
        name: Route(key, state_files.as_path(via)) for name, (key, via) in saved.get("routes", {}).items()
    }


def set_route(board: str, location: str, name: str, route: Route | None) -> None:
    with state_files.changing(KIND, board, folders.config()) as saved:
        saved["home"] = state_files.stored(location)
        saved.setdefault("routes", {}).pop(name, None)
        if route is not None:
            saved["routes"][name] = [route.key, state_files.stored(route.via)]


def marks(board: str, key: str) -> dict[str, Any]:
    """The last sync's `trouble`, and the last receipt's `signed_at`, `is_holding` and `spend`."""
    found: dict[str, Any] = state_files.read(KIND, board).get(key, {})
    return found


@contextmanager
def marking(board: str, key: str) -> Iterator[dict[str, Any]]:
    with state_files.changing(KIND, board) as saved:
        yield saved.setdefault(key, {})
