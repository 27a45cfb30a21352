"""A task's plan fields in one form, as the board has them, as a file does, and as the two last agreed."""

from collections.abc import Iterable, Mapping
from typing import Any

from tallyboard.kernel import ERASED, Context, read_event, read_text
from tallyboard.policies.tasks import planning, references
from tallyboard.policies.tasks.imports.matching import Planned, State
from tallyboard.policies.tasks.lookup import sees
from tallyboard.projections.tasks import imports, plans, queries
from tallyboard.projections.tasks.plans import Agreed
from tallyboard.projections.tasks.queries import Task

Fields = dict[str, Any]

# What a file means by leaving a field out. It has no say on the others then.
DEFAULTS: Fields = {
    "body": "",
    "state": "open",
    "priority": planning.DEFAULT_PRIORITY,
    "parent": None,
    "after": [],
    "gates": [],
    "assignee": None,
    "labels": [],
    "paths": [],
    "inputs": [],
    "review": False,
    "delay_ms": 0,
}
TEXTS = ("title", "body", "inputs")


def state(ctx: Context, task: Task) -> State:
    """Who holds a task, and how its attempts went, is no part of a plan."""
    if task.state == "done" or task.state == "cancelled":
        return task.state
    if task.state == "blocked" and task.parked:
        return "parked"
    return "done" if imports.is_marked(ctx.view, task.id) else "open"


def prerequisites(ctx: Context, names: Iterable[str], is_done: bool) -> list[str]:
    """Those that the caller can see. Finished work would wait for a cancelled one for ever."""
    found = (queries.get(ctx.view, name) for name in names)
    return sorted(one.id for one in found if sees(ctx, one) and not (is_done and one.state == "cancelled"))


def seen_inputs(ctx: Context, inputs: list[str]) -> list[str]:
    topics = {} if ctx.caller.scope.topics.is_all else references.topics(ctx, inputs, unwritten=True)
    return [text for text in inputs if ctx.caller.scope.allows(topics.get(text))]


def _text(ctx: Context, seq: int | None, field: str) -> Any:
    """None once erased. A long body is known by its hash."""
    if seq is None:
        return DEFAULTS[field]
    if field == "inputs":
        event = read_event(ctx.view, seq)
        inputs = references.as_added(ctx, event).get(field, []) if event else []
        return None if ERASED in inputs else seen_inputs(ctx, inputs)
    text = read_text(ctx.view, seq)
    return None if text is None else _wording(text, field)


def _wording(text: Mapping[str, str], field: str) -> Any:
    return ("sha256", text["sha256"]) if field == "body" and "sha256" in text else text.get(field, "")


def positions(task: Task) -> dict[str, int | None]:
    """Where its texts are in the journal."""
    return {"title": task.title_seq, "body": task.body_seq, "inputs": task.inputs_seq}


def on_board(ctx: Context, task: Task) -> Fields:
    now = state(ctx, task)
    plain = ("topic", "priority", "gates", "labels", "paths", "review", "max_attempts")
    is_seen = task.parent is not None and sees(ctx, queries.get(ctx.view, task.parent))
    return {
        "title": _text(ctx, task.title_seq, "title"),
        "body": _text(ctx, task.body_seq, "body"),
        "state": now,
        "parent": task.parent if is_seen else None,
        "after": prerequisites(ctx, queries.needs(ctx.view, task.id, "after"), now == "done"),
        "assignee": task.assignee or None,
        "inputs": _text(ctx, task.inputs_seq, "inputs"),
        "delay_ms": plans.delay_ms(ctx.view, task.id),
    } | {name: getattr(task, name) for name in plain}


def in_file(ctx: Context, one: Planned) -> Fields:
    task = one.task
    found = {
        "title": one.text["title"],
        "body": _wording(one.text, "body"),
        "state": one.state,
        "topic": task.topic,
        "priority": task.priority,
        "parent": task.parent,
        "after": sorted(set(task.after)),
        "gates": sorted(set(task.gates)),
        "assignee": task.assignee,
        "labels": sorted(set(task.labels)),
        "paths": list(dict.fromkeys(task.paths)),
        "inputs": references.spelled(ctx, task.inputs),
        "review": task.review,
        "max_attempts": task.max_attempts,
        "delay_ms": task.delay_ms,
    }
    unsaid = {name for name, value in found.items() if value is None and name not in DEFAULTS}
    unsaid |= {"body"} if one.is_withheld else set()
    unsaid |= {"delay_ms"} if one.state != "open" else set()
    return {name: value for name, value in found.items() if name not in unsaid}


def as_added(ctx: Context, task: Task) -> Agreed:
    """In the form that an agreement has, with positions for texts."""
    first = read_event(ctx.view, task.added_seq)
    data = references.as_added(ctx, first) if first else {}
    delay_ms = data["not_before_ms"] - first.board_ms if first and "not_before_ms" in data else 0
    found = {name: data.get(name, value) for name, value in DEFAULTS.items()}
    found |= {"topic": task.topic, "max_attempts": data.get("max_attempts"), "delay_ms": delay_ms}
    return found | dict.fromkeys(TEXTS, task.added_seq)


def resolved(ctx: Context, agreed: Agreed) -> Fields:
    texts = {name: _text(ctx, agreed[name], name) for name in TEXTS}
    return agreed | texts | {"after": prerequisites(ctx, agreed["after"], agreed["state"] == "done")}


def changes(first: Agreed, agreed: Agreed) -> Agreed:
    """What is worth recording."""
    return {name: value for name, value in agreed.items() if value != first[name]}
