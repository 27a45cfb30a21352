"""The landing tables, and how each event changes them."""

from collections.abc import Iterator
from typing import Any

from tallyboard.kernel import Db, Event, Projection, Table, View, index_key
from tallyboard.projections import leases
from tallyboard.projections.landing import events, queries
from tallyboard.projections.tasks import events as task_events

_TABLES = (
    Table(
        "task_branches",
        """task TEXT, fence INTEGER, topic TEXT NOT NULL, target TEXT NOT NULL, branch TEXT, base TEXT,
        task_commit TEXT, queued_seq INTEGER, begun_seq INTEGER, landed_seq INTEGER, failed_seq INTEGER,
        merge_commit TEXT, file_count INTEGER, needs_checks INTEGER""",
        key="task, fence",
        indexes=(
            "(target, begun_seq) WHERE begun_seq IS NOT NULL",
            "(landed_seq) WHERE landed_seq IS NOT NULL",
            "(failed_seq) WHERE failed_seq IS NOT NULL",
        ),
    ),
    Table(
        "task_targets", "target TEXT, lander TEXT, fence INTEGER, stopped TEXT, stopped_seq INTEGER", "target"
    ),
    Table("task_landed_files", "id TEXT, landed_seq INTEGER, path TEXT NOT NULL", "id, landed_seq"),
    Table("task_landed_commits", "id TEXT, role TEXT, landed_seq INTEGER", "id, role, landed_seq"),
)


def _set(db: Db, event: Event[Any], **changes: Any) -> None:
    sql = f"UPDATE task_branches SET {' = ?, '.join(changes)} = ? WHERE task = ? AND fence = ?"
    db.run(sql, *changes.values(), event.data["id"], event.data["fence"])


def _branch_started(db: Db, event: Event[events.BranchStarted]) -> None:
    data = event.data
    db.run(
        """INSERT INTO task_branches (task, fence, topic, target, branch, base) VALUES (?, ?, ?, ?, ?, ?)
        ON CONFLICT (task, fence) DO UPDATE
        SET target = excluded.target, branch = excluded.branch, base = excluded.base""",
        *(data["id"], data["fence"], event.topic, data["target"], data.get("branch"), data.get("base")),
    )
    if data.get("needs_checks"):
        _set(db, event, needs_checks=1)
    queries.BRANCHES.forget(db)


def _pinned(db: Db, event: Event[events.Pinned]) -> None:
    _set(db, event, task_commit=event.data["commit"], queued_seq=event.seq)


def _queued(db: Db, event: Event[task_events.Released]) -> None:
    """Work that was in review takes its place in the queue only now."""
    sql = """UPDATE task_branches SET queued_seq = ?
        WHERE task = ? AND fence = (SELECT fence FROM tasks WHERE id = ?)"""
    db.run(sql, event.seq, event.data["id"], event.data["id"])


def _landed(db: Db, event: Event[events.Merged]) -> None:
    data, seq = event.data, event.seq
    _set(
        db,
        event,
        begun_seq=None,
        landed_seq=seq,
        merge_commit=data["merge_commit"],
        file_count=data["file_count"],
    )
    commits = [(data["commit"], "checked", seq)]
    # The commits of a task that changed nothing are somebody else's.
    if data["file_count"]:
        commits += [(data["task_commit"], "task", seq), (data["merge_commit"], "merge", seq)]
    db.many("INSERT INTO task_landed_commits VALUES (?, ?, ?)", commits)
    files = [(index_key(path), seq, path) for path in data["files"]]
    db.many("INSERT INTO task_landed_files VALUES (?, ?, ?)", files)


def _lander_started(db: Db, event: Event[events.LanderStarted]) -> None:
    target, terms = event.data["target"], event.data["terms"]
    db.run(
        """INSERT INTO task_targets (target, lander, fence) VALUES (?, ?, ?)
        ON CONFLICT (target) DO UPDATE SET lander = excluded.lander, fence = excluded.fence""",
        *(target, event.actor, terms["fence"]),
    )
    leases.hold(db, event.actor, events.resource(target), None, terms)


def _lander_ended(db: Db, event: Event[events.LanderEnded]) -> None:
    db.run("UPDATE task_targets SET lander = NULL, fence = NULL WHERE target = ?", event.data["target"])
    leases.free(db, event.data["lander"], events.resource(event.data["target"]))


def _stop(db: Db, target: str, why: str | None, seq: int | None) -> None:
    db.run("UPDATE task_targets SET stopped = ?, stopped_seq = ? WHERE target = ?", why, seq, target)


def _dump(view: View) -> Iterator[dict[str, Any]]:
    for row in view.stream(f"{queries.TARGETS} ORDER BY target"):
        yield {name: value for name, value in queries.Target(*row)._asdict().items() if value is not None}
    for row in view.stream(f"{queries.SELECT} ORDER BY task, fence"):
        one = queries.Branch(*row)
        shown = {name: value for name, value in one._asdict().items() if value is not None}
        yield shown | {"files": queries.merge(view, one).data["files"]} if one.landed_seq else shown


PROJECTION = Projection(
    name="task_landing",
    version=1,
    tables=_TABLES,
    apply={
        events.BRANCH_STARTED: _branch_started,
        events.PINNED: _pinned,
        task_events.QUEUED: _queued,
        events.BEGUN: lambda db, event: _set(db, event, begun_seq=event.seq),
        events.ABORTED: lambda db, event: _set(db, event, begun_seq=None),
        events.LANDED: _landed,
        events.FAILED: lambda db, event: _set(db, event, failed_seq=event.seq),
        events.LANDER_STARTED: _lander_started,
        events.LANDER_ENDED: _lander_ended,
        events.STOPPED: lambda db, event: _stop(db, event.data["target"], event.data["why"], event.seq),
        events.RESUMED: lambda db, event: _stop(db, event.data["target"], None, None),
    },
    dump=_dump,
)
