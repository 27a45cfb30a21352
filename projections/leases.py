"""Leases: who holds what, under which fence and until when, and what each agent has lost.

A resource is named `KIND:NAME`. The feature that owns the kind takes and ends its leases from its own
events, through `hold`, `free` and `lose`, so that a claim is one event.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, NotRequired, TypedDict

from tallyboard.kernel import Cache, Db, Event, EventType, Projection, Table, View, index_key, scalar


class Terms(TypedDict):
    fence: int
    deadline_ms: int
    ttl_ms: int
    # The holder's own process renews it.
    kept: NotRequired[bool]
    # Won by a waiting call, and its holder has made no call since.
    provisional: NotRequired[bool]


class Renewed(Terms):
    resource: str
    confirmed: NotRequired[bool]


class Extended(TypedDict):
    by_ms: int


RENEWED = EventType[Renewed](
    "lease.renewed",
    wakes=False,
    guarded=False,
    describe=lambda d: f"{'confirmed' if d.get('confirmed') else 'renewed'} the claim on {d['resource']}",
)
# Every lease whose deadline lies within `by_ms` of this event, before or after, lasts that much longer.
EXTENDED = EventType[Extended](
    "lease.extended",
    wakes=False,
    guarded=False,
    describe=lambda d: f"extended the claims by {d['by_ms'] / 1000:,.1f} s",
)


class Lease(NamedTuple):
    resource: str
    holder: str
    topic: str | None
    fence: int
    deadline_ms: int
    ttl_ms: int
    kept: int
    provisional: int

    @property
    def kind(self) -> str:
        return self.resource.partition(":")[0]

    @property
    def name(self) -> str:
        return self.resource.partition(":")[2]


class Lost(NamedTuple):
    resource: str
    topic: str | None


_SELECT = f"SELECT {', '.join(Lease._fields)} FROM leases"
_WITH_RENEW_MS = f"SELECT renew_ms, {', '.join(Lease._fields)} FROM leases"
_OF_KIND = "resource > ? AND resource < ?"
_NEAR = "deadline_ms > ? AND deadline_ms < ?"

# An agent may hold thousands of paths, but mostly holds no more than this.
_FEW = 8

# Other projections write here too, so each function that writes forgets for itself.
_HELD = Cache("leases", is_exact=True)
_LOST = Cache("lost_leases", is_exact=True)


def _bounds(kind: str) -> tuple[str, str]:
    return f"{kind}:", f"{kind};"


@_HELD
def _few(view: View, holder: str | None) -> dict[str, tuple[int, Lease]] | None:
    """By resource, each with the time from which a call renews it. None if the holder has many."""
    rows = view.all(f"{_WITH_RENEW_MS} WHERE holder = ? LIMIT {_FEW + 1}", holder)
    return {row[1]: (row[0], Lease(*row[1:])) for row in rows} if len(rows) <= _FEW else None


def find(view: View, holder: str | None, resource: str) -> Lease | None:
    if view.caches is not None and (few := _few(view, holder)) is not None:
        return few[resource][1] if resource in few else None
    row = view.one(f"{_SELECT} WHERE holder = ? AND resource = ?", holder, resource)
    return Lease(*row) if row else None


def held_by(view: View, agent: str, kind: str) -> list[Lease]:
    """Oldest first."""
    if (few := _few(view, agent)) is not None:
        found = [lease for _, lease in few.values() if lease.kind == kind]
    else:
        found = [
            Lease(*row)
            for row in view.all(f"{_SELECT} WHERE holder = ? AND {_OF_KIND}", agent, *_bounds(kind))
        ]
    return sorted(found, key=lambda lease: (lease.fence, lease.resource))


def holds_any(view: View, agent: str) -> bool:
    return _few(view, agent) != {}


def renewable(view: View, agent: str, now_ms: int) -> list[Lease]:
    """Those that are provisional, or past half their lifetime."""
    if (few := _few(view, agent)) is not None:
        return [lease for renew_ms, lease in sorted(few.values()) if renew_ms <= now_ms]
    sql = f"{_SELECT} WHERE holder = ? AND renew_ms <= ? ORDER BY renew_ms, resource"
    return [Lease(*row) for row in view.all(sql, agent, now_ms)]


def first_due(view: View, now_ms: int) -> Lease | None:
    row = view.one(f"{_SELECT} WHERE deadline_ms <= ? ORDER BY deadline_ms, holder, resource LIMIT 1", now_ms)
    return Lease(*row) if row else None


def any_near(view: View, now_ms: int, within_ms: int) -> bool:
    sql = f"SELECT 1 FROM leases WHERE {_NEAR} LIMIT 1"
    return view.one(sql, now_ms - within_ms, now_ms + within_ms) is not None


def next_deadline(view: View) -> int | None:
    deadline_ms: int | None = scalar(view, "SELECT min(deadline_ms) FROM leases")
    return deadline_ms


def next_renewable(view: View, now_ms: int) -> int | None:
    """When a call would next renew a lease that it would not renew now."""
    renew_ms: int | None = scalar(view, "SELECT min(renew_ms) FROM leases WHERE renew_ms > ?", now_ms)
    return renew_ms


@_LOST
def _has_lost(view: View, agent: str) -> bool:
    return view.one("SELECT 1 FROM lost_leases WHERE agent = ? LIMIT 1", agent) is not None


def lost_by(view: View, agent: str, since_ms: int = -1) -> list[Lost]:
    if not _has_lost(view, agent):
        return []
    # Backwards, so that tasks come before the paths that may be many.
    sql = """SELECT resource, topic FROM lost_leases WHERE agent = ? AND lost_ms > ?
        ORDER BY id DESC LIMIT 32"""
    return [Lost(*row) for row in view.all(sql, agent, since_ms)]


def _timing(terms: Terms) -> tuple[int, ...]:
    provisional = terms.get("provisional", False)
    renew_ms = 0 if provisional else terms["deadline_ms"] - terms["ttl_ms"] // 2
    return terms["deadline_ms"], terms["ttl_ms"], int(terms.get("kept", False)), int(provisional), renew_ms


def hold(db: Db, holder: str, resource: str, topic: str | None, terms: Terms) -> None:
    *timing, renew_ms = _timing(terms)
    lease = Lease(resource, holder, topic, terms["fence"], *timing)
    db.run("INSERT INTO leases VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", holder, resource, *lease[2:], renew_ms)
    few = _HELD.peek(db, _few, (holder,))
    if few is None or len(few) == _FEW:
        _HELD.forget(db)
    else:
        _HELD.put(db, _few, (holder,), few | {resource: (renew_ms, lease)})


def free(db: Db, holder: str, resource: str) -> None:
    few = _HELD.peek(db, _few, (holder,))
    db.run("DELETE FROM leases WHERE holder = ? AND resource = ?", holder, resource)
    if few is None:
        _HELD.forget(db)
    else:
        _HELD.put(db, _few, (holder,), {name: one for name, one in few.items() if name != resource})


def lose(
    db: Db, event: Event[Any], holder: str, resources: Iterable[str], fold: Callable[[str], str] = str
) -> None:
    """Note what a holder had and did not give up. Resources that `fold` to the same text are one."""
    db.many(
        """INSERT INTO lost_leases VALUES (?, ?, ?, ?, ?)
        ON CONFLICT (agent, id) DO UPDATE SET resource = excluded.resource, lost_ms = excluded.lost_ms""",
        [(holder, index_key(fold(one)), one, event.topic, event.board_ms) for one in resources],
    )
    _LOST.forget(db)


def forget_losses(db: Db, agent: str, kind: str, names: Iterable[str] | None = None) -> None:
    """The agent has shown that it knows of these losses, by their folded names, or of all of the kind."""
    if not _has_lost(db, agent):
        return
    if names is None:
        db.run("DELETE FROM lost_leases WHERE agent = ? AND id > ? AND id < ?", agent, *_bounds(kind))
    else:
        rows = [(agent, index_key(f"{kind}:{name}")) for name in names]
        db.many("DELETE FROM lost_leases WHERE agent = ? AND id = ?", rows)
    _LOST.forget(db)


def _renewed(db: Db, event: Event[Renewed]) -> None:
    db.run(
        """UPDATE leases SET deadline_ms = ?, ttl_ms = ?, kept = ?, provisional = ?, renew_ms = ?
        WHERE holder = ? AND resource = ?""",
        *(*_timing(event.data), event.actor, event.data["resource"]),
    )
    _HELD.forget(db)


def _extended(db: Db, event: Event[Extended]) -> None:
    by_ms, now_ms = event.data["by_ms"], event.board_ms
    db.run(
        f"UPDATE leases SET deadline_ms = deadline_ms + ? WHERE {_NEAR}",
        by_ms,
        now_ms - by_ms,
        now_ms + by_ms,
    )
    _HELD.forget(db)


def _dump(view: View) -> Iterator[dict[str, Any]]:
    for lease in map(Lease._make, view.stream(f"{_SELECT} ORDER BY holder, resource")):
        yield lease._asdict() | {"kept": bool(lease.kept), "provisional": bool(lease.provisional)}


PROJECTION = Projection(
    name="leases",
    version=2,
    tables=(
        Table(
            "leases",
            """holder TEXT, resource TEXT, topic TEXT, fence INTEGER NOT NULL, deadline_ms INTEGER NOT NULL,
            ttl_ms INTEGER NOT NULL, kept INTEGER NOT NULL, provisional INTEGER NOT NULL,
            renew_ms INTEGER NOT NULL""",
            key="holder, resource",
            indexes=("(holder, renew_ms)", "(deadline_ms)"),
        ),
        Table(
            "lost_leases",
            "agent TEXT, id TEXT, resource TEXT NOT NULL, topic TEXT, lost_ms INTEGER NOT NULL",
            "agent, id",
        ),
    ),
    apply={RENEWED: _renewed, EXTENDED: _extended},
    dump=_dump,
)
