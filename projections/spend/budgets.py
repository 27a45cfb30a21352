"""How much of a budget is used, and the warnings that have been given about it."""

from collections.abc import Iterator
from typing import Any, Literal, NamedTuple, NotRequired, TypedDict

from tallyboard.kernel import Db, Event, EventType, Projection, Table, Topics, View, scalar
from tallyboard.projections.spend.events import dollars
from tallyboard.projections.spend.queries import topics_sql

Unit = Literal["micro_usd", "tokens"]
# At 80%; at 100%; and, of a budget of money, once some usage has no price.
Level = Literal["low", "spent", "unpriced"]


class Warned(TypedDict):
    setting: str
    # One of these two.
    pattern: NotRequired[str]
    day: NotRequired[int]
    unit: Unit
    limit: int
    level: Level


def amount(unit: Unit, count: int) -> str:
    return dollars(count) if unit == "micro_usd" else f"{count:,} tokens"


def key(data: Warned) -> str:
    """A new day or a new limit is warned of anew."""
    return f"{data['setting']} {data.get('pattern', data.get('day'))} {data['limit']} {data['level']}"


def _describe(data: Warned) -> str:
    scope = f"for {data['pattern']}" if "pattern" in data else "for the day"
    state = {"low": "80% used", "spent": "spent", "unpriced": "missing usage that has no price"}
    return f"found the budget of {amount(data['unit'], data['limit'])} {scope} {state[data['level']]}"


WARNED = EventType[Warned]("quota.warned", guarded=False, describe=_describe)


def warned_at(view: View, data: Warned) -> int | None:
    row = view.one("SELECT seq FROM quota_warnings WHERE warning = ?", key(data))
    return row[0] if row else None


def _where(topics: Topics, day: int | None) -> tuple[str, tuple[Any, ...]]:
    where, params = topics_sql(topics)
    return (where, params) if day is None else (f"{where} AND day_number = ?", (*params, day))


def used(view: View, unit: Unit, topics: Topics, day: int | None) -> int:
    where, params = _where(topics, day)
    return int(scalar(view, f"SELECT coalesce(sum({unit}), 0) FROM agent_usage_sums WHERE {where}", *params))


def unpriced_models(view: View, topics: Topics, day: int | None) -> list[str]:
    where, params = _where(topics, day)
    sql = f"SELECT DISTINCT model FROM agent_usage WHERE unpriced_tokens > 0 AND {where} ORDER BY model"
    return [row[0] for row in view.all(sql, *params)]


class Attempts(NamedTuple):
    """Of the attempts that have reported usage."""

    number: int
    used: int


def all_attempts(view: View, unit: Unit, topics: Topics) -> Attempts:
    where, params = topics_sql(topics)
    sql = f"""SELECT coalesce(sum(attempts), 0), coalesce(sum({unit}), 0) FROM agent_usage_sums
        WHERE topic <> '' AND {where}"""
    return Attempts(*map(int, view.all(sql, *params)[0]))


def in_flight(view: View, unit: Unit, topics: Topics) -> list[int | None]:
    """What each claimed task's attempt has used so far, or None if it has not said."""
    where, params = topics.sql("tasks.topic")
    tokens = "input_tokens + cache_read_tokens + cache_write_tokens + output_tokens"
    sql = f"""SELECT (SELECT sum({tokens if unit == "tokens" else unit}) FROM agent_usage u
        WHERE u.task = tasks.id AND u.fence = tasks.fence AND u.model <> '')
        FROM tasks WHERE state = 'claimed' AND {where}"""
    return [row[0] for row in view.all(sql, *params)]


def _warned(db: Db, event: Event[Warned]) -> None:
    db.run("INSERT INTO quota_warnings VALUES (?, ?)", key(event.data), event.seq)


def _dump(view: View) -> Iterator[dict[str, Any]]:
    for warning, seq in view.stream("SELECT warning, seq FROM quota_warnings ORDER BY warning"):
        yield {"warning": warning, "seq": seq}


PROJECTION = Projection(
    name="quota_warnings",
    version=1,
    tables=(Table("quota_warnings", "warning TEXT, seq INTEGER NOT NULL", "warning"),),
    apply={WARNED: _warned},
    dump=_dump,
)
