"""Changes to files, gathered first so that they can be shown, then each made atomically."""

import codecs
import difflib
import os
import re
import stat
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from tallyboard.board.user_state import files
from tallyboard.fleet.clients.install.config_entry import Unusable

CONFIG_BYTES = 64 * 2**20
# Few, because the neighbours of our entries are other servers' credentials.
_CONTEXT_LINES = 1


class Step(Protocol):
    @property
    def path(self) -> Path: ...

    @property
    def verb(self) -> str: ...

    def diff(self) -> str: ...

    def make(self) -> None: ...


@dataclass
class Change:
    path: Path
    # None where there is no file.
    before: str | None
    after: str | None
    # For a new file, before the umask. An old one keeps its own, but a script is made executable.
    mode: int = 0o666

    @property
    def verb(self) -> str:
        return "create" if self.before is None else "delete" if self.after is None else "change"

    @property
    def is_needed(self) -> bool:
        is_script = self.after is not None and bool(self.mode & stat.S_IXUSR)
        return self.before != self.after or (is_script and not os.access(self.path, os.X_OK))

    def diff(self) -> str:
        old, new = (self.before or "").splitlines(), (self.after or "").splitlines()
        # difflib takes half a minute over the megabytes that Claude Code's file grows to.
        head = max(0, _alike(old, new) - _CONTEXT_LINES)
        tail = max(0, _alike(old[head:][::-1], new[head:][::-1]) - 2 * _CONTEXT_LINES)
        lines = difflib.unified_diff(
            old[head : len(old) - tail],
            new[head : len(new) - tail],
            os.devnull if self.before is None else str(self.path),
            os.devnull if self.after is None else str(self.path),
            n=_CONTEXT_LINES,
            lineterm="",
        )
        return "\n".join(
            re.sub(r"(?<=[-+])\d+", lambda start: str(int(start[0]) + head), line) if line[0] == "@" else line
            for line in lines
        )

    def make(self) -> None:
        # Through a link, which a dotfile manager may own.
        target = Path(os.path.realpath(self.path))
        if self.after is None:
            self._check_unchanged()
            target.unlink()
            return
        target.parent.mkdir(parents=True, exist_ok=True)
        mode = self.mode if self.before is None else 0o600
        with files.atomic_write(target, mode=mode, check=lambda _: self._check_unchanged()) as file:
            file.write(self.after.encode(errors="surrogateescape"))
            if self.before is not None:
                old = target.stat()
                with suppress(PermissionError):
                    os.fchown(file.fileno(), old.st_uid, old.st_gid)
                os.fchmod(file.fileno(), old.st_mode & 0o7777 | self.mode & stat.S_IXUSR)

    def _check_unchanged(self) -> None:
        # A running client rewrites its own settings.
        if read(self.path) != self.before:
            raise Unusable("another program changed it meanwhile")


class FileEdits:
    def __init__(self) -> None:
        self._files: dict[str, Change] = {}

    def read(self, path: Path) -> str | None:
        return self._change(path).after

    def write(self, path: Path, text: str | None, mode: int = 0o666) -> None:
        change = self._change(path)
        if text != change.before and change.before is not None and not os.access(path, os.W_OK):
            raise Unusable("it is read-only")
        change.after, change.mode = text, mode

    def discard(self, path: Path) -> None:
        self._files.pop(os.path.realpath(path), None)

    def changes(self) -> list[Change]:
        return [change for change in self._files.values() if change.is_needed]

    def new_folders(self) -> Iterator[Path]:
        for change in self.changes():
            if change.before is None:
                yield from (folder for folder in change.path.parents if not os.path.lexists(folder))

    def _change(self, path: Path) -> Change:
        # Two clients' folders of skills may be one, by a link.
        real = os.path.realpath(path)
        if real not in self._files:
            text = read(path)
            self._files[real] = Change(path, text, text)
        return self._files[real]


def read(path: Path) -> str | None:
    """Bytes that are not UTF-8 come back as they were when the text is written."""
    try:
        size = path.stat().st_size
        if not path.is_file():
            raise Unusable("it is not a file")
        if size > CONFIG_BYTES:
            raise Unusable(f"it is larger than {CONFIG_BYTES >> 20} MiB")
        if (data := path.read_bytes()).startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            raise Unusable("it is saved as UTF-16, and must be UTF-8")
        return data.decode(errors="surrogateescape")
    except FileNotFoundError:
        return None
    except OSError as error:
        raise Unusable(f"it cannot be read ({error.strerror})") from None


def peek(path: Path) -> str:
    """Empty if there is nothing to read."""
    with suppress(Unusable):
        return read(path) or ""
    return ""


def _alike(old: list[str], new: list[str]) -> int:
    pairs = enumerate(zip(old, new, strict=False))
    return next((number for number, (one, other) in pairs if one != other), min(len(old), len(new)))
