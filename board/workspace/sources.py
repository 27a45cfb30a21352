"""Which files the board may read for an agent, and opening one so that it cannot be swapped for another."""

import os
import stat
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from tallyboard.board.workspace import private_files
from tallyboard.board.workspace.locate import Place
from tallyboard.kernel import Refusal
from tallyboard.kernel.limits import FILE_BYTES, MIB
from tallyboard.kernel.refusal import quote
from tallyboard.kernel.stores import is_postgres

_PATH_CHARS = 4096

# O_PATH passes through folders that may be entered but not listed.
_AS_FOLDER = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY | os.O_NOFOLLOW
# O_NONBLOCK, in case a pipe takes the file's place at the last moment.
_AS_FILE = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY


class Source:
    """An open file. `path` is relative to its worktree or allowed folder. An upload has no `real` path.

    `project` is the top of the project that it is in, if it is.
    """

    def __init__(self, path: str, real: Path | None, descriptor: int, project: Path | None = None) -> None:
        self.real = real
        self.project = project
        self.modified_ns = os.fstat(descriptor).st_mtime_ns
        self.path = path
        self._descriptor = descriptor

    def chunks(self) -> Iterator[bytes]:
        size = 0
        try:
            # By position, since an upload may be read again.
            while chunk := os.pread(self._descriptor, MIB, size):
                size += len(chunk)
                check_size(self.path, size)
                yield chunk
        except OSError as error:
            raise _unreadable(self.path, error) from None


@contextmanager
def open_source(path: str, place: Place, allowed: Sequence[str], board: str) -> Iterator[Source]:
    if not path or len(path) > _PATH_CHARS:
        raise Refusal("invalid", f"Give a file's path, of 1 to {_PATH_CHARS} characters.")
    if place.upload is not None:
        yield Source(place.upload.name, None, place.upload.descriptor)
        return
    if place.is_remote:
        raise Refusal(
            "forbidden",
            "This server reads no file for a remote caller. Send the text as body, "
            "or connect through `tallyboard mcp --board URL`, which uploads files.",
        )
    try:
        real = Path(os.path.realpath(place.folder / path))
    except (ValueError, OSError, RecursionError):
        raise Refusal("invalid", f"{quote(path)} is not a usable path. Check its spelling.") from None
    worktrees = place.checkout.worktrees() if place.checkout else [place.folder.resolve()]
    worktree = _nearest(real, worktrees)
    root = worktree or _nearest(real, allowed_folders(allowed))
    if root is None:
        raise Refusal(
            "forbidden",
            f"{quote(path)} leads outside the folders that the board may read. Copy it into the project, or "
            "ask the operator to allow its folder: `tallyboard config files.allowed '[\"/folder\"]'`.",
        )
    is_folder = board and not is_postgres(board)
    closed = private_files.closed_folders(
        Path(os.path.realpath(place.folder / board)) if is_folder else None,
        worktree if place.checkout else None,
    )
    if private_files.has_private_name(Path(path)) or private_files.is_private(real, closed):
        raise _private(path)

    def check(status: os.stat_result) -> None:
        _check_file(path, status)
        if private_files.has_hidden_link(status, root, closed):
            raise Refusal(
                "forbidden",
                f"{quote(path)} is a hard link to a file that is private or lies outside its folder. "
                "Put what is safe to share in a file of its own.",
            )

    with ExitStack() as opened:
        try:
            # The worktrees of a bare repository are often kept inside it.
            descriptor = _open(path, real, worktree if place.checkout else None, opened, check)
        except OSError as error:
            raise _unreadable(path, error) from None
        shown = os.fsencode(real.relative_to(root).as_posix()).decode(errors="replace")
        yield Source(shown, real, descriptor, worktree and (worktree if place.checkout else place.root))


def _nearest(real: Path, roots: Sequence[Path]) -> Path | None:
    return max(filter(real.is_relative_to, roots), key=lambda root: len(root.parts), default=None)


def allowed_folders(allowed: Sequence[str]) -> list[Path]:
    folders = []
    for folder in allowed:
        with suppress(ValueError, OSError):
            # A relative one would name another folder for each caller.
            if os.path.isabs(expanded := os.path.expanduser(folder)):
                folders.append(Path(os.path.realpath(expanded)))
    return folders


def _open(
    path: str, real: Path, worktree: Path | None, opened: ExitStack, check: Callable[[os.stat_result], None]
) -> int:
    """Walks down from / and follows no link, so that what is opened is what was judged."""
    folder = None
    for parent in reversed(real.parents):
        folder = os.open(parent.name or "/", _AS_FOLDER, dir_fd=folder)
        opened.callback(os.close, folder)
        if not (worktree and worktree.is_relative_to(parent)) and _is_git_dir(folder):
            raise _private(path)
    # Before opening, which has effects on a device or a pipe. Closing a link to the database drops its locks.
    check(judged := os.stat(real.name or "/", dir_fd=folder, follow_symlinks=False))
    descriptor = os.open(real.name, _AS_FILE, dir_fd=folder)
    opened.callback(os.close, descriptor)
    if not os.path.samestat(status := os.fstat(descriptor), judged):
        check(status)
    return descriptor


def _is_git_dir(folder: int) -> bool:
    return all(os.access(name, os.F_OK, dir_fd=folder) for name in ("HEAD", "objects", "refs"))


def _check_file(path: str, status: os.stat_result) -> None:
    if stat.S_ISDIR(status.st_mode):
        raise Refusal("invalid", f"{quote(path)} is a folder. Name one file in it.")
    if not stat.S_ISREG(status.st_mode):
        raise Refusal("invalid", f"{quote(path)} is not a regular file. Save its content to one first.")
    check_size(path, status.st_size)


def check_size(path: str, size: int) -> None:
    if size > FILE_BYTES:
        raise Refusal(
            "too_large",
            f"{quote(path)} is over the limit of {FILE_BYTES // MIB} MiB for a file. "
            "Split it, or keep the part that matters.",
        )


def _private(path: str) -> Refusal:
    return Refusal(
        "forbidden",
        f"{quote(path)} leads to git's files, a board's files or a file for secrets, such as .env. "
        "Those are never read. "
        "Put what is safe to share in another file.",
    )


def _unreadable(path: str, error: OSError) -> Refusal:
    if isinstance(error, FileNotFoundError | NotADirectoryError):
        return Refusal(
            "not_found", f"There is no file {quote(path)}. Check the spelling, or give its absolute path."
        )
    return Refusal(
        "forbidden" if isinstance(error, PermissionError) else "invalid",
        f"{quote(path)} cannot be read: {error.strerror}. Check its path and its permissions.",
    )
