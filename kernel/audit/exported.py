"""Reading an export, checking every line on the way."""

import base64
import codecs
import hashlib
import io
import json
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, BinaryIO

import orjson

from tallyboard.kernel import artifacts, limits
from tallyboard.kernel.audit.check import ChainCheck, fault
from tallyboard.kernel.canonical import recanonical
from tallyboard.kernel.chain import Record
from tallyboard.kernel.refusal import Refusal

_EVENT_KEYS = {"event", "hash", "salt", "text"}
_ARTIFACT_KEYS = {"artifact", "offset", "base64"}
_NO_BYTES = hashlib.sha256().hexdigest()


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
        self._number = 0
        self._raw = b""
        self._lines = self._parse(file)
        # The line that ended an artifact's pieces.
        self._after: dict[str, Any] = {}

    def __iter__(self) -> Iterator[tuple[Record, dict[str, Any]]]:
        for line in self._lines:
            artifact, digest = line.get("artifact"), None
            if artifact is not None:
                if not isinstance(artifact, str) or not artifacts.ID.fullmatch(artifact):
                    raise self._fault("has a malformed artifact id")
                digest = hashlib.sha256()
                self._keep(artifact, self._pieces(line, digest.update))
                line, self._after = self._after, {}
            record = self._record(line)
            fields = line["event"]
            expected = self._check.feed(record, fields)
            if digest is None:
                if expected == _NO_BYTES:
                    self._keep(fields["data"]["artifact"], ())
                elif expected is not None:
                    raise fault(record.seq, "its artifact is missing")
            elif expected is not None and artifact != fields["data"]["artifact"]:
                raise fault(record.seq, "its artifact is missing")
            elif digest.hexdigest() != expected:
                raise fault(record.seq, "the artifact before it does not match its hash")
            yield record, fields
        self._check.finish()

    def _parse(self, file: BinaryIO) -> Iterator[dict[str, Any]]:
        for self._number, raw in enumerate(_lines(file), 1):
            if len(raw) > limits.EXPORT_LINE_BYTES:
                raise self._fault(f"is over {limits.EXPORT_LINE_BYTES // limits.MIB} MiB, as no export's is")
            try:
                line = orjson.loads(raw)
            except orjson.JSONDecodeError as error:
                if raw.isspace():
                    continue
                raise self._fault(f"is not one whole JSON object ({error.msg})") from None
            if type(line) is not dict or not (_EVENT_KEYS.issuperset(line) or line.keys() == _ARTIFACT_KEYS):
                raise self._fault("is neither an event nor a piece of an artifact")
            self._raw = raw
            yield line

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
            line = next(self._lines, {})
        self._after = line

    def _record(self, line: dict[str, Any]) -> Record:
        if type(event := line.get("event")) is not dict:
            raise self._fault("should hold the event, and does not")
        try:
            body = recanonical(event)
            # A line that was reformatted is fine, unless it shows one value and hashes another.
            if self._raw != orjson.dumps(line, option=orjson.OPT_APPEND_NEWLINE):
                json.loads(self._raw, object_pairs_hook=_no_repeated_key)
            salt, text = line.get("salt"), line.get("text")
            values = (
                self._check.head.seq + 1,
                _hex(line.get("hash")),
                body,
                None if salt is None else _hex(salt),
                None if text is None else str.encode(text),
            )
        except (ValueError, TypeError, RecursionError) as error:
            raise self._fault(f"is malformed ({error})") from None
        # A named tuple's own constructor is a call in Python, which shows at this rate.
        return tuple.__new__(Record, values)

    def _fault(self, what: str) -> Refusal:
        if not self._check.head.seq:
            what += ". Is this a JSON Lines file, as `tallyboard export` writes it? If so, it is damaged"
        return fault(self._check.head.seq + 1, f"line {self._number} {what}")


def _lines(file: BinaryIO) -> Iterator[bytes]:
    """Lines as UTF-8. Editors add a byte-order mark, and PowerShell's `>` writes UTF-16."""
    buffered = file if isinstance(file, io.BufferedReader) else io.BufferedReader(file)  # type: ignore[type-var]
    start, most = buffered.peek(3), limits.EXPORT_LINE_BYTES + 1
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        text = io.TextIOWrapper(buffered, "utf-16", errors="replace")
        return (line.encode() for line in iter(lambda: text.readline(most), ""))
    if start.startswith(codecs.BOM_UTF8):
        buffered.read(3)
    return iter(partial(buffered.readline, most), b"")


def _hex(text: Any) -> bytes:
    if not isinstance(text, str) or (value := bytes.fromhex(text)).hex() != text:
        raise ValueError("a hash or salt is not lower-case hex")
    return value


def _no_repeated_key(pairs: list[tuple[str, Any]]) -> None:
    if len(dict(pairs)) != len(pairs):
        raise ValueError("a key is repeated")
