"""For each limit, a call of any size. The figures are written out, so that a changed limit is noticed."""

import json
import uuid
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

MIB = 1024 * 1024
# The task that each board's caller holds, and an entry that it has.
HELD, ENTRY = "held", "a/note/kept"


class Case(NamedTuple):
    # The name in kernel/limits.py.
    limit: str
    tool: str
    arguments: Callable[[int], dict]
    within: float
    # From just past the limit to far past it.
    beyond: tuple
    # What the refusal must say, if not the figure itself.
    named: str = ""


class Nested(NamedTuple):
    """Lists within lists, which may be too deep for any JSON library to write."""

    depth: int


def as_python(arguments):
    def built(value):
        if not isinstance(value, Nested):
            return value
        inner = []
        for _ in range(value.depth - 1):
            inner = [inner]
        return inner

    return {name: built(value) for name, value in arguments.items()}


def as_json(arguments):
    def written(value):
        if isinstance(value, Nested):
            return "[" * value.depth + "]" * value.depth
        return json.dumps(value, ensure_ascii=False, separators=(",", ":"))

    return ("{" + ",".join(f'"{name}":{written(value)}' for name, value in arguments.items()) + "}").encode()


def fresh(chars=12):
    return f"n{uuid.uuid4().hex}".ljust(chars, "x")[:chars]


def task(**fields):
    return {"tasks": [{"title": "t", **fields}]}


def note(**fields):
    return {"uri": f"a/note/{fresh()}", "digest": "d", **fields}


def message(**fields):
    return {"to": ["n0"], "body": "b", **fields}


def names(count):
    return [f"n{number}" for number in range(count)]


def plan(count):
    return {"tasks": [{"title": "t"}] * count, "budget_tokens": 20_000}


def family(generations):
    ids = [None, *(fresh() for _ in range(generations))]
    return {"tasks": [{"id": child, "title": "t", "parent": parent} for parent, child in pairwise(ids)]}


def copied(count):
    return message(to=names(count)[0::3], cc=names(count)[1::3], bcc=names(count)[2::3])


def request(size):
    """In five bodies, so that none is over its own limit."""
    return {"tasks": [{"title": "t", "body": "x" * (size // 5 - 24)}] * 5}


def nested_text(depth):
    """A list may come as JSON text, which is only parsed later."""
    return {"tasks": json.dumps(task()["tasks"]) if depth <= 64 else "[" * depth + "]" * depth}


def sparse_file(size):
    with open(path := f"{fresh()}.bin", "wb") as file:
        file.write(b"\x89PNG\r\n\x1a\n")
        file.truncate(size)
    return note(source_path=path)


def up_to(far):
    return lambda limit, most, tool, arguments: Case(limit, tool, arguments, most, (most + 1, far))


chars, items, tokens, number = up_to(3 * MIB), up_to(200_000), up_to(MIB // 2), up_to(2**62)


def body(tool, fields):
    return Case("BODY_BYTES", tool, lambda n: fields(body="é" * (n // 2)), MIB, (MIB + 2, 3 * MIB), "1 MiB")


CASES = {
    "shortest claim": Case(
        "CLAIM_MIN_S", "claim_paths", lambda n: {"paths": ["a"], "ttl_s": n}, 1, (0.999, -1e300)
    ),
    "longest claim": number("CLAIM_MAX_S", 86400, "claim_task", lambda n: {"id": HELD, "ttl_s": n}),
    "longest path claim": number("CLAIM_MAX_S", 86400, "claim_paths", lambda n: {"paths": ["b"], "ttl_s": n}),
    "priority": number("LEAST_PRIORITY", 4, "add_tasks", lambda n: task(priority=n)),
    "attempts": number("ATTEMPTS", 100, "add_tasks", lambda n: task(max_attempts=n)),
    "delay": number("DELAY_MAX_S", 366 * 86400, "add_tasks", lambda n: task(delay_s=n)),
    "schedule name": chars(
        "SCHEDULE_NAME_CHARS",
        100,
        "add_schedule",
        lambda n: {"name": fresh(n), "every_s": 9e6, "task": {"title": "t"}},
    ),
    "digest": tokens("DIGEST_TOKENS", 200, "update_state", lambda n: note(digest=" a" * n)),
    "digest of spaces": Case(
        "DIGEST_TOKENS", "update_state", lambda n: note(digest=" " * n + "a"), 200, (MIB - 1,)
    ),
    "progress": tokens("PROGRESS_TOKENS", 400, "claim_task", lambda n: {"id": HELD, "progress": " a" * n}),
    "answer": tokens("ANSWER_TOKENS", 1000, "edit_task", lambda n: {"id": HELD, "note": " a" * n}),
    "title": chars("TITLE_CHARS", 500, "add_tasks", lambda n: task(title="x" * n)),
    "subject": chars("TITLE_CHARS", 500, "say", lambda n: message(subject="x" * n)),
    "id": chars("NAME_CHARS", 128, "add_tasks", lambda n: task(id=fresh(n))),
    "agent": chars("NAME_CHARS", 128, "join", lambda n: {"agent": fresh(n)}),
    "key": chars("NAME_CHARS", 128, "add_tasks", lambda n: task() | {"key": fresh(n)}),
    "topic": chars("NAME_CHARS", 128, "add_tasks", lambda n: task(topic="x" * n)),
    "entry's name": Case(
        "NAME_CHARS", "update_state", lambda n: note(uri=f"a/b/{fresh(n)}"), 128, (129, 1000)
    ),
    "path": chars("REFERENCE_CHARS", 1024, "claim_paths", lambda n: {"paths": ["x" * n]}),
    "query": chars("QUERY_CHARS", 2000, "search_keys", lambda n: {"q": "x" * n}),
    "text to find": chars("QUERY_CHARS", 2000, "get_state", lambda n: {"uris": [ENTRY], "find": "x" * n}),
    "entry's body": body("update_state", note),
    "task's body": body("add_tasks", task),
    "message's body": body("say", message),
    "file": Case("FILE_BYTES", "update_state", sparse_file, 256 * MIB, (256 * MIB + 1, 2**36), "256 MiB"),
    "request": Case("REQUEST_BYTES", "add_tasks", request, 4 * MIB - 200, (4 * MIB + 20, 100 * MIB), "4 MiB"),
    "nesting": Case(
        "JSON_DEPTH", "update_state", lambda n: note(body=Nested(n - 1)), 64, (65, 300, 2000, 500_000)
    ),
    "nesting in text": Case("JSON_DEPTH", "add_tasks", nested_text, 64, (65, 1000, 500_000)),
    "tasks": items("TASKS_PER_CALL", 5000, "add_tasks", plan),
    "paths": items("ITEMS_PER_CALL", 256, "claim_paths", lambda n: {"paths": names(n)}),
    "recipients": items("ITEMS_PER_CALL", 256, "say", lambda n: message(to=names(n))),
    "recipients of all kinds": Case("ITEMS_PER_CALL", "say", copied, 256, (257, 300)),
    "labels": items("LABELS", 32, "add_tasks", lambda n: task(labels=names(n))),
    "parents": Case("PARENT_DEPTH", "add_tasks", family, 64, (65, 5000)),
    "turns": number("TURNS", 1000, "say", lambda n: message(charter="c", turns=n)),
    "tokens used": number(
        "USAGE_TOKENS", 10**11, "report_usage", lambda n: {"models": [{"input_tokens": n}]}
    ),
    "cost": number("COST_USD", 10**6, "report_usage", lambda n: {"models": [{"cost_usd": n}]}),
    "least budget": Case("BUDGET_MIN_TOKENS", "status", lambda n: {"budget_tokens": n}, 100, (99, -(2**62))),
    "largest budget": number("BUDGET_MAX_TOKENS", 20_000, "status", lambda n: {"budget_tokens": n}),
    "events": number("EVENTS_PER_PAGE", 1000, "events", lambda n: {"limit": n}),
}
