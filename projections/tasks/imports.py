"""Tasks that an unfinished import holds back, and those that their plan has as done."""

from collections.abc import Iterator
from typing import Any, Literal, TypedDict

from tallyboard.kernel import Cache, Db, Event, EventType, Projection, Table, Topics, View, listing, scalar
from tallyboard.projections.tasks import events

Outcome = Literal["finished", "cancelled"]


class Tasks(TypedDict):
    ids: list[str]


class Held(Tasks):
    # The position of the import's first `task.import_held`.
    import_id: int


class Ended(TypedDict):
    import_id: int
    outcome: Outcome


HELD = EventType[Held](
    "task.import_held",
    wakes=False,
    guarded=False,
    describe=lambda d: f"imported a batch of {len(d['ids'])} task(s)",
)
ENDED = EventType[Ended](
    "task.import_ended", wakes=False, guarded=False, describe=lambda d: f"{d['outcome']} an import"
)
RELEASED = EventType[Held](
    "task.import_released",
    wakes=False,
    guarded=False,
    describe=lambda d: f"let {len(d['ids'])} imported task(s) go",
)
# Each of these is done as soon as it waits for nothing, without anybody working on it.
MARKED_DONE = EventType[Tasks](
    "task.import_marked_done",
    wakes=False,
    guarded=False,
    describe=lambda d: f"noted that the plan has {listing(d['ids'])} as done",
)

_TABLES = (
    # An import has a row for as long as it holds a task.
    Table("task_imports", "id INTEGER, outcome TEXT, last_batch_ms INTEGER NOT NULL", "id"),
    Table(
        "task_import_holds",
        "task TEXT, import_id INTEGER NOT NULL, rank INTEGER NOT NULL, topic TEXT NOT NULL",
        key="task",
        indexes=("(import_id, rank)",),
    ),
    Table(
        "task_import_marks",
        "task TEXT, ready_seq INTEGER",
        key="task",
        indexes=("(ready_seq) WHERE ready_seq IS NOT NULL",),
    ),
)

_CACHE = Cache("task_imports", is_exact=True)


def holder(view: View, task_id: str) -> int | None:
    import_id: int | None = scalar(view, "SELECT import_id FROM task_import_holds WHERE task = ?", task_id)
    return import_id


def held(view: View, import_id: int, limit: int) -> list[str]:
    """The most urgent first."""
    sql = "SELECT task FROM task_import_holds WHERE import_id = ? ORDER BY rank LIMIT ?"
    return [task_id for (task_id,) in view.all(sql, import_id, limit)]


def topics(view: View, import_id: int) -> list[str]:
    sql = "SELECT DISTINCT topic FROM task_import_holds WHERE import_id = ?"
    return [topic for (topic,) in view.all(sql, import_id)]


def count_held(view: View, within: Topics) -> int:
    condition, params = within.sql()
    return int(scalar(view, f"SELECT count(*) FROM task_import_holds WHERE {condition}", *params))


def unfinished(view: View) -> list[int]:
    return [row[0] for row in view.all("SELECT id FROM task_imports WHERE outcome IS NULL ORDER BY id")]


def first_ended(view: View) -> tuple[int, Outcome] | None:
    row = view.one("SELECT id, outcome FROM task_imports WHERE outcome IS NOT NULL ORDER BY id LIMIT 1")
    return (row[0], row[1]) if row else None


def is_marked(view: View, task_id: str) -> bool:
    sql = "SELECT 1 FROM task_import_marks WHERE task = ?"
    return _has_marks(view) and view.one(sql, task_id) is not None


@_CACHE
def _has_marks(view: View) -> bool:
    return view.one("SELECT 1 FROM task_import_marks LIMIT 1") is not None


def marked_and_ready(view: View, limit: int) -> list[str]:
    sql = "SELECT task FROM task_import_marks WHERE ready_seq IS NOT NULL ORDER BY ready_seq LIMIT ?"
    return [task_id for (task_id,) in view.all(sql, limit)]


@_CACHE
def has_work_due(view: View) -> bool:
    sql = """SELECT 1 FROM task_imports WHERE outcome IS NOT NULL
        UNION ALL SELECT 1 FROM task_import_marks WHERE ready_seq IS NOT NULL LIMIT 1"""
    return view.one(sql) is not None


def is_under_way(view: View, since_ms: int) -> bool:
    """Whether an import is being let go, or has added a batch since then."""
    sql = "SELECT 1 FROM task_imports WHERE outcome IS NOT NULL OR last_batch_ms > ? LIMIT 1"
    return view.one(sql, since_ms) is not None


def _held(db: Db, event: Event[Held]) -> None:
    import_id = event.data["import_id"]
    db.run(
        """INSERT INTO task_imports VALUES (?, NULL, ?)
        ON CONFLICT (id) DO UPDATE SET last_batch_ms = excluded.last_batch_ms""",
        *(import_id, event.board_ms),
    )
    db.many(
        "INSERT INTO task_import_holds SELECT id, ?, rank, topic FROM tasks WHERE id = ?",
        [(import_id, task_id) for task_id in event.data["ids"]],
    )


def _ended(db: Db, event: Event[Ended]) -> None:
    db.run("UPDATE task_imports SET outcome = ? WHERE id = ?", event.data["outcome"], event.data["import_id"])
    _CACHE.forget(db)


def _released(db: Db, event: Event[Held]) -> None:
    db.many("DELETE FROM task_import_holds WHERE task = ?", [(task_id,) for task_id in event.data["ids"]])
    if not held(db, event.data["import_id"], 1):
        db.run("DELETE FROM task_imports WHERE id = ?", event.data["import_id"])
        _CACHE.forget(db)


def _marked(db: Db, event: Event[Tasks]) -> None:
    db.many(
        """INSERT INTO task_import_marks
        SELECT id, CASE state WHEN 'ready' THEN changed_seq END FROM tasks WHERE id = ?""",
        [(task_id,) for task_id in event.data["ids"]],
    )
    _CACHE.forget(db)


def _readiness_changed(db: Db, event: Event[events.About]) -> None:
    if _has_marks(db):
        ready_seq = event.seq if event.type == events.READY.name else None
        db.run("UPDATE task_import_marks SET ready_seq = ? WHERE task = ?", ready_seq, event.data["id"])
        _CACHE.forget(db)


def _unmarked(db: Db, event: Event[Any]) -> None:
    if _has_marks(db):
        db.run("DELETE FROM task_import_marks WHERE task = ?", event.data["id"])
        _CACHE.forget(db)


def _dump(view: View) -> Iterator[dict[str, Any]]:
    holds = """SELECT h.task, i.id, i.outcome FROM task_import_holds h
        JOIN task_imports i ON i.id = h.import_id ORDER BY h.task"""
    for task_id, import_id, outcome in view.stream(holds):
        yield {"task": task_id, "held_by_import": import_id, "outcome": outcome}
    for (task_id,) in view.stream("SELECT task FROM task_import_marks ORDER BY task"):
        yield {"task": task_id, "done_in_plan": True}


PROJECTION = Projection(
    name="task_imports",
    version=3,
    tables=_TABLES,
    apply={
        HELD: _held,
        ENDED: _ended,
        RELEASED: _released,
        MARKED_DONE: _marked,
        **dict.fromkeys((events.READY, events.BLOCKED, events.SET_ASIDE), _readiness_changed),
        **dict.fromkeys((events.DONE, events.CANCELLED, events.REOPENED), _unmarked),
    },
    dump=_dump,
)
