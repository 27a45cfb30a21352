"""`review` and `verdict`, what reads show of trust, and the operator's explanation of it."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any, Literal, NamedTuple, TypedDict

from pydantic import Field

from tallyboard.board import values
from tallyboard.board.arguments import Arguments, ReadArguments, WriteArguments
from tallyboard.board.operation import OPERATIONS, Command, Query, Supplies
from tallyboard.board.operations.handover import RESULT_COLUMNS, result
from tallyboard.board.points import BRIEF, ENTRY_FIELDS, HANDOVER, HEALTH, TASK_FIELDS, WAITS, Wait
from tallyboard.board.render.brief import Section
from tallyboard.board.render.reply import Pager, Reply, row
from tallyboard.kernel import Context, Decision, Refusal, Topics, journal, limits
from tallyboard.policies import entries as entry_rules
from tallyboard.policies import mail
from tallyboard.policies.governance.judging import ENTRY_JUDGES, TASK_JUDGES, Opinion, switched_off
from tallyboard.policies.tasks import lookup, references
from tallyboard.projections import reviews
from tallyboard.projections.entries import address
from tallyboard.projections.entries import queries as entries
from tallyboard.projections.entries.queries import Version
from tallyboard.projections.tasks import queries as tasks
from tallyboard.projections.tasks import queue
from tallyboard.projections.tasks.queries import Task
from tallyboard.projections.trust import queries, score
from tallyboard.projections.trust.events import Key, Vote

TROUBLE_COLUMNS = ("trouble", "uri", "trust", "author", "digest")

_NAMED = 3
_VOTES: dict[str, Vote] = {"verify": "endorse", "refute": "contest", "withdraw": "withdraw"}


class _TargetArguments(WriteArguments):
    target: values.Reference = Field(
        description="An entry's address, with `@N` for a version, or a task's id."
    )


class ReviewArguments(_TargetArguments):
    verdict: Literal["endorse", "contest", "withdraw"] = Field(
        description="A reviewer's verifies or refutes."
    )
    reason: values.Note | None = Field(None, description="Required to contest.")
    evidence: values.References = Field([], description="Where others can check it.")


class VerdictArguments(_TargetArguments):
    verdict: Literal["verify", "refute", "withdraw"] = Field(description="It overrides peers.")
    reason: values.Note | None = Field(None, description="Required to refute.")
    evidence: values.References = Field([], description="Where others can check it.")


class TrustArguments(Arguments):
    of: values.Reference = Field(description="An entry's address, or an agent's name.")


class TroubleArguments(ReadArguments):
    topic: values.TopicPattern | None = Field(None, description="Only this topic or pattern.")


class _Asked(NamedTuple):
    target: str
    opinion: Opinion


class _Judged(TypedDict):
    version: int | None
    note: str | None


async def _prepare(arguments: ReviewArguments | VerdictArguments, supplies: Supplies) -> _Asked:
    vote = _VOTES[arguments.verdict] if isinstance(arguments, VerdictArguments) else arguments.verdict
    if arguments.reason is not None:
        await supplies.require_tokens("reason", arguments.reason, limits.PROGRESS_TOKENS)
    elif vote == "contest":
        raise Refusal(
            "invalid", f"reason is required to {arguments.verdict}: say what is wrong, and how you know."
        )
    return _Asked(arguments.target, Opinion(vote, arguments.reason, arguments.evidence))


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
            note: str | None = stop.value
            return note
        yield draft._replace(by=policy)


def _review(ctx: Context, asked: _Asked) -> Decision[_Judged]:
    target = _target(ctx, asked.target)
    is_task = isinstance(target, Task)
    wanted = TASK_JUDGES if is_task else ENTRY_JUDGES
    judges = [(one.name, judge) for one in ctx.rules.policies for at, judge in one.provides if at is wanted]
    if not judges:
        raise switched_off("review" if is_task else "verdicts")
    note = None
    for policy, judge in judges:
        note = (yield from _decided_by(policy, judge(ctx, target, asked.opinion))) or note
    return _Judged(version=target.version if isinstance(target, Version) else None, note=note)


def _reviewed(ctx: Context, asked: _Asked, judged: _Judged) -> Reply:
    if judged["version"] is None:
        return Reply({"status": tasks.get(ctx.view, asked.target).state} | row(note=judged["note"]))
    version = entries.get(ctx.view, address.parse(asked.target).uri, judged["version"])
    trust, status = queries.assess(ctx.view, version)
    return Reply({"version": version.version, "status": status, "trust": trust} | row(note=judged["note"]))


def _addresses(ctx: Context, versions: list[Key], hidden: bool = True) -> list[str]:
    """Where `hidden`, one outside the caller's topics is owned up to, since it explains a status."""
    shown = [
        f"{uri}@{n}" if ctx.caller.scope.allows(uri.partition("/")[0]) else references.HIDDEN
        for uri, n in versions
    ]
    return [name for name in dict.fromkeys(shown) if hidden or name != references.HIDDEN][:_NAMED]


def _entry_fields(ctx: Context, version: Version, full: bool) -> dict[str, Any]:
    view, key = ctx.view, queries.key(version)
    standing, doubts, record = (
        queries.standing(view, key),
        queries.doubts(view, key),
        queries.record(view, version.author),
    )
    trust, status = score.assess(standing, doubts, record)
    fields = {"trust": trust, "status": status} | row(
        successor=_addresses(ctx, queries.successors(view, key)) if standing.superseded else None,
        contradicts=_addresses(ctx, queries.contradictions(view, version), hidden=False),
    )
    if not full:
        return fields
    against = [(b.agent, b.seq) for b in queries.ballots(view, key) if b.vote == "contest"][-_NAMED:]
    if standing.verdict == "refuted" and (verdict := journal.event(view, standing.verdict_seq)):
        against.insert(0, (verdict.actor, verdict.seq))
    return fields | row(
        record=str(record) if any(record) else None,
        disputes=[
            {"agent": agent, **(journal.text(view, seq) or {"reason": journal.ERASED})}
            for agent, seq in against
        ],
        doubted_sources=_addresses(ctx, [(doubt.uri, doubt.version) for doubt in doubts]),
        pinned=queries.is_pinned(view, version.uri) or None,
    )


def _task_fields(ctx: Context, task: Task) -> dict[str, Any]:
    if not task.extras or task.state not in ("claimed", "review", "done"):
        return {}
    inputs = queries.doubted_inputs(ctx.view, task.id, task.fence)
    troubled = [
        key for key in inputs if queries.assess(ctx.view, entries.get(ctx.view, *key))[0] != score.VERIFIED
    ]
    return row(doubted_inputs=_addresses(ctx, troubled))


def _critiques(ctx: Context, task: Task, pager: Pager) -> None:
    def describe(review: reviews.Review) -> dict[str, Any]:
        text = journal.text(ctx.view, review.seq)
        return {
            "agent": review.agent,
            "verdict": review.verdict,
            **({"reason": journal.ERASED} if text is None else text),
        }

    pager.rows(
        "reviews",
        ("agent", "verdict", "reason", "evidence"),
        reviews.of_task(ctx.view, task.id, _NAMED),
        describe,
    )


def _to_review(ctx: Context, topics: Topics) -> Iterator[Task]:
    found = (
        tasks.get(ctx.view, task_id)
        for _, task_id in queue.select(ctx.view, "review", queue.Selection(topics))
    )
    return (task for task in found if task.holder != ctx.agent)


def _review_ready(ctx: Context, arguments: Any, since: int) -> Callable[[Context], Reply | None]:
    topics = ctx.caller.scope.topics.narrow(arguments.topic)

    def check(now: Context) -> Reply | None:
        task = next(_to_review(now, topics), None)
        if task is None:
            return None
        pager = Pager(None, arguments.budget_tokens)
        pager.rows("tasks", RESULT_COLUMNS, [task], lambda one: result(now, one))
        return pager.reply({"reason": "review_ready", "id": task.id, "title": tasks.title(now.view, task)})

    return check


def _awaiting_review(ctx: Context) -> Iterator[Section]:
    topics = ctx.caller.scope.topics
    rows = [
        row(id=t.id, by=t.holder, title=tasks.title(ctx.view, t)) for t in islice(_to_review(ctx, topics), 10)
    ]
    total = queue.counts(ctx.view, topics).get("review", 0) if rows else 0
    yield Section("to_review", 35, ("id", "by", "title"), rows, total, prose=("title",))


def _troubles(ctx: Context, arguments: TroubleArguments) -> Reply:
    def describe(found: tuple[str, str]) -> dict[str, Any]:
        version = entries.get(ctx.view, found[1])
        trust, digest = queries.assess(ctx.view, version)[0], entries.digest(ctx.view, version)
        return row(trouble=found[0], uri=version.uri, trust=trust, author=version.author, digest=digest)

    pager = Pager(arguments.page, arguments.budget_tokens)
    found = queries.troubled(ctx.view, ctx.caller.scope.topics.narrow(arguments.topic))
    pager.rows("entries", TROUBLE_COLUMNS, found, describe, even_if_empty=True)
    return pager.reply({})


def _explain(ctx: Context, arguments: TrustArguments) -> Reply:
    where = entry_rules.recognise(ctx, arguments.of)
    if where is not None or arguments.of.startswith(address.SCHEME):
        return _explain_entry(ctx, entry_rules.visible(ctx, address.parse(arguments.of)))
    name = mail.require_known(ctx, arguments.of)
    record = queries.record(ctx.view, name)
    events = [
        {"seq": seq, "about": subject, "weight": 1 if right else -1}
        for seq, subject, right in queries.outcomes(ctx.view, name)
    ]
    return Reply(
        {
            "of": name,
            **record._asdict(),
            "record": record.score,
            "vote_weight": record.vote_weight,
            "evidence": events,
        }
    )


def _explain_entry(ctx: Context, version: Version) -> Reply:
    def said(seq: int) -> dict[str, Any]:
        sources = (journal.text(ctx.view, seq) or {}).get("evidence")
        return row(reason=journal.words(ctx.view, seq, "reason"), sources=sources)

    view, key = ctx.view, queries.key(version)
    standing, record = queries.standing(view, key), queries.record(view, version.author)
    evidence = [
        {"what": "prior, for", "weight": score.PRIOR},
        {"what": "prior, against", "weight": -score.PRIOR},
        {
            "seq": version.seq,
            "what": f"author's record {record}",
            "agent": version.author,
            "weight": record.as_author,
        },
    ]
    for ballot in queries.ballots(view, key):
        weight = ballot.weight if ballot.vote == "endorse" else -ballot.weight
        evidence.append(
            row(seq=ballot.seq, what=ballot.vote, agent=ballot.agent, weight=weight) | said(ballot.seq)
        )
    for doubt in queries.doubts(view, key):
        state = "contested" if doubt.refuted_seq is None else "refuted"
        evidence.append(
            {
                "seq": doubt.seq,
                "what": f"source {doubt.uri}@{doubt.version} is {state}",
                "weight": -doubt.weight,
            }
        )
    if standing.verdict is not None and (verdict := journal.event(view, standing.verdict_seq)):
        what = f"{standing.verdict}, which overrides peers"
        evidence.append(row(seq=verdict.seq, what=what, agent=verdict.actor) | said(verdict.seq))
    trust, status = queries.assess(view, version)
    return Reply({"of": version.address, "trust": trust, "status": status, "evidence": evidence})


REVIEW = Command(
    name="review",
    description="Judge an entry (uri) or another's task in review, once checked. contest needs a reason.",
    arguments=ReviewArguments,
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
    right="settle",
    tool_sets=(),
    policy="verdicts",
    prepare=_prepare,
    decide=_review,
    answer=_reviewed,
    idempotent=True,
)
TROUBLES = Query(
    name="troubles",
    description="The entries that `status` counts as contested, doubtful, stale or dangling.",
    arguments=TroubleArguments,
    right="read",
    tool_sets=(),
    answer=_troubles,
)
TRUST = Query(
    name="trust",
    description="Every event that counts towards an entry's score or an agent's record, with its weight.",
    arguments=TrustArguments,
    right="audit",
    tool_sets=(),
    answer=_explain,
)

PROVIDES = (
    OPERATIONS.provide(REVIEW),
    OPERATIONS.provide(VERDICT),
    OPERATIONS.provide(TROUBLES),
    OPERATIONS.provide(TRUST),
    ENTRY_FIELDS.provide(_entry_fields),
    TASK_FIELDS.provide(_task_fields),
    HANDOVER.provide(_critiques),
    HEALTH.provide(lambda ctx, topics: queries.health(ctx.view, topics)),
    WAITS.provide(Wait("review", _review_ready)),
    BRIEF.provide(_awaiting_review),
)
