"""What reads show of trust."""

from tallyboard.board.extension_points import ENTRY_FIELDS, HEALTH, TASK_FIELDS
from tallyboard.board.operations.entries.replies import EntryTrust, ReviewRow
from tallyboard.board.operations.tasks.replies import TaskTrust
from tallyboard.board.render.reply import compact, maybe
from tallyboard.board.render.text import quiet
from tallyboard.kernel import ERASED, Context, read_event, read_text
from tallyboard.policies.tasks import references
from tallyboard.projections.entries import queries as entries
from tallyboard.projections.entries.queries import Version
from tallyboard.projections.tasks.queries import Task
from tallyboard.projections.trust import queries, score
from tallyboard.projections.trust.events import Key

_UNJUDGED = 50, "unverified"
_NAMED = 3


def addresses(ctx: Context, versions: list[Key], hidden: bool = True, most: int | None = _NAMED) -> list[str]:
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
            successor=maybe(addresses(ctx, queries.successors(view, key)) if standing.superseded else None),
            contradicts=maybe(addresses(ctx, queries.contradictions(view, version), hidden=False)),
        )
    )
    if not full:
        return fields
    against = [(b.agent, b.seq) for b in queries.ballots(view, key) if b.vote == "contest"][-_NAMED:]
    if standing.verdict == "refuted" and (verdict := read_event(view, standing.verdict_seq)):
        against.insert(0, (verdict.actor, verdict.seq))
    doubted = addresses(ctx, [(doubt.uri, doubt.version) for doubt in doubts], most=None)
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
    doubted = addresses(ctx, troubled, most=None)
    return compact(
        TaskTrust(doubted_inputs=maybe(doubted[:_NAMED]), more_doubted=maybe(len(doubted[_NAMED:]) or None))
    )


PROVIDES = (
    ENTRY_FIELDS.provide(_entry_fields),
    TASK_FIELDS.provide(_task_fields),
    HEALTH.provide(lambda ctx, topics: queries.health(ctx.view, topics)),
)
