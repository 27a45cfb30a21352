"""Grants: a name, a role, topics, and the hash of a token."""

from collections.abc import Iterator
from functools import lru_cache, partial
from typing import Any, NamedTuple, TypedDict

import orjson

from tallyboard.kernel import (
    Cache,
    Db,
    Event,
    EventType,
    Projection,
    Refusal,
    Row,
    Table,
    Topics,
    View,
    compact_json,
    read_event,
    scalar,
)

CACHE = Cache("grants")


class Issued(TypedDict):
    name: str
    role: str
    topics: list[str]
    token_sha256: str
    # Wall time.
    expires_at: int | None


class Ended(TypedDict):
    name: str


ISSUED = EventType[Issued]("grant.issued", describe=lambda d: f"granted {d['role']} to {d['name']}")
# No plug-in may keep a leaked token alive.
REVOKED = EventType[Ended](
    "grant.revoked", guarded=False, describe=lambda d: f"revoked the grant {d['name']}"
)
# Once this is in the journal, no clock brings the token back.
EXPIRED = EventType[Ended](
    "grant.expired", guarded=False, describe=lambda d: f"ended the grant {d['name']}, which had run out"
)


class Grant(NamedTuple):
    name: str
    role: str
    topics: Topics
    token_sha256: str
    # Wall time, and the board time at which it expires even if the clock is set back.
    expires_at: int | None
    deadline_ms: int | None
    state: str
    # The latest event about it.
    seq: int


_SELECT = f"SELECT {', '.join(Grant._fields)} FROM grants"
_VALID = "state = 'valid'"


@lru_cache(maxsize=256)
def _topics(stored: str) -> Topics:
    return Topics.parse(orjson.loads(stored))


def _grant(row: Row) -> Grant:
    return Grant(row[0], row[1], _topics(row[2]), *row[3:])


def named(view: View, name: str) -> Grant | None:
    row = view.one(f"{_SELECT} WHERE name = ?", name)
    return _grant(row) if row else None


@CACHE
def with_token(view: View, token_sha256: str) -> Grant | None:
    """Tables carry no hashes, so a row that would let its caller in must be what its hashed event says."""
    row = view.one(f"{_SELECT} WHERE token_sha256 = ?", token_sha256)
    if row is None:
        return None
    if row[6] == "valid":
        event = read_event(view, row[7])
        if event is None or event.type != ISSUED.name or _row(event) != row or row[3] != token_sha256:
            raise Refusal(
                "damaged",
                "The table of grants differs from the journal, so this token cannot be trusted. "
                "The operator runs `tallyboard rebuild`.",
            )
    return _grant(row)


def valid_tokens(view: View) -> frozenset[str]:
    return frozenset(row[0] for row in view.all(f"SELECT token_sha256 FROM grants WHERE {_VALID}"))


def every(view: View) -> list[Grant]:
    return [_grant(row) for row in view.all(f"{_SELECT} ORDER BY name")]


@CACHE
def next_deadline(view: View) -> int | None:
    deadline_ms: int | None = scalar(view, f"SELECT min(deadline_ms) FROM grants WHERE {_VALID}")
    return deadline_ms


def due(view: View, now_ms: int) -> list[str]:
    sql = f"SELECT name FROM grants WHERE {_VALID} AND deadline_ms <= ? ORDER BY deadline_ms, name"
    return [name for (name,) in view.all(sql, now_ms)]


def _row(event: Event[Issued]) -> Row:
    data, expires_at = event.data, event.data["expires_at"]
    deadline_ms = None if expires_at is None else event.board_ms + expires_at - event.at
    terms = data["name"], data["role"], compact_json(data["topics"]), data["token_sha256"]
    return *terms, expires_at, deadline_ms, "valid", event.seq


def _issued(db: Db, event: Event[Issued]) -> None:
    db.run("DELETE FROM grants WHERE name = ?", event.data["name"])
    db.run("INSERT INTO grants VALUES (?, ?, ?, ?, ?, ?, ?, ?)", *_row(event))


def _ended(state: str, db: Db, event: Event[Ended]) -> None:
    db.run("UPDATE grants SET state = ?, seq = ? WHERE name = ?", state, event.seq, event.data["name"])


def _dump(view: View) -> Iterator[dict[str, Any]]:
    for grant in every(view):
        yield {
            "name": grant.name,
            "role": grant.role,
            "topics": [str(pattern) for pattern in grant.topics.patterns],
            "expires_at": grant.expires_at,
            "revoked": grant.state == "revoked",
            "expired": grant.state == "expired",
        }


PROJECTION = Projection(
    name="grants",
    version=2,
    tables=(
        Table(
            "grants",
            """name TEXT, role TEXT NOT NULL, topics TEXT NOT NULL, token_sha256 TEXT NOT NULL,
            expires_at INTEGER, deadline_ms INTEGER, state TEXT NOT NULL, seq INTEGER NOT NULL""",
            key="name",
            indexes=("(token_sha256)", f"(deadline_ms) WHERE {_VALID}"),
        ),
    ),
    apply={ISSUED: _issued, REVOKED: partial(_ended, "revoked"), EXPIRED: partial(_ended, "expired")},
    dump=_dump,
    cache=CACHE,
)
