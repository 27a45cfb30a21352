"""Finished work for a person to judge: the tasks in review, and the evidence of each."""

from typing import cast

from pydantic import Field

from tallyboard.board.operations.page.overview import PageArguments
from tallyboard.board.operations.page.review_replies import (
    CheckRow,
    EvidenceReply,
    Landing,
    Verdict,
    WorkListReply,
    WorkRow,
)
from tallyboard.board.operations.spend.replies import figures
from tallyboard.board.protocol import values
from tallyboard.board.protocol.arguments import Arguments
from tallyboard.board.protocol.operation import OPERATIONS, Query
from tallyboard.board.render.reply import Reply, compact, maybe
from tallyboard.kernel import Context, event_text, read_event
from tallyboard.policies.governance.opinions import fence_to_review
from tallyboard.policies.landing.entering import COMMIT
from tallyboard.policies.tasks import lookup, references
from tallyboard.projections import reviews
from tallyboard.projections.entries import address
from tallyboard.projections.landing import events
from tallyboard.projections.landing import queries as landing
from tallyboard.projections.spend import queries as spend
from tallyboard.projections.tasks import browsing, queue
from tallyboard.projections.tasks import queries as tasks
from tallyboard.projections.tasks.queries import Attempt, Task

_EARLIER = 5
_VERDICTS = 10


class EvidenceArguments(Arguments):
    id: values.Id = Field(description="The task.")


def time_of(ctx: Context, seq: int | None) -> int | None:
    event = read_event(ctx.view, seq) if seq else None
    return event.at if event else None


def may_read(ctx: Context, uri: str | None) -> bool:
    return uri is not None and ctx.caller.scope.allows(address.parse(uri).topic)


def own_commits(ctx: Context, attempt: Attempt) -> tuple[str, str] | None:
    """Of work that is not to land: where its checkout was at the claim, and at the release."""
    claim = read_event(ctx.view, attempt.fence)
    base, commit = claim.data.get("git", {}).get("commit", "") if claim else "", attempt.git.get("commit", "")
    is_known = attempt.outcome and base != commit and COMMIT.fullmatch(base) and COMMIT.fullmatch(commit)
    return (base, commit) if is_known else None


def _spent(ctx: Context, task_id: str, fence: int | None = None) -> spend.Total:
    return spend.added(one for of, _, _, one in spend.of_task(ctx.view, task_id) if fence in (None, of))


def row(ctx: Context, task_id: str, fence: int) -> WorkRow:
    task, attempt = tasks.get(ctx.view, task_id), tasks.attempt(ctx.view, task_id, fence)
    assert attempt is not None
    one, spent = landing.branch(ctx.view, task_id, fence), _spent(ctx, task_id)
    seq = one and (one.landed_seq or one.failed_seq or one.queued_seq)
    shown = WorkRow(
        id=task_id,
        title=tasks.title(ctx.view, task),
        state=task.state,
        agent=attempt.agent,
        attempt=attempt.number,
        claim=fence,
        digest=maybe(event_text(ctx.view, attempt.digest_seq, "digest")),
        at=maybe(time_of(ctx, seq or attempt.digest_seq)),
        cost=maybe(spent.cost_text if spent.has_cost else None),
        target=maybe(one.target if one else None),
        branch=maybe(one.branch if one else attempt.git.get("branch")),
        commit=maybe(one.task_commit if one else attempt.git.get("commit") if attempt.outcome else None),
    )
    if one and (one.landed_seq or one.begun_seq):
        merge = landing.merge(ctx.view, one)
        shown["checks"] = [_check(ctx, check) for check in landing.checks(merge)]
        shown["file_count"] = merge.data["file_count"]
        shown["outside_count"] = maybe(len(merge.data["outside_paths"]) or None)
        shown["merge_commit"] = maybe(one.merge_commit)
        shown["begun"] = maybe(bool(one.begun_seq) or None)
    elif one and one.failed_seq:
        failure = landing.failure(ctx.view, one)
        shown["checks"] = [_check(ctx, check) for check in landing.checks(failure)]
        shown["failure"] = events.explain(failure.data)
    return compact(shown)


def _check(ctx: Context, check: landing.Check) -> CheckRow:
    log = check.log if may_read(ctx, check.log) else None
    return compact(
        CheckRow(command=check.command, result=check.result, seconds=check.seconds, log=maybe(log))
    )


def _landing(ctx: Context, task: Task, fence: int) -> Landing:
    shown, one = cast(Landing, row(ctx, task.id, fence)), landing.branch(ctx.view, task.id, fence)
    if one and (one.landed_seq or one.begun_seq):
        data = landing.merge(ctx.view, one).data
        shown["files"], shown["outside_paths"] = data["files"], data["outside_paths"]
    elif one and one.failed_seq:
        shown["files"] = landing.failure(ctx.view, one).data["files"]
        shown["output"] = maybe(event_text(ctx.view, one.failed_seq, "detail"))
    return compact(shown)


def _verdict(ctx: Context, review: reviews.Review, fence: int) -> Verdict:
    return Verdict(
        agent=review.agent,
        approves=review.verdict == "endorse",
        reason=event_text(ctx.view, review.seq, "reason") or "",
        is_earlier=review.fence != fence,
    )


def _evidence(ctx: Context, arguments: EvidenceArguments) -> Reply[EvidenceReply]:
    task = lookup.visible(ctx, arguments.id)
    attempt = tasks.last_attempt(ctx.view, task)
    if attempt is None:
        return Reply(EvidenceReply())
    one = landing.branch(ctx.view, task.id, attempt.fence)
    earlier = [old for old in landing.of_task(ctx.view, task.id) if old.failed_seq and old != one]
    own, whole = _spent(ctx, task.id, attempt.fence), _spent(ctx, task.id)
    reply = EvidenceReply(
        work=_landing(ctx, task, attempt.fence),
        earlier=[_landing(ctx, task, old.fence) for old in earlier[:_EARLIER]],
        earlier_count=len(earlier),
        verdicts=[_verdict(ctx, one, attempt.fence) for one in reviews.of_task(ctx.view, task.id, _VERDICTS)],
        fence=maybe(fence_to_review(ctx.view, task)),
        results=references.shown(ctx, attempt),
        needs_checks=bool(one and one.needs_checks),
        has_diff=bool(one.task_commit if one else own_commits(ctx, attempt)),
        attempt_spend=maybe(figures(own) if own.reports and own != whole else None),
        task_spend=maybe(figures(whole) if whole.reports else None),
    )
    return Reply(compact(reply))


def _in_review(ctx: Context, arguments: PageArguments) -> Reply[WorkListReply]:
    topics = ctx.caller.scope.topics
    found = browsing.in_state(ctx.view, "review", topics, arguments.offset, arguments.limit)
    rows = [row(ctx, task.id, task.fence) for task in found if task.fence]
    return Reply(WorkListReply(rows=rows, total=queue.counts(ctx.view, topics).get("review", 0)))


EVIDENCE = Query(
    name="task_evidence",
    description="A task's latest work, with its checks, its files and its cost.",
    arguments=EvidenceArguments,
    reply=EvidenceReply,
    right="read",
    tool_sets=(),
    answer=_evidence,
)
IN_REVIEW = Query(
    name="browse_reviews",
    description="A page of the work that waits for review.",
    arguments=PageArguments,
    reply=WorkListReply,
    right="read",
    tool_sets=(),
    answer=_in_review,
)

PROVIDES = (OPERATIONS.provide(EVIDENCE), OPERATIONS.provide(IN_REVIEW))
