"""The projection: what each task has cost."""

from collections.abc import Iterator
from typing import Any, TypedDict

from tallyboard.kernel import Db, Event, EventType, Projection, Table, Topics, View


class Spent(TypedDict):
    """Its text has any `note`, which can then be erased without changing a sum."""

    task: str
    cents: int


SPENT = EventType[Spent](
    "budgets.spent", wakes=False, describe=lambda d: f"spent {d['cents']} cents on {d['task']}"
)


def of_task(view: View, task: str) -> int:
    found = view.one("SELECT cents FROM budgets_ledger WHERE task = ?", task)
    return int(found[0]) if found else 0


def of_topics(view: View, topics: Topics) -> int:
    condition, params = topics.sql("topic")
    return int(
        view.all(f"SELECT coalesce(sum(cents), 0) FROM budgets_totals WHERE {condition}", *params)[0][0]
    )


def by_topic(view: View, topics: Topics) -> list[tuple[str, int]]:
    """Dearest first."""
    condition, params = topics.sql("topic")
    rows = view.all(f"SELECT topic, cents FROM budgets_totals WHERE {condition}", *params)
    return sorted(((topic, cents) for topic, cents in rows), key=lambda row: (-row[1], row[0]))


def _spent(db: Db, event: Event[Spent]) -> None:
    for table, key, name in (
        ("budgets_ledger", "task", event.data["task"]),
        ("budgets_totals", "topic", event.topic),
    ):
        db.run(
            f"""INSERT INTO {table} VALUES (?, ?)
            ON CONFLICT ({key}) DO UPDATE SET cents = {table}.cents + excluded.cents""",
            name,
            event.data["cents"],
        )


def _dump(view: View) -> Iterator[dict[str, Any]]:
    for task, cents in view.stream("SELECT task, cents FROM budgets_ledger ORDER BY task"):
        yield {"task": task, "cents": cents}


PROJECTION = Projection(
    name="budgets",
    version=1,
    tables=(
        Table("budgets_ledger", "task TEXT, cents INTEGER NOT NULL", key="task"),
        # Every claim reads the totals, so they are kept rather than summed from the tasks.
        Table("budgets_totals", "topic TEXT, cents INTEGER NOT NULL", key="topic"),
    ),
    apply={SPENT: _spent},
    dump=_dump,
)
