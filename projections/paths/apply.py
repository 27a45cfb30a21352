"""The path tables, and how each event changes them."""

from collections.abc import Iterable, Iterator
from typing import Any

from tallyboard.kernel import (
    SETTING_CHANGED,
    Db,
    Event,
    Projection,
    SettingChanged,
    Table,
    View,
    compact_json,
    event_text,
    index_key,
    marks,
)
from tallyboard.projections import leases
from tallyboard.projections.paths import events, keys, queries
from tallyboard.projections.paths.keys import AS_SPELLED, Rule
from tallyboard.projections.paths.queries import Claim
from tallyboard.projections.tasks import events as task_events
from tallyboard.projections.tasks import queries as tasks

_TABLES = (
    # A holder may have two spellings of one path, from a time when the board told them apart.
    Table(
        "path_claims",
        """stem TEXT, holder TEXT, fence INTEGER, spelling TEXT, key TEXT NOT NULL, shared INTEGER NOT NULL,
        path TEXT NOT NULL, task TEXT, reason_seq INTEGER""",
        key=queries.ORDER,
        indexes=(f"(shared, {queries.ORDER})", "(holder, stem, fence, spelling)", "(fence, stem, spelling)"),
    ),
    Table(
        "path_queue",
        """agent TEXT, ticket INTEGER NOT NULL, paths TEXT NOT NULL, shared INTEGER NOT NULL,
        deadline_ms INTEGER NOT NULL, ttl_ms INTEGER NOT NULL, kept INTEGER NOT NULL,
        reason_seq INTEGER NOT NULL, passed_by TEXT NOT NULL""",
        key="agent",
    ),
    # A claim whose key lies in one of a task's spans overlaps one of that task's paths.
    Table(
        "task_path_spans",
        "task TEXT, number INTEGER, low TEXT, high TEXT, low_stem TEXT, high_stem TEXT",
        "task, number",
    ),
)
_INSERT = f"INSERT INTO path_claims ({', '.join(Claim._fields)}, stem, spelling) VALUES ({marks(9)})"


def _insert(db: Db, claims: Iterable[Claim]) -> None:
    rows = [(*claim, keys.stem(claim.key), index_key(claim.path)) for claim in claims]
    db.many(_INSERT, rows)


def _drop(db: Db, rule: Rule, holder: str, fence: int, paths: list[str]) -> None:
    rows = [(keys.stem(rule.key(path)), holder, fence, index_key(path)) for path in paths]
    db.many("DELETE FROM path_claims WHERE stem = ? AND holder = ? AND fence = ? AND spelling = ?", rows)
    if not db.one("SELECT 1 FROM path_claims WHERE fence = ? LIMIT 1", fence):
        leases.free(db, holder, events.resource(fence))


def _claimed(db: Db, event: Event[events.Claimed]) -> None:
    data, rule = event.data, keys.rule(db)
    holder, paths = data["holder"], data["paths"]
    fence = data["terms"]["fence"] if "terms" in data else data["fence"]
    if "terms" in data:
        # A path that is claimed again moves to the new lease. The event names each spelling that moves.
        moving = AS_SPELLED.keys(paths)
        for old in [claim for key in sorted(rule.keys(paths)) for claim in queries.direct(db, holder, key)]:
            if AS_SPELLED.key(old.path) in moving:
                _drop(db, rule, holder, old.fence, [old.path])
        leases.hold(db, holder, events.resource(fence), None, data["terms"])
        leases.forget_losses(db, holder, events.KIND, map(rule.fold, paths))
    reason_seq = data.get("reason_seq", event.seq if event.text or event.erased else None)
    shared, task = int(data.get("shared", False)), data.get("task")
    _insert(db, (Claim(rule.key(path), holder, fence, shared, path, task, reason_seq) for path in paths))
    for agent in data.get("passed", ()):
        if waiter := queries.waiter(db, agent):
            passed_by = compact_json([*waiter.passed_by, holder])
            db.run("UPDATE path_queue SET passed_by = ? WHERE agent = ?", passed_by, agent)


def _handed_over(db: Db, event: Event[events.Claimed]) -> None:
    db.run("DELETE FROM path_queue WHERE agent = ?", event.data["holder"])
    _claimed(db, event)


def _released(db: Db, event: Event[events.Released]) -> None:
    data, rule = event.data, keys.rule(db)
    _drop(db, rule, data["holder"], data["fence"], data["paths"])
    if data["why"] in ("expired", "forced"):
        leases.lose(db, event, data["holder"], [f"{events.KIND}:{path}" for path in data["paths"]], rule.fold)


def _queued(db: Db, event: Event[events.Queued]) -> None:
    data, before = event.data, queries.waiter(db, event.actor)
    passed_by = before.passed_by if before and before.ticket == data["ticket"] else []
    db.run("DELETE FROM path_queue WHERE agent = ?", event.actor)
    db.run(
        "INSERT INTO path_queue VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
        *(event.actor, data["ticket"], compact_json(data["paths"]), int(data["shared"])),
        *(data["deadline_ms"], data["ttl_ms"], int(data["kept"]), event.seq, compact_json(passed_by)),
    )


def _left_queue(db: Db, event: Event[events.Waiter]) -> None:
    db.run("DELETE FROM path_queue WHERE agent = ?", event.data["agent"])


def _loss_seen(db: Db, event: Event[events.Waiter]) -> None:
    leases.forget_losses(db, event.data["agent"], events.KIND)


def _planned(db: Db, event: Event[Any]) -> None:
    if "paths" not in event.data:
        return
    if event.type != task_events.ADDED.name:
        db.run("DELETE FROM task_path_spans WHERE task = ?", event.data["id"])
    _add_spans(db, keys.rule(db), event.data["id"], event.data["paths"])


def _add_spans(db: Db, rule: Rule, task: str, paths: Iterable[str]) -> None:
    own = rule.keys(paths)
    spans: set[tuple[str, str]] = {(key, keys.end(key)) for key in own}
    # Nothing sorts between a key and that key followed by the lowest character that a path may have.
    spans |= {(top, f"{top} ") for key in own for top in keys.above(key)}
    rows = [(task, number, *span, *map(keys.stem, span)) for number, span in enumerate(sorted(spans))]
    db.many("INSERT INTO task_path_spans VALUES (?, ?, ?, ?, ?, ?)", rows)


def _setting_changed(db: Db, event: Event[SettingChanged]) -> None:
    """Every key is made again under the new rule."""
    if event.data["name"] != keys.IGNORE_CASE.name:
        return
    rule, claims = keys.rule(db), queries.every(db)
    db.run("DELETE FROM path_claims")
    _insert(db, (claim._replace(key=rule.key(claim.path)) for claim in claims))
    planned = db.all(f"{tasks.SELECT} WHERE id IN (SELECT task FROM task_path_spans)")
    db.run("DELETE FROM task_path_spans")
    for task in map(tasks.Task._make, planned):
        _add_spans(db, rule, task.id, task.paths)


def _dump(view: View) -> Iterator[dict[str, Any]]:
    for claim in map(Claim._make, view.stream(f"{queries.SELECT} ORDER BY {queries.ORDER}")):
        reason = event_text(view, claim.reason_seq, "reason")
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
        } | ({"passed_by": waiter.passed_by} if waiter.passed_by else {})


PROJECTION = Projection(
    name="paths",
    version=2,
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
        SETTING_CHANGED: _setting_changed,
    },
    dump=_dump,
    cache=queries.CACHE,
)
