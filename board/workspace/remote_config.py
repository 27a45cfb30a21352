"""A repository whose board is elsewhere. The repository names the board, and each user says where it is.

Its address and token never come from the repository, whose files any agent can change.
"""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import orjson

from tallyboard.board.user_state import files, folders
from tallyboard.kernel import Refusal
from tallyboard.kernel.refusal import quote

MARKER = ".tallyboard.json"

_SETTINGS = "boards.json"


class Saved(NamedTuple):
    board: str
    location: str
    token: str | None
    # The certificate of the server's issuer, where the system does not trust it.
    ca_file: str | None = None


class Marker(NamedTuple):
    path: Path
    board: str
    name: str


class NoSetting(Refusal):
    """The repository names a board, and this user has not said where it is."""


def marker_text(board: str, name: str) -> str:
    return orjson.dumps({"board": board, "name": name}, option=orjson.OPT_INDENT_2).decode() + "\n"


def marker(roots: list[Path]) -> Marker | None:
    """The first in these folders."""
    path = next((root / MARKER for root in roots if os.path.lexists(root / MARKER)), None)
    if path is None:
        return None
    try:
        fields = orjson.loads(path.read_bytes().decode("utf-8-sig"))
        return Marker(path, str(fields["board"]), str(fields.get("name", "")))
    except (OSError, ValueError, LookupError, TypeError):
        raise Refusal(
            "invalid", f"{path} should name the team's board, and cannot be read. Restore it from git."
        ) from None


def saved_for(roots: list[Path]) -> Saved | None:
    """The board that the first marker in these folders names. Refuses if this user has no setting for it."""
    found = marker(roots)
    if found is None:
        return None
    saved = next((one for one in _saved() if one.board == found.board), None)
    if saved is None:
        raise NoSetting(
            "unavailable",
            f"This project uses the team's board {quote(found.name)}, as {MARKER} says, and you have no "
            "setting for it. Ask the team for its URL and a token, then run "
            "`TALLYBOARD_TOKEN=... tallyboard install --board URL`.",
        )
    return saved


def saved_at(location: str) -> Saved | None:
    return next((one for one in _saved() if one.location == location), None)


def settings_path() -> Path:
    return folders.config(make=False) / _SETTINGS


def save(saved: Saved) -> Path:
    """Gives the file, which only its owner can read."""
    others = (one for one in _saved() if one.board != saved.board and one.location != saved.location)
    return _write([*others, saved])


def forget(board: str) -> None:
    if others := [one for one in _saved() if one.board != board]:
        _write(others)
    else:
        settings_path().unlink(missing_ok=True)


def _write(every: list[Saved]) -> Path:
    path = folders.config() / _SETTINGS
    boards = {
        one.board: {"location": one.location, "token": one.token, "ca_file": one.ca_file} for one in every
    }
    with files.atomic_write(path) as file:
        file.write(orjson.dumps(boards, option=orjson.OPT_INDENT_2))
    return path


def _saved() -> list[Saved]:
    text = b"{}"
    with suppress(OSError, RuntimeError):
        text = settings_path().read_bytes()
    try:
        boards: dict[str, Any] = orjson.loads(text)
        return [
            Saved(board, str(one["location"]), one.get("token"), one.get("ca_file"))
            for board, one in boards.items()
        ]
    except (ValueError, LookupError, TypeError, AttributeError):
        raise Refusal(
            "invalid",
            f"{settings_path()} is garbled. "
            "Fix it, or delete it and run `tallyboard install --board URL` again.",
        ) from None
