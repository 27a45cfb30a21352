"""How many writes each agent or grant has made in its current minute, while a quota is set."""

from collections.abc import Iterator
from typing import Any, TypedDict

from tallyboard.kernel import Db, Event, EventType, Projection, Table, View


class Spent(TypedDict):
    writes: int
    until_ms: int


SPENT = EventType[Spent](
    "quota.spent", wakes=False, guarded=False, describe=lambda d: f"made write {d['writes']} of its minute"
)


def spent(view: View, agent: str, grant: str | None, now_ms: int) -> Spent | None:
    """A grant's agents carry one count on, so the highest is the grant's."""
    sql = f"""SELECT writes, until_ms FROM quota_use WHERE {"grant_name" if grant else "agent"} = ?
        AND until_ms > ? ORDER BY writes DESC, until_ms DESC LIMIT 1"""
    row = view.one(sql, grant or agent, now_ms)
    return Spent(writes=row[0], until_ms=row[1]) if row else None


def _spent(db: Db, event: Event[Spent]) -> None:
    db.run("DELETE FROM quota_use WHERE agent = ?", event.actor)
    db.run(
        "INSERT INTO quota_use VALUES (?, ?, ?, ?)",
        *(event.actor, event.data["writes"], event.data["until_ms"], event.grant),
    )


def _dump(view: View) -> Iterator[dict[str, Any]]:
    for agent, writes, until_ms in view.stream(
        "SELECT agent, writes, until_ms FROM quota_use ORDER BY agent"
    ):
        yield {"agent": agent, "writes": writes, "until_ms": until_ms}


PROJECTION = Projection(
    name="quotas",
    version=2,
    tables=(
        Table(
            "quota_use",
            "agent TEXT, writes INTEGER NOT NULL, until_ms INTEGER NOT NULL, grant_name TEXT",
            "agent",
            ("(grant_name, until_ms)",),
        ),
    ),
    apply={SPENT: _spent},
    dump=_dump,
)
