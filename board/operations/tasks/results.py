"""What came of a task or of one attempt at it."""

from typing import cast

from tallyboard.board import extension_points
from tallyboard.board.operations.tasks.replies import ResultRow, Work
from tallyboard.board.render.reply import compact, maybe
from tallyboard.board.render.text import quiet
from tallyboard.kernel import Context, event_text
from tallyboard.policies.tasks import references
from tallyboard.policies.tasks.lookup import HIDDEN, sees
from tallyboard.projections.tasks import queries
from tallyboard.projections.tasks.events import HANDED_IN
from tallyboard.projections.tasks.queries import Attempt, Task

RESULT_COLUMNS = ("id", "state", "agent", "digest", "results", "branch", "commit", "worktree", "host")

_COMMIT_CHARS = 12


def result(ctx: Context, task: Task) -> ResultRow:
    """What came of a task, and where that work is."""
    if not sees(ctx, task):
        return ResultRow(id=HIDDEN)
    attempt = queries.last_attempt(ctx.view, task) if task.state in (*HANDED_IN, "failed") else None
    work = report(ctx, attempt) if attempt else Work()
    shown = cast(ResultRow, {"id": task.id, "state": task.state, **work})
    return extension_points.extended(shown, ctx, extension_points.TASK_FIELDS, task)


def report(ctx: Context, attempt: Attempt) -> Work:
    git = attempt.git
    return compact(
        Work(
            agent=attempt.agent,
            digest=maybe(event_text(ctx.view, attempt.digest_seq, "digest")),
            results=maybe(references.shown(ctx, attempt)),
            branch=maybe(git.get("branch")),
            commit=maybe(git.get("commit", "")[:_COMMIT_CHARS]),
            worktree=maybe(quiet(git.get("worktree", ""))),
            host=maybe(None if git.get("host") == ctx.caller.host else git.get("host")),
        )
    )
