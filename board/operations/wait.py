"""`wait`: one call instead of polling."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice
from typing import Any

from pydantic import Field

from tallyboard.board.extension_points import WAITS, Wait
from tallyboard.board.operations.journal import Filter, Interest
from tallyboard.board.operations.replies import EventRow, WaitReply
from tallyboard.board.operations.tasks.replies import TaskRow
from tallyboard.board.operations.tasks.results import RESULT_COLUMNS, result
from tallyboard.board.operations.tasks.status import describe
from tallyboard.board.protocol import values
from tallyboard.board.protocol.arguments import ReadArguments
from tallyboard.board.protocol.operation import OPERATIONS, Query
from tallyboard.board.render.parts import Rows
from tallyboard.board.render.reply import Pager, Reply, compact, maybe
from tallyboard.kernel import (
    Context,
    Event,
    Refusal,
    cursor_at,
    cursor_position,
    cursor_seq,
    limits,
    make_cursor,
    quote,
    read_events,
)
from tallyboard.policies.tasks import blockers, claiming, lookup
from tallyboard.projections.tasks import browsing, queries, queue
from tallyboard.projections.tasks.events import FINISHED
from tallyboard.projections.tasks.queries import Task

_CHANGES_SHOWN = 20
_NAMED = 5
_REVIEWS_SEEN = 100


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
    timeout_s: values.Timeout = Field(limits.WAIT_DEFAULT_S, description="How long to wait.")


Check = Callable[[Context], Reply[WaitReply] | None]


def _wait(ctx: Context, arguments: WaitArguments) -> Reply[WaitReply]:
    wanted = _wanted(ctx, arguments)
    if arguments.cursor is not None:
        since = cursor_position(ctx.view, arguments.cursor)
    else:
        since = ctx.head.seq if ctx.caller.waiting_since is None else ctx.caller.waiting_since
    # A page goes on with the kind that was cut.
    paged = arguments.page and ("change" if arguments.page[0].isdigit() else "finished")
    asked = [kind for kind in wanted if kind.name == paged] or wanted
    checks = {kind: kind.begin(ctx, arguments, since) for kind in asked}
    ahead = _ahead(ctx, arguments, wanted, since) if len(wanted) > 1 else {}
    for kind in _in_turn(asked, ahead):
        if reply := checks[kind](ctx):
            return _with_cursor(ctx, reply, _unseen(ctx, arguments, ahead, kind))
    names = {kind.name for kind in wanted}
    is_stuck = _stuck_check(ctx, arguments, names)
    if is_stuck(ctx):
        return _with_cursor(ctx, _all_stuck(ctx, arguments, names), ahead.values())
    reply = Reply(
        WaitReply(reason="deadline"),
        retry_when=lambda later: any(one(later) for one in checks.values()) or is_stuck(later),
    )
    if "task" in names and blockers.drained(ctx, claiming.selection_of(ctx, arguments.topic)):
        reply.head["drained"] = True
    if "finished" in names:
        reply.head |= _what_is_left(ctx, arguments)
    return _with_cursor(ctx, reply, ahead.values())


def _wanted(ctx: Context, arguments: WaitArguments) -> list[Wait]:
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
    return [kinds[name] for name in dict.fromkeys(names)]


def _ahead(ctx: Context, arguments: WaitArguments, kinds: list[Wait], seq: int) -> dict[Wait, int]:
    """Where the next case lies, for each kind that goes by the cursor and has one."""
    found = {kind: kind.next_after(ctx, arguments, seq) for kind in kinds if kind.next_after}
    return {kind: at for kind, at in found.items() if at is not None}


def _in_turn(asked: list[Wait], ahead: dict[Wait, int]) -> list[Wait]:
    """Only the earliest can move the cursor on, so it stands in for the others."""
    # A message is also a change, and says more.
    pending = sorted(ahead.keys() & asked, key=lambda kind: (ahead[kind], kind.name == "change"))
    return [pending[0] if kind in pending else kind for kind in asked]


def _unseen(ctx: Context, arguments: WaitArguments, ahead: dict[Wait, int], answered: Wait) -> list[int]:
    """The next cases of the other kinds. The event that answers counts as seen for them too."""
    seen = ahead.get(answered)
    tied = [kind for kind, at in ahead.items() if at == seen and kind is not answered]
    later = _ahead(ctx, arguments, tied, seen or 0)
    return [at for at in (*ahead.values(), *later.values()) if at != seen]


def _with_cursor(ctx: Context, reply: Reply[WaitReply], unseen: Iterable[int]) -> Reply[WaitReply]:
    cursor, first = reply.head.setdefault("cursor", ctx.head.cursor), min(unseen, default=None)
    if first is not None and first <= cursor_seq(cursor):
        reply.head["cursor"] = cursor_at(ctx.view, first - 1)
    return reply


def _what_is_left(ctx: Context, arguments: WaitArguments) -> WaitReply:
    """So that a lead does not wait again and again for a task that nobody can start, reviews or lands."""
    left = [task for name in arguments.ids if (task := lookup.visible(ctx, name)).state not in FINISHED]
    prospects = blockers.Prospects(ctx)
    topics = ctx.caller.scope.topics.narrow(arguments.topic)
    waiting = islice(blockers.to_review(ctx, topics), _REVIEWS_SEEN)
    to_review = sorted(waiting, key=lambda task: task.id not in arguments.ids)[:_NAMED]
    queued = (describe(ctx, task) for task in browsing.in_state(ctx.view, "landing", topics, 0, _NAMED))
    return compact(
        WaitReply(
            reason="deadline",
            unfinished=maybe(len(left) or None),
            stuck=maybe(_stuck(ctx, (task for task in left if not prospects.can_finish(task.id)))),
            to_review=maybe([compact(TaskRow(id=task.id, fence=maybe(task.fence))) for task in to_review]),
            landing=maybe([compact(TaskRow(id=one["id"], why=maybe(one.get("why")))) for one in queued]),
        )
    )


def _stuck_check(ctx: Context, arguments: WaitArguments, names: set[str]) -> Callable[[Context], bool]:
    """Whether the tasks that are waited for can all go on only once a planner acts."""
    if "change" in names or not names & {"task", "finished"}:
        return lambda now: False
    pending = [*arguments.ids]

    def check(now: Context) -> bool:
        if "task" in names:
            selection = claiming.selection_of(now, arguments.topic)
            # With nothing left at all, a worker waits for the next plan.
            if not (any(queue.select(now.view, "blocked", selection)) and blockers.drained(now, selection)):
                return False
        if "finished" not in names:
            return True
        while pending and queries.state_of(now.view, pending[-1]) in FINISHED:
            pending.pop()
        return bool(pending) and not any(map(blockers.Prospects(now).can_finish, reversed(pending)))

    return check


def _all_stuck(ctx: Context, arguments: WaitArguments, names: set[str]) -> Reply[WaitReply]:
    head = WaitReply(reason="stuck", warning="It needs a planner. To wait for that, use until change.")
    if "task" in names:
        blocked = queue.select(ctx.view, "blocked", claiming.selection_of(ctx, arguments.topic))
        head |= {"drained": True, "stuck": _stuck(ctx, (queries.get(ctx.view, name) for _, name in blocked))}
    if "finished" not in names:
        return Reply(head)
    tasks = [queries.get(ctx.view, name) for name in dict.fromkeys(arguments.ids)]
    left = [task for task in tasks if task.state not in FINISHED]
    head |= {"unfinished": len(left), "stuck": _stuck(ctx, left)}
    pager = Pager(arguments.page, arguments.budget_tokens)
    pager.rows(
        "tasks", RESULT_COLUMNS, [task for task in tasks if task.state in FINISHED], partial(result, ctx)
    )
    return pager.reply(head)


def _stuck(ctx: Context, tasks: Iterable[Task]) -> list[TaskRow]:
    return [{"id": task.id, "why": describe(ctx, task).get("why", "")} for task in islice(tasks, _NAMED)]


def _task(ctx: Context, arguments: WaitArguments, since: int) -> Check:
    def check(now: Context) -> Reply[WaitReply] | None:
        task = claiming.next_for(now, claiming.selection_of(now, arguments.topic))
        if task is None:
            return None
        return Reply(WaitReply(reason="task_ready", id=task.id, title=queries.title(now.view, task)))

    return check


def _finished(ctx: Context, arguments: WaitArguments, since: int) -> Check:
    """All of `ids`; without any, all that the topic can still finish."""
    topics = ctx.caller.scope.topics.narrow(arguments.topic)
    ids = list(dict.fromkeys(arguments.ids))
    pending = [lookup.visible(ctx, name).id for name in ids]

    def check(now: Context) -> Reply[WaitReply] | None:
        while pending and lookup.visible(now, pending[-1]).state in FINISHED:
            pending.pop()
        if not ids:
            return _all_over(now, queue.Selection(topics))
        if pending:
            return None
        pager = Pager(arguments.page, arguments.budget_tokens)
        pager.rows("tasks", RESULT_COLUMNS, ids, lambda name: result(now, queries.get(now.view, name)))
        return pager.reply(WaitReply(reason="finished"))

    return check


def _all_over(ctx: Context, selection: queue.Selection) -> Reply[WaitReply] | None:
    if not blockers.drained(ctx, selection):
        return None
    blocked = (queries.get(ctx.view, name) for _, name in queue.select(ctx.view, "blocked", selection))
    counts = queue.counts(ctx.view, selection.topics)
    return Reply(compact(WaitReply(reason="finished", counts=counts, stuck=maybe(_stuck(ctx, blocked)))))


def _changes(ctx: Context, arguments: WaitArguments) -> Callable[[Context, int], Iterator[Event[Any]]]:
    interest = Interest.of(ctx, Filter.model_construct(topic=arguments.topic), waking=True)
    abouts = {queries.resource(lookup.visible(ctx, name).id) for name in arguments.ids}
    return lambda now, seq: (
        e for e in read_events(now.view, seq) if interest.matches(e) and (not abouts or e.about in abouts)
    )


def _next_change(ctx: Context, arguments: WaitArguments, seq: int) -> int | None:
    return next((event.seq for event in _changes(ctx, arguments)(ctx, seq)), None)


def _change(ctx: Context, arguments: WaitArguments, since: int) -> Check:
    changes, page = _changes(ctx, arguments), arguments.page
    # A page of changes is named by the cursor before it.
    scanned = since if page is None else cursor_position(ctx.view, page)

    def check(now: Context) -> Reply[WaitReply] | None:
        nonlocal scanned
        events = list(islice(changes(now, scanned), _CHANGES_SHOWN + 1))
        if not events:
            scanned = max(scanned, now.head.seq)
            return None
        head = WaitReply(reason="changed")
        cursors = [make_cursor(event.seq, event.hash) for event in events]
        if len(events) > _CHANGES_SHOWN:
            head |= {"cursor": cursors[_CHANGES_SHOWN - 1], "more": True}
        rows = [
            compact(EventRow(seq=e.seq, type=e.type, actor=e.actor, about=maybe(e.about)))
            for e in events[:_CHANGES_SHOWN]
        ]
        table = Rows("events", ("seq", "type", "actor", "about"), rows, page_at=lambda n: cursors[n - 1])
        return Reply(head, [table], cursor_if_cut=lambda next_page: next_page)

    return check


WAIT = Query(
    name="wait",
    description="Use instead of polling. until: mail, task, finished (all ids), review, change.",
    details="With `cursor`, only later mail and changes count. If several conditions hold, the first in "
    "`until` answers, but messages and changes come in the journal's order. The reply shows the "
    "messages, the finished tasks' digests, or the fence, digest and results of the work to "
    "review. For `finished`, `stuck` names tasks that need a planner, and at the deadline "
    "`to_review` names those that the caller could review. For `task`, `drained` says that no "
    "more can come. Once all that is left of `ids`, or of the tasks that the caller could take, needs a "
    "planner, the reason is `stuck`, unless `until` has `change`.",
    arguments=WaitArguments,
    reply=WaitReply,
    right="read",
    tool_sets=("all", "worker"),
    needs_agent=True,
    timeout_s=lambda arguments: arguments.timeout_s,
    answer=_wait,
)

PROVIDES = (
    OPERATIONS.provide(WAIT),
    WAITS.provide(Wait("task", _task)),
    WAITS.provide(Wait("finished", _finished)),
    WAITS.provide(Wait("change", _change, next_after=_next_change)),
)
