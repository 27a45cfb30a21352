"""The trust tables, and how each event changes them."""

from collections.abc import Iterator
from typing import Any, cast

from tallyboard.kernel import (
    Db,
    Event,
    Projection,
    Table,
    View,
    compact_json,
    event_text,
    index_key,
    marks,
)
from tallyboard.projections.entries import apply as entries_apply
from tallyboard.projections.entries import events as entry_events
from tallyboard.projections.entries import queries as entries
from tallyboard.projections.tasks import events as task_events
from tallyboard.projections.trust import events, queries
from tallyboard.projections.trust.events import Key
from tallyboard.projections.trust.score import MOST_DOUBTS

_VERSION = "uri TEXT, version INTEGER"
_ROOT = "root_uri TEXT, root_version INTEGER"
_TABLES = (
    # Only versions to which something has happened have a row. `trouble` is for counting by index.
    Table(
        "standings",
        f"""{_VERSION}, support INTEGER, opposition INTEGER, verdict TEXT, verdict_by TEXT,
        verdict_seq INTEGER, superseded INTEGER, stale INTEGER, archived INTEGER, trouble TEXT""",
        key="uri, version",
        indexes=("(trouble)",),
    ),
    Table(
        "votes",
        f"{_VERSION}, voter TEXT, agent TEXT, vote TEXT, weight INTEGER, seq INTEGER",
        "uri, version, voter",
    ),
    Table(
        "doubts",
        f"{_VERSION}, root_key TEXT, root_version INTEGER, root_uri TEXT NOT NULL, seq INTEGER NOT NULL",
        key="uri, version, root_key, root_version",
        indexes=("(root_uri, root_version)",),
    ),
    Table(
        "doubt_steps",
        f"""{_ROOT}, step_key TEXT, {_VERSION}, heir_uri TEXT, heir_version INTEGER,
        parked INTEGER NOT NULL, seq INTEGER NOT NULL""",
        key="root_uri, root_version, step_key",
        indexes=("(seq) WHERE parked = 0", "(root_uri, root_version, parked)"),
    ),
    Table("told", f"{_ROOT}, agent TEXT", "root_uri, root_version, agent"),
    Table(
        "outcomes",
        "subject TEXT, agent TEXT, was_right INTEGER, seq INTEGER",
        "subject, agent",
        ("(agent, seq)",),
    ),
    Table("records", "agent TEXT, rights INTEGER NOT NULL, wrongs INTEGER NOT NULL", "agent"),
    # Entries that can still go stale, and the board time from which their lifetime counts.
    Table("ageing", "uri TEXT, kind TEXT NOT NULL, from_ms INTEGER NOT NULL", "uri", ("(kind, from_ms)",)),
    Table("pins", "uri TEXT", "uri"),
    Table("task_inputs", "uri_key TEXT, task TEXT", "uri_key, task"),
)


def _key(pair: Any) -> Key:
    return cast(Key, tuple(pair))


def _change(db: Db, version: Key, **changes: Any) -> None:
    new = queries.standing(db, version)._replace(**changes)
    troubles = (
        ("contested", new.is_disputed and new.verdict is None),
        ("hidden", new.is_hidden),
        ("stale", new.stale),
    )
    trouble = next((name for name, holds in troubles if holds), None)
    db.run("DELETE FROM standings WHERE uri = ? AND version = ?", *version)
    db.run(f"INSERT INTO standings VALUES ({marks(len(new) + 3)})", *version, *new, trouble)
    entries_apply.hide(db, *version, new.is_hidden)


def _voted(db: Db, event: Event[events.Voted]) -> None:
    data = event.data
    version = (data["uri"], data["version"])
    db.run("DELETE FROM votes WHERE uri = ? AND version = ? AND voter = ?", *version, data["voter"])
    if data["vote"] != "withdraw":
        row = (*version, data["voter"], event.actor, data["vote"], data["weight"], event.seq)
        db.run(f"INSERT INTO votes VALUES ({marks(7)})", *row)
    ballots = queries.ballots(db, version)
    support, opposition = (
        sum(b.weight for b in ballots if b.vote == vote) for vote in ("endorse", "contest")
    )
    _change(db, version, support=support, opposition=opposition)


def _settled(db: Db, event: Event[events.Settled]) -> None:
    data = event.data
    version = (data["uri"], data["version"])
    _change(
        db,
        version,
        verdict=data["verdict"],
        verdict_by=data["verdict"] and data["voter"],
        verdict_seq=event.seq,
    )
    if data["verdict"] == "refuted":
        db.run(f"UPDATE doubt_steps SET parked = 0 WHERE {queries.OF_ROOT}", *version)
    # What a refuted version had superseded is current again.
    sql = "SELECT dst, dst_version FROM entry_links WHERE src = ? AND src_version <= ? AND rel = 'supersedes'"
    for replaced in map(_key, db.all(sql, *version)):
        _change(db, replaced, superseded=len(queries.successors(db, replaced)))


def _linked(db: Db, event: Event[entry_events.Linked]) -> None:
    if event.data["rel"] == "supersedes":
        replaced = (event.data["dst"], event.data["dst_version"])
        _change(db, replaced, superseded=len(queries.successors(db, replaced)))


def _scored(db: Db, event: Event[events.Scored]) -> None:
    subject = event.data["subject"]
    before = db.all("SELECT agent, was_right FROM outcomes WHERE subject = ?", subject)
    db.run("DELETE FROM outcomes WHERE subject = ?", subject)
    now = [(agent, int(right)) for agent, right in event.data["outcomes"]]
    db.many("INSERT INTO outcomes VALUES (?, ?, ?, ?)", [(subject, *outcome, event.seq) for outcome in now])
    db.many(
        """INSERT INTO records VALUES (?, ?, ?) ON CONFLICT (agent) DO UPDATE
        SET rights = records.rights + excluded.rights, wrongs = records.wrongs + excluded.wrongs""",
        [
            (agent, sign * right, sign * (1 - right))
            for sign, rows in ((-1, before), (1, now))
            for agent, right in rows
        ],
    )


def _doubted(db: Db, event: Event[events.Doubted]) -> None:
    uri, number = event.data["root"]
    rows = [(*version, index_key(uri), number, uri, event.seq) for version in event.data["versions"]]
    db.many("INSERT INTO doubts VALUES (?, ?, ?, ?, ?, ?)", rows)


def _restored(db: Db, event: Event[events.Root]) -> None:
    root = event.data["root"]
    db.run(f"DELETE FROM doubt_steps WHERE {queries.OF_ROOT}", *root)
    db.run(
        """UPDATE doubt_steps SET parked = 0 WHERE parked = 1
        AND EXISTS (SELECT 1 FROM doubts d WHERE d.uri = doubt_steps.uri AND d.version = doubt_steps.version
            AND d.root_uri = ? AND d.root_version = ?)
        AND (SELECT count(*) - 1 FROM doubts d
            WHERE d.uri = doubt_steps.uri AND d.version = doubt_steps.version) <= ?""",
        *(*root, MOST_DOUBTS // 2),
    )
    db.run(f"DELETE FROM doubts WHERE {queries.OF_ROOT}", *root)


def _deferred(db: Db, event: Event[events.Deferred]) -> None:
    data, root = event.data, event.data["root"]
    db.many(
        f"DELETE FROM doubt_steps WHERE {queries.OF_ROOT} AND step_key = ?",
        [(*root, index_key(compact_json(step))) for step in data["taken"]],
    )
    db.many(
        f"""INSERT INTO doubt_steps VALUES ({marks(9)})
        ON CONFLICT (root_uri, root_version, step_key) DO UPDATE SET parked = excluded.parked""",
        [
            (*root, index_key(compact_json(step)), *step, parked, event.seq)
            for parked, steps in ((1, data["parked"]), (0, data["queued"]))
            for step in steps
        ],
    )


def _told(db: Db, event: Event[events.Told]) -> None:
    db.many(
        "INSERT INTO told VALUES (?, ?, ?)", [(*event.data["root"], agent) for agent in event.data["agents"]]
    )


def _age_from(db: Db, uri: str, from_ms: int | None) -> None:
    db.run("DELETE FROM ageing WHERE uri = ?", uri)
    if from_ms is not None and not queries.is_pinned(db, uri):
        db.run("INSERT INTO ageing VALUES (?, ?, ?)", uri, uri.split("/")[1], from_ms)


def _written(db: Db, event: Event[entry_events.Written]) -> None:
    _age_from(db, event.data["uri"], event.board_ms)


def _spared(db: Db, event: Event[events.Versions]) -> None:
    for uri, _ in event.data["versions"]:
        _age_from(db, uri, event.board_ms)


def _went_stale(db: Db, event: Event[events.Versions]) -> None:
    for version in map(_key, event.data["versions"]):
        _age_from(db, version[0], None)
        _change(db, version, stale=1)


def _archived(db: Db, event: Event[events.Versions]) -> None:
    for version in map(_key, event.data["versions"]):
        _change(db, version, archived=1)


def _pinned(db: Db, event: Event[events.Pinned]) -> None:
    uri = event.data["uri"]
    db.run("INSERT INTO pins VALUES (?)" if event.data["pinned"] else "DELETE FROM pins WHERE uri = ?", uri)
    _age_from(db, uri, event.board_ms)
    _change(db, queries.key(entries.get(db, uri)), stale=0, archived=0)


def _planned(db: Db, event: Event[Any]) -> None:
    if event.type == task_events.EDITED.name and event.data.keys() & {"inputs", "inputs_in_text"}:
        db.run("DELETE FROM task_inputs WHERE task = ?", event.data["id"])
    if inputs := event.data.get("inputs"):
        rows = [
            (index_key(uri if version.isdecimal() else given), event.data["id"])
            for given in inputs
            for uri, _, version in [given.rpartition("@")]
        ]
        db.many("INSERT INTO task_inputs VALUES (?, ?) ON CONFLICT (uri_key, task) DO NOTHING", rows)


def _dump(view: View) -> Iterator[dict[str, Any]]:
    touched = "SELECT uri, version FROM standings UNION SELECT uri, version FROM doubts ORDER BY 1, 2"
    for uri, number in view.stream(touched):
        score, status = queries.assess(view, entries.get(view, uri, number))
        votes = [
            ballot._asdict()
            | {"reason": event_text(view, ballot.seq, "reason") if ballot.vote == "contest" else None}
            for ballot in queries.ballots(view, (uri, number))
        ]
        doubts = [f"{doubt.uri}@{doubt.version}" for doubt in queries.doubts(view, (uri, number))]
        shown = {
            "uri": uri,
            "version": number,
            "trust": score,
            "status": status,
            "votes": votes,
            "doubts": doubts,
        }
        standing = queries.standing(view, (uri, number))
        flags = {name: bool(getattr(standing, name)) for name in ("superseded", "stale", "archived")}
        yield shown | flags | {"verdict": standing.verdict, "pinned": queries.is_pinned(view, uri)}
    for agent, right, wrong in view.stream("SELECT agent, rights, wrongs FROM records ORDER BY agent"):
        yield {"agent": agent, "right": right, "wrong": wrong}


PROJECTION = Projection(
    name="trust",
    version=3,
    tables=_TABLES,
    apply={
        events.VOTED: _voted,
        events.SETTLED: _settled,
        events.SCORED: _scored,
        events.DOUBTED: _doubted,
        events.RESTORED: _restored,
        events.DEFERRED: _deferred,
        events.TOLD: _told,
        events.WENT_STALE: _went_stale,
        events.SPARED: _spared,
        events.ARCHIVED: _archived,
        events.PINNED: _pinned,
        entry_events.WRITTEN: _written,
        entry_events.LINKED: _linked,
        task_events.ADDED: _planned,
        task_events.EDITED: _planned,
        task_events.LINKED: _planned,
    },
    dump=_dump,
    cache=queries.CACHE,
)
