"""`review` and `verdict`, the tasks that wait for them, and the critiques that they leave."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any, Literal, NamedTuple, NotRequired, TypedDict

from pydantic import Field

from tallyboard.board.extension_points import BRIEF, HANDOVER, WAITS, Wait
from tallyboard.board.operations.entries.replies import ReviewRow
from tallyboard.board.operations.replies import ReviewReply, WaitReply
from tallyboard.board.operations.tasks.replies import TaskRow
from tallyboard.board.operations.tasks.results import RESULT_COLUMNS, result
from tallyboard.board.protocol import values
from tallyboard.board.protocol.arguments import WriteArguments
from tallyboard.board.protocol.operation import OPERATIONS, Command, Supplies
from tallyboard.board.render.brief import Section
from tallyboard.board.render.reply import Pager, Reply, compact, maybe
from tallyboard.kernel import ERASED, Context, Decision, Refusal, limits, read_text
from tallyboard.policies import entries as entry_rules
from tallyboard.policies.access import switched_off
from tallyboard.policies.governance import opinions
from tallyboard.policies.governance.opinions import ENTRY_JUDGES, TASK_JUDGES, Opinion
from tallyboard.policies.landing.entering import branch_of
from tallyboard.policies.tasks import blockers, expectations, lookup
from tallyboard.projections import reviews
from tallyboard.projections.entries import address
from tallyboard.projections.entries import queries as entries
from tallyboard.projections.entries.queries import Version
from tallyboard.projections.tasks import queries as tasks
from tallyboard.projections.tasks import queue
from tallyboard.projections.tasks.events import State
from tallyboard.projections.tasks.queries import Task
from tallyboard.projections.trust import queries
from tallyboard.projections.trust.events import Vote
from tallyboard.projections.trust.score import Status

_CRITIQUES = 3
_VOTES: dict[str, Vote] = {"verify": "endorse", "refute": "contest", "withdraw": "withdraw"}


class _TargetArguments(WriteArguments):
    target: values.Reference = Field(
        description="An entry's address, with `@N` for a version, or a task's id."
    )
    fence: values.Position | None = Field(
        None, description="That of the task's work that you checked, in case it has been done again since."
    )
    evidence: values.References = Field([], description="Where others can check it.")
    if_status: Status | None = Field(None, description="Refuse unless the entry's version has this status.")
    if_state: State | None = Field(None, description="Refuse unless the task is in this state.")

    def references(self) -> list[str]:
        return [self.target, *self.evidence]


class ReviewArguments(_TargetArguments):
    UNLISTED = _TargetArguments.UNLISTED | {"if_status", "if_state"}

    verdict: Literal["endorse", "contest", "withdraw"] = Field(
        description="A reviewer's verifies or refutes."
    )
    reason: values.Note | None = Field(None, description="Required to contest.")


class VerdictArguments(_TargetArguments):
    verdict: Literal["verify", "refute", "withdraw"] = Field(description="It overrides votes.")
    reason: values.Note | None = Field(None, description="Required to refute.")


class _Request(NamedTuple):
    target: str
    opinion: Opinion
    fence: int | None
    if_status: Status | None
    if_state: State | None


class _Judged(TypedDict):
    version: int | None
    note: str | None
    fence: NotRequired[int | None]
    commit: NotRequired[str | None]
    # The version that each item was bound to, where it names an entry.
    evidence: NotRequired[list[str | None]]


async def _prepare(arguments: ReviewArguments | VerdictArguments, supplies: Supplies) -> _Request:
    vote = _VOTES[arguments.verdict] if isinstance(arguments, VerdictArguments) else arguments.verdict
    if arguments.reason is not None:
        await supplies.require_tokens("reason", arguments.reason, limits.PROGRESS_TOKENS)
    elif vote == "contest":
        raise Refusal(
            "invalid",
            f"is required to {arguments.verdict}: say what is wrong, and how you know.",
            field=("reason",),
        )
    opinion = Opinion(vote, arguments.reason, arguments.evidence)
    return _Request(arguments.target, opinion, arguments.fence, arguments.if_status, arguments.if_state)


def _target(ctx: Context, target: str) -> Version | Task:
    """A task's id may read like an address. Where both exist, `bb://` names the entry."""
    task = tasks.find(ctx.view, target)
    if (task is not None and lookup.sees(ctx, task)) or "/" not in target:
        return lookup.visible(ctx, target)
    return entry_rules.visible(ctx, address.parse(target))


def _decided_by(policy: str, decision: Decision[str | None]) -> Decision[str | None]:
    while True:
        try:
            draft = next(decision)
        except StopIteration as stop:
            remark: str | None = stop.value
            return remark
        yield draft._replace(by=policy)


def _require_read(ctx: Context, target: Version | Task, request: _Request) -> None:
    # Only the operator can withdraw what somebody else said.
    only_own = request.opinion.vote == "withdraw" and ctx.caller.role != "operator"
    if isinstance(target, Task):
        expectations.require(ctx, target, expectations.Expectation(request.if_state))
        opinions.require_submission_read(ctx, target, request.fence)
    elif request.if_state is not None:
        raise Refusal(
            "invalid", "goes with a task.", field=("if_state",), remedy="For an entry, use if_status."
        )
    elif request.fence is not None:
        raise Refusal(
            "invalid", "goes with a task.", field=("fence",), remedy="Name an entry's version as uri@N."
        )
    elif address.parse(request.target).version is None and not only_own:
        opinions.require_version_read(ctx, target)


def _require_status(ctx: Context, target: Version | Task, expected: Status) -> None:
    if isinstance(target, Task):
        raise Refusal("invalid", "goes with an entry.", field=("if_status",), remedy="Give a task's fence.")
    if (status := queries.assess(ctx.view, target)[1]) != expected:
        raise Refusal(
            "conflict",
            f"{target.address} is {status} now, and not {expected}.",
            {"state": status},
            effect="Nothing was written.",
            remedy="Read it again, then decide.",
        )


def _review(ctx: Context, request: _Request) -> Decision[_Judged]:
    target = _target(ctx, request.target)
    is_task = isinstance(target, Task)
    wanted = TASK_JUDGES if is_task else ENTRY_JUDGES
    judges = [(one.name, judge) for one in ctx.rules.policies for at, judge in one.provides if at is wanted]
    if not judges:
        raise switched_off("review" if is_task else "verdicts")
    _require_read(ctx, target, request)
    if request.if_status is not None:
        _require_status(ctx, target, request.if_status)
    judged = _Judged(version=target.version if isinstance(target, Version) else None, note=None)
    if isinstance(target, Task):
        judged["fence"] = opinions.fence_to_review(ctx.view, target)
        if branch := branch_of(ctx, target):
            judged["commit"] = branch.task_commit
    given = request.opinion.evidence
    found = opinions.resolve_evidence(ctx, given, "Check the address, or store it first with update_state.")
    if given:
        judged["evidence"] = [one and one.address for one in found]
    bound = [one.address if one else text for one, text in zip(found, given, strict=True)]
    for policy, judge in judges:
        remark = yield from _decided_by(policy, judge(ctx, target, request.opinion._replace(evidence=bound)))
        judged["note"] = remark or judged["note"]
    return judged


def _reviewed(ctx: Context, request: _Request, judged: _Judged) -> Reply[ReviewReply]:
    given = list(zip(request.opinion.evidence, judged.get("evidence", ()), strict=False))
    bound = [version for _, version in given if version]
    if judged["version"] is None:
        state = tasks.get(ctx.view, request.target).state
        head = ReviewReply(
            status=state, state=state, fence=maybe(judged.get("fence")), commit=maybe(judged.get("commit"))
        )
    else:
        version = entries.get(ctx.view, address.parse(request.target).uri, judged["version"])
        trust, status = queries.assess(ctx.view, version)
        head = ReviewReply(version=version.version, status=status, trust=trust)
    unbound = [text for text, version in given if not version and entry_rules.recognise(ctx, text)]
    return Reply(
        compact(
            ReviewReply(
                **head,
                note=maybe(judged["note"]),
                evidence=maybe(bound),
                newer=maybe(entry_rules.newer(ctx, bound)),
                not_entries=maybe(unbound),
            )
        )
    )


def _critiques(ctx: Context, task: Task, pager: Pager) -> None:
    def describe(review: reviews.Review) -> ReviewRow:
        text = read_text(ctx.view, review.seq)
        evidence, reason = (None, ERASED) if text is None else (text.get("evidence"), text.get("reason"))
        return compact(
            ReviewRow(
                agent=review.agent, verdict=review.verdict, evidence=maybe(evidence), reason=maybe(reason)
            )
        )

    pager.rows(
        "reviews",
        ("agent", "verdict", "reason", "evidence"),
        [] if task.is_first_claim else reviews.of_task(ctx.view, task.id, _CRITIQUES),
        describe,
    )


def _review_ready(ctx: Context, arguments: Any, since: int) -> Callable[[Context], Reply[WaitReply] | None]:
    topics = ctx.caller.scope.topics.narrow(arguments.topic)

    def check(now: Context) -> Reply[WaitReply] | None:
        task = next(blockers.to_review(now, topics), None)
        if task is None:
            return None
        pager = Pager(None, arguments.budget_tokens)
        pager.rows("tasks", RESULT_COLUMNS, [task], lambda one: result(now, one))
        title = tasks.title(now.view, task)
        return pager.reply(
            compact(WaitReply(reason="review_ready", id=task.id, fence=maybe(task.fence), title=title))
        )

    return check


def _awaiting_review(ctx: Context) -> Iterator[Section]:
    topics = ctx.caller.scope.topics
    rows = [
        compact(TaskRow(id=t.id, fence=maybe(t.fence), agent=maybe(t.holder), title=tasks.title(ctx.view, t)))
        for t in islice(blockers.to_review(ctx, topics), 10)
    ]
    total = queue.counts(ctx.view, topics).get("review", 0) if rows else 0
    yield Section("to_review", 35, ("id", "fence", "agent", "title"), rows, total, prose=("title",))


REVIEW = Command(
    name="review",
    description="Judge an entry (uri) or another's task in review, once checked. contest needs a reason.",
    details="An entry's bare address works if it has one version, or the one that you last read is the "
    "latest. A task needs no `fence` if it was submitted once, or you have read its latest work "
    "with `status` or `wait`. Once its title, its body or a result is rewritten, read it again "
    "with `status`, which shows a new `fence`. Otherwise you get `conflict`. An append without "
    "a digest is no rewrite, and a result given as `uri@N` never changes. A new vote replaces "
    "your last. An address in `evidence` must name an entry, and is stored with the version "
    "that you last read. Other evidence is kept as text; a path that looks like an address "
    "needs a file extension or `./`.\n\n"
    "Doubt passes through cycles, and reaches later appends to a version and the earlier parts "
    "of its body, since the dispute may be about any of them. A verified entry becomes doubtful "
    "only if a source is refuted after its verdict. A contest stops at an entry that has 20 "
    "doubts, and goes on once half are lifted; a refutation never stops. Doubt spreads in "
    "batches of about 1,000 versions, and the call returns when all are marked. If its process "
    "dies, each later call does one batch. The mail about it names nothing outside the "
    "recipient's topics.",
    arguments=ReviewArguments,
    reply=ReviewReply,
    right="work",
    tool_sets=("all", "worker"),
    policy="verdicts",
    prepare=_prepare,
    decide=_review,
    answer=_reviewed,
    idempotent=True,
)
VERDICT = Command(
    name="verdict",
    description="Settle an entry or a finished task. Unlike `review`, it refuses a caller who can only vote.",
    arguments=VerdictArguments,
    reply=ReviewReply,
    right="settle",
    tool_sets=(),
    policy="verdicts",
    prepare=_prepare,
    decide=_review,
    answer=_reviewed,
    idempotent=True,
)

PROVIDES = (
    OPERATIONS.provide(REVIEW),
    OPERATIONS.provide(VERDICT),
    HANDOVER.provide(_critiques),
    WAITS.provide(Wait("review", _review_ready)),
    BRIEF.provide(_awaiting_review),
)
