"""A vote or verdict lands only on what its caller named, or is known to have read."""

from tallyboard.kernel import Context, Refusal, View
from tallyboard.policies import entries
from tallyboard.projections.entries.queries import Version
from tallyboard.projections.tasks import queries
from tallyboard.projections.tasks.queries import Task

_JUDGED = ("review", "done")
_EVERY = 2**31


def fence_to_review(view: View, task: Task) -> int | None:
    """The claim's, until the title or body is rewritten after the release. Then it is that edit's."""
    edited = max(task.title_seq, task.body_seq or 0)
    if task.state in _JUDGED and edited > (task.fence or edited):
        attempt = queries.last_attempt(view, task)
        if attempt is not None and edited > (attempt.digest_seq or 0):
            return edited
    return task.fence


def require_version_read(ctx: Context, latest: Version) -> None:
    """For an address that names no version."""
    read = entries.last_read(ctx, latest)
    if latest.version not in (1, read):
        cause = f"you read version {read}" if read else "you did not say which you checked"
        raise Refusal(
            "conflict",
            f"{latest.uri} is at version {latest.version}, and {cause}, so nothing was written. "
            f"Read it, then name the version that you judge as uri@N, such as {latest.address}.",
            {"version": latest.version},
        )


def require_submission_read(ctx: Context, task: Task, named: int | None) -> None:
    latest = fence_to_review(ctx.view, task)
    fence = ctx.caller.has_read.get(queries.resource(task.id)) if named is None else named
    # Without a fence, the judge says why a task in another state cannot be reviewed.
    if fence == latest or (named is None and task.state not in _JUDGED):
        return
    if latest != task.fence and fence in (None, task.fence):
        cause = f"{task.id} was rewritten after this work was released"
    elif fence is not None:
        cause = f"The latest work on {task.id} has another fence than the work that you checked"
    elif _submissions(ctx.view, task) > 1:
        cause = f"{task.id} has been submitted more than once, and you did not say which you checked"
    else:
        return
    raise Refusal(
        "conflict",
        f"{cause}, so nothing was written. Read it with status, and give the fence that it shows.",
        {"state": task.state},
    )


def _submissions(view: View, task: Task) -> int:
    return sum("done" in (one.outcome, one.late_outcome) for one in queries.attempts(view, task.id, _EVERY))
