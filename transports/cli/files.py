"""The files and the standard input that commands are pointed at."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from tallyboard.board.files import decode
from tallyboard.kernel import Refusal, limits


def given_text(text: str | None) -> str | None:
    """`-` stands for standard input. What is too long or not UTF-8 is left for the operation to refuse."""
    if text != "-":
        return text
    return sys.stdin.buffer.read(2 * limits.BODY_BYTES).decode(errors="surrogateescape")


def text(data: bytes) -> str:
    """A small file, in whatever encoding it was saved."""
    return "".join(decode.decoded([data], decode.detect(lambda: [data]) or "utf-8"))


@contextmanager
def reading(path: str) -> Iterator[BinaryIO]:
    try:
        file = sys.stdin.buffer if path == "-" else open(path, "rb")  # noqa: SIM115
    except OSError as error:
        raise Refusal("not_found", f"Cannot read {path}: {error.strerror}. Check its name.") from None
    with file:
        yield file


@contextmanager
def replacing(out: str, board: str, *, private: bool = False) -> Iterator[BinaryIO]:
    """A write that fails leaves the previous file as it was.

    A new file is its owner's alone. An old one keeps its mode, unless what goes in it is `private`.
    """
    path = Path(out if out.startswith("/dev/") else os.path.realpath(out))
    if str(path.parent) == board and path.name.startswith(("board.db", "write.")):
        raise Refusal("invalid", f"{path} is one of the board's own files. Choose another --out.")
    if os.path.lexists(path) and not path.is_file():
        with path.open("wb") as device:
            yield device
        return
    try:
        fd, temporary = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    except OSError as error:
        raise Refusal(
            "invalid", f"Cannot write in {path.parent}: {error.strerror}. Choose another --out."
        ) from None
    try:
        with open(fd, "wb") as file:
            yield file
            if not private and path.exists():
                os.fchmod(fd, path.stat().st_mode & 0o777)
            file.flush()
            os.fsync(fd)
        os.replace(temporary, path)
    except BaseException:
        os.unlink(temporary)
        raise
