"""Which backups there are: the automatic ones in the state folder, and the last that was asked for."""

import os
import re
import secrets
import shutil
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from tallyboard.board.user_state import folders, state_files
from tallyboard.kernel import Refusal, chain, disk, limits

MOST_BACKUPS = 400
MOST_BYTES = 4096 * limits.MIB
# A larger board is not backed up, since it would push out those of all others.
BOARD_BYTES = MOST_BYTES // 2

# Besides the newest, the oldest within each of these spans before it is kept.
_SPANS_MS = (3_600_000, 86_400_000, 7 * 86_400_000)
_FOLDER = "automatic-backups"
_MANUAL = "last-backups"
_ABOUT = "about"
_REMOVED = ".removed-"


class Backup(NamedTuple):
    board: str
    at: int
    cursor: str
    folder: str

    @property
    def events(self) -> int:
        return chain.cursor_seq(self.cursor)


class Series(NamedTuple):
    """The backups of one board at one location."""

    folder: Path

    @classmethod
    def of(cls, location: str, board: str) -> "Series":
        return cls(root() / f"{state_files.key(board)[:16]}-{state_files.key(location)[:8]}")

    def about(self) -> dict[str, object]:
        return state_files.read(_ABOUT, "", self.folder)

    def update(self, **fields: object) -> None:
        with state_files.changing(_ABOUT, "", self.folder) as record:
            record.update(fields)

    def backups(self) -> list[Backup]:
        """Oldest first."""
        found, board = [], str(self.about().get("board"))
        for path in self.folder.glob("[0-9]*"):
            if match := re.fullmatch(r"([0-9]+)-([1-9][0-9]{0,15}\.[0-9a-f]{12})", path.name):
                found.append(Backup(board, int(match[1]), match[2], str(path)))
        return sorted(found)

    def add(self, copy: Path, cursor: str, now_ms: int) -> None:
        # A clock that was set back must not make the newest look old.
        at = max([now_ms, *(backup.at + 1 for backup in self.backups())])
        copy.rename(self.folder / f"{at}-{cursor}")

    def unfinished(self) -> list[Path]:
        return list(self.folder.glob(".*"))


def root() -> Path:
    return folders.state() / _FOLDER


def holds(location: str) -> bool:
    return Path(location).is_relative_to(os.path.realpath(root()))


def every_series(board: str | None = None) -> list[Series]:
    """Of one board, those from every location that it has had."""
    return [Series(path) for path in root().glob(f"{state_files.key(board)[:16] if board else '*'}-*")]


def newest(location: str, board: str) -> Backup | None:
    """From this location, or else from where the board was before."""
    own = Series.of(location, board).backups()
    return max(own or (one for series in every_series(board) for one in series.backups()), default=None)


def record_manual(location: str, backup: Backup) -> None:
    with state_files.changing(_MANUAL, location) as last:
        last.update(backup._asdict(), folder=state_files.stored(backup.folder))


def last_manual(location: str, board: str) -> Backup | None:
    found = state_files.read(_MANUAL, location)
    try:
        folder = state_files.as_path(found["folder"])
        backup = Backup(found["board"], int(found["at"]), str(found["cursor"]), folder)
        return backup if backup.board == board and backup.events else None
    except (LookupError, TypeError, ValueError, Refusal):
        return None


def size(folder: str | Path) -> int:
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(FileNotFoundError):
                total += os.lstat(os.path.join(parent, name)).st_size
    return total


def remove(folder: Path) -> None:
    """It loses its name first, so that half a backup is never offered and a writer can add nothing."""
    with suppress(FileNotFoundError):
        shutil.rmtree(folder.rename(folder.with_name(f"{_REMOVED}{secrets.token_hex(8)}")))
        # It may hold erased text, which a power cut must not bring back.
        disk.sync_path(folder.parent)


def prune() -> None:
    """Keep to the bounds. The oldest go first, and a board's newest only after every spare one."""
    spare, last = [], []
    for series in every_series():
        found = series.backups()
        if not found:
            continue
        kept = {next(one for one in found if found[-1].at - one.at <= span) for span in _SPANS_MS}
        last.append(found.pop())
        for backup in found:
            if backup in kept:
                spare.append(backup)
            else:
                remove(Path(backup.folder))
    in_order = [one.folder for kind in (spare, last) for one in sorted(kind, key=lambda one: one.at)]
    sizes = [size(folder) for folder in in_order]
    while len(sizes) > MOST_BACKUPS or sum(sizes) > MOST_BYTES:
        remove(Path(in_order.pop(0)))
        sizes.pop(0)


def stamp(at_ms: int) -> str:
    return time.strftime("%Y%m%dT%H%M%SZ", time.gmtime(at_ms // 1000))
