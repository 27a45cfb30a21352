"""Agents vote on an entry version. A reviewer or the operator settles it, and only that moves records."""

from typing import Literal

from tallyboard.kernel import Context, Decision, Draft, Policy, Refusal, read_text
from tallyboard.policies import access
from tallyboard.policies.access import is_own, shares_process, voter
from tallyboard.policies.governance.opinions import ENTRY_JUDGES, Opinion
from tallyboard.projections.entries import events as entry_events
from tallyboard.projections.entries import queries as entries
from tallyboard.projections.entries.queries import Version
from tallyboard.projections.trust import events, queries

Choice = Literal["verify", "refute", "endorse", "contest", "withdraw_verdict", "withdraw_vote"]

_OPERATOR = f"agent:{access.OPERATOR}"


def _authors(ctx: Context, version: Version) -> set[str]:
    """Everyone who wrote part of its body."""
    if version.owner is not None:
        return {version.owner}
    return {one.author for one in entries.versions(ctx.view, version.uri, version.base, version.version)}


def _is_own(ctx: Context, version: Version) -> bool:
    parts = entries.versions(ctx.view, version.uri, version.base, version.version)
    return any(is_own(ctx, part.author, part.seq) for part in parts)


def _ballot(ctx: Context, version: Version) -> queries.Ballot | None:
    me = voter(ctx, ctx.agent)
    return next((b for b in queries.ballots(ctx.view, queries.key(version)) if b.voter == me), None)


def _says_more(ctx: Context, opinion: Opinion, seq: int) -> bool:
    said = read_text(ctx.view, seq) or {}
    return any(said.get(name) != value for name, value in opinion.text.items())


def choices(ctx: Context, version: Version) -> list[Choice]:
    """What the caller can say of a version that would be accepted, and change something."""
    if not access.may(ctx, "work") or POLICY not in ctx.rules.policies:
        return []
    own, ballot = _is_own(ctx, version), _ballot(ctx, version)
    vote = ballot and ballot.vote
    standing, is_operator = queries.standing(ctx.view, queries.key(version)), ctx.caller.role == "operator"
    settles = access.may(ctx, "settle") and not own
    overrules = settles and (is_operator or standing.verdict_by != _OPERATOR)
    is_doubtful = queries.assess(ctx.view, version)[1] == "doubtful"
    takes_verdict_back = settles and standing.verdict is not None
    takes_verdict_back &= is_operator or standing.verdict_by == voter(ctx, ctx.agent)
    possible: dict[Choice, bool] = {
        "verify": overrules and (standing.verdict != "verified" or is_doubtful),
        "refute": overrules and standing.verdict != "refuted",
        "endorse": not (settles or own) and vote != "endorse",
        "contest": not settles and vote != "contest",
        "withdraw_verdict": takes_verdict_back,
        "withdraw_vote": ballot is not None and not takes_verdict_back,
    }
    return [choice for choice, holds in possible.items() if holds]


def _judge(ctx: Context, version: Version, opinion: Opinion) -> Decision[str | None]:
    own, written = _is_own(ctx, version), len(ctx.written)
    if own and opinion.vote == "endorse":
        if access.may(ctx, "settle"):
            raise Refusal("forbidden", "Nobody verifies their own work. Ask another reviewer.")
        return "An author's own endorsement adds nothing."
    if access.may(ctx, "settle") and not own:
        yield from _settle(ctx, version, opinion)
        if opinion.vote != "withdraw":
            is_lost = opinion.text and len(ctx.written) == written
            return "That verdict stands already, with its own reason and evidence." if is_lost else None
    me, before = voter(ctx, ctx.agent), _ballot(ctx, version)
    if before is None and opinion.vote == "withdraw":
        nothing = "You have no vote on this version. Name an earlier one as uri@N."
        return nothing if len(ctx.written) == written else None
    # With a new reason or new evidence it replaces the earlier vote, and still counts once.
    if before and before.vote == opinion.vote and not _says_more(ctx, opinion, before.seq):
        return "That vote was counted already."
    weight = 0 if opinion.vote == "withdraw" else queries.record(ctx.view, ctx.agent).vote_weight
    data = events.Voted(uri=version.uri, version=version.version, voter=me, vote=opinion.vote, weight=weight)
    if shares_process(ctx, _authors(ctx, version)):
        data["same_process"] = True
    yield events.VOTED(data, about=entry_events.about(version.uri), topic=version.topic, text=opinion.text)
    settled = queries.standing(ctx.view, queries.key(version)).verdict is not None
    if settled:
        return "It is settled, so only a reviewer can change that."
    if own and opinion.vote == "contest" and access.may(ctx, "settle"):
        return "Nobody settles their own work, so that counts as a vote. Write a new version to replace it."
    return None


def _settle(ctx: Context, version: Version, opinion: Opinion) -> Decision[None]:
    me, standing = voter(ctx, ctx.agent), queries.standing(ctx.view, queries.key(version))
    data = events.Settled(uri=version.uri, version=version.version, voter=me, verdict=None)
    if opinion.vote != "withdraw":
        data["verdict"] = "verified" if opinion.vote == "endorse" else "refuted"
    elif standing.verdict_by != me and ctx.caller.role != "operator":
        return
    # Verifying again is how a version is cleared after its source was refuted.
    if data["verdict"] == standing.verdict and queries.assess(ctx.view, version)[1] != "doubtful":
        return
    if standing.verdict_by == _OPERATOR and ctx.caller.role != "operator":
        raise Refusal(
            "forbidden", f"The operator has settled {version.address}. Write to operator if you disagree."
        )
    about = entry_events.about(version.uri)
    if shares_process(ctx, _authors(ctx, version)):
        data["same_process"] = True
    yield events.SETTLED(data, about=about, topic=version.topic, text=opinion.text)
    if data["verdict"] == standing.verdict:
        return
    outcomes: dict[str, bool] = {}
    if data["verdict"] is not None:
        holds = data["verdict"] == "verified"
        # A vote that only followed an earlier verdict says nothing about its voter.
        ballots = [b for b in queries.ballots(ctx.view, queries.key(version)) if b.voter != me]
        outcomes = {
            b.agent: (b.vote == "endorse") == holds
            for b in ballots
            if standing.verdict is None or b.seq < standing.verdict_seq
        }
        outcomes |= dict.fromkeys(_authors(ctx, version), holds)
    scored = events.Scored(subject=f"entry:{version.address}", outcomes=sorted(outcomes.items()))
    yield events.SCORED(scored, about=about, topic=version.topic)


def _guard_superseding(ctx: Context, draft: Draft) -> None:
    """Superseding hides an entry, so it must be no way around a verdict."""
    if draft.type is not entry_events.LINKED or draft.data["rel"] != "supersedes":
        return
    new, old = ((draft.data[end], draft.data[f"{end}_version"]) for end in ("src", "dst"))
    if queries.standing(ctx.view, new).is_hidden:
        raise Refusal(
            "conflict", f"{new[0]}@{new[1]} is itself no longer current. Write a new version, then link that."
        )
    if (
        queries.standing(ctx.view, old).verdict == "verified"
        and queries.standing(ctx.view, new).verdict != "verified"
    ):
        access.require(ctx, "settle", "Superseding a verified entry with one that is not")


POLICY = Policy(
    "verdicts",
    "Votes and verdicts on entries, and the track records that follow from them.",
    guard=_guard_superseding,
    provides=(ENTRY_JUDGES.provide(_judge),),
)
