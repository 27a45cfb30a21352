"""All that the next holder of a task needs, so that it makes no second call."""

from tallyboard.board import extension_points
from tallyboard.board.operations import background
from tallyboard.board.operations.tasks.replies import AnswerRow, AttemptRow
from tallyboard.board.operations.tasks.results import RESULT_COLUMNS, report, result
from tallyboard.board.render.reply import Pager, compact, maybe
from tallyboard.kernel import ERASED, Artifact, Context, View, event_text, read_event, read_text
from tallyboard.policies.tasks.lookup import sees
from tallyboard.projections import reviews
from tallyboard.projections.tasks import answers, queries
from tallyboard.projections.tasks.queries import Attempt, Task

_ATTEMPT_COLUMNS = (
    "attempt",
    "agent",
    "outcome",
    "digest",
    "results",
    "branch",
    "commit",
    "worktree",
    "host",
)
_ANSWER_COLUMNS = ("task", "question", "by", "answer")

_SENT_BACK = {"deferred": "done, but ahead of its prerequisites", "rejected": "done, but did not land"}
_LATEST_ATTEMPTS = 10
_SHORT_BODY_CHARS = 3000


def handover(ctx: Context, task: Task, pager: Pager) -> None:
    """`status` pages on from a cut claim, so both get their parts here."""
    view = ctx.view
    body = body_of(view, task)
    # A long body goes last, so that a cut does not hide the short parts.
    is_short = isinstance(body, str) and len(body) <= _SHORT_BODY_CHARS
    if is_short:
        pager.text("task.body", body)
    # A part builds on what was settled for the whole.
    lineage = list(queries.lineage(view, task))
    seen = [member for member in lineage if sees(ctx, member)]
    told = [(member, one) for member in seen for one in answers.of_task(view, member)]
    pager.rows("answers", _ANSWER_COLUMNS, told, lambda pair: _answer(task, *pair))
    pager.text("task.progress", event_text(view, task.progress_seq, "progress"))
    pager.rows("task.paths", (), task.paths, str)
    is_holder = task.state == "claimed" and task.holder == ctx.caller.agent
    if is_holder:
        background.add_goal(ctx, pager)
    own = queries.all_needs(view, task.id)
    # A child builds on what its parent comes after.
    inherited = [name for member in lineage[1:] for name in queries.needs(view, member.id, "after")]
    for key, ids in (
        ("prerequisites", list(dict.fromkeys(own["after"] + inherited))),
        ("children", own["child"]),
    ):
        pager.rows(key, RESULT_COLUMNS, ids, lambda name: result(ctx, queries.get(view, name)))
    earlier = [] if task.is_first_claim else queries.ended_attempts(view, task.id, _LATEST_ATTEMPTS)
    pager.rows("attempts", _ATTEMPT_COLUMNS, earlier, lambda attempt: _attempt(ctx, task, attempt))
    for section in ctx.extensions(extension_points.HANDOVER):
        section(ctx, task, pager)
    if not is_short:
        pager.text("task.body", body)
    if seen[1:2] and seen[1].id == task.parent:
        pager.text("task.parent_title", queries.title(view, seen[1]))
        pager.text("task.parent_body", body_of(view, seen[1]))
    # Last, since those that a cut leaves out come with the next task.
    if is_holder:
        background.add_decisions(ctx, pager)


def _answer(task: Task, member: Task, one: answers.Answer) -> AnswerRow:
    about = None if member.id == task.id else member.id
    return compact(AnswerRow(task=maybe(about), question=maybe(one.question), by=one.by, answer=one.answer))


def _attempt(ctx: Context, task: Task, attempt: Attempt) -> AttemptRow:
    late = f", then reported {attempt.late_outcome}" if attempt.late_outcome else ""
    outcome = _SENT_BACK.get(attempt.outcome or "", attempt.outcome)
    review = reviews.of_attempt(ctx.view, task.id, attempt.fence) if outcome == "done" else None
    if review and review.verdict == "contest":
        outcome = "done, but sent back"
    return AttemptRow(attempt=attempt.number, outcome=f"{outcome}{late}", **report(ctx, attempt))


def body_of(view: View, task: Task) -> str | Artifact | None:
    text = read_text(view, task.body_seq)
    if text is None:
        return ERASED
    if "sha256" in text and (event := read_event(view, task.body_seq or 0)):
        return Artifact(event.data["artifact"], text["sha256"])
    return text.get("body")
