"""Rows in the shapes that coding agents print and record. tests/interop checks the clients themselves.

Every answer uses the same tokens, so `answers(n)` is what n of them must add up to.
"""

import json
import sqlite3
from contextlib import closing
from datetime import UTC, datetime

from tallyboard.fleet.clients.usage.counts import Counts

NOW_MS = 1_700_000_000_000
CLAUDE, GPT, GEMINI = "claude-sonnet-4-5", "gpt-5", "gemini-2.5-pro"


def answers(count, cost_usd=None, cache_write=30):
    return Counts(1000 * count, 200 * count, cache_write * count, 50 * count, cost_usd)


def lines(*rows):
    return "".join(f"{json.dumps(row)}\n" for row in rows).encode()


def append(path, *rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab") as file:
        file.write(lines(*rows))
    return path


def stamp(at_ms):
    return datetime.fromtimestamp(at_ms / 1000, UTC).isoformat().replace("+00:00", "Z")


def claude_answer(name, output=50, at_ms=NOW_MS, model=CLAUDE, block=None, **more):
    usage = {"input_tokens": 1000, "cache_read_input_tokens": 200, "cache_creation_input_tokens": 30}
    message = {"id": name, "model": model, "usage": usage | {"output_tokens": output}}
    message["content"] = [block or {"type": "text", "text": "Painted it."}]
    return {
        "type": "assistant",
        "message": message,
        "session_id": "c1",
        "uuid": "u",
        "timestamp": stamp(at_ms),
        **more,
    }


def claude_summary(count, model=CLAUDE):
    names = ("inputTokens", "cacheReadInputTokens", "cacheCreationInputTokens", "outputTokens", "costUSD")
    return {model: dict(zip(names, answers(count, count / 4), strict=True))}


def claude_result(count, **more):
    row = {"type": "result", "session_id": "c1", "result": "Painted it.", "total_cost_usd": count / 4}
    return row | {"modelUsage": claude_summary(count), **more}


def codex_usage(count):
    names = ("input_tokens", "cached_input_tokens", "cache_write_input_tokens", "output_tokens")
    each = dict(zip(names, (1230, 200, 30, 50), strict=True)) | {"reasoning_output_tokens": 7}
    return {name: tokens * count for name, tokens in each.items()}


def codex_run(count):
    command = {
        "type": "command_execution",
        "command": "make",
        "status": "failed",
        "aggregated_output": "No rule",
    }
    return [
        {"type": "thread.started", "thread_id": "c1"},
        {"type": "item.completed", "item": command},
        {"type": "item.completed", "item": {"type": "agent_message", "text": "Painted it."}},
        {"type": "turn.completed", "usage": codex_usage(count)},
    ]


def rollout(kind, at_ms=NOW_MS, **payload):
    return {"timestamp": stamp(at_ms), "type": kind, "payload": payload}


def codex_total(count, at_ms=NOW_MS):
    info = {"total_token_usage": codex_usage(count), "last_token_usage": codex_usage(1)}
    return rollout("event_msg", at_ms, type="token_count", info=info)


def gemini_message(name, at_ms=NOW_MS):
    tokens = {"input": 1200, "cached": 200, "output": 43, "thoughts": 7, "total": 1250}
    return {"id": name, "timestamp": stamp(at_ms), "type": "gemini", "model": GEMINI, "tokens": tokens}


def gemini_run(count):
    each = {"input_tokens": 1200, "cached": 200, "input": 1000, "output_tokens": 43, "total_tokens": 1250}
    stats = {name: tokens * count for name, tokens in each.items()}
    return [
        {"type": "init", "session_id": "c1", "model": "auto"},
        {"type": "message", "role": "user", "content": "The prompt"},
        {"type": "message", "role": "assistant", "content": "On it.", "delta": True},
        {"type": "tool_use", "tool_name": "write_file", "parameters": {"file_path": "a.txt", "content": "x"}},
        *(
            {"type": "message", "role": "assistant", "content": one, "delta": True}
            for one in ("Paint", "ed it.")
        ),
        {"type": "result", "status": "success", "stats": stats | {"models": {GEMINI: stats}}},
    ]


def gemini_document():
    tokens = {"input": 1000, "prompt": 1200, "candidates": 43, "cached": 200, "thoughts": 7, "total": 1250}
    stats = {"models": {GEMINI: {"tokens": tokens, "roles": {"main": {"tokens": tokens}}}}}
    return json.dumps({"session_id": "c1", "response": "Painted it.", "stats": stats}, indent=2).encode()


def opencode_step(name, cost=0.25, output=43):
    tokens = {
        "total": 1280,
        "input": 1000,
        "output": output,
        "reasoning": 7,
        "cache": {"read": 200, "write": 30},
    }
    return {"id": name, "type": "step-finish", "reason": "stop", "cost": cost, "tokens": tokens}


def opencode_run(*steps):
    said = {"type": "text", "sessionID": "c1", "part": {"text": "Painted it."}}
    return [said, *({"type": "step_finish", "sessionID": "c1", "part": step} for step in steps)]


def opencode_message(path, session, parent, steps, created_ms=NOW_MS, at_ms=NOW_MS):
    path.parent.mkdir(parents=True, exist_ok=True)
    # The message has only its last step's tokens.
    data = {"modelID": CLAUDE, "time": {"created": created_ms}, "tokens": steps[-1]["tokens"]}
    with closing(sqlite3.connect(path)) as db, db:
        db.execute("PRAGMA synchronous = OFF")
        db.execute("CREATE TABLE IF NOT EXISTS session (id PRIMARY KEY, parent_id)")
        db.execute("CREATE TABLE IF NOT EXISTS message (id, data)")
        db.execute("CREATE TABLE IF NOT EXISTS part (id, message_id, session_id, time_created, data)")
        db.execute("INSERT OR IGNORE INTO session VALUES (?, ?)", (session, parent))
        db.execute("INSERT INTO message VALUES (?, ?)", (message := steps[0]["id"], json.dumps(data)))
        for step in steps:
            db.execute(
                "INSERT INTO part VALUES (?, ?, ?, ?, ?)",
                (step["id"], message, session, at_ms, json.dumps(step)),
            )


RUNS = {
    "claude": lines(claude_answer("m1", 1), claude_result(1)),
    "claude, whole": lines(claude_result(1)),
    "claude, whole and verbose": lines([claude_answer("m1", 1), claude_result(1)]),
    "codex": lines(*codex_run(1)),
    "opencode": lines(*opencode_run(opencode_step("p1"))),
    "gemini": lines(*gemini_run(1)),
    "gemini, whole": gemini_document(),
}
