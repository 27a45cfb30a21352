"""What agents have asked by parking a task, and what planners have told its later holders."""

from typing import NamedTuple

from tallyboard.kernel import View, event_text, read_event
from tallyboard.projections.tasks import queries
from tallyboard.projections.tasks.queries import Task


class Answer(NamedTuple):
    by: str
    # Or why a rule parked the task. Empty for a note that answers nothing.
    question: str
    answer: str


class Question(NamedTuple):
    task: str
    fence: int
    # Of the release that asked.
    seq: int


def of_task(view: View, task: Task) -> list[Answer]:
    """Latest first."""
    sql = "SELECT seq FROM task_answers WHERE task = ? ORDER BY seq DESC"
    found = []
    for (seq,) in view.all(sql, task.id) if task.has_answers else ():
        event = read_event(view, seq)
        assert event is not None
        # Mail is read where it is, so that erasing it leaves no copy.
        source = read_event(view, event.data["message"]) if "message" in event.data else event
        assert source is not None
        asked = (
            queries.why_parked(view, event.data.get("parked")),
            event_text(view, event.data.get("reply_to"), "body"),
        )
        answer = event_text(view, source.seq, "note" if source is event else "body") or ""
        found.append(Answer(source.actor, "\n".join(dict.fromkeys(filter(None, asked))), answer))
    return found


def asked_by(view: View, agent: str, before_seq: int, limit: int) -> list[Question]:
    """From the claims that it made before a position, the latest first."""
    sql = """SELECT task, fence, digest_seq FROM task_attempts
        WHERE outcome = 'blocked' AND agent = ? AND fence < ? ORDER BY fence DESC LIMIT ?"""
    return [Question(*row) for row in view.all(sql, agent, before_seq, limit)]


def answered_at(view: View, question: Question) -> int:
    """The position of the answer that freed its task, or 0."""
    sql = "SELECT seq FROM task_answers WHERE task = ? AND seq > ? ORDER BY seq LIMIT 1"
    row = view.one(sql, question.task, question.seq)
    event = read_event(view, row[0]) if row else None
    return event.seq if event and event.data.get("parked") == question.seq else 0


def has_claimed_between(view: View, agent: str, after_seq: int, before_seq: int) -> bool:
    sql = "SELECT 1 FROM task_attempts WHERE agent = ? AND fence > ? AND fence < ? LIMIT 1"
    return view.one(sql, agent, after_seq, before_seq) is not None
