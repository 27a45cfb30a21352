"""Schedules, each with its next turn. Events record that, so a replay needs no calendar."""

from collections.abc import Iterator
from typing import Any, Literal, NamedTuple, NotRequired, TypedDict

from tallyboard.kernel import Cache, Db, Event, EventType, Projection, Table, View, scalar

CACHE = Cache("task_schedules")


class Timing(TypedDict, total=False):
    """Either `every_ms`, or `cron` and `tz`."""

    every_ms: int
    cron: str
    tz: str


class Turn(TypedDict):
    schedule: str
    # The next turn, in board time and by the wall clock.
    next_ms: int
    next_at: int


class Scheduled(Turn):
    """The text has the task's `title`, `body` and `inputs`."""

    timing: Timing
    # Its other fields, by their names in `add_tasks`.
    task: dict[str, Any]
    # It takes the place of the one with its name.
    replaces: NotRequired[bool]


class Taken(Turn):
    id: str
    number: int


class Skipped(Turn):
    why: Literal["unfinished", "clock", "zone"]


class Removed(TypedDict):
    schedule: str
    erased: NotRequired[bool]


def spell(timing: Timing) -> str:
    if "cron" in timing:
        return f"{timing['cron']} ({timing['tz']})"
    units = (("d", 86_400_000), ("h", 3_600_000), ("m", 60_000), ("s", 1000), ("ms", 1))
    return next(
        f"every {timing['every_ms'] // ms}{unit}" for unit, ms in units if timing["every_ms"] % ms == 0
    )


def _describe_skip(data: Skipped) -> str:
    why = {
        "unfinished": "its last task is unfinished",
        "clock": "the clock was set back",
        "zone": "this machine cannot work out the next",
    }
    verb = "skipped" if data["why"] == "unfinished" else "put off"
    return f"{verb} a turn of the schedule {data['schedule']}, since {why[data['why']]}"


def _describe_added(data: Scheduled) -> str:
    verb = "changed" if "replaces" in data else "added"
    return f"{verb} the schedule {data['schedule']}: {spell(data['timing'])}"


ADDED = EventType[Scheduled]("task.schedule_added", describe=_describe_added)
TURN_TAKEN = EventType[Taken](
    "task.turn_taken", wakes=False, describe=lambda d: f"added {d['id']} for the schedule {d['schedule']}"
)
TURN_SKIPPED = EventType[Skipped]("task.turn_skipped", wakes=False, describe=_describe_skip)
REMOVED = EventType[Removed](
    "task.schedule_removed",
    describe=lambda d: f"removed the schedule {d['schedule']}" + ", whose text was erased" * ("erased" in d),
)


class Schedule(NamedTuple):
    """One that was removed keeps its row, with no next turn, so that its name counts on where it was."""

    name: str
    topic: str
    # The event that defines it.
    seq: int
    next_ms: int | None
    next_at: int | None
    number: int
    last_task: str | None


_SELECT = f"SELECT {', '.join(Schedule._fields)} FROM task_schedules"


def resource(name: str) -> str:
    return f"schedule:{name}"


def find(view: View, name: str) -> Schedule | None:
    row = view.one(f"{_SELECT} WHERE name = ? AND next_ms IS NOT NULL", name)
    return Schedule(*row) if row else None


def every(view: View) -> list[Schedule]:
    return [Schedule(*row) for row in view.all(f"{_SELECT} WHERE next_ms IS NOT NULL ORDER BY name")]


def due(view: View, now_ms: int) -> list[Schedule]:
    return [
        Schedule(*row) for row in view.all(f"{_SELECT} WHERE next_ms <= ? ORDER BY next_ms, name", now_ms)
    ]


def of_last_task(view: View, task_id: str) -> str | None:
    row = view.one("SELECT name FROM task_schedules WHERE last_task = ?", task_id)
    return row[0] if row else None


@CACHE
def next_deadline(view: View) -> int | None:
    at_ms: int | None = scalar(view, "SELECT min(next_ms) FROM task_schedules WHERE next_ms IS NOT NULL")
    return at_ms


def _added(db: Db, event: Event[Scheduled]) -> None:
    db.run(
        """INSERT INTO task_schedules VALUES (?, ?, ?, ?, ?, 0, NULL) ON CONFLICT (name) DO UPDATE SET
        last_task = CASE WHEN task_schedules.topic = excluded.topic THEN task_schedules.last_task END,
        topic = excluded.topic, seq = excluded.seq, next_ms = excluded.next_ms, next_at = excluded.next_at""",
        *(event.data["schedule"], event.topic, event.seq, event.data["next_ms"], event.data["next_at"]),
    )


def _moved_on(db: Db, event: Event[Any]) -> None:
    sql = "UPDATE task_schedules SET next_ms = ?, next_at = ? WHERE name = ?"
    db.run(sql, event.data.get("next_ms"), event.data.get("next_at"), event.data["schedule"])


def _taken(db: Db, event: Event[Taken]) -> None:
    _moved_on(db, event)
    sql = "UPDATE task_schedules SET number = ?, last_task = ? WHERE name = ?"
    db.run(sql, event.data["number"], event.data["id"], event.data["schedule"])


def _dump(view: View) -> Iterator[dict[str, Any]]:
    for row in view.stream(f"{_SELECT} ORDER BY name"):
        yield {name: value for name, value in Schedule(*row)._asdict().items() if value is not None}


PROJECTION = Projection(
    name="task_schedules",
    version=1,
    tables=(
        Table(
            "task_schedules",
            """name TEXT, topic TEXT NOT NULL, seq INTEGER NOT NULL, next_ms INTEGER, next_at INTEGER,
            number INTEGER NOT NULL, last_task TEXT""",
            key="name",
            indexes=("(next_ms) WHERE next_ms IS NOT NULL", "(last_task)"),
        ),
    ),
    apply={ADDED: _added, TURN_TAKEN: _taken, TURN_SKIPPED: _moved_on, REMOVED: _moved_on},
    dump=_dump,
    cache=CACHE,
)
