"""Agents: names, the grant that each belongs to, and when each was last seen."""

from collections.abc import Iterator
from typing import Any, NamedTuple, NotRequired, TypedDict

from tallyboard.kernel import Cache, Db, Event, EventType, Projection, Table, View

CACHE = Cache("agents")


class Joined(TypedDict):
    name: str
    host: NotRequired[str]


JOINED = EventType[Joined]("agent.joined", wakes=False, describe=lambda d: "joined")


class Agent(NamedTuple):
    name: str
    grant: str | None
    # The transport and wall time of its latest known call.
    via: str | None
    seen_at: int
    host: str | None


_SELECT = """
    SELECT a.name, a.grant_name, coalesce(p.via, a.via), coalesce(p.seen_at, a.joined_at),
    coalesce(p.host, a.host)
    FROM agents a LEFT JOIN presence p ON p.agent = a.name"""


@CACHE
def owner(view: View, name: str) -> tuple[str | None] | None:
    """The grant that a name belongs to, as a row. None for a name that nobody has used."""
    return view.one("SELECT grant_name FROM agents WHERE name = ?", name)


def every(view: View) -> list[Agent]:
    return [Agent(*row) for row in view.all(f"{_SELECT} ORDER BY a.name")]


def of_grant(view: View, grant: str | None) -> list[Agent]:
    if grant is None:
        return [Agent(*row) for row in view.all(f"{_SELECT} WHERE a.grant_name IS NULL")]
    return [Agent(*row) for row in view.all(f"{_SELECT} WHERE a.grant_name = ?", grant)]


def mark_seen(db: Db, name: str, via: str, host: str | None, wall_ms: int) -> None:
    db.run(
        """INSERT INTO presence SELECT name, ?, ?, ? FROM agents WHERE name = ?
        ON CONFLICT (agent) DO UPDATE
        SET via = excluded.via, seen_at = excluded.seen_at, host = excluded.host""",
        *(via, wall_ms, host, name),
    )


def _joined(db: Db, event: Event[Joined]) -> None:
    name, host = event.data["name"], event.data.get("host")
    db.run("INSERT INTO agents VALUES (?, ?, ?, ?, ?)", name, event.grant, event.via, event.at, host)


def _dump(view: View) -> Iterator[dict[str, Any]]:
    for name, grant, joined_at in view.stream("SELECT name, grant_name, joined_at FROM agents ORDER BY name"):
        yield {"name": name, "grant": grant, "joined_at": joined_at}


PROJECTION = Projection(
    name="agents",
    version=1,
    tables=(
        Table(
            "agents",
            "name TEXT, grant_name TEXT, via TEXT, joined_at INTEGER NOT NULL, host TEXT",
            key="name",
            indexes=("(grant_name)",),
        ),
    ),
    side_tables=(
        Table("presence", "agent TEXT, via TEXT NOT NULL, seen_at INTEGER NOT NULL, host TEXT", key="agent"),
    ),
    apply={JOINED: _joined},
    dump=_dump,
    cache=CACHE,
)
