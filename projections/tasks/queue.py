"""Finding tasks in order of rank, at a cost that does not depend on how many others wait.

Tasks of one state, topic, assignee and label lie together in an index, sorted by rank: a lane.
A selection is answered by merging the lanes that it covers, so it never steps over a task it does not want.
"""

import heapq
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from tallyboard.kernel import Topics, View, events_without_text
from tallyboard.projections.tasks.apply import PROJECTION
from tallyboard.projections.tasks.events import STATES, State
from tallyboard.projections.tasks.queries import SELECT, Task, get, was_assigned

Ranked = tuple[int, str]

_MOST_AT_ONCE = 512
# No index holds the last change, since every write would pay for it. Up to here the journal is quicker.
_RECENT_EVENTS = 2000
_CHANGES = frozenset(kind.name for kind in PROJECTION.apply)


class Selection(NamedTuple):
    topics: Topics
    # Tasks that have all of these.
    labels: Sequence[str] = ()
    # Tasks that this agent may take. None for anyone's.
    agent: str | None = None
    # SQL on `lane.id`, each with its parameters.
    conditions: Sequence[tuple[str, tuple[Any, ...]]] = ()


class _Lane:
    def __init__(self, view: View, table: str, equal: dict[str, str], selection: Selection) -> None:
        where = " = ? AND ".join(equal) + " = ?"
        self._values: list[Any] = [*equal.values()]
        for condition, values in selection.conditions:
            where += f" AND {condition}"
            self._values += values
        self._sql = f"SELECT rank, id FROM {table} lane WHERE {where} AND rank >= ? ORDER BY rank LIMIT ?"
        self._view = view
        self._rows: list[Any] = []
        self._batch = 1
        self._ended = False

    def seek(self, rank: int) -> Ranked | None:
        """The first task at or after `rank`, which must not go down from call to call."""
        index = bisect_left(self._rows, (rank,))
        if index == len(self._rows) and not self._ended:
            self._rows, index = self._view.all(self._sql, *self._values, rank, self._batch), 0
            self._ended = len(self._rows) < self._batch
            self._batch = min(self._batch * 8, _MOST_AT_ONCE)
        return self._rows[index] if index < len(self._rows) else None


def _common(lanes: Sequence[_Lane], rank: int) -> Iterator[Ranked]:
    """What all lanes hold. Each in turn leaps to where the furthest one stands."""
    while True:
        start = rank
        for lane in lanes:
            found = lane.seek(rank)
            if found is None:
                return
            rank = found[0]
        if found is not None and (rank == start or len(lanes) == 1):
            yield found
            rank += 1


def _places(view: View, state: State, selection: Selection) -> list[dict[str, str]]:
    agent = selection.agent
    takers = None if agent is None else ("", agent) if was_assigned(view, agent) else ("",)
    if selection.topics.is_all:
        sql = "SELECT DISTINCT assignee FROM task_counts WHERE state = ? AND n > 0"
        return [{"assignee": name} for name in takers or [row[0] for row in view.all(sql, state)]]
    condition, params = selection.topics.sql()
    rows = view.all(
        f"SELECT topic, assignee FROM task_counts WHERE state = ? AND n > 0 AND {condition}", state, *params
    )
    return [{"topic": topic, "assignee": name} for topic, name in rows if takers is None or name in takers]


def select(view: View, state: State, selection: Selection, from_rank: int = 0) -> Iterator[Ranked]:
    """Read it only as far as needed, and not after the next event."""
    streams = []
    for place in _places(view, state, selection):
        equal = {"state": state, **place}
        lanes = [
            _Lane(view, "task_labels", {"label": label, **equal}, selection) for label in selection.labels
        ]
        streams.append(_common(lanes or [_Lane(view, "tasks", equal, selection)], from_rank))
    return streams[0] if len(streams) == 1 else heapq.merge(*streams)


def _among(topics: Topics, labels: Sequence[str]) -> tuple[str, tuple[Any, ...]]:
    """FROM and WHERE for the tasks that have all the labels."""
    condition, params = topics.sql()
    if not labels:
        return f"FROM tasks WHERE {condition}", params
    also = """ AND EXISTS (SELECT 1 FROM task_labels o WHERE o.label = ?
        AND o.state = l.state AND o.assignee = l.assignee AND o.rank = l.rank)""" * (len(labels) - 1)
    return f"FROM task_labels l WHERE label = ?{also} AND {condition}", (*labels, *params)


def counts(view: View, topics: Topics, labels: Sequence[str] = ()) -> dict[State, int]:
    """How many tasks are in each state that has any."""
    condition, params = topics.sql()
    sql = f"SELECT state, sum(n) FROM task_counts WHERE {condition} GROUP BY state"
    if labels:
        source, params = _among(topics, labels)
        sql = f"SELECT state, count(*) {source} GROUP BY state"
    found = {row[0]: row[1] for row in view.all(sql, *params)}
    return {state: found[state] for state in STATES if found.get(state)}


def count_before(view: View, state: State, topics: Topics, rank: int, labels: Sequence[str] = ()) -> int:
    source, params = _among(topics, labels)
    return int(view.all(f"SELECT count(*) {source} AND state = ? AND rank < ?", *params, state, rank)[0][0])


def latest_done(view: View, topics: Topics, limit: int) -> list[Task]:
    # The expression keeps the planner off the topic's index, with which it would sort every finished task.
    condition, params = topics.sql("(topic || '')")
    sql = f"{SELECT} WHERE done_seq IS NOT NULL AND {condition} ORDER BY done_seq DESC LIMIT ?"
    return [Task(*row) for row in view.all(sql, *params, limit)]


def changed_since(
    view: View, seq: int, head_seq: int, topics: Topics, state: State | None, limit: int
) -> tuple[list[Task], int]:
    """The first tasks in the order of their last change, and how many there are in all."""
    if head_seq - seq <= _RECENT_EVENTS:
        ids = {e.data["id"] for e in events_without_text(view, seq, head_seq) if e.type in _CHANGES}
        found = [
            task
            for task in (get(view, task_id) for task_id in ids)
            if task.changed_seq > seq and topics.covers(task.topic) and state in (None, task.state)
        ]
        return sorted(found, key=lambda task: task.changed_seq)[:limit], len(found)
    condition, params = topics.sql()
    where, params = f"WHERE changed_seq > ? AND {condition}", (seq, *params)
    if state is not None:
        where, params = f"{where} AND state = ?", (*params, state)
    rows = view.all(f"{SELECT} {where} ORDER BY changed_seq LIMIT ?", *params, limit)
    total = len(rows) if len(rows) < limit else view.all(f"SELECT count(*) FROM tasks {where}", *params)[0][0]
    return [Task(*row) for row in rows], total
