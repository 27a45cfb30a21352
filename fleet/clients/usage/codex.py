"""Codex: `exec --json`, and its rollouts."""

import time
from collections.abc import Iterable, Mapping
from pathlib import Path

from tallyboard.fleet.clients.usage import counts, record, rows, stream
from tallyboard.fleet.clients.usage.counts import Counts
from tallyboard.fleet.clients.usage.rows import Row

_DAY_S = 86400
# File times are coarser than the clock.
_SLACK_S = 2


class Rollout(record.JsonLines):
    MARKS = (b"token_usage", b'"turn_context"', b'"session_meta"')

    @classmethod
    def locate(cls, conversation: str, environment: Mapping[str, str]) -> Path | None:
        home = record.folder(environment, "CODEX_HOME", ".codex")
        return next(home.glob(f"sessions/*/*/*/rollout-*-{conversation}.jsonl"), None)

    def helpers(self, path: Path) -> Iterable[tuple[str, Path]]:
        """They lie among all rollouts, in a folder for each day. Their first row names the parent."""
        known: dict[str, str] = self._places.setdefault("helpers", {})
        after_s, now_s = self._places.get("searched_s", self.since_ms / 1000) - _SLACK_S, time.time()
        first_day = tuple(time.strftime("%Y %m %d", time.gmtime(max(0, after_s - _DAY_S))).split())
        days = [
            day for day in path.parent.parent.parent.parent.glob("[0-9]*/*/*") if day.parts[-3:] >= first_day
        ]
        for one in sorted(one for day in days for one in day.glob("rollout-*.jsonl")):
            if str(one) not in known.values() and one.is_file() and one.stat().st_mtime >= after_s:
                meta = rows.inner(record.first_row(one), "payload")
                spawn = rows.inner(meta, "source", "subagent", "thread_spawn")
                parent = rows.text(meta, "parent_thread_id") or rows.text(spawn, "parent_thread_id")
                if parent in (self.conversation, *known) and (thread := rows.identifier(meta, "id")):
                    known[thread] = str(one)
        self._places["searched_s"] = now_s
        return [(thread, Path(name)) for thread, name in known.items()]

    def take(self, row: Row, helper: str, place: Row) -> None:
        payload = rows.inner(row, "payload")
        match row.get("type"):
            case "session_meta":
                # The first names the file's owner. Another begins a copy of its parent's history.
                thread = rows.identifier(payload, "id")
                place["is_copy"] = place.setdefault("owner", thread) != thread
            case "turn_context":
                place["model"] = counts.name(rows.text(payload, "model"))
                # Ids begin with the time, so the thread's own turns sort after it.
                if rows.text(payload, "turn_id") >= place.get("owner", ""):
                    place["is_copy"] = False
            case "token_usage_record":
                # Newer versions write this for each answer, and the event below as well.
                place["has_records"] = True
                if not place.get("is_copy") and self.is_new(rows.time_ms(row)):
                    answer = rows.text(payload, "response_id") or f"{helper} {rows.time_ms(row)}"
                    model = rows.text(payload, "model") or place.get("model", "")
                    self.note(helper, answer, model, _counts(rows.inner(payload, "usage")))
            case "event_msg" if not place.get("has_records"):
                self._total(row, helper, place)

    def _total(self, row: Row, helper: str, place: Row) -> None:
        info = rows.inner(row, "payload", "info")
        total, before = _counts(rows.inner(info, "total_token_usage")), Counts(*place.get("total", ()))
        if not any(total.tokens) or total == before:
            return
        place["total"] = total.tokens
        if not place.get("is_copy") and self.is_new(rows.time_ms(row)):
            # The first total may be inherited, and a total may start again.
            follows = any(before.tokens) and total.covers(before)
            used = total.beyond(before) if follows else _counts(rows.inner(info, "last_token_usage"))
            self.note(helper, f"{helper} {total.tokens}", place.get("model", ""), used)


class Output(stream.NamelessStream):
    CLIENT, TITLE, SIGN_IN, RECORD = "codex", "Codex", "Run `codex login`", Rollout
    FOLLOWING = (
        *("turn.started", "turn.completed", "turn.failed", "error"),
        *("item.started", "item.updated", "item.completed"),
    )

    @staticmethod
    def conversation_of(row: Row) -> str:
        return rows.identifier(row, "thread_id") if row.get("type") == "thread.started" else ""

    def take(self, row: Row) -> str:
        match row.get("type"):
            case "item.completed":
                return self._item(rows.inner(row, "item"))
            case "turn.completed":
                # The thread's total, not the turn's.
                self.stated = counts.summed([{"": _counts(rows.inner(row, "usage"))}]) or self.stated
                self.error, self.problem, self.is_final = None, None, True
            case "turn.started":
                self.is_final = False
            case "turn.failed":
                return self.failed(rows.text(rows.inner(row, "error"), "message"))
            case "error":
                # It may yet recover.
                return stream.line(rows.text(row, "message"))
        return ""

    def _item(self, item: Row) -> str:
        match kind := rows.text(item, "type"):
            case "agent_message":
                return self.answered(rows.text(item, "text"))
            case "reasoning" | "todo_list":
                return ""
            case "error":
                return stream.line(rows.text(item, "message"))
            case "file_change":
                changes = rows.objects(item.get("changes"))
                shown = "".join(stream.tool_call(rows.text(one, "kind"), one) for one in changes)
            case "command_execution" | "web_search":
                shown = stream.tool_call("", item)
            case _:
                shown = stream.tool_call(rows.text(item, "tool") or kind, rows.inner(item, "arguments"))
        why = rows.text(rows.inner(item, "error"), "message") or rows.text(item, "aggregated_output")
        return shown + (stream.tool_error(why) if item.get("status") == "failed" else "")


def _counts(usage: Row) -> Counts:
    """Its input includes the cache, and its output the reasoning."""
    read, written = rows.number(usage, "cached_input_tokens"), rows.number(usage, "cache_write_input_tokens")
    fresh = max(0, rows.number(usage, "input_tokens") - read - written)
    return Counts(fresh, read, written, rows.number(usage, "output_tokens"))
