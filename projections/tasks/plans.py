"""Which plans each task is in, and what each plan and the board last agreed that its fields are."""

from collections.abc import Iterator
from typing import Any, TypedDict

import orjson

from tallyboard.kernel import Db, Event, EventType, Projection, Table, Topics, View, compact_json, scalar
from tallyboard.projections.tasks import events
from tallyboard.projections.tasks.queries import SELECT, Task

# Only the fields that differ from those of `task.added`. Text is given by the position of its event.
Agreed = dict[str, Any]


class Noted(TypedDict):
    id: str
    fields: Agreed


class Agreement(TypedDict):
    # A hash of its name.
    plan: str
    tasks: list[Noted]


AGREED = EventType[Agreement](
    "task.import_agreed",
    wakes=False,
    guarded=False,
    describe=lambda d: f"noted how {len(d['tasks'])} task(s) stand in a plan's file",
)

_TABLES = (
    Table("task_plans", "task TEXT, plan TEXT, agreed TEXT NOT NULL", "task, plan", ("(plan)",)),
    # A task's own row has only the moment at which its delay ends, and only until then.
    Table("task_plan_delays", "task TEXT, delay_ms INTEGER NOT NULL", "task"),
)


def of_task(view: View, task_id: str) -> dict[str, Agreed]:
    rows = view.all("SELECT plan, agreed FROM task_plans WHERE task = ?", task_id)
    return {plan: orjson.loads(agreed) for plan, agreed in sorted(rows)}


def tasks_in(view: View, plan: str) -> set[str]:
    return {task_id for (task_id,) in view.all("SELECT task FROM task_plans WHERE plan = ?", plan)}


def page(view: View, topics: Topics, first: str, limit: int) -> list[Task]:
    """By id, from `first` on."""
    condition, params = topics.sql("(topic || '')")
    rows = view.all(f"{SELECT} WHERE id >= ? AND {condition} ORDER BY id LIMIT ?", first, *params, limit)
    return [Task(*row) for row in rows]


def delay_ms(view: View, task_id: str) -> int:
    return int(
        scalar(view, "SELECT coalesce(max(delay_ms), 0) FROM task_plan_delays WHERE task = ?", task_id)
    )


def _agreed(db: Db, event: Event[Agreement]) -> None:
    db.many(
        """INSERT INTO task_plans VALUES (?, ?, ?)
        ON CONFLICT (task, plan) DO UPDATE SET agreed = excluded.agreed""",
        [(one["id"], event.data["plan"], compact_json(one["fields"])) for one in event.data["tasks"]],
    )


def _added(db: Db, event: Event[events.Added]) -> None:
    if "plan" in event.data:
        db.run("INSERT INTO task_plans VALUES (?, ?, '{}')", event.data["id"], event.data["plan"])
    _delayed(db, event)


def _delayed(db: Db, event: Event[Any]) -> None:
    if "not_before_ms" in event.data:
        _undelayed(db, event)
        if event.data["not_before_ms"]:
            delay = event.data["not_before_ms"] - event.board_ms
            db.run("INSERT INTO task_plan_delays VALUES (?, ?)", event.data["id"], delay)


def _undelayed(db: Db, event: Event[Any]) -> None:
    db.run("DELETE FROM task_plan_delays WHERE task = ?", event.data["id"])


def _dump(view: View) -> Iterator[dict[str, Any]]:
    for task_id, plan, agreed in view.stream("SELECT task, plan, agreed FROM task_plans ORDER BY task, plan"):
        yield {"task": task_id, "plan": plan, "agreed": orjson.loads(agreed)}
    for task_id, delay in view.stream("SELECT task, delay_ms FROM task_plan_delays ORDER BY task"):
        yield {"task": task_id, "delay_ms": delay}


PROJECTION = Projection(
    name="task_plans",
    version=1,
    tables=_TABLES,
    apply={AGREED: _agreed, events.ADDED: _added, events.EDITED: _delayed, events.REOPENED: _undelayed},
    dump=_dump,
)
