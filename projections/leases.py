"""Leases: who holds what, under which fence and until when, and what each agent has lost.

A resource is named `KIND:NAME`. The feature that owns the kind takes and ends its leases from its own
events, through `hold`, `free` and `lose`, so that a claim is one event.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple, NotRequired, TypedDict

from tallyboard.kernel import Db, Event, EventType, Projection, Table, View
from tallyboard.kernel.storage import scalar


class Terms(TypedDict):
    fence: int
    deadline_ms: int
    ttl_ms: int
    # The holder's own process renews it.
    kept: NotRequired[bool]
    # Won while parked, and its holder has not been heard from since.
    provisional: NotRequired[bool]


class Renewed(Terms):
    confirmed: NotRequired[bool]


RENEWED = EventType[Renewed]("lease.renewed", wakes=False, guarded=False)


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
    lost_ms: int


_SELECT = f"SELECT {', '.join(Lease._fields)} FROM leases"


def held_by(view: View, agent: str) -> list[Lease]:
    """Oldest first."""
    return [Lease(*row) for row in view.all(f"{_SELECT} WHERE holder = ? ORDER BY fence, resource", agent)]


def on(view: View, resource: str) -> list[Lease]:
    return [Lease(*row) for row in view.all(f"{_SELECT} WHERE resource = ?", resource)]


def first_due(view: View, now_ms: int) -> Lease | None:
    row = view.one(f"{_SELECT} WHERE deadline_ms <= ? ORDER BY deadline_ms, holder, fence LIMIT 1", now_ms)
    return Lease(*row) if row else None


def next_deadline(view: View) -> int | None:
    deadline_ms: int | None = scalar(view, "SELECT min(deadline_ms) FROM leases")
    return deadline_ms


def lost_by(view: View, agent: str) -> list[Lost]:
    sql = "SELECT resource, topic, lost_ms FROM lost_leases WHERE agent = ? ORDER BY resource"
    return [Lost(*row) for row in view.all(sql, agent)]


def hold(db: Db, event: Event[Any], resource: str) -> None:
    """`event.data` has the terms. Claiming again shows that the agent has moved on from what it lost."""
    terms: Terms = event.data
    db.run(
        "INSERT INTO leases VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
        *(resource, event.actor, event.topic, terms["fence"], terms["deadline_ms"], terms["ttl_ms"]),
        *(int(terms.get("kept", False)), int(terms.get("provisional", False))),
    )
    kind = resource.partition(":")[0]
    db.run(
        "DELETE FROM lost_leases WHERE agent = ? AND resource > ? AND resource < ?",
        *(event.actor, f"{kind}:", f"{kind};"),
    )


def free(db: Db, holder: str, fence: int) -> None:
    db.run("DELETE FROM leases WHERE holder = ? AND fence = ?", holder, fence)


def lose(db: Db, holder: str, fence: int, now_ms: int) -> None:
    """End a lease that its holder did not give up."""
    db.run(
        """INSERT INTO lost_leases SELECT holder, resource, topic, ? FROM leases
        WHERE holder = ? AND fence = ?
        ON CONFLICT (agent, resource) DO UPDATE SET lost_ms = excluded.lost_ms""",
        *(now_ms, holder, fence),
    )
    free(db, holder, fence)


def _renewed(db: Db, event: Event[Renewed]) -> None:
    data = event.data
    db.run(
        """UPDATE leases SET deadline_ms = ?, ttl_ms = ?, kept = ?, provisional = 0
        WHERE holder = ? AND fence = ?""",
        *(data["deadline_ms"], data["ttl_ms"], int(data.get("kept", False)), event.actor, data["fence"]),
    )


def _dump(view: View) -> Iterator[dict[str, Any]]:
    for lease in map(Lease._make, view.stream(f"{_SELECT} ORDER BY resource, holder")):
        yield lease._asdict() | {"kept": bool(lease.kept), "provisional": bool(lease.provisional)}


PROJECTION = Projection(
    name="leases",
    version=1,
    tables=(
        Table(
            "leases",
            """resource TEXT, holder TEXT, topic TEXT, fence INTEGER, deadline_ms INTEGER NOT NULL,
            ttl_ms INTEGER NOT NULL, kept INTEGER NOT NULL, provisional INTEGER NOT NULL""",
            key="holder, fence, resource",
            indexes=("(resource)", "(deadline_ms)"),
        ),
        Table(
            "lost_leases",
            "agent TEXT, resource TEXT, topic TEXT, lost_ms INTEGER NOT NULL",
            "agent, resource",
        ),
    ),
    apply={RENEWED: _renewed},
    dump=_dump,
)
