"""How a hook with no server knows, without loading the board, that it would have nothing to say or do."""

import os
import sqlite3
from contextlib import closing, suppress
from typing import NamedTuple

from tallyboard.fleet.clients.hooks import delivery_state, socket_client
from tallyboard.fleet.clients.hooks.dialects import Request

_HEAD = "SELECT lower(hex(hash)) FROM journal ORDER BY seq DESC LIMIT 1"
_BUSY_S = 0.1


class IdlePeriod(NamedTuple):
    """An SQLite board as a hook found it that had no news. It lasts until an event or a deadline."""

    # The database's URI, and its last event's hash.
    database: str
    head: str
    from_ms: int
    until_ms: int
    # Up to two of the agents that hold a path exclusively.
    holders: list[str]


def save(period: IdlePeriod, request: Request, client: str, board: str | None) -> None:
    with delivery_state.editing(*_key(request, client)) as noted:
        noted["idle"] = [_asker(request, client, board), *period]


def is_idle(request: Request, client: str, board: str | None, now_ms: int) -> bool:
    """False in any doubt, and the hook then opens the board."""
    if request.moment not in ("prompt", "edit", "tool"):
        return False
    noted = delivery_state.read(*_key(request, client))
    if noted.get("notes") or not (request.helper or "briefed_ms" in noted):
        return False
    with suppress(LookupError, TypeError, ValueError, sqlite3.Error):
        asker, *fields = noted["idle"]
        period = IdlePeriod(*fields)
        if asker != _asker(request, client, board) or not period.from_ms <= now_ms < period.until_ms:
            return False
        if request.moment == "edit" and set(period.holders) - {noted.get("name")}:
            return False
        with closing(sqlite3.connect(f"{period.database}?mode=rw", uri=True, timeout=_BUSY_S)) as db:
            return db.execute(_HEAD).fetchall() == [(period.head,)]
    return False


def _key(request: Request, client: str) -> tuple[str, ...]:
    return "conversation", request.helper or request.conversation or client


def _asker(request: Request, client: str, board: str | None) -> str:
    """All that decides which board is asked, and as whom."""
    variables = (os.environ.get(name, "") for name in ("TALLYBOARD_BOARD", "TALLYBOARD_TOKEN"))
    return socket_client.short_hash(client, request.project, request.named, board or "", *variables)
