"""The goal and the decisions, for a task's holder that has not had them in the brief or a hand-over."""

from tallyboard.board.content import bodies
from tallyboard.board.operations.entries.read import summary
from tallyboard.board.operations.entries.replies import EntryRow
from tallyboard.board.protocol.reads import briefed
from tallyboard.board.render.reply import Pager, compact, maybe
from tallyboard.kernel import Context, clip
from tallyboard.projections.entries import queries
from tallyboard.projections.entries.address import GOAL
from tallyboard.projections.entries.queries import Version

DECISION_COLUMNS = ("uri", "version", "status", "digest", "reason")

_GOAL_COLUMNS = ("uri", "version", "status", "digest", "message")
_REASON_CHARS = 600
# How far back a hand-over looks depends on its budget: 20 decisions by default, and 200 under `work`.
_TOKENS_PER_DECISION = 100


def notable(ctx: Context, version: Version) -> str | None:
    status: str | None = summary(ctx, version, digest=False).get("status")
    return None if status == "unverified" else status


def _row(ctx: Context, version: Version) -> EntryRow:
    return compact(
        EntryRow(
            uri=version.uri,
            version=maybe(version.version if version.version > 1 else None),
            status=maybe(notable(ctx, version)),
            digest=maybe(queries.digest(ctx.view, version)),
        )
    )


def decision_row(ctx: Context, version: Version) -> EntryRow:
    row = _row(ctx, version)
    reason = " ".join((bodies.inline(ctx.view, version) or "")[: 4 * _REASON_CHARS].split())
    if reason := reason.removeprefix(row.get("digest", "")).lstrip(" ."):
        row["reason"] = clip(reason, _REASON_CHARS)
    return row


def _is_new(ctx: Context, version: Version) -> bool:
    return ctx.caller.has_read.get(briefed(version.uri), 0) < version.version


def _goes_on_with(pager: Pager, key: str) -> bool:
    """The page before has changed what the caller has had, and a page's offset must skip nothing."""
    return (pager.page or "").startswith(key)


def add_goal(ctx: Context, pager: Pager) -> None:
    if not (queries.has_background(ctx.view) and ctx.caller.scope.topics.covers(GOAL.partition("/")[0])):
        return
    goal, goes_on = queries.find(ctx.view, GOAL), _goes_on_with(pager, "goal")
    if goal is None or not (goes_on or _is_new(ctx, goal)) or queries.is_hidden(ctx.view, GOAL):
        return
    row = _row(ctx, goal)
    fits = not goal.is_binary and (goes_on or 2 * goal.tokens <= pager.budget_tokens)
    if not fits:
        row["message"] = f"Its {goal.tokens} tokens are left out. Read them with get_state, mode full."
    pager.rows("goal_entry", _GOAL_COLUMNS, [row], compact)
    if fits and goal.bytes:
        pager.text("goal", lambda store: "".join(bodies.read(store, goal)))


def add_decisions(ctx: Context, pager: Pager) -> None:
    if not queries.has_background(ctx.view):
        return
    most = pager.budget_tokens // _TOKENS_PER_DECISION
    latest = queries.newest(ctx.view, ctx.caller.scope.topics, "decision", ctx.head.seq + 1, most)
    wanted = [one for one in latest if _goes_on_with(pager, "decisions") or _is_new(ctx, one)]
    pager.rows("decisions", DECISION_COLUMNS, wanted, lambda version: decision_row(ctx, version))
