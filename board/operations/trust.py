"""The operator's explanation of trust, and the entries in trouble."""

from typing import NotRequired, Required

from pydantic import Field
from typing_extensions import TypedDict

from tallyboard.board.history import provenance
from tallyboard.board.protocol import values
from tallyboard.board.protocol.arguments import Arguments, ReadArguments
from tallyboard.board.protocol.operation import OPERATIONS, Query
from tallyboard.board.protocol.replies import BaseReply
from tallyboard.board.render.reply import Pager, Reply, compact, maybe
from tallyboard.kernel import Context, event_text, read_event, read_text
from tallyboard.policies import entries as entry_rules
from tallyboard.policies import mail
from tallyboard.projections.entries import address
from tallyboard.projections.entries import queries as entries
from tallyboard.projections.entries.queries import Version
from tallyboard.projections.landing import queries as landings
from tallyboard.projections.trust import queries, score

TROUBLE_COLUMNS = ("trouble", "uri", "trust", "author", "digest")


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
        what = f"{standing.verdict}, which overrides votes"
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
)
