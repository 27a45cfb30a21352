"""The task tables, and how each event changes them."""

from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any

import orjson

from tallyboard.kernel import (
    ERASED,
    Db,
    Event,
    EventType,
    Projection,
    Table,
    View,
    compact_json,
    event_text,
    marks,
    read_text,
)
from tallyboard.projections import leases
from tallyboard.projections.tasks import answers, events, queries, references
from tallyboard.projections.tasks.events import State
from tallyboard.projections.tasks.queries import Edge, Task

_TABLES = (
    Table(
        "tasks",
        """id TEXT, topic TEXT NOT NULL, state TEXT NOT NULL, rank INTEGER NOT NULL, assignee TEXT NOT NULL,
        parent TEXT, author TEXT NOT NULL, extras TEXT, max_attempts INTEGER NOT NULL, spent INTEGER NOT NULL,
        resumes INTEGER NOT NULL, resumable TEXT, not_before_ms INTEGER, parked INTEGER NOT NULL, holder TEXT,
        fence INTEGER, title_seq INTEGER NOT NULL, body_seq INTEGER, progress_seq INTEGER,
        changed_seq INTEGER NOT NULL, done_seq INTEGER, parked_seq INTEGER""",
        key="id",
        indexes=(
            "(state, assignee, rank)",
            "(state, topic, assignee, rank)",
            "(not_before_ms) WHERE not_before_ms IS NOT NULL",
            # With a condition on `state`, SQLite would plan every query that binds a state anew.
            "(done_seq) WHERE done_seq IS NOT NULL",
            "(rank) WHERE parked = 1",
        ),
    ),
    Table(
        "task_labels",
        "label TEXT, state TEXT, assignee TEXT, rank INTEGER, topic TEXT NOT NULL, id TEXT NOT NULL",
        key="label, state, assignee, rank",
        indexes=("(label, state, topic, assignee, rank, id)",),
    ),
    Table(
        "task_counts", "state TEXT, topic TEXT, assignee TEXT, n INTEGER NOT NULL", "state, topic, assignee"
    ),
    # `met` is in the key, so that one unmet edge is found at once among thousands of met ones.
    Table(
        "task_edges", "task TEXT, met INTEGER, edge TEXT, needs TEXT", "task, met, edge, needs", ("(needs)",)
    ),
    Table(
        "task_attempts",
        """task TEXT, fence INTEGER, agent TEXT NOT NULL, number INTEGER NOT NULL, outcome TEXT,
        late_outcome TEXT, digest_seq INTEGER, git_json TEXT, results_json TEXT""",
        key="task, fence",
        indexes=("(agent, fence) WHERE outcome = 'blocked'",),
    ),
    Table("task_answers", "task TEXT, seq INTEGER", "task, seq"),
    Table("task_skips", "agent TEXT, task TEXT, until_ms INTEGER NOT NULL", "agent, task"),
)

_EXTRAS = ("labels", "paths", "inputs", "review", "gates")
# How often it has come back at no cost in attempts, since a planner last gave it a new start.
_ROUNDS = ("returns", "waits", "rejections")
_MARKS = ("was_queued", "was_attempted", "has_answers", "inputs_seq", "edited_seq", *_ROUNDS)
_PLAIN = ("parent", "max_attempts", "not_before_ms")
_MEETS: dict[Edge, tuple[State, ...]] = {"after": ("done",), "child": ("done", "cancelled")}
_COUNT = "ON CONFLICT (state, topic, assignee) DO UPDATE SET n = task_counts.n + excluded.n"
_INSERT = f"INSERT INTO tasks VALUES ({marks(len(Task._fields))})"
_RECOUNT = f"INSERT INTO task_counts VALUES (?, ?, ?, -1), (?, ?, ?, 1) {_COUNT}"
_KINDS = {kind.name: kind for kind in events.LIFE_CYCLE}


def _json(value: Any) -> str | None:
    return compact_json(value) if value else None


def _extras(data: Mapping[str, Any]) -> str | None:
    return _json({name: data[name] for name in (*_EXTRAS, *_MARKS) if data.get(name)})


def _amended(task: Task, changes: Mapping[str, Any]) -> str | None:
    return _extras({**orjson.loads(task.extras or "{}"), **changes})


@cache
def _update(*columns: str) -> str:
    return f"UPDATE tasks SET {' = ?, '.join(columns)} = ? WHERE id = ?"


def _relabel(db: Db, old: Task | None, new: Task) -> None:
    if old is not None and old.labels:
        db.many(
            "DELETE FROM task_labels WHERE label = ? AND state = ? AND assignee = ? AND rank = ?",
            [(label, old.state, old.assignee, old.rank) for label in old.labels],
        )
    if new.labels:
        db.many(
            "INSERT INTO task_labels VALUES (?, ?, ?, ?, ?, ?)",
            [(label, new.state, new.assignee, new.rank, new.topic, new.id) for label in new.labels],
        )


def _change(db: Db, old: Task, event: Event[Any], **changes: Any) -> None:
    """Update a task, and every table that is derived from its row."""
    changes["changed_seq"] = event.seq
    db.run(_update(*changes), *changes.values(), old.id)
    new = old._replace(**changes)
    queries.ROWS.put(db, queries.find, (new.id,), new)
    if new.not_before_ms != old.not_before_ms:
        queries.DELAYS.forget(db)
    if old.extras or new.extras:
        _relabel(db, old, new)
    state, assignee = new.state, new.assignee
    if state != old.state or assignee != old.assignee:
        db.run(_RECOUNT, old.state, old.topic, old.assignee, state, old.topic, assignee)
    if assignee != old.assignee:
        queries.ASSIGNEES.forget(db)
    if old.state != state and (old.state in _MEETS["child"] or state in _MEETS["child"]):
        db.run(
            "UPDATE task_edges SET met = CASE edge WHEN 'after' THEN ? ELSE ? END WHERE needs = ?",
            *(int(state in _MEETS["after"]), int(state in _MEETS["child"]), old.id),
        )


def _move(db: Db, event: Event[Any], **changes: Any) -> Task:
    """Take the event's step in the life cycle. Gives the task as it was."""
    task = queries.get(db, event.data["id"])
    sources, target = events.LIFE_CYCLE[_KINDS[event.type]]
    if task.state not in sources:
        raise ValueError(f"{event.type} cannot happen to a task that is {task.state}")
    if "done" in (task.state, target):
        changes["done_seq"] = event.seq if target == "done" else None
    _change(db, task, event, state=target, **changes)
    return task


def _link_after(db: Db, task_id: str, after: list[str], is_new: bool = False) -> None:
    if not is_new:
        db.run("DELETE FROM task_edges WHERE task = ? AND edge = 'after'", task_id)
    # A task added later in the same call has no row yet, and is not done.
    db.many(
        """INSERT INTO task_edges VALUES
        (?, (SELECT count(*) FROM tasks WHERE id = ? AND state = 'done'), 'after', ?)""",
        [(task_id, needs, needs) for needs in after],
    )
    queries.EDGES.forget(db)


def _added(db: Db, event: Event[events.Added]) -> None:
    data = event.data
    task = Task(
        id=data["id"],
        topic=event.topic or "",
        state="blocked",
        rank=queries.rank(data["priority"], event.seq),
        assignee=data.get("assignee") or "",
        parent=data.get("parent"),
        author=event.actor,
        extras=_extras(data),
        max_attempts=data["max_attempts"],
        spent=0,
        resumes=0,
        resumable=None,
        not_before_ms=data.get("not_before_ms"),
        parked=0,
        holder=None,
        fence=None,
        title_seq=event.seq,
        body_seq=event.seq,
        progress_seq=None,
        changed_seq=event.seq,
        done_seq=None,
        parked_seq=None,
    )
    db.run(_INSERT, *task)
    queries.ROWS.put(db, queries.find, (task.id,), task)
    if task.not_before_ms is not None:
        queries.DELAYS.forget(db)
    db.run(f"INSERT INTO task_counts VALUES (?, ?, ?, 1) {_COUNT}", task.state, task.topic, task.assignee)
    if task.assignee:
        queries.ASSIGNEES.forget(db)
    _relabel(db, None, task)
    if "after" in data:
        _link_after(db, task.id, data["after"], is_new=True)
    if task.parent is not None:
        db.run("INSERT INTO task_edges VALUES (?, 0, 'child', ?)", task.parent, task.id)
        queries.EDGES.forget(db)


def _edited(db: Db, event: Event[events.Edited]) -> None:
    data, task = event.data, queries.get(db, event.data["id"])
    changes: dict[str, Any] = {
        f"{field}_seq": event.seq for field in ("title", "body") if field in data.get("rewrites", ())
    }
    has_inputs = "inputs" in data or "inputs_in_text" in data
    inputs = {"inputs": [], "inputs_seq": event.seq} if has_inputs else {}
    changes["extras"] = _amended(task, {**inputs, **data, "edited_seq": event.seq})
    changes |= {name: value for name, value in data.items() if name in _PLAIN}
    if "priority" in data:
        changes["rank"] = queries.rank(data["priority"], task.added_seq)
    if "assignee" in data:
        changes["assignee"] = data["assignee"] or ""
    _change(db, task, event, resumable=None, **changes)
    if "after" in data:
        _link_after(db, task.id, data["after"])
    if "parent" in data:
        db.run("DELETE FROM task_edges WHERE needs = ? AND edge = 'child'", task.id)
        if data["parent"] is not None:
            met = int(task.state in _MEETS["child"])
            db.run("INSERT INTO task_edges VALUES (?, ?, 'child', ?)", data["parent"], met, task.id)
        queries.EDGES.forget(db)


def _answered(db: Db, event: Event[events.Answered]) -> None:
    task = queries.get(db, event.data["id"])
    _change(db, task, event, extras=_amended(task, {"has_answers": True}))
    db.run("INSERT INTO task_answers VALUES (?, ?)", task.id, event.seq)


def _linked(db: Db, event: Event[events.Linked]) -> None:
    data, task = event.data, queries.get(db, event.data["id"])
    if "after" in data:
        _link_after(db, task.id, data["after"])
    if "inputs" in data:
        _change(db, task, event, extras=_amended(task, data))
    if "results" in data:
        sql = "UPDATE task_attempts SET results_json = ? WHERE task = ? AND fence = ?"
        db.run(sql, compact_json(data["results"]), task.id, data["fence"])


def _delay_passed(db: Db, event: Event[events.About]) -> None:
    _change(db, queries.get(db, event.data["id"]), event, not_before_ms=None)


def _claimed(db: Db, event: Event[events.Claimed]) -> None:
    data, task = event.data, queries.get(db, event.data["id"])
    changes = {"holder": event.actor, "fence": data["fence"], "spent": data["attempt"] - 1, "resumable": None}
    if data.get("resumed"):
        changes["resumes"] = task.resumes + 1
    if task.fence is not None:
        changes["extras"] = _amended(task, {"was_attempted": True})
    _move(db, event, **changes)
    db.run(
        "INSERT INTO task_attempts (task, fence, agent, number, git_json) VALUES (?, ?, ?, ?, ?)",
        *(task.id, data["fence"], event.actor, data["attempt"], _json(data.get("git"))),
    )
    leases.hold(db, event.actor, queries.resource(task.id), task.topic, data)
    leases.forget_losses(db, event.actor, "task")


def _progressed(db: Db, event: Event[events.Progressed]) -> None:
    _change(db, queries.get(db, event.data["id"]), event, progress_seq=event.seq)


def _report(db: Db, event: Event[Any], column: str, outcome: str) -> None:
    data: events.Released = event.data
    db.run(
        f"""UPDATE task_attempts SET {column} = ?, digest_seq = ?, git_json = coalesce(?, git_json),
        results_json = ? WHERE task = ? AND fence = ?""",
        *(outcome, event.seq, _json(data.get("git")), _json(data.get("results")), data["id"], data["fence"]),
    )


def _set_outcome(db: Db, task: Task, outcome: str) -> None:
    db.run("UPDATE task_attempts SET outcome = ? WHERE task = ? AND fence = ?", outcome, task.id, task.fence)


def _released(db: Db, event: Event[events.Released]) -> None:
    data, outcome = event.data, events.OUTCOMES[_KINDS[event.type]]
    changes = {name: value for name, value in data.items() if name in ("spent", "not_before_ms")}
    if event.type == events.QUEUED.name:
        changes["extras"] = _amended(queries.get(db, data["id"]), {"was_queued": True})
    elif "returns" in data or "waits" in data:
        changes["extras"] = _amended(queries.get(db, data["id"]), data)
    elif data.get("by_hand"):
        changes |= {"holder": event.actor, "fence": event.seq, "resumable": None}
    if outcome == "blocked":
        changes |= {"parked": 1, "parked_seq": event.seq}
    task = _move(db, event, **changes)
    if data.get("by_hand"):
        db.run(
            """INSERT INTO task_attempts (task, fence, agent, number, outcome, digest_seq)
            VALUES (?, ?, ?, ?, 'done', ?)""",
            *(task.id, event.seq, event.actor, task.spent + 1, event.seq),
        )
    if task.state != "claimed" or task.holder is None:
        if outcome != "done":
            _set_outcome(db, task, "rejected" if outcome == "failed" else outcome)
        return
    _report(db, event, "outcome", outcome)
    leases.free(db, task.holder, queries.resource(task.id))
    if outcome in ("done", "failed") and queries.has_skips(db, task.holder):
        db.run("DELETE FROM task_skips WHERE agent = ?", task.holder)
        queries.SKIPS.forget(db)
    if "skip_until_ms" in data:
        db.run(
            """INSERT INTO task_skips VALUES (?, ?, ?)
            ON CONFLICT (agent, task) DO UPDATE SET until_ms = excluded.until_ms""",
            *(task.holder, task.id, data["skip_until_ms"]),
        )
        queries.SKIPS.forget(db)


def _set_aside(db: Db, event: Event[events.About]) -> None:
    _move(db, event, parked=1, parked_seq=event.seq, resumable=None)


def _reported_late(db: Db, event: Event[events.Late]) -> None:
    _report(db, event, "late_outcome", event.data["outcome"])


def _take_away(db: Db, task: Task, event: Event[Any], outcome: str) -> None:
    if task.state == "claimed" and task.holder is not None and task.fence is not None:
        _set_outcome(db, task, outcome)
        leases.free(db, task.holder, queries.resource(task.id))
        leases.lose(db, event, task.holder, [queries.resource(task.id)])


def _expired(db: Db, event: Event[events.Expired]) -> None:
    data, lapsed = event.data, event.data.get("lapsed")
    task = _move(db, event, spent=data["spent"], resumable=None if lapsed else data["holder"])
    _take_away(db, task, event, "lapsed" if lapsed else "expired")


def _cancelled(db: Db, event: Event[events.About]) -> None:
    task = _move(db, event, resumable=None, not_before_ms=None, parked=0)
    _take_away(db, task, event, "cancelled")


def _reopened(db: Db, event: Event[events.Reopened]) -> None:
    data, task = event.data, queries.get(db, event.data["id"])
    is_new_start = "rejections" not in data and (task.parked or task.state in events.FINISHED)
    extras = _amended(task, dict.fromkeys(_ROUNDS) if is_new_start else data)
    _move(db, event, spent=data["spent"], resumable=None, not_before_ms=None, parked=0, extras=extras)
    _take_away(db, task, event, "taken")


def _moved(db: Db, event: Event[events.About]) -> None:
    _move(db, event)


def _dump(view: View) -> Iterator[dict[str, Any]]:
    for task in map(Task._make, view.stream(f"{queries.SELECT} ORDER BY id")):
        body = read_text(view, task.body_seq)
        shown = {
            "title": queries.title(view, task),
            "body": ERASED if body is None else body.get("body"),
            "body_sha256": body and body.get("sha256"),
            "progress": event_text(view, task.progress_seq, "progress"),
            "after": queries.needs(view, task.id, "after"),
            "assignee": task.assignee or None,
            "holder": task.holder if task.state == "claimed" else None,
            "parked": bool(task.parked),
            "answers": [one._asdict() for one in reversed(answers.of_task(view, task))],
            "attempts": [_dump_attempt(view, a) for a in reversed(queries.attempts(view, task.id, 2**31))],
        }
        plain = "id topic state priority parent author max_attempts spent resumes not_before_ms added_seq"
        shown |= {name: getattr(task, name) for name in (*plain.split(), *_EXTRAS)}
        shown |= {name: getattr(task, name) or None for name in _ROUNDS}
        shown["inputs"] = references.inputs(view, task)
        yield {name: value for name, value in shown.items() if value not in (None, [])}


def _dump_attempt(view: View, attempt: queries.Attempt) -> dict[str, Any]:
    names = ("fence", "agent", "number", "outcome", "late_outcome", "git")
    shown = {name: getattr(attempt, name) for name in names}
    shown["results"] = references.results(view, attempt)
    shown["digest"] = event_text(view, attempt.digest_seq, "digest")
    return {name: value for name, value in shown.items() if value}


_APPLY: dict[EventType[Any], Any] = {
    events.ADDED: _added,
    events.EDITED: _edited,
    events.ANSWERED: _answered,
    events.LINKED: _linked,
    events.DELAY_PASSED: _delay_passed,
    events.CLAIMED: _claimed,
    events.PROGRESSED: _progressed,
    events.REPORTED_LATE: _reported_late,
    events.SET_ASIDE: _set_aside,
    events.EXPIRED: _expired,
    events.CANCELLED: _cancelled,
    events.REOPENED: _reopened,
    **dict.fromkeys(events.OUTCOMES, _released),
    **dict.fromkeys((events.READY, events.BLOCKED, events.FAILED), _moved),
}

PROJECTION = Projection(name="tasks", version=7, tables=_TABLES, apply=_APPLY, dump=_dump)
