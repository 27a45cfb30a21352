"""What reads show of trust, and the operator's explanation of it."""

from typing import NotRequired, Required

from pydantic import Field
from typing_extensions import TypedDict

from tallyboard.board.extension_points import ENTRY_FIELDS, HEALTH, TASK_FIELDS
from tallyboard.board.history import provenance
from tallyboard.board.operations.entries.replies import EntryTrust, ReviewRow
from tallyboard.board.operations.tasks.replies import TaskTrust
from tallyboard.board.protocol import values
from tallyboard.board.protocol.arguments import Arguments, ReadArguments
from tallyboard.board.protocol.operation import OPERATIONS, Query
from tallyboard.board.protocol.replies import BaseReply
from tallyboard.board.render.reply import Pager, Reply, compact, maybe
from tallyboard.board.render.text import quiet
from tallyboard.kernel import ERASED, Context, event_text, read_event, read_text
from tallyboard.policies import entries as entry_rules
from tallyboard.policies import mail
from tallyboard.policies.tasks import references
from tallyboard.projections.entries import address
from tallyboard.projections.entries import queries as entries
from tallyboard.projections.entries.queries import Version
from tallyboard.projections.landing import queries as landings
from tallyboard.projections.tasks.queries import Task
from tallyboard.projections.trust import queries, score
from tallyboard.projections.trust.events import Key

TROUBLE_COLUMNS = ("trouble", "uri", "trust", "author", "digest")

_UNJUDGED = 50, "unverified"
_NAMED = 3


class TrustArguments(Arguments):
    of: values.Reference = Field(description="An entry's address, or an agent's name.")


class TroubleArguments(ReadArguments):
    topic: values.TopicPattern | None = Field(None, description="Only this topic or pattern.")


class TroubleRow(TypedDict):
    trouble: str
    uri: str
    trust: int
    author: str
    digest: NotRequired[str]


class TroublesReply(BaseReply, total=False):
    entries: list[TroubleRow]


class EvidenceRow(TypedDict, total=False):
    seq: int
    about: str
    what: str
    agent: str
    weight: int
    reason: str
    sources: list[str]


class TrustReply(BaseReply, total=False):
    of: Required[str]
    evidence: Required[list[EvidenceRow]]
    # Of an entry.
    trust: int
    status: str
    # The latest landings that were built on it, and how many more there are.
    landed: list[provenance.LandedChange]
    more_landed: int
    # Of an agent.
    right: int
    wrong: int
    score: int
    vote_weight: int


def _addresses(
    ctx: Context, versions: list[Key], hidden: bool = True, most: int | None = _NAMED
) -> list[str]:
    """Where `hidden`, one outside the caller's topics is owned up to, since it explains a status."""
    shown = [
        f"{uri}@{n}" if ctx.caller.scope.allows(uri.partition("/")[0]) else references.HIDDEN
        for uri, n in versions
    ]
    return [name for name in dict.fromkeys(shown) if hidden or name != references.HIDDEN][:most]


def _entry_fields(ctx: Context, version: Version, full: bool) -> EntryTrust:
    view, key = ctx.view, queries.key(version)
    standing, doubts, record = (
        queries.standing(view, key),
        queries.doubts(view, key),
        queries.record(view, version.author),
    )
    status: str
    trust, status = score.assess(standing, doubts, record)
    if (trust, status) == _UNJUDGED:
        trust, status = quiet(trust), quiet(status)
    fields = compact(
        EntryTrust(
            trust=trust,
            status=status,
            successor=maybe(_addresses(ctx, queries.successors(view, key)) if standing.superseded else None),
            contradicts=maybe(_addresses(ctx, queries.contradictions(view, version), hidden=False)),
        )
    )
    if not full:
        return fields
    against = [(b.agent, b.seq) for b in queries.ballots(view, key) if b.vote == "contest"][-_NAMED:]
    if standing.verdict == "refuted" and (verdict := read_event(view, standing.verdict_seq)):
        against.insert(0, (verdict.actor, verdict.seq))
    doubted = _addresses(ctx, [(doubt.uri, doubt.version) for doubt in doubts], most=None)
    return fields | compact(
        EntryTrust(
            record=maybe(str(record) if any(record) else None),
            disputes=maybe([_dispute(ctx, agent, seq) for agent, seq in against]),
            doubted_sources=maybe(doubted[:_NAMED]),
            more_doubted=maybe(len(doubted[_NAMED:]) or None),
            pinned=maybe(queries.is_pinned(view, version.uri) or None),
        )
    )


def _dispute(ctx: Context, agent: str, seq: int) -> ReviewRow:
    text = read_text(ctx.view, seq) or {"reason": ERASED}
    return compact(
        ReviewRow(agent=agent, evidence=maybe(text.get("evidence")), reason=maybe(text.get("reason")))
    )


def _task_fields(ctx: Context, task: Task) -> TaskTrust:
    if not task.extras or task.state not in ("claimed", "review", "landing", "done"):
        return {}
    inputs = queries.doubted_inputs(ctx.view, task.id, task.fence)
    troubled = [
        key for key in inputs if queries.assess(ctx.view, entries.get(ctx.view, *key))[0] != score.VERIFIED
    ]
    doubted = _addresses(ctx, troubled, most=None)
    return compact(
        TaskTrust(doubted_inputs=maybe(doubted[:_NAMED]), more_doubted=maybe(len(doubted[_NAMED:]) or None))
    )


def _troubles(ctx: Context, arguments: TroubleArguments) -> Reply[TroublesReply]:
    def describe(found: tuple[str, str]) -> TroubleRow:
        version = entries.get(ctx.view, found[1])
        trust, digest = queries.assess(ctx.view, version)[0], entries.digest(ctx.view, version)
        return compact(
            TroubleRow(
                trouble=found[0], uri=version.uri, trust=trust, author=version.author, digest=maybe(digest)
            )
        )

    pager = Pager(arguments.page, arguments.budget_tokens)
    found = queries.troubled(ctx.view, ctx.caller.scope.topics.narrow(arguments.topic))
    pager.rows("entries", TROUBLE_COLUMNS, found, describe, even_if_empty=True)
    return pager.reply(TroublesReply())


def _explain(ctx: Context, arguments: TrustArguments) -> Reply[TrustReply]:
    where = entry_rules.recognise(ctx, arguments.of)
    if where is not None or arguments.of.startswith(address.SCHEME):
        return _explain_entry(ctx, entry_rules.visible(ctx, address.parse(arguments.of)))
    name = mail.require_known(ctx, arguments.of)
    record = queries.record(ctx.view, name)
    events = [
        EvidenceRow(seq=seq, about=subject, weight=1 if right else -1)
        for seq, subject, right in queries.outcomes(ctx.view, name)
    ]
    return Reply(
        TrustReply(
            of=name,
            right=record.right,
            wrong=record.wrong,
            score=record.score,
            vote_weight=record.vote_weight,
            evidence=events,
        )
    )


def _explain_entry(ctx: Context, version: Version) -> Reply[TrustReply]:
    def said(seq: int) -> EvidenceRow:
        sources = (read_text(ctx.view, seq) or {}).get("evidence")
        return compact(EvidenceRow(reason=maybe(event_text(ctx.view, seq, "reason")), sources=maybe(sources)))

    view, key = ctx.view, queries.key(version)
    standing, record = queries.standing(view, key), queries.record(view, version.author)
    evidence: list[EvidenceRow] = [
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
            EvidenceRow(seq=ballot.seq, what=ballot.vote, agent=ballot.agent, weight=weight)
            | said(ballot.seq)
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
    if standing.verdict is not None and (verdict := read_event(view, standing.verdict_seq)):
        what = f"{standing.verdict}, which overrides peers"
        evidence.append(EvidenceRow(seq=verdict.seq, what=what, agent=verdict.actor) | said(verdict.seq))
    trust, status = queries.assess(view, version)
    attempts = [*queries.users(view, key), *queries.users_in_doubt(view, key)]
    built = [one for one in landings.built_by(view, attempts) if ctx.caller.scope.allows(one.topic)]
    reply = TrustReply(
        of=version.address,
        trust=trust,
        status=status,
        evidence=evidence,
        landed=maybe([provenance.change(ctx, one) for one in built[: provenance.MOST_LISTED]]),
        more_landed=maybe(len(built[provenance.MOST_LISTED :]) or None),
    )
    return Reply(compact(reply))


TROUBLES = Query(
    name="troubles",
    description="The entries that `status` counts as contested, doubtful, stale or dangling.",
    arguments=TroubleArguments,
    reply=TroublesReply,
    right="read",
    tool_sets=(),
    answer=_troubles,
)
TRUST = Query(
    name="trust",
    description="Every event that counts towards an entry's score or an agent's record, with its weight.",
    details="An agent's score is `100 * (right + 1) / (right + wrong + 2)`, and its vote weighs a fifth "
    "of that when it is cast. Its record counts votes and reviews from before the verdict. A "
    "verdict that is changed or withdrawn takes its effect back. `landed` has the latest 50 landings "
    "of tasks that were handed the version or, while it is disputed, anything derived from it.",
    arguments=TrustArguments,
    reply=TrustReply,
    right="audit",
    tool_sets=(),
    answer=_explain,
)

PROVIDES = (
    OPERATIONS.provide(TROUBLES),
    OPERATIONS.provide(TRUST),
    ENTRY_FIELDS.provide(_entry_fields),
    TASK_FIELDS.provide(_task_fields),
    HEALTH.provide(lambda ctx, topics: queries.health(ctx.view, topics)),
)
