"""`wait`: one call instead of polling."""

from collections.abc import Callable
from itertools import islice
from typing import Any

from pydantic import Field

from tallyboard.board import values
from tallyboard.board.arguments import ReadArguments
from tallyboard.board.operation import OPERATIONS, Query
from tallyboard.board.operations.handover import RESULT_COLUMNS, result
from tallyboard.board.operations.journal import Filter, Interest
from tallyboard.board.points import WAITS, Wait
from tallyboard.board.render.parts import Rows
from tallyboard.board.render.reply import Pager, Reply, row
from tallyboard.kernel import Context, Refusal, chain, journal, limits
from tallyboard.kernel.refusal import quote
from tallyboard.policies.tasks import claiming, lookup, outlook
from tallyboard.projections.tasks import queries, queue
from tallyboard.projections.tasks.events import FINISHED

Check = Callable[[Context], Reply | None]

_CHANGES_SHOWN = 20
_STUCK_SHOWN = 5


class WaitArguments(ReadArguments):
    UNLISTED = frozenset({"budget_tokens", "page"})

    until: values.Labels = Field(
        [],
        description="`mail`, `task`, `finished`, `review`, `change`. By default mail, and finished or task.",
    )
    ids: values.Ids = Field([], description="The tasks to see finished, or changed.")
    topic: values.TopicPattern | None = Field(None, description="Only this topic or pattern.")
    cursor: values.Id | None = Field(
        None, description="Changes after this one count, so that none is missed."
    )
    timeout_s: values.Patience = Field(limits.WAIT_DEFAULT_S, description="How long to wait.")


def _wait(ctx: Context, arguments: WaitArguments) -> Reply:
    kinds = {kind.name: kind for kind in ctx.extensions(WAITS)}
    names = arguments.until or [
        *(kind.name for kind in kinds.values() if kind.by_default),
        "finished" if arguments.ids else "task",
    ]
    for name in names:
        if name not in kinds:
            raise Refusal("invalid", f"until takes {', '.join(sorted(kinds))}, not {quote(name)}.")
    if arguments.ids and not {"finished", "change"} & set(names):
        raise Refusal(
            "invalid", "ids go with until finished or change. To wait for one task, use claim_task."
        )
    if arguments.cursor is not None:
        since = journal.position(ctx.view, arguments.cursor)
    else:
        since = ctx.head.seq if ctx.caller.parked_at is None else ctx.caller.parked_at
    checks = [kinds[name].begin(ctx, arguments, since) for name in dict.fromkeys(names)]
    reply = next(filter(None, (check(ctx) for check in checks)), None)
    if reply is None:
        reply = Reply({"reason": "deadline"}, retry_when=lambda later: any(check(later) for check in checks))
        if "task" in names and outlook.drained(ctx.view, claiming.selection_of(ctx, arguments.topic)):
            reply.head["drained"] = True
        if "finished" in names:
            _say_what_is_left(ctx, arguments, reply)
    reply.head.setdefault("cursor", ctx.head.cursor)
    return reply


def _say_what_is_left(ctx: Context, arguments: WaitArguments, reply: Reply) -> None:
    """So that a lead does not wait again and again for a task that nobody can start."""
    left = [task for name in arguments.ids if (task := lookup.visible(ctx, name)).state not in FINISHED]
    prospects = outlook.Prospects(ctx.view)
    stuck = list(islice((task for task in left if not prospects.can_finish(task.id)), _STUCK_SHOWN))
    if left:
        reply.head["unfinished"] = len(left)
    if stuck:
        reply.head["stuck"] = [{"id": task.id, "why": outlook.why_blocked(ctx, task)} for task in stuck]


def _task(ctx: Context, arguments: WaitArguments, since: int) -> Check:
    def check(now: Context) -> Reply | None:
        task = claiming.next_for(now, claiming.selection_of(now, arguments.topic))
        return task and Reply({"reason": "task_ready", "id": task.id, "title": queries.title(now.view, task)})

    return check


def _finished(ctx: Context, arguments: WaitArguments, since: int) -> Check:
    """All of `ids`; without any, all that the topic can still finish."""
    topics = ctx.caller.scope.topics.narrow(arguments.topic)
    ids = list(dict.fromkeys(arguments.ids))
    pending = [lookup.visible(ctx, name).id for name in ids]

    def check(now: Context) -> Reply | None:
        while pending and lookup.visible(now, pending[-1]).state in FINISHED:
            pending.pop()
        if not ids:
            over = outlook.drained(now.view, queue.Selection(topics))
            return Reply({"reason": "finished", "counts": queue.counts(now.view, topics)}) if over else None
        if pending:
            return None
        pager = Pager(arguments.page, arguments.budget_tokens)
        pager.rows("tasks", RESULT_COLUMNS, ids, lambda name: result(now, queries.get(now.view, name)))
        return pager.reply({"reason": "finished"})

    return check


def _change(ctx: Context, arguments: WaitArguments, since: int) -> Check:
    interest = Interest.of(ctx, Filter.model_construct(topic=arguments.topic), waking=True)
    abouts = {queries.resource(lookup.visible(ctx, name).id) for name in arguments.ids}
    # A page of changes is named by the cursor before it.
    scanned = since if arguments.page is None else journal.position(ctx.view, arguments.page)

    def check(now: Context) -> Reply | None:
        nonlocal scanned
        wanted = (
            e
            for e in journal.events(now.view, scanned)
            if interest.matches(e) and (not abouts or e.about in abouts)
        )
        events = list(islice(wanted, _CHANGES_SHOWN + 1))
        if not events:
            scanned = max(scanned, now.head.seq)
            return None
        head: dict[str, Any] = {"reason": "changed"}
        cursors = [chain.cursor(event.seq, event.hash) for event in events]
        if len(events) > _CHANGES_SHOWN:
            head |= {"cursor": cursors[_CHANGES_SHOWN - 1], "more": True}
        rows = [row(seq=e.seq, type=e.type, actor=e.actor, about=e.about) for e in events[:_CHANGES_SHOWN]]
        return Reply(
            head, [Rows("events", ("seq", "type", "actor", "about"), rows, page_at=lambda n: cursors[n - 1])]
        )

    return check


WAIT = Query(
    name="wait",
    description="Use instead of polling. until: mail, task, finished (all ids), review, change.",
    arguments=WaitArguments,
    right="read",
    tool_sets=("all", "worker"),
    needs_agent=True,
    patience_s=lambda arguments: arguments.timeout_s,
    answer=_wait,
)

PROVIDES = (
    OPERATIONS.provide(WAIT),
    WAITS.provide(Wait("task", _task)),
    WAITS.provide(Wait("finished", _finished)),
    WAITS.provide(Wait("change", _change)),
)
