"""Grants: a name, a role, topics, and the hash of a token."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple, TypedDict

import orjson

from tallyboard.kernel import Db, Event, EventType, Projection, Table, Topics, View
from tallyboard.kernel.canonical import compact
from tallyboard.kernel.storage import Row


class Issued(TypedDict):
    name: str
    role: str
    topics: list[str]
    token_sha256: str
    # Wall time.
    expires_at: int | None


class Revoked(TypedDict):
    name: str


ISSUED = EventType[Issued]("grant.issued")
# No plug-in may keep a leaked token alive.
REVOKED = EventType[Revoked]("grant.revoked", guarded=False)


class Grant(NamedTuple):
    name: str
    role: str
    topics: Topics
    expires_at: int | None
    revoked: bool


_SELECT = "SELECT name, role, topics, expires_at, revoked FROM grants"


@lru_cache(maxsize=256)
def _topics(stored: str) -> Topics:
    return Topics.parse(orjson.loads(stored))


def _grant(row: Row) -> Grant:
    return Grant(row[0], row[1], _topics(row[2]), row[3], bool(row[4]))


def named(view: View, name: str) -> Grant | None:
    row = view.one(f"{_SELECT} WHERE name = ?", name)
    return _grant(row) if row else None


def with_token(view: View, token_sha256: str) -> Grant | None:
    row = view.one(f"{_SELECT} WHERE token_sha256 = ?", token_sha256)
    return _grant(row) if row else None


def live_tokens(view: View, wall_ms: int) -> frozenset[str]:
    sql = "SELECT token_sha256 FROM grants WHERE revoked = 0 AND (expires_at IS NULL OR expires_at > ?)"
    return frozenset(row[0] for row in view.all(sql, wall_ms))


def every(view: View) -> list[Grant]:
    return [_grant(row) for row in view.all(f"{_SELECT} ORDER BY name")]


def _issued(db: Db, event: Event[Issued]) -> None:
    data = event.data
    db.run("DELETE FROM grants WHERE name = ?", data["name"])
    db.run(
        "INSERT INTO grants VALUES (?, ?, ?, ?, ?, 0)",
        *(data["name"], data["role"], compact(data["topics"]), data["token_sha256"], data["expires_at"]),
    )


def _revoked(db: Db, event: Event[Revoked]) -> None:
    db.run("UPDATE grants SET revoked = 1 WHERE name = ?", event.data["name"])


def _dump(view: View) -> Iterator[dict[str, Any]]:
    for grant in every(view):
        yield grant._asdict() | {"topics": [str(pattern) for pattern in grant.topics.patterns]}


PROJECTION = Projection(
    name="grants",
    version=1,
    tables=(
        Table(
            "grants",
            """name TEXT, role TEXT NOT NULL, topics TEXT NOT NULL, token_sha256 TEXT NOT NULL,
            expires_at INTEGER, revoked INTEGER NOT NULL""",
            key="name",
            indexes=("(token_sha256)",),
        ),
    ),
    apply={ISSUED: _issued, REVOKED: _revoked},
    dump=_dump,
)
