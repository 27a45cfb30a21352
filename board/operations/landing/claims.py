"""What a claim tells an agent outside the runner about the code to start from."""

from typing import Any

from tallyboard.board.extension_points import CLAIM_REPLY, TASK_FIELDS
from tallyboard.board.operations.tasks.replies import TaskLanding
from tallyboard.board.render.parts import Rows
from tallyboard.board.render.reply import Reply
from tallyboard.kernel import Context
from tallyboard.policies.landing.entering import LAND_INTO, branch_of
from tallyboard.policies.landing.inspection import is_runner
from tallyboard.projections.tasks import queries as tasks
from tallyboard.projections.tasks.events import Git
from tallyboard.projections.tasks.queries import Task

_START = "Work on a new branch from branch_from (from HEAD until that exists)."
_GO_ON = "Go on from the work in not_landed."
_FINISH = 'Commit before you release. In another worktree, release with git: {"worktree": FOLDER}.'


def _claimed(ctx: Context, task: Task, git: Git, reply: Reply[Any]) -> None:
    # The runner chooses where its commands work.
    if is_runner(ctx):
        return
    if target := ctx.setting(LAND_INTO):
        if branch_of(ctx, task) is None:
            reply.head["branch_from"] = target
            if not reply.head["task"].get("already_held"):
                start = _GO_ON if _rows(reply, "not_landed") else _START
                reply.head["landing"] = f"{start} {_FINISH}"
    elif "commit" in git:
        reply.inspect = _other_commits(reply, git["commit"])


def _rows(reply: Reply[Any], *keys: str) -> list[Any]:
    return [row for part in reply.parts if isinstance(part, Rows) and part.key in keys for row in part.rows]


def _other_commits(reply: Reply[Any], own: str) -> dict[str, str]:
    """By prerequisite. They come from the hand-over, so that a claim reads no more for them."""
    return {
        row["id"]: row["commit"]
        for row in _rows(reply, "prerequisites", "children")
        if row.get("state") == "done" and not row.get("unchanged")
        if "commit" in row and not own.startswith(row["commit"])
    }


def _task_fields(ctx: Context, task: Task) -> TaskLanding:
    """For work that named no commit, and so never entered the queue."""
    if task.state not in ("review", "done") or not ctx.setting(LAND_INTO):
        return {}
    attempt = tasks.last_attempt(ctx.view, task)
    is_unchanged = attempt and attempt.git.get("unchanged") and "commit" not in attempt.git
    return TaskLanding(unchanged=True) if is_unchanged else {}


PROVIDES = (CLAIM_REPLY.provide(_claimed), TASK_FIELDS.provide(_task_fields))
