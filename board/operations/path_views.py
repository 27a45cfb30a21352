"""Who holds which paths, in `status` and the brief."""

from collections.abc import Iterator
from typing import Any

from tallyboard.board.extension_points import BRIEF, VIEWS, StatusView
from tallyboard.board.operations.replies import (
    PathClaimRow,
    PathsView,
    PathWaiterRow,
)
from tallyboard.board.protocol import columns
from tallyboard.board.render.brief import Section
from tallyboard.board.render.reply import Pager, Reply, compact, maybe
from tallyboard.kernel import Context, event_text
from tallyboard.policies.paths import contention
from tallyboard.projections.paths import keys, queries
from tallyboard.projections.paths.queries import Claim, Waiter

_NAMED = 8


def describe(ctx: Context, claim: Claim) -> PathClaimRow:
    held = contention.describe(ctx, claim)
    return compact(
        PathClaimRow(
            agent=held["agent"],
            path=held["path"],
            reason=maybe(held["reason"]),
            expires_in_s=maybe(held.get("expires_in_s")),
            host=maybe(held.get("host")),
            branch=maybe(held.get("branch")),
            shared=maybe(held.get("shared")),
        )
    )


def _view(ctx: Context, arguments: Any) -> Reply[PathsView]:
    rule = keys.rule(ctx.view)
    key = None if arguments.path is None else rule.key(arguments.path)
    claims = (
        queries.every(ctx.view)
        if key is None
        else queries.overlapping(ctx.view, key, shared=False, limit=2**31)
    )
    waiters = queries.waiters(ctx.view)
    state = contention.Contention(ctx, waiters)
    queue = [
        waiter
        for waiter in waiters
        if key is None or any(keys.overlap(key, wanted) for wanted in rule.keys(waiter.paths))
    ]
    if arguments.holder:
        claims, queue = [claim for claim in claims if claim.holder == arguments.holder], []

    def waiting(waiter: Waiter) -> PathWaiterRow:
        reason = event_text(ctx.view, waiter.reason_seq, "reason")
        return compact(
            PathWaiterRow(
                place=state.place(waiter.agent),
                agent=waiter.agent,
                paths=list(waiter.paths[:_NAMED]),
                more_paths=maybe(len(waiter.paths[_NAMED:]) or None),
                behind=maybe(state.behind(waiter.agent)),
                shared=maybe(waiter.shared or None),
                reason=maybe(reason),
            )
        )

    pager = Pager(arguments.page, arguments.budget_tokens)
    pager.rows("queue", columns.PATH_QUEUE, queue, waiting)
    pager.rows("paths", columns.PATHS, claims, lambda claim: describe(ctx, claim), even_if_empty=True)
    return pager.reply(PathsView())


def _holding(ctx: Context) -> Iterator[Section]:
    def own(claim: Claim) -> PathClaimRow:
        return compact(
            describe(ctx, claim) | {"agent": maybe(None), "host": maybe(None), "branch": maybe(None)}
        )

    rows = [own(claim) for claim in queries.own(ctx.view, ctx.agent, limit=3 * _NAMED)]
    total = queries.count_own(ctx.view, ctx.agent) if rows else 0
    yield Section("paths", 15, columns.PATHS, rows, total, _NAMED, ("reason",))


PROVIDES = (
    VIEWS.provide(StatusView("paths", _view, ("path", "holder"))),
    BRIEF.provide(_holding),
)
