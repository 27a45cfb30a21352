"""Refusals that an auditor needs, and which of them were recorded lately."""

from collections.abc import Iterator
from typing import Any, TypedDict

from tallyboard.kernel import Db, Event, EventType, Projection, Table, View, index_key


class Refused(TypedDict):
    error: str
    operation: str
    # What makes two refusals the same. Repeats are not recorded before `quiet_until_ms`.
    same_as: str
    quiet_until_ms: int


REFUSED = EventType[Refused](
    "call.refused",
    wakes=False,
    guarded=False,
    describe=lambda d: f"was refused {d['operation']}: {d['error']}",
)


def is_quiet(view: View, same_as: str, now_ms: int) -> bool:
    sql = "SELECT 1 FROM refusals WHERE id = ? AND quiet_until_ms > ?"
    return view.one(sql, index_key(same_as), now_ms) is not None


def _refused(db: Db, event: Event[Refused]) -> None:
    db.run("DELETE FROM refusals WHERE quiet_until_ms <= ?", event.board_ms)
    same_as = event.data["same_as"]
    db.run("INSERT INTO refusals VALUES (?, ?, ?)", index_key(same_as), same_as, event.data["quiet_until_ms"])


def _dump(view: View) -> Iterator[dict[str, Any]]:
    for same_as, until_ms in view.stream("SELECT same_as, quiet_until_ms FROM refusals ORDER BY same_as"):
        yield {"same_as": same_as, "quiet_until_ms": until_ms}


PROJECTION = Projection(
    name="refusals",
    version=2,
    tables=(
        Table(
            "refusals",
            "id TEXT, same_as TEXT NOT NULL, quiet_until_ms INTEGER NOT NULL",
            "id",
            ("(quiet_until_ms)",),
        ),
    ),
    apply={REFUSED: _refused},
    dump=_dump,
)
