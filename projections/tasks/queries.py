"""Reading one task: its fields, text, edges and attempts."""

from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

import orjson

from tallyboard.kernel import Cache, View, event_text, read_event, scalar
from tallyboard.projections.tasks.events import Git, State

# A task waits for the tasks it comes after, and for its children.
Edge = Literal["after", "child"]

_RANK_BITS = 48

ROWS = Cache("tasks", is_exact=True)
DELAYS = Cache("task_delays", is_exact=True)
ASSIGNEES = Cache("task_assignees", is_exact=True)
EDGES = Cache("task_edges", is_exact=True)
SKIPS = Cache("task_skips", is_exact=True)


def rank(priority: int, seq: int) -> int:
    """Most urgent first, then oldest first, as one number."""
    return priority << _RANK_BITS | seq


def unrank(value: int) -> tuple[int, int]:
    return divmod(value, 1 << _RANK_BITS)


def resource(task_id: str) -> str:
    return f"task:{task_id}"


class Task(NamedTuple):
    """A task. `holder` and `fence` are those of its latest claim, and `inputs` has only addresses."""

    id: str
    topic: str
    state: State
    rank: int
    # Empty when anyone may take it.
    assignee: str
    parent: str | None
    author: str
    # JSON with the labels, paths, inputs and flags, where there are any.
    extras: str | None
    max_attempts: int
    spent: int
    resumes: int
    # The holder whose claim expired, for as long as nobody else touches the task.
    resumable: str | None
    not_before_ms: int | None
    parked: int
    # Of the latest attempt.
    holder: str | None
    fence: int | None
    title_seq: int
    body_seq: int | None
    progress_seq: int | None
    changed_seq: int
    done_seq: int | None
    # The event that last parked it.
    parked_seq: int | None

    @property
    def priority(self) -> int:
        return unrank(self.rank)[0]

    @property
    def added_seq(self) -> int:
        return unrank(self.rank)[1]

    @property
    def labels(self) -> list[str]:
        return self._extra("labels") or []

    @property
    def paths(self) -> list[str]:
        return self._extra("paths") or []

    @property
    def gates(self) -> list[str]:
        return self._extra("gates") or []

    @property
    def inputs(self) -> list[str]:
        return self._extra("inputs") or []

    @property
    def review(self) -> bool:
        return bool(self._extra("review"))

    @property
    def was_queued(self) -> bool:
        """Whether it has ever been in `landing`. If not, nobody need look for what came of that."""
        return bool(self._extra("was_queued"))

    @property
    def is_first_claim(self) -> bool:
        """Whether it is held, and has never been before. Then it has no earlier attempt or review."""
        return self.state == "claimed" and not self._extra("was_attempted")

    @property
    def has_answers(self) -> bool:
        return bool(self._extra("has_answers"))

    @property
    def inputs_seq(self) -> int:
        return self._extra("inputs_seq") or self.added_seq

    @property
    def edited_seq(self) -> int:
        return self._extra("edited_seq") or self.added_seq

    @property
    def returns(self) -> int:
        return self._extra("returns") or 0

    @property
    def waits(self) -> int:
        return self._extra("waits") or 0

    @property
    def rejections(self) -> int:
        return self._extra("rejections") or 0

    def _extra(self, name: str) -> Any:
        # Looking for the name first spares most of the parsing.
        return orjson.loads(self.extras).get(name) if self.extras and name in self.extras else None


class Attempt(NamedTuple):
    fence: int
    agent: str
    number: int
    # A release's outcome, or deferred, rejected, expired, lapsed, taken or cancelled. None while it lasts.
    outcome: str | None
    # What a holder reported after it had lost the claim.
    late_outcome: str | None
    digest_seq: int | None
    git_json: str | None
    results_json: str | None

    @property
    def git(self) -> Git:
        return orjson.loads(self.git_json) if self.git_json else {}

    @property
    def results(self) -> list[str]:
        return orjson.loads(self.results_json) if self.results_json else []

    @property
    def was_handed_in(self) -> bool:
        """Released as done, even if the work has been sent back since."""
        return self.outcome in ("done", "deferred", "rejected")


SELECT = f"SELECT {', '.join(Task._fields)} FROM tasks"
_BY_ID = f"{SELECT} WHERE id = ?"
_ATTEMPTS = f"SELECT {', '.join(Attempt._fields)} FROM task_attempts"


@ROWS
def find(view: View, task_id: str) -> Task | None:
    """The task, or None."""
    row = view.one(_BY_ID, task_id)
    return Task._make(row) if row else None


def state_of(view: View, task_id: str) -> State:
    state: State = scalar(view, "SELECT state FROM tasks WHERE id = ?", task_id)
    return state


def get(view: View, task_id: str) -> Task:
    """For an id that the board itself supplied."""
    task = find(view, task_id)
    if task is None:
        raise LookupError(f"no task {task_id!r}")
    return task


def title(view: View, task: Task) -> str:
    """Its title, or `ERASED`."""
    return event_text(view, task.title_seq, "title") or ""


def is_question(view: View, task: Task) -> bool:
    """Whether an agent that worked on it parked it, and not a rule or an import."""
    event = read_event(view, task.parked_seq or 0) if task.parked else None
    # An import claims and parks in one command.
    return event is not None and event.data.get("fence", event.cmd) < event.cmd


def why_parked(view: View, seq: int | None) -> str:
    """The question in the event that parked a task, or a rule's reason."""
    return event_text(view, seq, "digest") or event_text(view, seq, "reason") or ""


def needs(view: View, task_id: str, edge: Edge) -> list[str]:
    sql = "SELECT needs FROM task_edges WHERE task = ? AND met IN (0, 1) AND edge = ? ORDER BY needs"
    return [row[0] for row in view.all(sql, task_id, edge)]


def all_needs(view: View, task_id: str) -> dict[Edge, list[str]]:
    found: dict[Edge, list[str]] = {"after": [], "child": []}
    sql = "SELECT edge, needs FROM task_edges WHERE task = ? ORDER BY needs"
    for edge, needed in view.all(sql, task_id) if has_edges(view, task_id) else ():
        found[edge].append(needed)
    return found


@EDGES
def has_edges(view: View, task_id: str) -> bool:
    """In either direction. A claim and its release would otherwise ask three times."""
    sql = "SELECT 1 FROM task_edges WHERE task = ? UNION ALL SELECT 1 FROM task_edges WHERE needs = ? LIMIT 1"
    return view.one(sql, task_id, task_id) is not None


def unmet(view: View, task_id: str, edge: Edge, limit: int) -> list[str]:
    sql = "SELECT needs FROM task_edges WHERE task = ? AND met = 0 AND edge = ? ORDER BY needs LIMIT ?"
    return [row[0] for row in view.all(sql, task_id, edge, limit)]


def needed_by(view: View, task_id: str) -> list[tuple[str, Edge]]:
    sql = "SELECT task, edge FROM task_edges WHERE needs = ? ORDER BY task, edge"
    return [(task, edge) for task, edge in view.all(sql, task_id)]


def all_edges(view: View) -> list[tuple[str, Edge, str]]:
    """Each as the task that waits, the kind of edge, and the task that it waits for."""
    sql = "SELECT task, edge, needs FROM task_edges ORDER BY task, met, edge, needs"
    return [(task, edge, needed) for task, edge, needed in view.all(sql)]


def lineage(view: View, task: Task) -> Iterator[Task]:
    """The task, then its ancestors."""
    yield task
    while task.parent is not None:
        task = get(view, task.parent)
        yield task


def height(view: View, task_id: str) -> int:
    """How many levels the task and all below it take."""
    sql = """WITH RECURSIVE below (id, level) AS (
        SELECT id, 1 FROM tasks WHERE id = ?
        UNION ALL SELECT e.needs, b.level + 1 FROM below b CROSS JOIN task_edges e
        WHERE e.task = b.id AND e.met IN (0, 1) AND e.edge = 'child')
    SELECT max(level) FROM below"""
    return int(scalar(view, sql, task_id))


def attempt(view: View, task_id: str, fence: int) -> Attempt | None:
    row = view.one(f"{_ATTEMPTS} WHERE task = ? AND fence = ?", task_id, fence)
    return Attempt(*row) if row else None


def attempts(view: View, task_id: str, limit: int) -> list[Attempt]:
    """Latest first."""
    rows = view.all(f"{_ATTEMPTS} WHERE task = ? ORDER BY fence DESC LIMIT ?", task_id, limit)
    return [Attempt(*row) for row in rows]


def ended_attempts(view: View, task_id: str, limit: int) -> list[Attempt]:
    """Latest first, without those that lapsed before anyone worked on them."""
    sql = f"""{_ATTEMPTS} WHERE task = ? AND (outcome <> 'lapsed' OR late_outcome IS NOT NULL)
        ORDER BY fence DESC LIMIT ?"""
    return [Attempt(*row) for row in view.all(sql, task_id, limit)]


def last_attempt(view: View, task: Task) -> Attempt | None:
    return None if task.fence is None else attempt(view, task.id, task.fence)


def skipped_by(view: View, agent: str, now_ms: int) -> set[str]:
    if not has_skips(view, agent):
        return set()
    sql = "SELECT task FROM task_skips WHERE agent = ? AND until_ms > ?"
    return {row[0] for row in view.all(sql, agent, now_ms)}


@ASSIGNEES
def was_assigned(view: View, agent: str) -> bool:
    """Whether any task has ever been assigned to the agent."""
    return view.one("SELECT 1 FROM task_counts WHERE assignee = ? LIMIT 1", agent) is not None


@SKIPS
def has_skips(view: View, agent: str) -> bool:
    return view.one("SELECT 1 FROM task_skips WHERE agent = ? LIMIT 1", agent) is not None


@DELAYS
def next_delay(view: View) -> int | None:
    at_ms: int | None = scalar(view, "SELECT min(not_before_ms) FROM tasks WHERE not_before_ms IS NOT NULL")
    return at_ms


def delays_passed(view: View, now_ms: int, limit: int) -> list[Task]:
    rows = view.all(f"{SELECT} WHERE not_before_ms <= ? ORDER BY not_before_ms, id LIMIT ?", now_ms, limit)
    return [Task(*row) for row in rows]
