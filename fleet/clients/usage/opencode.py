"""OpenCode: `run --format json`, and its database."""

import sqlite3
from collections.abc import Mapping
from contextlib import closing, suppress
from pathlib import Path

from tallyboard.fleet.clients.usage import counts, record, rows, stream
from tallyboard.fleet.clients.usage.counts import Counts
from tallyboard.fleet.clients.usage.rows import Row

# Steps, since a message has the cost of all its steps but the tokens of the last. A fork's copies are new
# rows, in which only the message's own time is old.
_STEPS = """
WITH RECURSIVE family(id) AS (
    SELECT id FROM session WHERE id = :conversation
    UNION SELECT session.id FROM session JOIN family ON session.parent_id = family.id
)
SELECT part.id, part.session_id, part.time_created,
    json_extract(message.data, '$.modelID'), CAST(part.data AS BLOB)
FROM part JOIN message ON message.id = part.message_id
WHERE part.session_id IN family AND part.time_created >= :after_ms
    AND CASE WHEN json_valid(part.data) AND json_valid(message.data)
        THEN json_extract(part.data, '$.type') = 'step-finish'
            AND json_extract(message.data, '$.time.created') >= :since_ms END
ORDER BY part.time_created
"""
_BUSY_S = 0.5
# Rows of helpers that work at once are not committed in the order of their times.
_SLACK_MS = 10_000
_TYPES = ("step_start", "step_finish", "text", "reasoning", "tool_use", "error")


class Database(record.Record):
    @classmethod
    def locate(cls, conversation: str, environment: Mapping[str, str]) -> Path | None:
        data = record.folder(environment, "XDG_DATA_HOME", ".local", "share")
        return data / "opencode" / (environment.get("OPENCODE_DB") or "opencode.db")

    def read(self) -> None:
        with suppress(sqlite3.Error, OSError):
            if self.path is not None and self.path.is_file():
                uri = f"{self.path.absolute().as_uri()}?mode=ro"
                with closing(sqlite3.connect(uri, uri=True, timeout=_BUSY_S)) as db:
                    self._read(db)

    def _read(self, db: sqlite3.Connection) -> None:
        after_ms = self._places.get("latest_ms", self.since_ms) - _SLACK_MS
        wanted = {"conversation": self.conversation, "since_ms": self.since_ms, "after_ms": after_ms}
        for step, session, at_ms, model, data in db.execute(_STEPS, wanted):
            for part in rows.parse(data):
                self.note(
                    "" if session == self.conversation else session, step, str(model or ""), _counts(part)
                )
            self._places["latest_ms"] = at_ms
        self.is_found = bool(db.execute("SELECT 1 FROM session WHERE id = :conversation", wanted).fetchall())


class Output(stream.NamelessStream):
    CLIENT, TITLE, SIGN_IN, RECORD = "opencode", "OpenCode", "Run `opencode auth login`", Database

    _last_step = ""

    @staticmethod
    def conversation_of(row: Row) -> str:
        return rows.identifier(row, "sessionID") if row.get("type") in _TYPES else ""

    def take(self, row: Row) -> str:
        part = rows.inner(row, "part")
        self.is_final = row.get("type") == "step_finish" and part.get("reason") != "tool-calls"
        match row.get("type"):
            case "text":
                return self.answered(rows.text(part, "text"))
            case "tool_use":
                state = rows.inner(part, "state")
                shown = stream.tool_call(rows.text(part, "tool"), rows.inner(state, "input"))
                return shown + (stream.tool_error(why) if (why := rows.text(state, "error")) else "")
            case "step_finish" if not self._last_step or rows.text(part, "id") != self._last_step:
                self._last_step, self.error, self.problem = rows.text(part, "id"), None, None
                counts.add(self.stated, "", _counts(part))
            case "error":
                kind, data = rows.text(rows.inner(row, "error"), "name"), rows.inner(row, "error", "data")
                return self.failed(rows.text(data, "message") or kind, kind, rows.number(data, "statusCode"))
        return ""


def _counts(step: Row) -> Counts:
    tokens, cache = rows.inner(step, "tokens"), rows.inner(step, "tokens", "cache")
    used = Counts(
        rows.number(tokens, "input"),
        rows.number(cache, "read"),
        rows.number(cache, "write"),
        rows.number(tokens, "output"),
    )
    # Older versions have the reasoning in the output too. Their total shows it, or they have none.
    is_apart = rows.number(tokens, "total") > sum(used.tokens)
    return used._replace(
        output=used.output + is_apart * rows.number(tokens, "reasoning"), cost_usd=rows.cost(step, "cost")
    )
