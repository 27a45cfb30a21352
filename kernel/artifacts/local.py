"""Artifacts as files in the board's folder."""

import os
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from tallyboard.kernel import disk, limits
from tallyboard.kernel.artifacts import ID
from tallyboard.kernel.refusal import Refusal
from tallyboard.kernel.stores import errors

_SYNC_CHUNKS = 4


class LocalArtifacts:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._has_folder = False

    def put(self, artifact: str, chunks: Iterable[bytes]) -> None:
        path = self._path(artifact)
        try:
            # Another process may have made it, and not yet have synced its name.
            if not (self._has_folder and self._folder.exists()):
                self._folder.mkdir(mode=0o770, exist_ok=True)
                disk.sync_path(self._folder.parent)
                self._has_folder = True
            with path.open("wb") as file:
                for number, chunk in enumerate(chunks, 1):
                    file.write(chunk)
                    # One sync of the whole file would hold up every commit on the same disk.
                    if number % _SYNC_CHUNKS == 0:
                        os.fsync(file.fileno())
                file.flush()
                disk.sync(file.fileno())
            disk.sync_path(self._folder)
        except BaseException as error:
            with suppress(OSError):
                path.unlink()
            if isinstance(error, OSError):
                raise errors.from_os(error, str(self._folder.parent)) from error
            raise

    def get(self, artifact: str, start: int = 0) -> Iterator[bytes]:
        path = self._path(artifact)
        try:
            with path.open("rb") as file:
                file.seek(start)
                while chunk := file.read(limits.MIB):
                    yield chunk
        except FileNotFoundError:
            raise
        except OSError as error:
            message = f"Cannot read {path}: {error.strerror}. Fix that, then try again."
            raise Refusal("unavailable", message) from error

    def delete(self, artifact: str) -> None:
        try:
            self._path(artifact).unlink()
            disk.sync_path(self._folder)
        except FileNotFoundError:
            pass
        except OSError as error:
            raise errors.from_os(error, str(self._folder.parent)) from error

    def older_than(self, age_s: float) -> Iterator[str]:
        cutoff = time.time() - age_s
        for path in self._folder.glob("*"):
            with suppress(FileNotFoundError):
                if ID.fullmatch(path.name) and path.stat().st_mtime < cutoff:
                    yield path.name

    def _path(self, artifact: str) -> Path:
        # The id may come from an export that somebody else wrote.
        if not ID.fullmatch(artifact):
            raise FileNotFoundError(artifact)
        return self._folder / artifact
