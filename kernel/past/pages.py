"""A database as a compressed file of the pages that its base lacks.

The file holds a label, the digest of each of the database's pages in order, and then the pages themselves.
A page is known only by its digest, so a damaged or mismatched base can leave a gap but no wrong page.
"""

import gzip
import hashlib
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from io import BufferedIOBase
from pathlib import Path

_PAGE_BYTES = 4096
# Higher ones save a tenth, and take twice as long.
_COMPRESSION = 1


class Unusable(Exception):
    """The file is missing, damaged, or not the one that was meant."""

    def __init__(self, path: Path) -> None:
        self.path = path


def write(database: Path, label: str, base: Iterable[bytes], out: Path) -> None:
    """`base` is the `digests` of another such file."""
    with database.open("rb") as source, gzip.open(out, "wb", _COMPRESSION) as file:
        own, known = [*map(_digest, _pages(source))], set(base)
        file.write(label.encode() + b"\n" + b" ".join(own) + b"\n")
        source.seek(0)
        for digest, page in zip(own, _pages(source), strict=True):
            if digest not in known:
                known.add(digest)
                file.write(page)


def digests(path: Path, label: str) -> list[bytes]:
    with _reading(path) as file:
        if file.readline() != label.encode() + b"\n":
            raise Unusable(path)
        return file.readline().split()


def assemble(paths: list[Path], label: str, database: Path) -> None:
    """`paths` is the file with that label, then its base, then that one's, and so on."""
    wanted = defaultdict(list)
    for number, digest in enumerate(digests(paths[0], label)):
        wanted[digest].append(number)
    with database.open("wb") as out:
        for path in paths:
            for page in _stored(path):
                for number in wanted.pop(_digest(page), ()):
                    out.seek(number * _PAGE_BYTES)
                    out.write(page)
            if not wanted and out.tell():
                return
    raise Unusable(paths[0])


def _stored(path: Path) -> Iterator[bytes]:
    """To the end, where gzip checks the whole file."""
    with _reading(path) as file:
        file.readline()
        file.readline()
        yield from _pages(file)


@contextmanager
def _reading(path: Path) -> Iterator[BufferedIOBase]:
    try:
        with gzip.open(path) as file:
            yield file
    except (OSError, EOFError, zlib.error) as error:
        raise Unusable(path) from error


def _pages(file: BufferedIOBase) -> Iterator[bytes]:
    return iter(partial(file.read, _PAGE_BYTES), b"")


def _digest(page: bytes) -> bytes:
    return hashlib.sha256(page).hexdigest()[:16].encode()
