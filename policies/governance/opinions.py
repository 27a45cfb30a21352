"""What a caller says with `review`. Its evidence must exist, and it lands only on what was read."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from tallyboard.kernel import Action, Context, Decision, ExtensionPoint, Refusal, Remedy, View, quote
from tallyboard.policies import entries
from tallyboard.projections.entries import address
from tallyboard.projections.entries import queries as entry_queries
from tallyboard.projections.entries.queries import Version
from tallyboard.projections.tasks import queries
from tallyboard.projections.tasks.queries import Task
from tallyboard.projections.trust.events import Vote

# `src/api/a.py:12` reads like an address too, and the board cannot see its caller's files.
_FILE = re.compile(r"\.[A-Za-z][A-Za-z0-9]{0,9}([:#][\w:-]{1,200})*$")
_AS_PATH = "If it is a path, begin it with ./"
_JUDGED = ("review", "landing", "done")
_EVERY = 2**31


class Opinion(NamedTuple):
    """What a caller of `review` says."""

    vote: Vote
    reason: str | None = None
    evidence: Sequence[str] = ()

    @property
    def text(self) -> dict[str, object]:
        return {
            name: value
            for name, value in (("reason", self.reason), ("evidence", list(self.evidence)))
            if value
        }


# Decides an opinion of an entry version. It may return a note on why it changed nothing.
ENTRY_JUDGES = ExtensionPoint[Callable[[Context, Version, Opinion], Decision[str | None]]](
    "reviews of entries"
)
# Decides an opinion of a task. It may return a note on why it changed nothing.
TASK_JUDGES = ExtensionPoint[Callable[[Context, Task, Opinion], Decision[str | None]]]("reviews of tasks")


def resolve_evidence(ctx: Context, texts: Sequence[str], remedy: str) -> list[Version | None]:
    """The version that each names, or None for a file, a URL or a remark."""
    found = [entries.cited(ctx, text) for text in texts]
    for text, version in zip(texts, found, strict=True):
        if version is None and entries.recognise(ctx, text) and not _FILE.search(text):
            raise Refusal(
                "not_found",
                f"There is no entry {quote(text)}, so it is no evidence.",
                remedy=Remedy(f"{remedy} {_AS_PATH}", page=f"Check the address. {_AS_PATH}"),
            )
    return found


def fence_to_review(view: View, task: Task) -> int | None:
    """The claim's, until the title, body or a result is rewritten after the release. Then that write's."""
    attempt = queries.last_attempt(view, task) if task.state in _JUDGED else None
    if attempt is None:
        return task.fence
    results = (_rewritten_seq(view, text) for text in attempt.results)
    edited = max(task.title_seq, task.body_seq or 0, *results)
    return edited if edited > (attempt.digest_seq or task.fence or edited) else task.fence


def _rewritten_seq(view: View, result: str) -> int:
    """Adding to a body leaves what was submitted, so a log that keeps growing can still be reviewed."""
    try:
        where = address.parse(result)
    except Refusal:
        # Release 0.1.0 kept paths and remarks among the addresses.
        return 0
    latest = entry_queries.find(view, where.uri) if where.version is None else None
    return max(latest.digest_seq, entry_queries.get(view, latest.uri, latest.base).seq) if latest else 0


def require_version_read(ctx: Context, latest: Version) -> None:
    """For an address that names no version."""
    read = entries.last_read(ctx, latest)
    if latest.version not in (1, read):
        cause = f"you read version {read}" if read else "you did not say which you checked"
        raise Refusal(
            "conflict",
            f"{latest.uri} is at version {latest.version}, and {cause}.",
            {"version": latest.version},
            effect="Nothing was written.",
            remedy=f"Read it, then name the version that you judge as uri@N, such as {latest.address}.",
        )


def require_submission_read(ctx: Context, task: Task, named: int | None) -> None:
    latest = fence_to_review(ctx.view, task)
    fence = ctx.caller.has_read.get(queries.resource(task.id)) if named is None else named
    # Without a fence, the judge says why a task in another state cannot be reviewed.
    if fence == latest or (named is None and task.state not in _JUDGED):
        return
    if latest != task.fence and fence in (None, task.fence):
        cause = f"{task.id} or one of its results was rewritten after this work was released"
    elif fence is not None:
        cause = f"The latest work on {task.id} is not the work that you checked"
    elif _submissions(ctx.view, task) > 1:
        cause = f"{task.id} has been submitted more than once, and you did not say which you checked"
    else:
        return
    raise Refusal(
        "conflict",
        f"{cause}.",
        {"state": task.state},
        effect="Nothing was written.",
        remedy=Remedy(
            "Read it with status, and give the fence that it shows.",
            shell="Read it with `tallyboard task show`, and give --fence the fence that it shows.",
            page="Read the latest work, then give your verdict again.",
            action=Action("Show the latest work", view="tasks", arguments={"open": f"task:{task.id}"}),
        ),
    )


def _submissions(view: View, task: Task) -> int:
    attempts = queries.attempts(view, task.id, _EVERY)
    return sum(one.was_handed_in or one.late_outcome == "done" for one in attempts)
