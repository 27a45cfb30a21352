"""Agent names for slots. No two live runners share one, and the next run gets the same ones again."""

import hashlib
import json
import secrets
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path
from typing import IO
from urllib.parse import quote

from tallyboard.board.user_state import files, folders

_REMEMBERED_TASKS = 16


def short_hash(text: str, chars: int) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:chars]


def _home() -> Path:
    (home := folders.state() / "work").mkdir(exist_ok=True)
    return home


def default_name(token_sha256: str | None) -> str:
    """It differs by machine, since no lock reaches across, and by token, since a grant owns its names."""
    with open(_home() / "machine", "a+", encoding="ascii") as file:
        files.lock(file)
        if not file.tell():
            file.write(secrets.token_hex(16))
        file.seek(0)
        return f"work-{short_hash(file.read() + (token_sha256 or ''), 5)}"


class SlotName:
    """A name, held by a lock on its file. The file lists the tasks that this name last handed back."""

    def __init__(self, agent: str, logs: Path, file: IO[str]) -> None:
        self.agent = agent
        self.logs = logs
        self.lock = file.fileno()
        self._file = file

    @property
    def handed_back(self) -> list[str]:
        self._file.seek(0)
        try:
            return [str(name) for name in json.load(self._file)]
        except (ValueError, TypeError):
            return []

    @handed_back.setter
    def handed_back(self, ids: list[str]) -> None:
        self._file.truncate(0)
        self._file.write(json.dumps(ids[-_REMEMBERED_TASKS:]))
        self._file.flush()


def folder_of(board: str) -> Path:
    return _home() / short_hash(board, 12)


def stem_of(agent: str) -> str:
    return quote(agent, safe="")


@contextmanager
def taken(board: str, name: str, slots: int) -> Iterator[list[SlotName]]:
    """The lowest numbers that are free."""
    (folder := folder_of(board)).mkdir(exist_ok=True)
    names: list[SlotName] = []
    with ExitStack() as held:
        for agent in (f"{name}-{number}" for number in count(1)):
            stem = stem_of(agent)
            file = held.enter_context(open(folder / f"{stem}.lock", "a+", encoding="ascii"))
            try:
                files.lock(file, timeout_s=0)
            except BlockingIOError:
                file.close()
                continue
            names.append(SlotName(agent, folder / stem, file))
            if len(names) == slots:
                break
        yield names
