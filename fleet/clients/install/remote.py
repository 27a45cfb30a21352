"""Joining a board behind a server: the user's setting for it, and the repository's marker."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from tallyboard.board.protocol.session import Session
from tallyboard.board.remote.http import CA_VARIABLE
from tallyboard.board.remote.server_list import survey
from tallyboard.board.workspace import remote_config
from tallyboard.board.workspace.hosts import is_loopback
from tallyboard.board.workspace.locate import Place, marker_folders, own_folder
from tallyboard.kernel import Refusal
from tallyboard.kernel.refusal import quote
from tallyboard.policies.access import BadToken


class Found(NamedTuple):
    saved: remote_config.Saved
    name: str
    # Whether the repository already names it.
    is_marked: bool
    notes: list[str]


async def find(location: str, session: Session, place: Place) -> Found:
    """Asks each server which board it has, so that nothing is saved that does not work."""
    heads, refusals = await survey(location, session, place)
    denied = [refusal for refusal in refusals.values() if isinstance(refusal, BadToken)]
    if denied and session.token is None:
        raise Refusal(
            "forbidden",
            "That server needs a token. Ask the team for one, then run "
            "`TALLYBOARD_TOKEN=... tallyboard install --board URL`.",
        )
    if not heads:
        raise next(iter(denied or refusals.values()))
    head, marker = next(iter(heads.values())), remote_config.marker(marker_folders(place))
    if marker is not None and marker.board != head["board"]:
        raise Refusal(
            "conflict",
            f"That server has the board {quote(head['name'])}, which is not the {quote(marker.name)} that "
            f"{marker.path} names. Check the URL. To move the project there, delete that file first.",
        )
    before, ca_file = remote_config.saved_at(location), os.environ.get(CA_VARIABLE)
    # A client that is started from a desktop does not get the shell's variables.
    ca_file = os.path.abspath(ca_file) if ca_file else before.ca_file if before else None
    saved = remote_config.Saved(head["board"], location, session.token, ca_file)
    notes = [f"{url} did not answer. It will be used only if it has this board." for url in refusals]
    return Found(saved, head["name"], marker is not None, notes + _notes(location, place, marker is None))


def _notes(location: str, place: Place, is_new: bool) -> list[str]:
    notes = []
    if any(
        url.scheme == "http" and not is_loopback(url.hostname) for url in map(urlsplit, location.split(","))
    ):
        notes.append("The URL is not https, so only a private network keeps your token from others.")
    if is_new and (old := own_folder(place)).is_dir():
        notes.append(f"The board in {old} stays as it is, but is now used only with --board.")
    return notes


@dataclass
class Remembered:
    """A change to the user's settings. Its diff leaves the token out."""

    saved: remote_config.Saved
    is_wanted: bool = True
    verb: str = field(
        default_factory=lambda: "change" if remote_config.settings_path().exists() else "create"
    )

    @property
    def path(self) -> Path:
        return remote_config.settings_path()

    def diff(self) -> str:
        what = f"{self.saved.board}: {self.saved.location}" + (", with its token" if self.saved.token else "")
        return f"--- {self.path}\n+++ {self.path}\n{'+' if self.is_wanted else '-'}{what}"

    def make(self) -> None:
        if self.is_wanted:
            remote_config.save(self.saved)
        else:
            remote_config.forget(self.saved.board)
