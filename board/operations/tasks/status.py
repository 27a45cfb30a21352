"""`status`: the tasks as a table, one task whole, and the views that other features add."""

import re
from collections import Counter
from itertools import islice

from pydantic import Field

from tallyboard.board import extension_points
from tallyboard.board.extension_points import HEALTH, VIEWS, StatusView
from tallyboard.board.operations.needs.query import gather
from tallyboard.board.operations.replies import StatusReply, TasksView
from tallyboard.board.operations.tasks.replies import TaskRow
from tallyboard.board.protocol import columns, values
from tallyboard.board.protocol.arguments import ReadArguments
from tallyboard.board.protocol.operation import OPERATIONS, Query
from tallyboard.board.render.parts import Rows
from tallyboard.board.render.reply import Pager, Reply, bad_page, compact, maybe, most_rows
from tallyboard.board.workspace.locate import Place
from tallyboard.board.workspace.paths import Speller
from tallyboard.kernel import Context, Refusal, Topics, cursor_position, event_text, quote
from tallyboard.policies import access
from tallyboard.policies.governance.opinions import fence_to_review
from tallyboard.policies.tasks import blockers, lookup
from tallyboard.projections import leases
from tallyboard.projections.tasks import browsing, imports, queries, queue
from tallyboard.projections.tasks.events import HANDED_IN, STATES, State
from tallyboard.projections.tasks.queries import Task

# A page starts at a place in the order, not at a count, so tasks that move meanwhile shift no others.
_PAGE = re.compile(rf"({'|'.join(STATES)})\.([0-4])\.([0-9]{{1,14}})")
_SINCE_PAGE = re.compile(r"changed\.([0-9]{1,14})")


class StatusArguments(ReadArguments):
    UNLISTED = frozenset({"labels", "holder"})

    view: values.Id = Field("tasks", description="`tasks`, `agents` or `paths`.")
    id: values.Id | None = Field(None, description="One task, whole.")
    state: State | None = Field(None, description="Only tasks in this state.")
    topic: values.TopicPattern | None = Field(None, description="Only this topic or pattern.")
    labels: values.Labels = Field([], description="Only tasks with all of these.")
    path: values.Reference | None = Field(None, description="Only the path claims that overlap this one.")
    holder: values.Name | None = Field(None, description="Only the path claims of this agent.")
    since: values.Id | None = Field(None, description="A cursor: only tasks that changed after it.")


def describe(ctx: Context, task: Task) -> TaskRow:
    lease = leases.find(ctx.view, task.holder, queries.resource(task.id)) if task.state == "claimed" else None
    shown = compact(
        TaskRow(
            id=task.id,
            state=task.state,
            priority=task.priority,
            topic=task.topic,
            holder=maybe(lease.holder if lease else None),
            expires_in_s=maybe(ctx.seconds_until(lease.deadline_ms) if lease else None),
            assignee=maybe(task.assignee),
            labels=maybe(list(task.labels)),
            title=queries.title(ctx.view, task),
            why=maybe(_why(ctx, task)),
        )
    )
    return extension_points.extended(shown, ctx, extension_points.TASK_FIELDS, task)


def _why(ctx: Context, task: Task) -> str | None:
    if task.state not in ("blocked", "failed"):
        return None
    last = queries.last_attempt(ctx.view, task) if task.state == "failed" else None
    reason = last and (event_text(ctx.view, last.digest_seq, "digest") or last.outcome)
    if task.parked:
        reason = queries.why_parked(ctx.view, task.parked_seq)
    why = (
        f"{task.spent} of {task.max_attempts} attempts spent"
        if task.state == "failed"
        else blockers.why_blocked(ctx, task)
    )
    return f"{why}: {reason}" if reason else why


def _spell(arguments: StatusArguments, place: Place) -> None:
    if arguments.path is not None:
        arguments.path = Speller(place).one(arguments.path)
        if "view" not in arguments.model_fields_set:
            arguments.view = "paths"


def _status(ctx: Context, arguments: StatusArguments) -> Reply[StatusReply]:
    views = {view.name: view for view in ctx.extensions(VIEWS)}
    if arguments.view not in views:
        raise Refusal(
            "invalid",
            f"must be one of {', '.join(sorted(views))}, not {quote(arguments.view)}.",
            field=("view",),
        )
    unused = arguments.model_fields_set - {
        "view",
        *ReadArguments.model_fields,
        *views[arguments.view].filters,
    }
    if unused:
        raise Refusal(
            "invalid", f"view {arguments.view} takes no {', '.join(sorted(unused))}. Leave that out."
        )
    return views[arguments.view].answer(ctx, arguments)


def _tasks(ctx: Context, arguments: StatusArguments) -> Reply[TasksView]:
    topics = ctx.caller.scope.topics.narrow(arguments.topic)
    if arguments.id is not None:
        return _one(ctx, lookup.visible(ctx, arguments.id), arguments)
    if arguments.labels and arguments.since:
        raise Refusal("invalid", "since does not go with labels. Leave one out.")
    counts = queue.counts(ctx.view, topics, arguments.labels)
    rows = (
        _changed(ctx, topics, arguments.since, arguments)
        if arguments.since
        else _listed(ctx, topics, counts, arguments)
    )
    health = extension_points.fields(ctx, HEALTH, topics) | {"failed": counts.get("failed", 0)}
    health["parked"] = browsing.parked(ctx.view, topics, 0)[1] if "blocked" in counts else 0
    troubles = {name: count for name, count in health.items() if count}
    is_overview = not (arguments.page or arguments.since or arguments.state or arguments.labels)
    head = TasksView(
        counts=counts,
        health=maybe(troubles or None),
        needs_person=maybe((_needs_person(ctx, topics) or None) if is_overview else None),
        cursor=ctx.head.cursor,
    )
    return Reply(compact(head), [rows])


def _needs_person(ctx: Context, topics: Topics) -> dict[str, int]:
    """A worker can settle none of it. Mail that is listed for an agent is its own, and not the person's."""
    audits = ctx.caller.scope.audits
    found = gather(ctx, topics).needs if audits or access.may(ctx, "plan") else ()
    return dict(Counter(need.kind for need in found if audits or need.kind != "mail"))


def _one(ctx: Context, task: Task, arguments: StatusArguments) -> Reply[TasksView]:
    # With it comes all that reads entries, which a list has no use for.
    from tallyboard.board.operations.tasks.handover import handover

    fields = TaskRow(id=task.id)
    if arguments.page is None:
        parent = task.parent and lookup.shown(ctx, queries.get(ctx.view, task.parent))
        own = task.state == "claimed" and task.holder == ctx.caller.agent
        noted_by = browsing.progress_author(ctx.view, task)
        fields = describe(ctx, task) | compact(
            TaskRow(
                id=task.id,
                fence=maybe(fence_to_review(ctx.view, task) if own or task.state in HANDED_IN else None),
                parent=maybe(parent),
                author=task.author,
                attempts_spent=task.spent,
                max_attempts=task.max_attempts,
                review=maybe(task.review or None),
                gates=maybe(task.gates),
                progress_by=maybe(None if noted_by == task.holder else noted_by),
            )
        )
    pager = Pager(arguments.page, arguments.budget_tokens)
    handover(ctx, task, pager)
    add_details(ctx, task, pager)
    return pager.reply(TasksView(task=fields))


def add_details(ctx: Context, task: Task, pager: Pager) -> None:
    for add in ctx.extensions(extension_points.TASK_DETAILS):
        add(ctx, task, pager)


def _listed(ctx: Context, topics: Topics, counts: dict[State, int], arguments: StatusArguments) -> Rows:
    states = [state for state in STATES if arguments.state in (None, state)]
    from_rank = passed = 0
    if arguments.page is not None:
        match = _PAGE.fullmatch(arguments.page)
        if match is None or match[1] not in states:
            raise bad_page(arguments.page)
        states = states[[*map(str, states)].index(match[1]) :]
        from_rank = queries.rank(int(match[2]), int(match[3]))
        passed = queue.count_before(ctx.view, states[0], topics, from_rank, arguments.labels)
    found = (
        task_id
        for state in states
        if state in counts
        for _, task_id in queue.select(
            ctx.view, state, queue.Selection(topics, arguments.labels), from_rank if state == states[0] else 0
        )
    )
    # One more than can be shown, to know where the next page starts.
    most = most_rows(arguments.budget_tokens) // 2
    tasks = [queries.get(ctx.view, task_id) for task_id in islice(found, most + 1)]
    rows = [describe(ctx, task) for task in tasks[:most]]
    more = sum(counts.get(state, 0) for state in states) - passed - len(rows)
    return Rows(
        "tasks",
        columns.TASKS,
        rows,
        more,
        page_at=lambda n: f"{tasks[n].state}.{tasks[n].priority}.{tasks[n].added_seq}",
    )


def _changed(ctx: Context, topics: Topics, since: str, arguments: StatusArguments) -> Rows:
    after = cursor_position(ctx.view, since)
    if arguments.page is not None:
        match = _SINCE_PAGE.fullmatch(arguments.page)
        if match is None:
            raise bad_page(arguments.page)
        after = int(match[1])
    tasks, total = queue.changed_since(
        ctx.view, after, ctx.head.seq, topics, arguments.state, most_rows(arguments.budget_tokens) // 2
    )
    rows = [describe(ctx, task) for task in tasks]
    return Rows(
        "tasks",
        columns.TASKS,
        rows,
        total - len(rows),
        page_at=lambda n: f"changed.{tasks[n - 1].changed_seq if n else after}",
    )


STATUS = Query(
    name="status",
    description="view: tasks, agents or paths. id: one task whole, and why it is blocked.",
    details="`health` counts the listed entries that are `contested`, `doubtful`, `stale` or "
    "`dangling`; `failed` and `parked` tasks; disputes with `doubt_spreading`; tasks held back "
    "as `import_unfinished`; queues with `landing_stopped`; tasks with `no_lander`; "
    "and, for the operator and auditors, `paused_threads`. Planners and auditors also get "
    "`needs_person`, which counts each kind that `needs` lists, unless they filter by more than "
    "`topic`. The view "
    "`agents` shows each one's `record`, and any `peers`.",
    arguments=StatusArguments,
    reply=StatusReply,
    right="read",
    tool_sets=("all", "worker"),
    resolve=_spell,
    answer=_status,
)

PROVIDES = (
    OPERATIONS.provide(STATUS),
    VIEWS.provide(StatusView("tasks", _tasks, ("id", "state", "topic", "labels", "since"))),
    HEALTH.provide(lambda ctx, topics: {"import_unfinished": imports.count_held(ctx.view, topics)}),
)
