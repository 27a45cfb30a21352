"""Copies of a board, known by their content. They hold what a caller's grant may not let it see."""

import bz2
import gzip
import hashlib
import lzma
import re
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import IO

from tallyboard.board.content import decode
from tallyboard.board.content.magic import binary_type
from tallyboard.kernel import Refusal, Scope, journal, limits
from tallyboard.kernel.refusal import quote
from tallyboard.kernel.storage import View

Chunks = Callable[[], Iterable[bytes]]

_EXPORT = "a board's events"
_DATABASE = "a board's database"
# A word to look for, which is fast, and the pattern that it is part of. Each allows for reformatting.
_SIGNS = (
    (_EXPORT, "board_ms", r'board_ms[\\"]+\s*:\s*\d+\s*,\s*[\\"]+by[\\"]'),
    (_EXPORT, '"base64"', r'"artifact"\s*:\s*"[0-9a-f]{32}"\s*,\s*"offset"\s*:\s*\d+\s*,\s*"base64"'),
    (
        _EXPORT,
        '"actor"',
        r'"seq"\s*:\s*\d+\s*,\s*"type"\s*:\s*"\w+\.[\w.]+"\s*,\s*"at"\s*:\s*\d{13}\s*,\s*"actor"',
    ),
    # As `events` and `watch` print them.
    (_EXPORT, "  ", r"\n\d+  [\d-]{10}T[\d:+-]{14}  \S+  (?:task|entry|mail|thread|trust)\.\w+\s"),
    # How a dump in SQL spells an event.
    (_DATABASE, b',"board_ms":'.hex(), "(?:3[0-9]){10}" + b',"board_ms":'.hex()),
    (_DATABASE, "entry_versions", r'CREATE TABLE [\w."]*entry_versions \(\s*uri (?:TEXT|text)'),
    ("a board's state", '"format"', r'"board"\s*:\s*\{\s*"format"\s*:\s*\d+\s*,\s*"id"\s*:\s*"[0-9a-f]{32}"'),
    ("a worklog", "<!-- tallyboard ", r"<!-- tallyboard [0-9a-f]{8} .{1,200} m\d+ -->"),
    ("a worklog", "\n## 2", r"\n## \d{4}-\d\d-\d\d \d\d:\d\d \| .{1,200} \| .{0,2000}\n\r?\nm\d+ to "),
    ("mail between boards", "tallyboard-mail-1 ", r"tallyboard-mail-1 peer1[a-z2-7]{56} peer1"),
    ("a support bundle", '"plug-ins"', r'"plug-ins"\s*:\s*\[[^]]{0,2000}\]\s*\}\s*,\s*"variables"'),
    ("a signing key", "MC4CAQAwBQYDK2Vw", r"MC4CAQAwBQYDK2VwBCIEI[A-Za-z0-9+/]{43}"),
)
_SIGN_CHARS = 4096
# Which pages they hold is chance, so no sign need be in them.
_SQLITE_LOGS = (b"\x37\x7f\x06\x82", b"\x37\x7f\x06\x83", b"\xd9\xd5\x05\xf9\x20\xa1\x63\xd7")
_STREAMS: dict[str, Callable[[IO[bytes]], IO[bytes] | gzip.GzipFile]] = {
    "gzip archive": gzip.open,
    "bzip2 archive": bz2.open,
    "xz archive": lzma.open,
}
_SEALED = ("Zstandard archive", "7-Zip archive")
_UNCHECKED = "an archive that cannot be checked for a copy of the board"
_ARCHIVE_DEPTH = 3
_ARCHIVE_FILES = 10_000


class _Examination:
    def __init__(self) -> None:
        self._room, self._files = limits.FILE_BYTES, _ARCHIVE_FILES

    def kind(self, chunks: Chunks, encoding: str | None, depth: int = 0) -> str | None:
        head = decode.first_bytes(chunks())
        if head.startswith(_SQLITE_LOGS):
            return "a database's log"
        packing = binary_type(head)
        if packing in _SEALED:
            return _UNCHECKED
        if packing not in _STREAMS and not head.startswith(b"PK\x03\x04"):
            return _sign(decode.decoded(chunks(), encoding or "latin-1"))
        try:
            return self._in_archive(chunks, packing, depth) if depth < _ARCHIVE_DEPTH else _UNCHECKED
        except (OSError, EOFError, ValueError, RuntimeError, zipfile.BadZipFile, zlib.error, lzma.LZMAError):
            return _UNCHECKED

    def _in_archive(self, chunks: Chunks, packing: str | None, depth: int) -> str | None:
        with tempfile.TemporaryFile() as archive:
            archive.writelines(chunks())
            archive.seek(0)
            for member in _members(archive, packing):
                with member, tempfile.TemporaryFile() as unpacked:
                    self._files -= 1
                    while self._room >= 0 and (chunk := member.read(limits.MIB)):
                        self._room -= unpacked.write(chunk)
                    if min(self._room, self._files) < 0:
                        return _UNCHECKED
                    inner = partial(_chunks, unpacked)
                    if found := self.kind(inner, decode.detect(inner), depth + 1):
                        return found
        return None


def refuse_copy(path: str, chunks: Chunks, encoding: str | None) -> None:
    if kind := _Examination().kind(chunks, encoding):
        raise _refusal(path, f"is or holds {kind}")


def refuse_hidden_body(view: View, scope: Scope, path: str, size: int, sha256: str) -> None:
    """Such as a backup's artifact under another name, or what `note get --out` saved."""
    events = [event for seq in _with_body(view, size, sha256) if (event := journal.event(view, seq))]
    # A file of the project does not become private by being stored.
    if events and not any(scope.sees(one) or (one.text or {}).get("file") == path for one in events):
        raise _refusal(path, "is a copy of something on the board that is outside your grant")


def _with_body(view: View, size: int, sha256: str) -> list[int]:
    large = "SELECT t.seq, t.text FROM artifacts a CROSS JOIN texts t WHERE t.seq = a.seq AND a.erased = 0"
    seqs = [seq for seq, text in view.stream(large) if sha256.encode() in (text or b"")] if size else []
    if 0 < size <= limits.TEXT_BODY_BYTES:
        for (seq,) in view.all("SELECT seq FROM entry_versions WHERE bytes = ? AND artifact IS NULL", size):
            if hashlib.sha256((journal.words(view, seq, "body") or "").encode()).hexdigest() == sha256:
                seqs.append(seq)
    return seqs


def _members(archive: IO[bytes], packing: str | None) -> Iterator[IO[bytes] | gzip.GzipFile]:
    if packing in _STREAMS:
        yield _STREAMS[packing](archive)
        return
    with zipfile.ZipFile(archive) as zipped:
        yield from map(zipped.open, zipped.infolist())


def _chunks(file: IO[bytes]) -> Iterator[bytes]:
    file.seek(0)
    return iter(partial(file.read, limits.MIB), b"")


def _sign(texts: Iterable[str]) -> str | None:
    window = "\n"
    for text in texts:
        window = window[-_SIGN_CHARS:] + text
        for kind, word, pattern in _SIGNS:
            if word in window and re.search(pattern, window):
                return kind
    return None


def _refusal(path: str, cause: str) -> Refusal:
    return Refusal(
        "forbidden",
        f"{quote(path)} {cause}, so it is not stored through a server or under a token. "
        "Put the part that you need in a plain file of its own.",
    )
