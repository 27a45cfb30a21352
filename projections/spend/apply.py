"""The ledger of usage, and its sums for each day and topic."""

from collections.abc import Iterator
from typing import Any

from tallyboard.kernel import Db, Event, Projection, Table, View, marks
from tallyboard.projections.spend import events
from tallyboard.projections.spend.events import KINDS, Increase, Reported
from tallyboard.projections.spend.queries import day_of

_TABLES = (
    # A row for each model of a report. `source`, `topic` and `task` are empty, and `fence` 0, without one.
    Table(
        "agent_usage",
        """seq INTEGER, model TEXT, source TEXT NOT NULL, day_number INTEGER NOT NULL, agent TEXT NOT NULL,
        topic TEXT NOT NULL, task TEXT NOT NULL, fence INTEGER NOT NULL, input_tokens INTEGER NOT NULL,
        cache_read_tokens INTEGER NOT NULL, cache_write_tokens INTEGER NOT NULL,
        output_tokens INTEGER NOT NULL, micro_usd INTEGER NOT NULL, estimated INTEGER NOT NULL,
        unpriced_tokens INTEGER NOT NULL, is_partial INTEGER NOT NULL""",
        key="seq, model",
        indexes=("(source, model)", "(task, fence)", "(day_number) WHERE unpriced_tokens > 0"),
    ),
    # So that a claim under a budget need not add up the ledger.
    Table(
        "agent_usage_sums",
        """topic TEXT, day_number INTEGER, tokens INTEGER NOT NULL, micro_usd INTEGER NOT NULL,
        attempts INTEGER NOT NULL""",
        key="topic, day_number",
    ),
)
_COLUMNS = tuple(column.split()[0] for column in _TABLES[0].columns.split(","))
_ADD = """INSERT INTO agent_usage_sums VALUES (?, ?, ?, ?, ?) ON CONFLICT (topic, day_number) DO UPDATE SET
    tokens = agent_usage_sums.tokens + excluded.tokens,
    micro_usd = agent_usage_sums.micro_usd + excluded.micro_usd,
    attempts = agent_usage_sums.attempts + excluded.attempts"""


def _reported(db: Db, event: Event[Reported]) -> None:
    data, day, topic = event.data, day_of(event.at), event.topic or ""
    source, task, fence = data.get("source", ""), data.get("task", ""), data.get("fence", 0)
    is_partial, models = data.get("partial", False), data["models"]
    if models:
        sql = "SELECT 1 FROM agent_usage WHERE task = ? AND fence = ? AND model <> '' LIMIT 1"
        is_first = bool(fence) and db.one(sql, task, fence) is None
        cost = sum(one.get("micro_usd", 0) for one in models)
        db.run(_ADD, topic, day, sum(map(events.tokens, models)), cost, int(is_first))
    if source and not is_partial:
        db.run("UPDATE agent_usage SET is_partial = 0 WHERE source = ? AND is_partial = 1", source)
    for one in models or ([Increase(model="")] if is_partial else []):
        if source and one.get("settles"):
            sql = "UPDATE agent_usage SET estimated = 0, unpriced_tokens = 0 WHERE source = ? AND model = ?"
            db.run(sql, source, one["model"])
        db.run(
            f"INSERT INTO agent_usage VALUES ({marks(len(_COLUMNS))})",
            *(event.seq, one["model"], source, day, event.actor, topic, task, fence),
            *(one.get(kind, 0) for kind in KINDS),
            *(one.get("micro_usd", 0), int(one.get("estimated", False))),
            *(0 if "micro_usd" in one else events.tokens(one), int(is_partial)),
        )


def _dump(view: View) -> Iterator[dict[str, Any]]:
    for row in view.stream(f"SELECT {', '.join(_COLUMNS)} FROM agent_usage ORDER BY seq, model"):
        yield dict(zip(_COLUMNS, row, strict=True))


PROJECTION = Projection(
    name="agent_usage", version=1, tables=_TABLES, apply={events.REPORTED: _reported}, dump=_dump
)
