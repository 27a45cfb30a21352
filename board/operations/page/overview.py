"""The board at a glance, for a person: its counts and their rights."""

from collections import Counter
from typing import Annotated

from pydantic import Field

from tallyboard.board.operations.needs.query import gather
from tallyboard.board.operations.page.replies import (
    OverviewReply,
    Viewer,
)
from tallyboard.board.protocol import values
from tallyboard.board.protocol.arguments import Arguments
from tallyboard.board.protocol.operation import OPERATIONS, Query
from tallyboard.board.render.reply import Reply, compact, maybe
from tallyboard.kernel import Context, settings
from tallyboard.policies import access
from tallyboard.projections.entries import queries as entries
from tallyboard.projections.tasks import browsing, queue

_MOST_ROWS = 200


class PageArguments(Arguments):
    offset: values.Position = Field(0, description="How many to pass over.")
    limit: Annotated[int, Field(ge=1, le=_MOST_ROWS)] = Field(50, description="How many to give.")


def _own_work(ctx: Context) -> list[str]:
    found = browsing.in_state(ctx.view, "review", ctx.caller.scope.topics, 0, _MOST_ROWS)
    return [task.id for task in found if access.is_own(ctx, task.holder or "", task.fence or 0)]


def _overview(ctx: Context, arguments: Arguments) -> Reply[OverviewReply]:
    view, caller, topics = ctx.view, ctx.caller, ctx.caller.scope.topics
    counts = queue.counts(view, topics)
    found = gather(ctx, topics)
    you = compact(
        Viewer(
            role=caller.role,
            rights=list(access.RIGHTS[caller.role]),
            topics=str(topics),
            name=maybe(caller.agent or caller.grant),
            grant=maybe(caller.grant),
            own_work=maybe(_own_work(ctx) if counts.get("review") and caller.agent else None),
        )
    )
    return Reply(
        {
            "name": settings.identity(view).name,
            "seq": ctx.head.seq,
            "cursor": ctx.head.cursor,
            "now": ctx.wall_ms,
            "you": you,
            "counts": counts,
            "needs": dict(Counter(need.kind for need in found.needs)),
            "entries": entries.count(view, topics),
        }
    )


OVERVIEW = Query(
    name="overview",
    description="The board's head, the caller's rights, and counts of tasks and of what needs a person.",
    arguments=Arguments,
    reply=OverviewReply,
    right="read",
    tool_sets=(),
    answer=_overview,
)

PROVIDES = (OPERATIONS.provide(OVERVIEW),)
