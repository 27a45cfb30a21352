"""Gemini CLI: `--output-format json` or `stream-json`, and its chat files."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from tallyboard.fleet.clients.usage import counts, record, rows, stream
from tallyboard.fleet.clients.usage.counts import Counts
from tallyboard.fleet.clients.usage.rows import Row
from tallyboard.kernel import limits

# Where each of its three formats has the prompt, the visible output and the total.
_IN_CHAT = ("input", "output", "total")
_IN_JSON = ("prompt", "candidates", "total")
_IN_STREAM = ("input_tokens", "output_tokens", "total_tokens")


class Chat(record.JsonLines):
    MARKS = (b'"tokens"',)

    @classmethod
    def locate(cls, conversation: str, environment: Mapping[str, str]) -> Path | None:
        home = record.folder(environment, "GEMINI_CLI_HOME")
        # The names sort by time, and a resumed conversation goes on in its first file.
        return min(home.glob(f".gemini/tmp/*/chats/session-*-{conversation[:8]}.jsonl"), default=None)

    def helpers(self, path: Path) -> Iterable[tuple[str, Path]]:
        return [(one.stem, one) for one in sorted((path.parent / self.conversation).glob("*.jsonl"))]

    def take(self, row: Row, helper: str, place: Row) -> None:
        """A rewind gives no tokens back, and `$set` repeats messages."""
        for message in (row, *rows.objects(rows.inner(row, "$set").get("messages"))):
            if (tokens := rows.inner(message, "tokens")) and self.is_new(rows.time_ms(message)):
                self.note(
                    helper, rows.text(message, "id"), rows.text(message, "model"), _counts(tokens, _IN_CHAT)
                )


class Output(stream.Stream):
    CLIENT, TITLE, SIGN_IN, RECORD = "gemini", "Gemini CLI", "Start `gemini` and sign in", Chat
    FOLLOWING = ("message", "tool_use", "tool_result", "error", "result")

    # Whether more of the same message may come.
    _is_speaking = False

    @staticmethod
    def conversation_of(row: Row) -> str:
        is_whole = "type" not in row and (
            "models" in rows.inner(row, "stats") or "type" in rows.inner(row, "error")
        )
        if is_whole and "response" in row and "session_id" not in row:
            return "unnamed"
        is_first = row.get("type") == "init" and "model" in row
        return rows.identifier(row, "session_id") if is_whole or is_first else ""

    def take(self, row: Row) -> str:
        was_speaking, self.is_final = self._is_speaking, row.get("type") in ("result", None)
        self._is_speaking = row.get("type") == "message" and row.get("role") == "assistant"
        if not self._is_speaking:
            return "\n" * was_speaking + self._other(row)
        piece, before = rows.text(row, "content"), (self.result or "") if was_speaking else ""
        self.result = before + piece if len(before) < limits.TEXT_BODY_BYTES else _end(before) + piece
        return piece

    def _other(self, row: Row) -> str:
        error = rows.inner(row, "error")
        match row.get("type"):
            case "tool_use":
                return stream.tool_call(rows.text(row, "tool_name"), rows.inner(row, "parameters"))
            case "tool_result" if error:
                return stream.tool_error(rows.text(error, "message"))
            case "error":
                return stream.line(rows.text(row, "message"))
            case "result" | None:
                # These are of this process alone, also after a resume.
                by_model = rows.inner(row, "stats", "models")
                for model in by_model:
                    stats = rows.inner(by_model, model)
                    tokens = rows.inner(stats, "tokens")
                    counts.add(
                        self.stated,
                        model,
                        _counts(tokens, _IN_JSON) if tokens else _counts(stats, _IN_STREAM),
                    )
                if error:
                    return self.failed(
                        rows.text(error, "message"), rows.text(error, "type"), rows.number(error, "code")
                    )
                return self.answered(rows.text(row, "response"))
        return ""


def _end(text: str) -> str:
    """From the start of a line, if there is one, so that a credential stays whole."""
    end = text[-limits.TEXT_BODY_BYTES // 2 :]
    return end.partition("\n")[2] or end


def _counts(tokens: Row, fields: tuple[str, str, str]) -> Counts:
    """The prompt includes the cache. Thinking is billed as output, and a stream has it only in the total."""
    prompt, output, total = (rows.number(tokens, field) for field in fields)
    cached = rows.number(tokens, "cached")
    return Counts(
        max(0, prompt - cached), cached, 0, max(output + rows.number(tokens, "thoughts"), total - prompt)
    )
