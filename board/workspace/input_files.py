"""The files and the standard input that commands are pointed at."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

from tallyboard.board.content import decode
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
