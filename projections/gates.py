"""Gates: whether each is open, and which tasks name it."""

from collections.abc import Iterator
from typing import Any, NamedTuple, TypedDict

from tallyboard.kernel import Cache, Db, Event, EventType, Projection, Table, Topics, View, read_event, scalar
from tallyboard.projections.tasks import backlog
from tallyboard.projections.tasks import events as task_events

CACHE = Cache("task_gates")


class About(TypedDict):
    gate: str


# The text of these two may have a `reason`.
OPENED = EventType[About]("task.gate_opened", describe=lambda d: f"opened the gate {d['gate']}")
CLOSED = EventType[About]("task.gate_closed", describe=lambda d: f"closed the gate {d['gate']}")
CHECKS_QUEUED = EventType[About](
    "task.gate_checks_queued",
    wakes=False,
    guarded=False,
    describe=lambda d: f"began to check the tasks behind the gate {d['gate']}, in batches",
)


class Gate(NamedTuple):
    name: str
    is_open: bool = False
    # The event that last opened or closed it, or 0.
    seq: int = 0


def resource(name: str) -> str:
    return f"gate:{name}"


@CACHE
def get(view: View, name: str) -> Gate:
    """One that nobody has opened is closed."""
    row = view.one("SELECT is_open, seq FROM task_gate_states WHERE gate = ?", name)
    return Gate(name, bool(row[0]), row[1]) if row else Gate(name)


def ever_changed(view: View) -> list[str]:
    return [row[0] for row in view.all("SELECT gate FROM task_gate_states")]


def named(view: View, topics: Topics) -> list[str]:
    """Those that a task of these topics names, whatever its state."""
    condition, params = topics.sql("t.topic")
    sql = f"SELECT DISTINCT g.gate FROM task_gates g CROSS JOIN tasks t WHERE t.id = g.task AND {condition}"
    return [row[0] for row in view.all(sql, *params)]


def is_named(view: View, name: str) -> bool:
    return view.one("SELECT 1 FROM task_gates WHERE gate = ? LIMIT 1", name) is not None


def affected(view: View, name: str) -> backlog.Search:
    """The tasks that the gate's last change may have freed or held."""
    sql = "SELECT task FROM task_gates WHERE gate = ?"
    return backlog.with_descendants(sql, name, is_freed=get(view, name).is_open)


def _behind(which: str) -> str:
    return f"""WITH RECURSIVE behind (gate, id) AS (
        SELECT g.gate, g.task FROM task_gates g WHERE {which}
        UNION SELECT b.gate, e.needs FROM behind b CROSS JOIN task_edges e
        WHERE e.task = b.id AND e.met IN (0, 1) AND e.edge = 'child')"""


def unfinished(view: View, name: str, topics: Topics) -> int:
    """How many tasks behind a gate are unfinished, with those below them."""
    condition, params = topics.sql("(t.topic || '')")
    sql = f"""{_behind("g.gate = ?")} SELECT count(*) FROM behind b CROSS JOIN tasks t
        WHERE t.id = b.id AND t.state || '' NOT IN ('done', 'failed', 'cancelled') AND {condition}"""
    return int(scalar(view, sql, name, *params))


def behind(view: View, name: str, topics: Topics) -> list[tuple[str, str]]:
    """Those tasks and their states, by rank."""
    condition, params = topics.sql("(t.topic || '')")
    sql = f"""{_behind("g.gate = ?")} SELECT t.id, t.state FROM behind b CROSS JOIN tasks t WHERE t.id = b.id
        AND t.state || '' NOT IN ('done', 'failed', 'cancelled') AND {condition} ORDER BY t.rank"""
    return [*view.all(sql, name, *params)]


def at_closed(view: View, topics: Topics, name: str | None = None) -> dict[str, list[str]]:
    """For each closed gate or that one, its blocked tasks with no unmet edge of their own. By rank."""
    is_closed = "(SELECT 1 FROM task_gate_states s WHERE s.gate = g.gate AND s.is_open = 1) IS NULL"
    which, names = (is_closed, ()) if name is None else (f"g.gate = ? AND {is_closed}", (name,))
    condition, params = topics.sql("(t.topic || '')")
    sql = f"""{_behind(which)} SELECT b.gate, t.id FROM behind b CROSS JOIN tasks t
        WHERE t.id = b.id AND t.state || '' = 'blocked' AND {condition}
        AND (SELECT 1 FROM task_edges u WHERE u.task = t.id AND u.met = 0 LIMIT 1) IS NULL ORDER BY t.rank"""
    found: dict[str, list[str]] = {}
    for gate, task_id in view.all(sql, *names, *params):
        found.setdefault(gate, []).append(task_id)
    return found


def has_worked(view: View, agent: str) -> bool:
    """Whether it has ever claimed a task that somebody else added."""
    sql = """SELECT a.fence FROM task_attempts a CROSS JOIN tasks t
        WHERE a.agent = ? AND t.id = a.task AND t.author <> a.agent"""
    began = (read_event(view, fence) for (fence,) in view.all(sql, agent))
    # `task done` and a tick in an imported plan also leave an attempt.
    return any(event and (event.type, event.by) == (task_events.CLAIMED.name, "tasks") for event in began)


def _added(db: Db, event: Event[Any]) -> None:
    if names := event.data.get("gates"):
        db.many("INSERT INTO task_gates VALUES (?, ?)", [(name, event.data["id"]) for name in names])


def _edited(db: Db, event: Event[task_events.Edited]) -> None:
    if "gates" in event.data:
        db.run("DELETE FROM task_gates WHERE task = ?", event.data["id"])
        _added(db, event)


def _changed(db: Db, event: Event[About]) -> None:
    db.run(
        """INSERT INTO task_gate_states VALUES (?, ?, ?)
        ON CONFLICT (gate) DO UPDATE SET is_open = excluded.is_open, seq = excluded.seq""",
        *(event.data["gate"], int(event.type == OPENED.name), event.seq),
    )
    CACHE.forget(db)


def _checks_queued(db: Db, event: Event[About]) -> None:
    backlog.add(db, affected(db, event.data["gate"]))


def _dump(view: View) -> Iterator[dict[str, Any]]:
    for name, is_open, seq in view.stream("SELECT gate, is_open, seq FROM task_gate_states ORDER BY gate"):
        yield {"gate": name, "open": bool(is_open), "seq": seq}


PROJECTION = Projection(
    name="task_gates",
    version=1,
    tables=(
        Table("task_gates", "gate TEXT, task TEXT", "gate, task", ("(task)",)),
        Table("task_gate_states", "gate TEXT, is_open INTEGER NOT NULL, seq INTEGER NOT NULL", "gate"),
    ),
    apply={
        task_events.ADDED: _added,
        task_events.EDITED: _edited,
        OPENED: _changed,
        CLOSED: _changed,
        CHECKS_QUEUED: _checks_queued,
    },
    dump=_dump,
)
