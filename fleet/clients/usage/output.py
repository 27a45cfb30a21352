"""A command's standard output, in which a coding agent's JSON is recognised by its lines."""

import os
import secrets
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from tallyboard.fleet.clients.usage import claude, codex, gemini, opencode, rows
from tallyboard.fleet.clients.usage.counts import Models
from tallyboard.fleet.clients.usage.rows import Row
from tallyboard.fleet.clients.usage.stream import Stream
from tallyboard.kernel import limits
from tallyboard.kernel.clock import system_clock

STREAMS: dict[str, type[Stream]] = {
    one.CLIENT: one for one in (claude.Output, codex.Output, opencode.Output, gemini.Output)
}

# A command that has printed this many lines, none of them a client's, is not read further.
_PATIENCE_LINES = 50_000
_MOST_CONVERSATIONS = 256


class OutputReader:
    """Make it before the command starts: what a conversation used before `since_ms` does not count.

    `environment` is the command's, and says where clients keep their records. `show` is given the output as a
    person would want to read it.
    """

    def __init__(
        self,
        environment: Mapping[str, str] = os.environ,
        since_ms: int | None = None,
        show: Callable[[str], object] = lambda text: None,
    ) -> None:
        self._environment, self._show = environment, show
        self._since_ms = system_clock() if since_ms is None else since_ms
        self._run = secrets.token_hex(6)
        self._lines = rows.Lines()
        self._offset = self._line_count = 0
        # The lines so far of JSON that is spread over many.
        self._document = bytearray()
        self._streams: dict[tuple[str, str], Stream] = {}
        self._latest: Stream | None = None
        # For each conversation, under a key that no other run has, all that it has used. Empty if unknown.
        self.totals: dict[str, Models] = {}

    @property
    def client(self) -> str | None:
        return self._latest.CLIENT if self._latest else None

    @property
    def result(self) -> str | None:
        """The agent's last words."""
        return self._latest.result if self._latest else None

    @property
    def error(self) -> str | None:
        """What ended the client, if it failed."""
        return self._latest.error if self._latest else None

    @property
    def problem(self) -> str | None:
        """Set if the client ended because it is signed out or out of quota. It includes the remedy."""
        return self._latest.problem if self._latest else None

    @property
    def is_final(self) -> bool:
        """Whether every conversation has come to its end, so that the totals are whole."""
        return bool(self._streams) and all(stream.is_final for stream in self._streams.values())

    def follow(self, path: Path) -> None:
        """Takes what the file has gained, and brings the totals up to date."""
        self.take(path)
        self._count(has_ended=False)

    def feed(self, data: bytes) -> None:
        self._split(data)
        self._count(has_ended=False)

    def close(self) -> None:
        self.flush()
        self._count(has_ended=True)

    def take(self, path: Path) -> None:
        """Like `follow`, but it counts nothing, and so opens no client's record."""
        with suppress(OSError), path.open("rb") as file:
            size = os.fstat(file.fileno()).st_size
            file.seek(self._offset)
            while self._offset < size and self._is_patient() and (data := file.read(rows.CHUNK_BYTES)):
                self._offset += len(data)
                self._split(data)

    def flush(self) -> None:
        """Takes a last line that has no end."""
        if self._lines.pending_bytes:
            self._split(b"\n")
        self._end_document()

    def _is_patient(self) -> bool:
        return self._latest is not None or self._line_count < _PATIENCE_LINES

    def _split(self, data: bytes) -> None:
        for line in self._lines.feed(data):
            if not self._is_patient():
                return
            self._line_count += 1
            if line is None:
                self._end_document()
                self._show(f"[A line of over {limits.CLIENT_LINE_BYTES:,} bytes is left out.]\n")
            else:
                self._line(line + b"\n")

    def _line(self, line: bytes) -> None:
        if self._document and len(self._document) < limits.CLIENT_LINE_BYTES and line[:1] in b" \t}]":
            # Gemini CLI ends with no line break, so what a script prints next is on the same line.
            is_last = line[:1] in b"}]"
            self._document += line[:1] + b"\n" if is_last else line
            if not is_last:
                return
            if not (line := line[1:]).strip():
                self._end_document()
                return
        self._end_document()
        if line.rstrip() in (b"{", b"["):
            self._document += line
        else:
            self._value(line)

    def _end_document(self) -> None:
        if self._document:
            document, self._document = bytes(self._document), bytearray()
            self._value(document)

    def _value(self, data: bytes) -> None:
        found = rows.parse(data) if data.lstrip(b"\xef\xbb\xbf \t").startswith((b"{", b"[")) else []
        if not sum(self._row(row) for row in found):
            self._show(data.decode(errors="replace"))

    def _row(self, row: Row) -> bool:
        """Whether it is a client's."""
        for kind in STREAMS.values():
            if conversation := kind.conversation_of(row):
                key = (kind.CLIENT, conversation)
                if key not in self._streams and len(self._streams) >= _MOST_CONVERSATIONS:
                    return False
                self._latest = self._streams[key] = self._streams.get(key) or kind(
                    conversation, self._since_ms
                )
                break
        else:
            if self._latest is None or row.get("type") not in self._latest.FOLLOWING:
                return False
        self._show(self._latest.take(row))
        return True

    def _count(self, has_ended: bool) -> None:
        totals = {}
        for (client, conversation), stream in self._streams.items():
            with suppress(OSError):
                stream.read_record(self._environment)
            if models := stream.totals(has_ended):
                totals[f"{client}:{conversation}:{self._run}"] = models
        self.totals = totals
