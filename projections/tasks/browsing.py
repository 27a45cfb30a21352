"""Tasks as a person looks through them: by page, by edge, and by who worked on them."""

from itertools import islice
from typing import Any, Literal

from tallyboard.kernel import Topics, View, read_event
from tallyboard.projections import leases
from tallyboard.projections.tasks import queue
from tallyboard.projections.tasks.events import FINISHED, State
from tallyboard.projections.tasks.queries import SELECT, Edge, Task, get, lineage, needs, unrank

# What is needed, what needs it, and how. A task inherits what its ancestors come after.
Link = tuple[str, str, Edge | Literal["inherited"]]

_WAITING = ("ready", "blocked")
# For more than a page, sorting them all is quicker than fetching each.
_ONE_BY_ONE = 200
_WAITERS = "task_edges e CROSS JOIN tasks w WHERE w.id = e.task AND e.met = 0 AND w.state = 'blocked'"
_FOLLOWERS = """WITH RECURSIVE followers (id) AS (
    SELECT task FROM task_edges WHERE needs = ? AND edge = 'after'
    UNION SELECT e.needs FROM followers f CROSS JOIN task_edges e
    WHERE e.task = f.id AND e.met IN (0, 1) AND e.edge = 'child')
SELECT id FROM followers"""
_HAS_EDGE = """(EXISTS (SELECT 1 FROM task_edges e WHERE e.task = lane.id)
    OR EXISTS (SELECT 1 FROM task_edges e WHERE e.needs = lane.id))"""


def in_state(view: View, state: State, topics: Topics, offset: int, limit: int) -> list[Task]:
    """What is finished comes latest first, and the rest in the order that it is handed out."""
    if state == "done":
        return queue.latest_done(view, topics, offset + limit)[offset:]
    if state in _WAITING and limit <= _ONE_BY_ONE:
        return _in_order(view, state, queue.Selection(topics), offset, limit)
    condition, params = topics.sql()
    order = "changed_seq DESC" if state in FINISHED else "rank"
    sql = f"{SELECT} WHERE state = ? AND {condition} ORDER BY {order} LIMIT ? OFFSET ?"
    return [Task(*row) for row in view.all(sql, state, *params, limit, offset)]


def _where_parked(topics: Topics) -> tuple[str, tuple[Any, ...]]:
    # The expressions keep the planner off the state's indexes, with which it would read every blocked task.
    condition, params = topics.sql("(topic || '')")
    return f"WHERE parked = 1 AND (state || '') = 'blocked' AND {condition}", params


def latest_parked(view: View, topics: Topics) -> list[Task]:
    where, params = _where_parked(topics)
    return [Task(*row) for row in view.all(f"{SELECT} {where} ORDER BY parked_seq DESC", *params)]


def parked(view: View, topics: Topics, limit: int) -> tuple[list[Task], int]:
    """The first of those that wait for a planner, and how many there are."""
    where, params = _where_parked(topics)
    rows = view.all(f"{SELECT} {where} ORDER BY rank LIMIT ?", *params, limit)
    return [Task(*row) for row in rows], int(view.all(f"SELECT count(*) FROM tasks {where}", *params)[0][0])


def latest(view: View, state: State, topics: Topics, limit: int) -> list[Task]:
    """The last to change first. It sorts all tasks of the state, so it is for states that have few."""
    condition, params = topics.sql()
    sql = f"{SELECT} WHERE state = ? AND {condition} ORDER BY changed_seq DESC LIMIT ?"
    return [Task(*row) for row in view.all(sql, state, *params, limit)]


def open_since(view: View, seq: int) -> tuple[int, list[tuple[str, str]]]:
    """What may have been under way at a position.

    Gives a position before any such task was added, but for those that have been ready all along. Those
    follow, each with its topic.
    """
    sql = "SELECT rank FROM tasks WHERE changed_seq > ? OR state IN ('claimed', 'review', 'landing')"
    first = min((unrank(rank)[1] - 1 for (rank,) in view.all(sql, seq)), default=seq)
    ready = view.all("SELECT id, topic FROM tasks WHERE state = 'ready' AND changed_seq <= ?", seq)
    return min(first, seq), [*ready]


def dead_ends(view: View, topics: Topics, limit: int) -> list[tuple[Task, int]]:
    """What these topics' blocked tasks wait for that is cancelled, or has failed elsewhere. Latest first."""
    condition, params = topics.sql("w.topic")
    is_here, here = topics.sql("d.topic")
    sql = f"""SELECT d.id, d.changed_seq FROM tasks d WHERE d.state IN ('failed', 'cancelled')
        AND NOT (d.state = 'failed' AND {is_here}) AND EXISTS
        (SELECT 1 FROM {_WAITERS} AND e.needs = d.id AND {condition}) ORDER BY d.changed_seq DESC LIMIT ?"""
    return [(get(view, task_id), seq) for task_id, seq in view.all(sql, *here, *params, limit)]


def waiting_for(view: View, task_id: str, topics: Topics, limit: int) -> tuple[list[str], int]:
    """The first of the blocked tasks that wait for this one directly, and how many there are."""
    condition, params = topics.sql("w.topic")
    sql = f"""SELECT w.id, count(*) OVER () FROM {_WAITERS} AND e.needs = ? AND {condition}
        ORDER BY w.rank LIMIT ?"""
    rows = view.all(sql, task_id, *params, limit)
    return [row[0] for row in rows], int(rows[0][1]) if rows else 0


def holders(view: View, topics: Topics) -> set[str]:
    condition, params = topics.sql()
    sql = f"SELECT holder FROM tasks WHERE state = 'claimed' AND {condition}"
    return {holder for (holder,) in view.all(sql, *params)}


def with_edges(view: View, state: State, topics: Topics, limit: int) -> list[Task]:
    return _in_order(view, state, queue.Selection(topics, conditions=[(_HAS_EDGE, ())]), 0, limit)


def _in_order(view: View, state: State, selection: queue.Selection, offset: int, limit: int) -> list[Task]:
    ranked = islice(queue.select(view, state, selection), offset, offset + limit)
    return [get(view, task_id) for _, task_id in ranked]


def edges(view: View, task_id: str, topics: Topics) -> list[Link]:
    """Both ways, where the other end is within `topics`. Those that still hold a task up come first."""
    condition, params = topics.sql("t.topic")
    found: list[Link] = []
    for own, other in (("task", "needs"), ("needs", "task")):
        sql = f"""SELECT e.needs, e.task, e.edge FROM task_edges e CROSS JOIN tasks t
            WHERE e.{own} = ? AND t.id = e.{other} AND {condition} ORDER BY e.met, t.rank"""
        found += ((needed, task, edge) for needed, task, edge in view.all(sql, task_id, *params))
    _, *ancestors = lineage(view, get(view, task_id))
    inherited = (name for one in ancestors for name in needs(view, one.id, "after"))
    pairs = [(name, task_id) for name in inherited if topics.covers(get(view, name).topic)]
    if any(needed == task_id and edge == "after" for needed, _, edge in found):
        pairs += ((task_id, heir.id) for heir in _among(view, _FOLLOWERS, task_id, topics))
    direct = {link[:2] for link in found}
    return [*found, *((*pair, "inherited") for pair in dict.fromkeys(pairs) if pair not in direct)]


def _among(view: View, ids_sql: str, task_id: str, topics: Topics) -> list[Task]:
    condition, params = topics.sql("(topic || '')")
    sql = f"{SELECT} WHERE id IN ({ids_sql}) AND {condition} ORDER BY rank"
    return [Task(*row) for row in view.all(sql, task_id, *params)]


def held_up(view: View, task: Task, topics: Topics) -> list[Task]:
    """Those that come after it, all below them, and its parent. The unfinished ones come first."""
    found = _among(view, _FOLLOWERS, task.id, topics)
    if task.parent is not None and topics.covers((parent := get(view, task.parent)).topic):
        found.append(parent)
    return sorted(found, key=lambda one: one.state in ("done", "cancelled"))


def behind(view: View, task_id: str, topics: Topics) -> list[Task]:
    """The unfinished tasks that come after it, and all that in turn wait for one of those."""
    sql = """WITH RECURSIVE behind (id, inherits) AS (
        SELECT task, 1 FROM task_edges WHERE needs = ? AND edge = 'after'
        UNION SELECT CASE WHEN e.needs = b.id THEN e.task ELSE e.needs END,
            CASE WHEN e.needs = b.id AND e.edge = 'child' THEN 0 ELSE 1 END
        FROM behind b CROSS JOIN tasks t CROSS JOIN task_edges e WHERE t.id = b.id AND (
            (e.needs = b.id AND e.met = 0 AND t.state <> 'cancelled')
            OR (e.task = b.id AND e.met IN (0, 1) AND e.edge = 'child' AND b.inherits = 1)))
    SELECT id FROM behind"""
    return [task for task in _among(view, sql, task_id, topics) if task.state not in ("done", "cancelled")]


def attempt_before(view: View, task_id: str, seq: int) -> tuple[int, str | None] | None:
    """The fence and outcome of the task's last attempt that began before a position."""
    sql = "SELECT fence, outcome FROM task_attempts WHERE task = ? AND fence < ? ORDER BY fence DESC LIMIT 1"
    row = view.one(sql, task_id, seq)
    return (row[0], row[1]) if row else None


def progress_author(view: View, task: Task) -> str | None:
    """The note outlasts its claim, so it may be an earlier holder's."""
    event = read_event(view, task.progress_seq) if task.progress_seq else None
    return event.actor if event else None


def held(view: View, agent: str) -> list[str]:
    """The ids of the tasks that it has claimed, oldest first."""
    return [lease.name for lease in leases.held_by(view, agent, "task")]


def neighbours(view: View, task_id: str, topics: Topics, limit: int) -> list[str]:
    """The ids that sort next to this one, on each side."""
    # The expression keeps the planner on the order of the ids.
    condition, params = topics.sql("(topic || '')")
    sides = (
        f"SELECT * FROM (SELECT id FROM tasks WHERE id {side} ? AND {condition} ORDER BY 1 {order} LIMIT ?) s"
        for side, order in (("<", "DESC"), (">=", "ASC"))
    )
    return [name for (name,) in view.all(" UNION ALL ".join(sides), *(task_id, *params, limit) * 2)]


def to_choose_from(view: View, part_of_id: str, topics: Topics, limit: int) -> list[Task]:
    """Those with that in their ids, shortest first, then the newest, with the unfinished ones first."""
    condition, params = topics.sql()
    rows: list[Any] = []
    if part_of_id:
        sql = f"""{SELECT} WHERE replace(lower(id), ?, '') <> lower(id) AND {condition}
            ORDER BY length(id), id LIMIT ?"""
        rows += view.all(sql, part_of_id, *params, limit)
    sql = f"{SELECT} WHERE {condition} ORDER BY state IN ('done', 'cancelled'), title_seq DESC LIMIT ?"
    return list(dict.fromkeys(Task(*row) for row in (*rows, *view.all(sql, *params, limit))))


def topics_in_use(view: View, topics: Topics) -> list[str]:
    condition, params = topics.sql()
    return [row[0] for row in view.all(f"SELECT DISTINCT topic FROM task_counts WHERE {condition}", *params)]


def labels_in_use(view: View, topics: Topics) -> list[str]:
    condition, params = topics.sql()
    return [row[0] for row in view.all(f"SELECT DISTINCT label FROM task_labels WHERE {condition}", *params)]
