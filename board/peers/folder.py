"""A synced folder. Each board writes only in its own sub-folder, and judges a file by its content alone."""

import errno
import hashlib
import os
import stat
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path

from tallyboard.board.peers import envelopes
from tallyboard.board.user_state import files
from tallyboard.kernel import Refusal, limits


class Subfolder:
    """What one board has written for another."""

    def __init__(self, shared: str, sender: str, receiver: str) -> None:
        self._heading = envelopes.heading(sender, receiver)
        self._shared = Path(shared)
        self.path = self._shared / f"mail-{hashlib.sha256(self._heading).hexdigest()[:16]}"

    def read(self) -> dict[str, bytes]:
        """The files that begin as its envelopes do, or were cut short before they could."""
        # A drive that is not mounted must not pass for an empty one.
        if not self._shared.is_dir():
            raise OSError(errno.ENOENT, "there is no such folder", str(self._shared))
        if self.path.is_symlink():
            raise OSError(errno.ELOOP, "it is a link", str(self.path))
        found, room = {}, limits.PEER_FOLDER_BYTES
        for name in self._names():
            if (content := self._content(name)) is not None:
                found[name] = content
                if (room := room - len(content)) < 0:
                    raise self._overfull(f"{limits.PEER_FOLDER_BYTES // limits.MIB} MiB")
        return found

    def replace(self, found: Mapping[str, bytes], wanted: Mapping[str, bytes]) -> None:
        """`found` is from `read`. Conflicted copies go too, or erased text would stay."""
        for name in found.keys() - wanted.keys():
            (self.path / name).unlink(missing_ok=True)
        missing = [name for name, content in wanted.items() if found.get(name) != content]
        for name in missing:
            self.path.mkdir(exist_ok=True)
            with files.atomic_write(self.path / name, mode=0o666) as file:
                file.write(wanted[name])

    def _names(self) -> Iterator[str]:
        with suppress(FileNotFoundError), os.scandir(self.path) as entries:
            names = [entry.name for entry in islice(entries, limits.PEER_FOLDER_FILES + 1)]
            if len(names) > limits.PEER_FOLDER_FILES:
                raise self._overfull(f"{limits.PEER_FOLDER_FILES} files")
            yield from names

    def _content(self, name: str) -> bytes | None:
        path = self.path / name
        # The sync tool may be moving it. Anyone who shares the folder can leave a link or a pipe there.
        with suppress(FileNotFoundError):
            if stat.S_ISREG(path.lstat().st_mode):
                with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
                    start = file.read(len(self._heading)) or b""
                    # The tool's own marks are often empty.
                    if start and self._heading.startswith(start):
                        return start + file.read(limits.ENVELOPE_BYTES)
        return None

    def _overfull(self, most: str) -> Refusal:
        return Refusal(
            "too_large", f"{self.path} holds over {most}. Empty it: what is owed is written again."
        )
