"""How many writes each agent has made in its current minute, while a quota is set."""

from collections.abc import Iterator
from typing import Any, TypedDict

from tallyboard.kernel import Db, Event, EventType, Projection, Table, View


class Spent(TypedDict):
    writes: int
    until_ms: int


SPENT = EventType[Spent]("quota.spent", wakes=False, guarded=False)


def spent(view: View, agent: str, now_ms: int) -> Spent | None:
    row = view.one("SELECT writes, until_ms FROM quota_use WHERE agent = ? AND until_ms > ?", agent, now_ms)
    return Spent(writes=row[0], until_ms=row[1]) if row else None


def _spent(db: Db, event: Event[Spent]) -> None:
    db.run("DELETE FROM quota_use WHERE agent = ?", event.actor)
    db.run(
        "INSERT INTO quota_use VALUES (?, ?, ?)", event.actor, event.data["writes"], event.data["until_ms"]
    )


def _dump(view: View) -> Iterator[dict[str, Any]]:
    for agent, writes, until_ms in view.stream(
        "SELECT agent, writes, until_ms FROM quota_use ORDER BY agent"
    ):
        yield {"agent": agent, "writes": writes, "until_ms": until_ms}


PROJECTION = Projection(
    name="quotas",
    version=1,
    tables=(Table("quota_use", "agent TEXT, writes INTEGER NOT NULL, until_ms INTEGER NOT NULL", "agent"),),
    apply={SPENT: _spent},
    dump=_dump,
)
