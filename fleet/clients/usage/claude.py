"""Claude Code: `--output-format json` or `stream-json`, and its transcripts."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from tallyboard.fleet.clients.usage import counts, record, rows, stream
from tallyboard.fleet.clients.usage.counts import Counts, Models
from tallyboard.fleet.clients.usage.rows import Row

_FIELDS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens", "output_tokens")
_SUMMARY_FIELDS = ("inputTokens", "cacheReadInputTokens", "cacheCreationInputTokens", "outputTokens")
# The "model" of messages that the client makes up itself.
_SYNTHETIC = "<synthetic>"


class Transcript(record.JsonLines):
    MARKS = (b'"usage"',)

    @classmethod
    def locate(cls, conversation: str, environment: Mapping[str, str]) -> Path | None:
        home = record.folder(environment, "CLAUDE_CONFIG_DIR", ".claude")
        return next(home.glob(f"projects/*/{conversation}.jsonl"), None)

    def helpers(self, path: Path) -> Iterable[tuple[str, Path]]:
        found = sorted((path.with_suffix("") / "subagents").rglob("agent-*.jsonl"))
        return [(one.stem.removeprefix("agent-"), one) for one in found]

    def take(self, row: Row, helper: str, place: Row) -> None:
        if row.get("type") == "assistant" and self.is_new(rows.time_ms(row)):
            _note(self, helper, row)


class Output(stream.Stream):
    CLIENT, TITLE, SIGN_IN, RECORD = "claude", "Claude Code", "Start `claude` and use /login", Transcript

    # The kind of the error that the next result reports.
    _error = ""
    _is_cumulative = False

    @staticmethod
    def conversation_of(row: Row) -> str:
        is_ours = "total_cost_usd" in row if row.get("type") == "result" else "uuid" in row and "type" in row
        return rows.identifier(row, "session_id") if is_ours else ""

    def take(self, row: Row) -> str:
        blocks = rows.objects(rows.inner(row, "message").get("content"))
        match row.get("type"):
            case "assistant":
                _note(self.record, "", row)
                self.is_final = False
                self._error = rows.text(row, "error")
                return "" if self._error else "".join(self._block(one, row) for one in blocks)
            case "user":
                return "".join(
                    stream.tool_error(rows.text(one, "content")) for one in blocks if one.get("is_error")
                )
            case "result":
                return self._ended(row)
        return ""

    def _block(self, block: Row, row: Row) -> str:
        if block.get("type") == "tool_use":
            return stream.tool_call(rows.text(block, "name"), rows.inner(block, "input"))
        said = rows.text(block, "text")
        return stream.line(said) if row.get("parent_tool_use_id") else self.answered(said)

    def _ended(self, row: Row) -> str:
        if "model_usage_since_last_result" in row:
            self.stated = counts.summed(
                [self.stated, _summary(rows.inner(row, "model_usage_since_last_result"))]
            )
        else:
            # This is the total so far, and in some versions includes the runs before a resume.
            self.stated, self._is_cumulative = _summary(rows.inner(row, "modelUsage")), True
        said, self.is_final = rows.text(row, "result"), True
        if row.get("is_error"):
            message = said or rows.text(row, "subtype").replace("_", " ")
            return self.failed(message, self._error, rows.number(row, "api_error_status"))
        is_shown = said == self.result
        return self.answered("" if is_shown else said)

    def totals(self, has_ended: bool) -> Models:
        if self._is_cumulative and self.record.has_history:
            self.stated = {}
        return super().totals(has_ended)


def _note(into: record.Record, helper: str, row: Row) -> None:
    message = rows.inner(row, "message")
    answer, model = rows.text(message, "id") or rows.text(row, "uuid"), rows.text(message, "model")
    if model != _SYNTHETIC:
        usage = rows.inner(message, "usage")
        into.note(helper, answer, model, Counts(*(rows.number(usage, field) for field in _FIELDS)))


def _summary(by_model: Row) -> Models:
    models: Models = {}
    for model in by_model:
        usage = rows.inner(by_model, model)
        used = Counts(*(rows.number(usage, field) for field in _SUMMARY_FIELDS))
        counts.add(models, model, used._replace(cost_usd=rows.cost(usage, "costUSD")))
    return models
