"""The path tables, and how each event changes them."""

from collections.abc import Iterator
from typing import Any

from tallyboard.kernel import Db, Event, Projection, Table, View, journal
from tallyboard.kernel.canonical import compact
from tallyboard.projections import leases
from tallyboard.projections.paths import events, keys, queries
from tallyboard.projections.tasks import events as task_events

_TABLES = (
    Table(
        "path_claims",
        """key TEXT, holder TEXT, fence INTEGER, shared INTEGER NOT NULL, path TEXT NOT NULL, task TEXT,
        reason_seq INTEGER""",
        key="key, holder, fence",
        indexes=("(shared, key, holder, fence)", "(holder, key, fence)", "(fence, key)"),
    ),
    Table(
        "path_queue",
        """agent TEXT, ticket INTEGER NOT NULL, paths TEXT NOT NULL, shared INTEGER NOT NULL,
        deadline_ms INTEGER NOT NULL, ttl_ms INTEGER NOT NULL, kept INTEGER NOT NULL,
        reason_seq INTEGER NOT NULL""",
        key="agent",
    ),
    # A claim whose key lies in one of a task's spans overlaps one of that task's paths.
    Table("task_path_spans", "task TEXT, low TEXT, high TEXT", "task, low, high"),
)


def _drop(db: Db, holder: str, fence: int, paths: list[str]) -> None:
    rows = [(keys.key(path), holder, fence) for path in paths]
    db.many("DELETE FROM path_claims WHERE key = ? AND holder = ? AND fence = ?", rows)
    if not db.one("SELECT 1 FROM path_claims WHERE fence = ? LIMIT 1", fence):
        leases.free(db, holder, events.resource(fence))


def _claimed(db: Db, event: Event[events.Claimed]) -> None:
    data = event.data
    holder, paths = data["holder"], data["paths"]
    fence = data["terms"]["fence"] if "terms" in data else data["fence"]
    if "terms" in data:
        # A path that is claimed again moves to the new lease.
        for old in [
            claim for path in paths for claim in queries.exactly(db, holder, path) if claim.task is None
        ]:
            _drop(db, holder, old.fence, [old.path])
        leases.hold(db, holder, events.resource(fence), None, data["terms"])
        leases.get_over(db, holder, events.KIND, paths)
    reason_seq = data.get("reason_seq", event.seq if event.text or event.erased else None)
    db.many(
        "INSERT INTO path_claims VALUES (?, ?, ?, ?, ?, ?, ?)",
        [
            (keys.key(p), holder, fence, int(data.get("shared", False)), p, data.get("task"), reason_seq)
            for p in paths
        ],
    )


def _handed_over(db: Db, event: Event[events.Claimed]) -> None:
    db.run("DELETE FROM path_queue WHERE agent = ?", event.data["holder"])
    _claimed(db, event)


def _released(db: Db, event: Event[events.Released]) -> None:
    data = event.data
    _drop(db, data["holder"], data["fence"], data["paths"])
    if data["why"] in ("expired", "forced"):
        leases.lose(db, event, data["holder"], [f"{events.KIND}:{path}" for path in data["paths"]])


def _queued(db: Db, event: Event[events.Queued]) -> None:
    data = event.data
    db.run("DELETE FROM path_queue WHERE agent = ?", event.actor)
    db.run(
        "INSERT INTO path_queue VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
        *(event.actor, data["ticket"], compact(data["paths"]), int(data["shared"])),
        *(data["deadline_ms"], data["ttl_ms"], int(data["kept"]), event.seq),
    )


def _left_queue(db: Db, event: Event[events.Waiter]) -> None:
    db.run("DELETE FROM path_queue WHERE agent = ?", event.data["agent"])


def _loss_seen(db: Db, event: Event[events.Waiter]) -> None:
    leases.get_over(db, event.data["agent"], events.KIND)


def _planned(db: Db, event: Event[Any]) -> None:
    if "paths" not in event.data:
        return
    task, own = event.data["id"], [keys.key(path) for path in event.data["paths"]]
    # Nothing sorts between a key and that key followed by the lowest character that a path may have.
    spans = {(key, keys.end(key)) for key in own} | {
        (top, f"{top} ") for key in own for top in keys.above(key)
    }
    if event.type != task_events.ADDED.name:
        db.run("DELETE FROM task_path_spans WHERE task = ?", task)
    db.many("INSERT INTO task_path_spans VALUES (?, ?, ?)", [(task, *span) for span in spans])


def _dump(view: View) -> Iterator[dict[str, Any]]:
    for claim in map(queries.Claim._make, view.stream(f"{queries.SELECT} ORDER BY key, holder, fence")):
        reason = journal.words(view, claim.reason_seq, "reason")
        yield {
            "path": claim.path,
            "holder": claim.holder,
            "fence": claim.fence,
            "shared": bool(claim.shared),
            "task": claim.task,
            "reason": reason,
        }
    for waiter in queries.waiters(view):
        yield {
            "waiter": waiter.agent,
            "ticket": waiter.ticket,
            "paths": waiter.paths,
            "shared": waiter.shared,
            "deadline_ms": waiter.deadline_ms,
        }


PROJECTION = Projection(
    name="paths",
    version=1,
    tables=_TABLES,
    apply={
        events.CLAIMED: _claimed,
        events.HANDED_OVER: _handed_over,
        events.RELEASED: _released,
        events.QUEUED: _queued,
        events.LEFT_QUEUE: _left_queue,
        events.LOSS_SEEN: _loss_seen,
        task_events.ADDED: _planned,
        task_events.EDITED: _planned,
    },
    dump=_dump,
)
