"""What the journal knows of a landing: who made it, from what, and who and what checked it."""

import re
import unicodedata
from typing import NotRequired, Required

from typing_extensions import TypedDict

from tallyboard.board.render.reply import compact, maybe
from tallyboard.kernel import Context, Refusal, listing, quote
from tallyboard.policies.tasks.references import HIDDEN
from tallyboard.projections import reviews
from tallyboard.projections.entries import queries as entries
from tallyboard.projections.landing import events, queries
from tallyboard.projections.landing.queries import Branch
from tallyboard.projections.tasks import queries as tasks
from tallyboard.projections.trust import queries as trust

COLUMNS = ("task", "title", "agent", "target", "merge_commit")
# Of the files, attempts, entries and checks of one landing.
MOST_LISTED = 50

_ABBREVIATION = re.compile(r"[0-9a-f]{4,64}")


class LandedAttempt(TypedDict):
    attempt: int
    agent: str
    outcome: str
    why: NotRequired[str]


class HandedEntry(TypedDict):
    uri: str
    version: int
    # As it stands now.
    status: str


class LandedCheck(TypedDict):
    command: str
    result: str
    seconds: float
    log: NotRequired[str]


class LandedChange(TypedDict, total=False):
    task: Required[str]
    target: Required[str]
    merge_commit: Required[str]
    files: list[str]
    file_count: Required[int]


class ProvenanceRow(LandedChange, total=False):
    title: str
    # The task's, if it is no longer done.
    state: str
    agent: str
    seq: int
    at: int
    task_commit: str
    outside_paths: list[str]
    attempts: list[LandedAttempt]
    handed: list[HandedEntry]
    checks: list[LandedCheck]
    reviewer: str


def of_task(ctx: Context, task_id: str) -> list[Branch]:
    """Latest first, as in the others."""
    return [one for one in queries.of_task(ctx.view, task_id) if one.landed_seq]


def of_path(ctx: Context, path: str) -> list[Branch]:
    """Those that changed the file, or any file in the folder."""
    path, topics = path.removeprefix("./").rstrip("/"), ctx.caller.scope.topics
    found = {
        one
        # The board composes accents, and git keeps a name as it was typed.
        for name in {path, unicodedata.normalize("NFD", path)}
        for one in (
            *(one for one, _ in queries.with_file(ctx.view, name, topics)),
            *queries.with_folder(ctx.view, "" if name == "." else f"{name}/", topics),
        )
    }
    return sorted(found, key=lambda one: -(one.landed_seq or 0))


def of_commit(ctx: Context, prefix: str) -> tuple[str, list[Branch]] | None:
    """The whole id of a merge commit or a task's last commit, and its landings."""
    prefix = prefix.lower()
    if not _ABBREVIATION.fullmatch(prefix):
        return None
    found = queries.with_commit(ctx.view, prefix, ctx.caller.scope.topics)
    named = (commit for one in found for commit in (one.merge_commit, one.task_commit))
    commits = sorted({commit for commit in named if commit and commit.startswith(prefix)})
    if len(commits) > 1:
        raise Refusal("invalid", f"{quote(prefix)} begins {listing(commits, 3)}. Give more digits.")
    return (commits[0], found) if found else None


def change(ctx: Context, one: Branch) -> LandedChange:
    data = queries.merge(ctx.view, one).data
    return compact(
        LandedChange(
            task=one.task,
            target=one.target,
            merge_commit=data["merge_commit"],
            files=maybe(data["files"][:MOST_LISTED]),
            file_count=data["file_count"],
        )
    )


def describe(ctx: Context, one: Branch) -> ProvenanceRow:
    view = ctx.view
    task, event = tasks.get(view, one.task), queries.merge(view, one)
    # A retry goes on from the earlier work, so every attempt since the last landing had a part in this one.
    since = max((other.fence for other in of_task(ctx, task.id) if other.fence < one.fence), default=0)
    attempts = [
        attempt
        for attempt in reversed(tasks.ended_attempts(view, task.id, 1000))
        if since < attempt.fence <= one.fence
    ][-MOST_LISTED:]
    handed = {key for attempt in attempts for key in entries.handed_over(view, task.id, attempt.fence)}
    versions = (entries.get(view, *key) for key in sorted(handed))
    endorsers = (
        review.agent
        for review in reviews.of_task(view, task.id, 1000)
        if (review.fence, review.verdict) == (one.fence, "endorse") and review.seq < event.seq
    )
    row = ProvenanceRow(
        **change(ctx, one),
        title=tasks.title(view, task),
        state=maybe(None if task.state == "done" else task.state),
        agent=maybe(attempts[-1].agent if attempts else None),
        seq=event.seq,
        at=event.at,
        task_commit=event.data["task_commit"],
        outside_paths=maybe(event.data["outside_paths"][:MOST_LISTED]),
        attempts=[_attempt(ctx, task.id, attempt) for attempt in attempts],
        handed=[
            HandedEntry(uri=version.uri, version=version.version, status=trust.assess(view, version)[1])
            for version in versions
            if ctx.caller.scope.allows(version.topic)
        ][:MOST_LISTED],
        checks=[_check(ctx, check) for check in queries.checks(event)[:MOST_LISTED]],
        reviewer=maybe(next(endorsers, None)),
    )
    return compact(row)


def _attempt(ctx: Context, task_id: str, attempt: tasks.Attempt) -> LandedAttempt:
    row = LandedAttempt(attempt=attempt.number, agent=attempt.agent, outcome=attempt.outcome or "")
    if (one := queries.branch(ctx.view, task_id, attempt.fence)) and one.failed_seq:
        row["why"] = events.explain(queries.failure(ctx.view, one).data)
    return row


def _check(ctx: Context, check: queries.Check) -> LandedCheck:
    row = LandedCheck(command=check.command, result=check.result, seconds=check.seconds)
    if check.log:
        row["log"] = check.log if ctx.caller.scope.allows(check.log.partition("/")[0]) else HIDDEN
    return row
