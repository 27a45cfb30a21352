"""The board's identity and its settings. Both are events, so every process follows the same rules."""

from collections.abc import Iterator
from typing import Any, NamedTuple, TypedDict

import orjson

from tallyboard.kernel import chain
from tallyboard.kernel.cache import Cache
from tallyboard.kernel.canonical import compact_json
from tallyboard.kernel.event import Draft, Event, EventType
from tallyboard.kernel.protocols import Projection, Setting, T
from tallyboard.kernel.storage import Db, Row, Table, View


class Created(TypedDict):
    id: str
    name: str
    format: int


class Changed(TypedDict):
    """The data of `setting.changed`."""

    name: str
    # None goes back to the default.
    value: Any


class SetBack(TypedDict):
    by_ms: int


def _describe_change(data: Changed) -> str:
    if data["value"] is None:
        return f"put {data['name']} back to its default"
    return f"set {data['name']} to {compact_json(data['value'])}"


# A board's first event.
CREATED = EventType[Created]("board.created", guarded=False, describe=lambda d: "made the board")
# A new setting. No guard sees it, or one could keep itself on, but a reaction can refuse. Switching a policy
# changes the setting `policy.NAME`, and nothing reacts to switching one off.
CHANGED = EventType[Changed]("setting.changed", guarded=False, describe=_describe_change)
CLOCK_SET_BACK = EventType[SetBack](
    "clock.set_back",
    wakes=False,
    guarded=False,
    describe=lambda d: f"found the clock set back by {d['by_ms'] / 1000:,.1f} s",
)

# A policy is switched by the setting of this prefix and its name.
SWITCH = "policy."


class Identity(NamedTuple):
    id: str
    name: str
    format: int


def switches_off(draft: Draft) -> bool:
    return draft.type is CHANGED and draft.data["name"].startswith(SWITCH) and not draft.data["value"]


def identity(view: View) -> Identity:
    """The board's `id`, `name` and journal `format`."""
    row = view.one("SELECT id, name, format FROM board")
    if row is None:
        raise chain.damaged("The board has no identity")
    return Identity(*row)


CACHE = Cache("settings")


@CACHE
def rows(view: View) -> list[Row]:
    return view.all("SELECT name, value FROM settings ORDER BY name")


def value(view: View, setting: Setting[T]) -> T:
    """A setting's value, for a policy's `next_deadline`, which has no context."""
    stored = next((value for name, value in rows(view) if name == setting.name), None)
    found: T = setting.default if stored is None else orjson.loads(stored)
    return found


def _created(db: Db, event: Event[Created]) -> None:
    data = event.data
    db.run("INSERT INTO board VALUES (?, ?, ?)", data["id"], data["name"], data["format"])


def _changed(db: Db, event: Event[Changed]) -> None:
    db.run("DELETE FROM settings WHERE name = ?", event.data["name"])
    if event.data["value"] is not None:
        db.run("INSERT INTO settings VALUES (?, ?)", event.data["name"], compact_json(event.data["value"]))


def _dump(view: View) -> Iterator[dict[str, Any]]:
    for name, stored in rows(view):
        yield {"name": name, "value": orjson.loads(stored)}


PROJECTION = Projection(
    name="settings",
    version=1,
    tables=(
        Table("board", "id TEXT, name TEXT NOT NULL, format INTEGER NOT NULL", "id"),
        Table("settings", "name TEXT, value TEXT NOT NULL", "name"),
    ),
    apply={CREATED: _created, CHANGED: _changed, CLOCK_SET_BACK: lambda db, event: None},
    dump=_dump,
    cache=CACHE,
)
