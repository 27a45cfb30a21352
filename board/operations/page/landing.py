"""Landing for a person: how each target stands, what waits, what has landed and what did not."""

import re
from collections import Counter
from itertools import count
from typing import Literal

from pydantic import Field

from tallyboard.board.operations.landing.views import is_served
from tallyboard.board.operations.page import review
from tallyboard.board.operations.page.overview import PageArguments
from tallyboard.board.operations.page.review_replies import LandingPageReply, TargetState
from tallyboard.board.protocol.operation import OPERATIONS, Query
from tallyboard.board.render.reply import Reply, compact, maybe
from tallyboard.kernel import Context, event_text
from tallyboard.policies.tasks import lookup
from tallyboard.projections.entries import queries as entries
from tallyboard.projections.landing import queries
from tallyboard.projections.landing.queries import Branch
from tallyboard.projections.tasks import queries as tasks
from tallyboard.projections.tasks.events import FINISHED

# As the lander names the entry in its account of a stop.
_LOG = re.compile(r" ([^\s/]+/output/check-[0-9a-f]{12})\.")


class LandingArguments(PageArguments):
    of: Literal["waiting", "landed", "failed"] = Field("waiting", description="Which list.")


def _fix(ctx: Context, state: TargetState, first: Branch) -> None:
    """The page adds it under this id, so two people who press at once add one task."""
    for number in count(1):
        task = tasks.find(ctx.view, name := f"fix-landing-{number}")
        if task is None:
            # So that the runner which took the waiting work takes this too.
            labels = list(tasks.get(ctx.view, first.task).labels)
            state["fix_id"], state["fix_topic"], state["fix_labels"] = name, first.topic, labels
            return
        if task.state not in FINISHED and lookup.sees(ctx, task):
            state["fix_task"] = name
            return


def _target(ctx: Context, name: str, waiting: list[Branch]) -> TargetState:
    target, own = queries.target(ctx.view, name), [one for one in waiting if one.target == name]
    detail = event_text(ctx.view, target.stopped_seq, "detail")
    # A check's own output comes before it, and may say the same.
    log = next((uri for uri in _LOG.findall(detail or "")[-1:] if entries.find(ctx.view, uri)), None)
    state = TargetState(
        target=name,
        waiting=len(own),
        unserved=sum(not is_served(ctx, target, one) for one in own),
        lander=maybe(target.lander),
        stopped=maybe(target.stopped),
        stopped_at=maybe(review.time_of(ctx, target.stopped_seq)),
        detail=maybe(detail),
        log=maybe(log if review.may_read(ctx, log) else None),
    )
    if target.stopped == "target_red" and own:
        _fix(ctx, state, own[0])
    return compact(state)


def _browse(ctx: Context, arguments: LandingArguments) -> Reply[LandingPageReply]:
    topics, offset, limit = ctx.caller.scope.topics, arguments.offset, arguments.limit
    waiting = queries.waiting(ctx.view, topics)
    lists = {
        "waiting": (waiting[offset : offset + limit], len(waiting)),
        "landed": queries.landed_page(ctx.view, topics, offset, limit),
        "failed": queries.turned_down_page(ctx.view, topics, offset, limit),
    }
    names = {one.target for one in waiting} | {one.target for one in queries.targets(ctx.view)}
    found, total = lists[arguments.of]
    rows = [review.row(ctx, one.task, one.fence) for one in found]
    if arguments.of == "waiting":
        before = Counter(one.target for one in waiting[:offset])
        for row in rows:
            before[row["target"]] += 1
            row["place"] = before[row["target"]]
    return Reply(
        LandingPageReply(
            targets=[_target(ctx, name, waiting) for name in sorted(names)],
            counts={name: number for name, (_, number) in lists.items()},
            rows=rows,
            total=total,
        )
    )


BROWSE = Query(
    name="browse_landings",
    description="Each target, and a page of the work that waits, has landed or did not.",
    arguments=LandingArguments,
    reply=LandingPageReply,
    right="read",
    tool_sets=(),
    answer=_browse,
)

PROVIDES = (OPERATIONS.provide(BROWSE),)
