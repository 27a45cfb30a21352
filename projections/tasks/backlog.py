"""Tasks whose readiness is still to be checked, because one change affected too many for one transaction."""

from collections.abc import Iterator
from typing import Any, Literal, NamedTuple, TypedDict

from tallyboard.kernel import Cache, Db, Event, EventType, Projection, Table, View

# What happened to the task: it was finished, it was reopened, or its `after` was edited.
Cause = Literal["done", "reopened", "edited"]

CACHE = Cache("task_backlog")


class Queued(TypedDict):
    id: str
    cause: Cause


class Taken(TypedDict):
    # All up to this rank, which are checked in the same transaction.
    rank: int


QUEUED = EventType[Queued](
    "task.checks_queued",
    wakes=False,
    guarded=False,
    describe=lambda d: f"began to check the tasks that depend on {d['id']}, in batches",
)
TAKEN = EventType[Taken](
    "task.checks_taken", guarded=False, describe=lambda d: "checked the readiness of a batch of tasks"
)

# For `queue.Selection`.
NOT_QUEUED = ("(SELECT 1 FROM task_backlog b WHERE b.id = lane.id) IS NULL", ())


def _with_descendants(first: str, states: str) -> str:
    return f"""WITH RECURSIVE affected (id) AS (
        {first} UNION SELECT e.needs FROM affected a CROSS JOIN task_edges e
        WHERE e.task = a.id AND e.met IN (0, 1) AND e.edge = 'child')
    SELECT t.rank, t.id FROM affected a CROSS JOIN tasks t WHERE t.id = a.id AND t.state || '' {states}"""


_WAITING = "= 'blocked'"
_UNDER_WAY = "NOT IN ('blocked', 'done', 'failed', 'cancelled')"
_DEPENDENTS = "SELECT d.task FROM task_edges d WHERE d.needs = ? AND d.edge = 'after'"
_AFFECTED: dict[Cause, str] = {
    "done": _with_descendants(
        # Not NOT EXISTS, which PostgreSQL may plan as a join that compares all pairs.
        f"""{_DEPENDENTS} AND (SELECT 1 FROM task_edges u
            WHERE u.task = d.task AND u.met = 0 AND u.edge = 'after' LIMIT 1) IS NULL""",
        _WAITING,
    ),
    "reopened": _with_descendants(_DEPENDENTS, _UNDER_WAY),
    "edited": _with_descendants(
        "SELECT needs FROM task_edges WHERE task = ? AND met IN (0, 1) AND edge = 'child'",
        "NOT IN ('done', 'failed', 'cancelled')",
    ),
}


class Search(NamedTuple):
    """SQL for the rank and id of each task that is to be checked."""

    sql: str
    params: tuple[Any, ...]


def affected(task_id: str, cause: Cause) -> Search:
    """Those whose readiness may have changed through `after`, which children inherit from their ancestors."""
    return Search(_AFFECTED[cause], (task_id,))


def with_descendants(ids_sql: str, *params: Any, is_freed: bool) -> Search:
    """The tasks that a query names, and all below them, where being freed or held can change their state."""
    return Search(_with_descendants(ids_sql, _WAITING if is_freed else _UNDER_WAY), params)


def found(view: View, search: Search, limit: int) -> list[str]:
    return [name for _, name in sorted(view.all(f"{search.sql} LIMIT ?", *search.params, limit))]


def add(db: Db, search: Search) -> None:
    db.run(f"INSERT INTO task_backlog (rank, id) {search.sql} ON CONFLICT (id) DO NOTHING", *search.params)
    CACHE.forget(db)


def first(view: View, limit: int) -> list[tuple[int, str]]:
    """The most urgent, each with its rank."""
    rows = view.all("SELECT rank, id FROM task_backlog ORDER BY rank LIMIT ?", limit)
    return [(rank, name) for rank, name in rows]


@CACHE
def is_empty(view: View) -> bool:
    return view.one("SELECT 1 FROM task_backlog LIMIT 1") is None


def has(view: View, task_id: str) -> bool:
    return view.one("SELECT 1 FROM task_backlog WHERE id = ?", task_id) is not None


def _queued(db: Db, event: Event[Queued]) -> None:
    add(db, affected(event.data["id"], event.data["cause"]))


def _taken(db: Db, event: Event[Taken]) -> None:
    db.run("DELETE FROM task_backlog WHERE rank <= ?", event.data["rank"])


def _dump(view: View) -> Iterator[dict[str, Any]]:
    return ({"id": row[0]} for row in view.stream("SELECT id FROM task_backlog ORDER BY id"))


PROJECTION = Projection(
    name="task_backlog",
    version=1,
    tables=(Table("task_backlog", "id TEXT, rank INTEGER NOT NULL", key="id", indexes=("(rank)",)),),
    apply={QUEUED: _queued, TAKEN: _taken},
    dump=_dump,
    cache=CACHE,
)
