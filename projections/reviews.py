"""What reviewers said of finished work."""

from collections.abc import Iterator
from typing import Any, Literal, NamedTuple, NotRequired, TypedDict

from tallyboard.kernel import Db, Event, EventType, Projection, Table, View, read_text
from tallyboard.projections.trust.events import VOTE_VERBS, same_process


class Reviewed(TypedDict):
    """Its text has any `reason` and `evidence`. The task's own event follows."""

    id: str
    fence: int
    verdict: Literal["endorse", "contest"]
    # The reviewer had no token, and its process had also called as the worker.
    same_process: NotRequired[bool]


def _describe(data: Reviewed) -> str:
    return f"{VOTE_VERBS[data['verdict']]} the work on {data['id']}" + same_process(data)


# The event of a review of a task.
REVIEWED = EventType[Reviewed]("task.reviewed", describe=_describe)


class Review(NamedTuple):
    seq: int
    fence: int
    agent: str
    verdict: str


def of_task(view: View, task: str, limit: int) -> list[Review]:
    """Latest first."""
    sql = f"SELECT {', '.join(Review._fields)} FROM reviews WHERE task = ? ORDER BY seq DESC LIMIT ?"
    return [Review(*row) for row in view.all(sql, task, limit)]


def of_attempt(view: View, task: str, fence: int) -> Review | None:
    """The last word on that work."""
    sql = f"SELECT {', '.join(Review._fields)} FROM reviews WHERE task = ? AND fence = ? ORDER BY seq DESC"
    row = view.one(f"{sql} LIMIT 1", task, fence)
    return Review(*row) if row else None


def _reviewed(db: Db, event: Event[Reviewed]) -> None:
    data = event.data
    db.run(
        "INSERT INTO reviews VALUES (?, ?, ?, ?, ?)",
        data["id"],
        event.seq,
        data["fence"],
        event.actor,
        data["verdict"],
    )


def _dump(view: View) -> Iterator[dict[str, Any]]:
    for task, *rest in view.stream(
        f"SELECT task, {', '.join(Review._fields)} FROM reviews ORDER BY task, seq"
    ):
        yield {"task": task, **Review(*rest)._asdict(), "text": read_text(view, rest[0])}


PROJECTION = Projection(
    name="reviews",
    version=1,
    tables=(
        Table("reviews", "task TEXT, seq INTEGER, fence INTEGER, agent TEXT, verdict TEXT", "task, seq"),
    ),
    apply={REVIEWED: _reviewed},
    dump=_dump,
)
