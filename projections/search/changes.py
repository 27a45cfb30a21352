"""Whose text has changed since a position, for the indexes that follow the journal.

These cost a write nothing. Whoever needs one brings it up to date, and its mark says how far it has come.
"""

from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from tallyboard.kernel import CONTENT_ERASED, Db, Event, Table, View, events_without_text
from tallyboard.projections.entries import events as entry_events
from tallyboard.projections.tasks import events as task_events

Corpus = Literal["entries", "tasks"]
CORPORA: tuple[Corpus, ...] = ("entries", "tasks")

# `turn` rises with whatever outdates text that has been read, but not yet indexed.
MARKS = Table("search_marks", "name TEXT, seq INTEGER NOT NULL, turn INTEGER NOT NULL", "name")

# As many events as one step reads.
STEP_EVENTS = 2048
# Reading this many again in each search costs less than a commit that moves the mark.
_IDLE_EVENTS = 64
_BATCH_EVENTS = 256
_WITH_TASK_TEXT = {task_events.ADDED.name, task_events.REPORTED_LATE.name}
_WITH_TASK_TEXT |= {kind.name for kind in task_events.OUTCOMES}


class Subject(NamedTuple):
    corpus: Corpus
    # An address, or a task's id.
    name: str


class Mark(NamedTuple):
    name: str
    seq: int
    turn: int

    @property
    def is_started(self) -> bool:
        return self.turn >= 0


def mark(view: View, name: str) -> Mark:
    row = view.one("SELECT seq, turn FROM search_marks WHERE name = ?", name)
    return Mark(name, *(row or (0, -1)))


def start(db: Db, name: str, turn: int = 0) -> None:
    sql = """INSERT INTO search_marks VALUES (?, 0, ?)
        ON CONFLICT (name) DO UPDATE SET seq = 0, turn = search_marks.turn + 1"""
    db.run(sql, name, turn)


def advance(db: Db, old: Mark, seq: int) -> bool:
    """False if another process has moved the mark, or text has been erased, since `old` was read."""
    if is_unmoved := mark(db, old.name) == old:
        sql = "INSERT INTO search_marks VALUES (?, ?, ?) ON CONFLICT (name) DO UPDATE SET seq = excluded.seq"
        db.run(sql, old.name, seq, old.turn)
    return is_unmoved


def outdate(db: Db) -> None:
    db.run("UPDATE search_marks SET turn = turn + 1")


def is_behind(view: View, mark: Mark, head_seq: int, corpora: tuple[Corpus, ...]) -> bool:
    return head_seq - mark.seq > _IDLE_EVENTS or any(
        subject.corpus in corpora for _, changed in since(view, mark, head_seq) for subject in changed
    )


def since(view: View, mark: Mark, head_seq: int) -> Iterator[tuple[int, list[Subject]]]:
    """The next positions, each with those whose text changed there."""
    last = min(head_seq, mark.seq + STEP_EVENTS)
    for after in range(mark.seq, last, _BATCH_EVENTS):
        for event in events_without_text(view, after, min(last, after + _BATCH_EVENTS)):
            is_erasure = event.type == CONTENT_ERASED.name
            yield event.seq, at(view, event.data["seqs"]) if is_erasure else _subjects(event)


def at(view: View, seqs: list[int]) -> list[Subject]:
    events = (event for seq in seqs for event in events_without_text(view, seq - 1, seq))
    return [subject for event in events for subject in _subjects(event)]


def _subjects(event: Event[Any]) -> list[Subject]:
    if event.owner is not None:
        return []
    if event.type == entry_events.WRITTEN.name:
        return [Subject("entries", event.data["uri"])]
    if event.type in _WITH_TASK_TEXT or (event.type == task_events.EDITED.name and "rewrites" in event.data):
        return [Subject("tasks", event.data["id"])]
    return []
