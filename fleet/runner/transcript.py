"""What a command printed, as the body and the digest of an entry."""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from tallyboard.board.content import decode, text_stats
from tallyboard.board.render import tokens
from tallyboard.fleet.clients.usage.output import OutputReader
from tallyboard.kernel import limits
from tallyboard.policies.governance import credentials

STREAMS = ("stdout", "stderr")
AS_TEXT = ".txt"

# Leaves room for the lines that say what is missing.
_BODY_BYTES = limits.BODY_BYTES - 16 * limits.KIB
_DIGEST_CHARS = 700
# More than any private key.
_LEAD_BYTES = 16 * limits.KIB
_CONTROLS = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f]")
_PRIVATE_KEY = re.compile(r"-----BEGIN [A-Z0-9 ]*PRIVATE KEY.*?(?:-----END [^\n]*|\Z)", re.DOTALL)


class Transcript(NamedTuple):
    stdout: str = ""
    stderr: str = ""
    is_whole: bool = True
    # Where a coding agent printed JSON: its last words, and the error that ended it.
    result: str = ""
    error: str = ""

    @property
    def body(self) -> str:
        return (
            f"{self.stdout}\n--- standard error ---\n{self.stderr}".lstrip("\n")
            if self.stderr
            else self.stdout
        )

    def digest(self, verdict: str | None) -> str:
        """The last that it said: its answer if all went well, else `verdict` and its complaint."""
        out, err = self.stdout.strip(), self.stderr.strip()
        said, chars = (self.error or err or out) if verdict else (self.result or out or err), _DIGEST_CHARS
        while True:
            last = said if len(said) <= chars else "… " + said[-chars:].split(None, 1)[-1]
            digest = " ".join(filter(None, (verdict, last))) or "Done, with no output."
            if chars == 1 or tokens.fits(digest, limits.DIGEST_TOKENS):
                return digest
            chars = max(1, chars * 2 // 3)

    def redacted(self) -> "Transcript":
        result, error = _redacted(self.result), _redacted(self.error)
        return Transcript(_redacted(self.stdout), _redacted(self.stderr), False, result, error)


def _redacted(text: str) -> str:
    lines = _PRIVATE_KEY.sub("[withheld: a private key]", text).split("\n")
    return "\n".join(f"[withheld: {kind}]" if (kind := credentials.find(line)) else line for line in lines)


def read(logs: Path) -> Transcript:
    out, err = (logs / name for name in STREAMS)
    try:
        out, result, error = _readable(out)
        room = max(_BODY_BYTES // 4, _BODY_BYTES - out.stat().st_size)
        stderr, has_all_err = _excerpt(err, room)
        stdout, has_all_out = _excerpt(out, _BODY_BYTES - len(stderr.encode()))
    except OSError as cause:
        return Transcript(stderr=f"[The output cannot be read: {cause.strerror}]", is_whole=False)
    return Transcript(stdout, stderr, has_all_err and has_all_out, result, error)


def extend(out: Path, text: str) -> None:
    """For a person who follows a coding agent while it runs. `read` writes the file anew."""
    with suppress(OSError), out.with_suffix(AS_TEXT).open("ab") as file:
        file.write(_CONTROLS.sub("", text_stats.plain(text)).encode())


def end_of(descriptor: int, size: int, most_bytes: int) -> tuple[str, bool]:
    """The end of a file that may still grow, without credentials, and whether there is more before it."""
    head = os.pread(descriptor, _LEAD_BYTES, 0)
    # It may end in the middle of a character.
    head = head[: head.rfind(b"\n") + 1] or head
    encoding = decode.detect(lambda: [head]) if head else "utf-8"
    if encoding is None:
        return f"[{size:,} bytes of binary output]\n", False
    # From further back, so that no credential is cut to where it is not recognised.
    start = max(0, size - most_bytes - _LEAD_BYTES) // 4 * 4
    text = _plain(os.pread(descriptor, size - start, start), encoding).decode()
    if not start:
        return _redacted(text), False
    lead = _plain(os.pread(descriptor, _LEAD_BYTES, start), encoding).decode()
    opened = [key.start() for key in _PRIVATE_KEY.finditer(text) if key.start() < len(lead) < key.end()]
    line = text.rfind("\n", 0, len(lead)) + 1
    return _redacted(text[opened[0] if opened else line :]), True


def _readable(out: Path) -> tuple[Path, str, str]:
    """A coding agent's JSON is written again as text. Gives the file to keep, the result and the error."""
    plain = out.with_suffix(AS_TEXT)
    with plain.open("w", encoding="utf-8") as file:
        reader = OutputReader(show=file.write)
        reader.take(out)
        reader.flush()
    if reader.client is None:
        plain.unlink()
        return out, "", ""
    result, error = (
        _plain((text or "").encode(), "utf-8").decode().strip() for text in (reader.result, reader.error)
    )
    return plain, result, error


def _excerpt(path: Path, most_bytes: int) -> tuple[str, bool]:
    """Its start and its end where all is too much, and whether that is everything."""
    size, half = path.stat().st_size, most_bytes // 2
    with path.open("rb") as file:
        head = file.read(most_bytes)
        # At a whole unit of the widest encoding.
        file.seek(max(0, size - half) // 4 * 4)
        tail = file.read(most_bytes)
    encoding = decode.detect(lambda: [head]) if head else "utf-8"
    if encoding is None:
        return f"[{size:,} bytes of binary output: {path}]\n", False
    first = _plain(head, encoding)
    if size <= most_bytes and len(first) <= most_bytes:
        return first.decode(), True
    # At line ends, so that no credential is cut to where it is not recognised.
    first, last = first[:half], _plain(tail, encoding)[-half:]
    first, last = first.rpartition(b"\n")[0] or first, last.partition(b"\n")[2] or last
    gap = f"\n[The middle of {size:,} bytes is left out: {path}]\n"
    return first.decode(errors="ignore") + gap + last.decode(errors="ignore"), False


def _plain(data: bytes, encoding: str) -> bytes:
    text = text_stats.plain("".join(decode.decoded([data], encoding)))
    return _CONTROLS.sub("", text.replace("\r\n", "\n").replace("\r", "\n")).encode()
