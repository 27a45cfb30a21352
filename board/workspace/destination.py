"""The file that `--out` names: what may be written over, and writing it whole or not at all."""

import hashlib
import mmap
import os
import re
import stat
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from tallyboard.board.user_state import files, folders, state_files
from tallyboard.kernel import Refusal, limits

# Given the old file and the new one: whether the old is this command's output, which the new supersedes.
Supersedes = Callable[[Path, Path], bool]

_DATABASE = "board.db"
_BOARD_FILE = re.compile(r"board\.db(-\w+)?|write\.(lock|gate)|\.gitignore|artifacts", re.IGNORECASE)
_PRIVATE_KEY = re.compile(rb"^-----BEGIN [A-Z0-9 ]*PRIVATE KEY", re.MULTILINE)
_START_BYTES = 64 * limits.KIB
_REMEMBERED_FILES = 1000


def checked(out: str | Path, board: str) -> Path:
    """Where `out` leads. Refuses the files of any board or backup, and keys, whatever --force says."""
    path = Path(os.path.realpath(out))
    # Before the file is opened: closing a descriptor of the open database would drop SQLite's locks.
    if _is_in_a_board(path) or _is_linked_into(path, Path(board)):
        raise _never(out, "one of a board's own files")
    with suppress(OSError):
        # Not the folders below it: on macOS it is the state folder too, with the runner's worktrees.
        if _is_same(path.parent, folders.config(make=False)):
            raise _never(out, "in the folder of your signing key and tokens")
    if path.is_file():
        begins = start(path)
        if begins.startswith(b"SQLite format 3\0") and _has_journal(path):
            raise _never(out, "a board's database")
        if _PRIVATE_KEY.search(begins):
            raise _never(out, "a private key")
    return path


def require_force(path: Path, force: bool, what: str) -> None:
    """For a file with content that is not `what` the command wrote before."""
    with suppress(OSError):
        state = folders.state()
        if _is_under(path, state) and not _is_under(path, state / "worktrees"):
            raise _never(path, "one of Tallyboard's own records")
    if not force:
        raise Refusal(
            "conflict",
            f"{path} exists, and is not {what}. It was left as it is. Choose another --out, or add --force.",
        )


@contextmanager
def replacing(
    out: str, board: str, what: str, supersedes: Supersedes, *, force: bool, private: bool = False
) -> Iterator[BinaryIO]:
    """A write that fails or is refused leaves the previous file as it was.

    A new file is its owner's alone. An old one keeps its mode, unless what goes in it is `private`.
    """
    path = checked(out, board)
    if _is_stream(out):
        with open(out, "wb") as stream:
            yield stream
        return

    def check(new: Path) -> None:
        # Only now, since a file may have appeared meanwhile. An empty one, as from mktemp, loses nothing.
        if checked(path, board).exists() and path.stat().st_size and not supersedes(path, new):
            require_force(path, force, what)

    with ExitStack() as stack:
        try:
            file = stack.enter_context(files.atomic_write(path, check=check))
        except OSError as error:
            raise Refusal(
                "invalid", f"Cannot write in {path.parent}: {error.strerror}. Choose another --out."
            ) from None
        yield file
        if not private and path.exists():
            os.fchmod(file.fileno(), path.stat().st_mode & 0o777)


@contextmanager
def saving(out: str, board: str, *, force: bool) -> Iterator[BinaryIO]:
    """For an entry's body. It can be anything, so only a record tells it from the user's own file."""

    def supersedes(old: Path, new: Path) -> bool:
        known = [_fingerprint(old, new)]
        with suppress(OSError):
            known += state_files.read("outputs", "").get("saved", ())
        return _fingerprint(old, old) in known

    with replacing(out, board, "a body as `note get` saved it", supersedes, force=force) as file:
        yield file
    if (path := Path(os.path.realpath(out))).is_file():
        # Without the record, the next run only asks for --force.
        with suppress(OSError):
            fingerprint = _fingerprint(path, path)
            with state_files.changing("outputs", "") as record:
                others = [one for one in record.get("saved", ()) if one != fingerprint]
                record["saved"] = [*others, fingerprint][-_REMEMBERED_FILES:]


def start(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_START_BYTES)


def _fingerprint(name: Path, content: Path) -> str:
    with content.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.sha256(bytes(name) + b"\0")).hexdigest()[:32]


def _never(out: str | Path, what: str) -> Refusal:
    return Refusal("invalid", f"{out} is {what}, and is never written over. Choose another --out.")


def _is_stream(out: str) -> bool:
    try:
        mode = os.stat(out).st_mode
    except (FileNotFoundError, NotADirectoryError):
        return False
    if not (stat.S_ISREG(mode) or stat.S_ISFIFO(mode) or stat.S_ISCHR(mode) or stat.S_ISSOCK(mode)):
        raise Refusal("invalid", f"{out} is neither a file nor a stream. Choose another --out.")
    return not stat.S_ISREG(mode)


def _is_in_a_board(path: Path) -> bool:
    """A backup is a board too. The folder may also hold the user's files, as with `--board .`."""
    return any(
        _BOARD_FILE.fullmatch(one.name) and os.path.isfile(one.with_name(_DATABASE))
        for one in (path, path.parent)
    )


def _has_journal(database: Path) -> bool:
    """By its bytes, since SQLite would leave files beside a database that it opened."""
    with database.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        return data.find(b"CREATE TABLE journal (seq ") >= 0


def _is_linked_into(path: Path, board: Path) -> bool:
    """By a hard link, or because a file of the board is itself a link to elsewhere."""
    if not (path.exists() and os.path.isfile(board / _DATABASE)):
        return False
    own = [one for one in board.iterdir() if _BOARD_FILE.fullmatch(one.name)]
    if path.stat().st_nlink > 1:
        own += board.glob("artifacts/*")
    return any(_is_same(one, path) or _is_same(one, path.parent) for one in own)


def _is_under(path: Path, folder: Path) -> bool:
    return any(_is_same(parent, folder) for parent in path.parents)


def _is_same(one: Path, other: Path) -> bool:
    """By identity, since names may differ in case or lead through links."""
    try:
        return one.samefile(other)
    except OSError:
        return False


def _events(export: Path) -> Iterator[bytes]:
    """Each line without its text, which may have been erased since. Another file's lines match no event."""
    with export.open("rb") as file:
        while line := file.readline(limits.EXPORT_LINE_BYTES):
            if not line.startswith(b'{"artifact":'):
                event, _, rest = line.rpartition(b',"hash":"')
                yield event + rest[:64]


def is_later_export(old: Path, new: Path) -> bool:
    """An export of another board, or of a longer history, may be the only copy of it."""
    later = _events(new)
    return start(old).startswith(b'{"event":') and all(event == next(later, None) for event in _events(old))
