"""Lines out of a stream of text, in bounded memory however long one is."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain

from tallyboard.kernel import Refusal, Remedy
from tallyboard.kernel.limits import KIB, MIB

# Small enough that one regular expression over it does not keep other threads waiting.
PIECE_CHARS = 256 * KIB
LINE_CHARS = 2 * MIB
USE_FIND = Remedy("Use `find`, or read it in full.", shell="Use --find, or read it in full.")


def pieces(text: Iterable[str]) -> Iterator[str]:
    """The text in pieces that are neither empty nor long, with every line end as \\n."""
    after_return = False
    for chunk in text:
        for start in range(0, len(chunk), PIECE_CHARS):
            piece = chunk[start : start + PIECE_CHARS]
            if after_return:
                piece = piece.removeprefix("\n")
            after_return = piece.endswith("\r")
            if "\r" in piece:
                piece = piece.replace("\r\n", "\n").replace("\r", "\n")
            if piece:
                yield piece


def peek(stream: Iterator[str], chars: int) -> tuple[str, Iterator[str]]:
    """The first `chars` of the stream, and the stream whole again."""
    taken, size = [], 0
    while size < chars and (piece := next(stream, None)) is not None:
        taken.append(piece)
        size += len(piece)
    return "".join(taken)[:chars], chain(taken, stream)


def bounded(line: str) -> str:
    if len(line) > LINE_CHARS:
        raise Refusal("too_large", f"A row is over {LINE_CHARS:,} characters long.", remedy=USE_FIND)
    return line


def blocks(stream: Iterable[str], shorten: Callable[[str], str] = bounded) -> Iterator[str]:
    """Runs of whole lines, each line ending in \\n. `shorten` bounds one that is still unfinished."""
    unfinished = ""
    for piece in stream:
        if end := piece.rfind("\n") + 1:
            yield unfinished + piece[:end]
            unfinished = piece[end:]
        else:
            unfinished = shorten(unfinished + piece)
    if unfinished:
        yield unfinished + "\n"
