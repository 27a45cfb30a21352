"""Reading an export, checking every line on the way."""

import base64
import hashlib
import io
import json
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, BinaryIO

import orjson

from tallyboard.kernel import artifacts, limits
from tallyboard.kernel.audit.check import ChainCheck, fault
from tallyboard.kernel.canonical import canonical
from tallyboard.kernel.chain import Record
from tallyboard.kernel.refusal import Refusal

_EVENT_KEYS = {"event", "hash", "salt", "text"}
_ARTIFACT_KEYS = {"artifact", "offset", "base64"}
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be")
_SAMPLE_BYTES = 128
_NO_BYTES = hashlib.sha256().hexdigest()
# What a line has beside its values.
_FRAME = len('{"event":,"hash":""}')
_SALT_FRAME = len(',"salt":""')
_TEXT_FRAME = len(',"text":')
_SHORTEST_MEMBER = len(',"":0')


def drain(artifact: str, chunks: Iterable[bytes]) -> None:
    for _ in chunks:
        pass


class Exported:
    """Iterating gives each record with its parsed fields. `keep` is handed each artifact first."""

    def __init__(
        self, file: BinaryIO, check: ChainCheck, keep: Callable[[str, Iterable[bytes]], None] = drain
    ) -> None:
        self._check = check
        self._keep = keep
        self._lines = _lines(file)
        self._number = 0
        # The line that ended an artifact's pieces, as it was read and parsed.
        self._after: tuple[bytes, dict[str, Any]] = (b"", {})

    def __iter__(self) -> Iterator[tuple[Record, dict[str, Any]]]:
        for raw in self._lines:
            if (line := self._parse(raw)) is None:
                continue
            if "artifact" in line:
                yield self._with_artifact(line)
                continue
            record, fields = self._record(raw, line), line["event"]
            if (expected := self._check.feed(record, fields)) is not None:
                if expected != _NO_BYTES:
                    raise fault(record.seq, "its artifact is missing")
                self._keep(fields["data"]["artifact"], ())
            yield record, fields
        self._check.finish()

    def _with_artifact(self, first: dict[str, Any]) -> tuple[Record, dict[str, Any]]:
        artifact, digest = first["artifact"], hashlib.sha256()
        if not isinstance(artifact, str) or not artifacts.ID.fullmatch(artifact):
            raise self._fault("has a malformed artifact id")
        self._after = (b"", {})
        self._keep(artifact, self._pieces(first, digest.update))
        record, fields = self._record(*self._after), self._after[1]["event"]
        expected = self._check.feed(record, fields)
        if expected is not None and artifact != fields["data"]["artifact"]:
            raise fault(record.seq, "its artifact is missing")
        if digest.hexdigest() != expected:
            raise fault(record.seq, "the artifact before it does not match its hash")
        return record, fields

    def _parse(self, raw: bytes) -> dict[str, Any] | None:
        """None for a blank line."""
        self._number += 1
        if len(raw) > limits.EXPORT_LINE_BYTES:
            raise self._fault(f"is over {limits.EXPORT_LINE_BYTES // limits.MIB} MiB, as no export's is")
        try:
            line = orjson.loads(raw)
        except orjson.JSONDecodeError as error:
            if raw.isspace():
                return None
            raise self._fault(f"is not one whole JSON object ({error.msg})") from None
        if type(line) is not dict or not (_EVENT_KEYS.issuperset(line) or line.keys() == _ARTIFACT_KEYS):
            raise self._fault("is neither an event nor a piece of an artifact")
        return line

    def _next(self) -> tuple[bytes, dict[str, Any]]:
        for raw in self._lines:
            if (line := self._parse(raw)) is not None:
                return raw, line
        return b"", {}

    def _pieces(self, line: dict[str, Any], seen: Callable[[bytes], None]) -> Iterator[bytes]:
        artifact, offset = line["artifact"], 0
        while line.get("artifact") == artifact:
            try:
                piece = base64.b64decode(line["base64"], validate=True)
                sound = base64.b64encode(piece).decode() == line["base64"]
            except (ValueError, TypeError):
                sound = False
            if not sound or line["offset"] != offset:
                raise self._fault("is a damaged or misplaced piece of its artifact")
            offset += len(piece)
            seen(piece)
            yield piece
            _, line = self._after = self._next()

    def _record(self, raw: bytes, line: dict[str, Any]) -> Record:
        if type(event := line.get("event")) is not dict:
            raise self._fault("should hold the event, and does not")
        try:
            body, stated = canonical(event), _hex(line.get("hash"))
            least, salt, text = _FRAME + len(body) + 2 * len(stated), None, None
            if len(line) > 2:
                if (salt := line.get("salt")) is not None:
                    salt = _hex(salt)
                    least += _SALT_FRAME + 2 * len(salt)
                if (text := line.get("text")) is not None:
                    least += _TEXT_FRAME + len(orjson.dumps(text))
                    text = str.encode(text)
            # A line that was reformatted is fine, unless it shows one value and hashes another.
            # One that is hardly longer than the shortest JSON for its values has no room for that.
            if len(raw) - least >= _SHORTEST_MEMBER:
                json.loads(raw, object_pairs_hook=_no_repeated_key)
        except (ValueError, TypeError, RecursionError) as error:
            raise self._fault(f"is malformed ({error})") from None
        # A named tuple's own constructor is a call in Python, which shows at this rate.
        return tuple.__new__(Record, (self._check.head.seq + 1, stated, body, salt, text))

    def _fault(self, what: str) -> Refusal:
        if not self._check.head.seq:
            what += ". Is this a JSON Lines file, as `tallyboard export` writes it? If so, it is damaged"
        return fault(self._check.head.seq + 1, f"line {self._number} {what}")


def _lines(file: BinaryIO) -> Iterator[bytes]:
    """Lines as UTF-8. Editors add a byte-order mark, and PowerShell's `>` writes UTF-16."""
    import chardet

    buffered = file if isinstance(file, io.BufferedReader) else io.BufferedReader(file)  # type: ignore[type-var]
    most = limits.EXPORT_LINE_BYTES + 1
    start = buffered.peek()[:_SAMPLE_BYTES]
    encoding = chardet.detect(start, include_encodings=_ENCODINGS, no_match_encoding="utf-8")["encoding"]
    encoding = (encoding or "").lower()
    if encoding.startswith("utf-16"):
        text = io.TextIOWrapper(buffered, encoding, errors="replace")
        return (line.encode() for line in iter(lambda: text.readline(most), ""))
    if encoding == "utf-8-sig":
        buffered.read(3)
    return iter(partial(buffered.readline, most), b"")


def _hex(text: Any) -> bytes:
    if not isinstance(text, str) or (value := bytes.fromhex(text)).hex() != text:
        raise ValueError("a hash or salt is not lower-case hex")
    return value


def _no_repeated_key(pairs: list[tuple[str, Any]]) -> None:
    if len(dict(pairs)) != len(pairs):
        raise ValueError("a key is repeated")
