"""`landing_queue`: what waits for each target, and what has come of the rest."""

from functools import partial
from typing import Any

from pydantic import Field

from tallyboard.board.operations.landing.commands import BranchName
from tallyboard.board.operations.landing.replies import (
    FailedRow,
    LandedRow,
    LandingQueueReply,
    QueueRow,
    TargetRow,
    WaitingRow,
)
from tallyboard.board.operations.landing.views import failed_check
from tallyboard.board.protocol import values
from tallyboard.board.protocol.arguments import ReadArguments
from tallyboard.board.protocol.operation import OPERATIONS, Query
from tallyboard.board.render.reply import Pager, Reply, compact, maybe
from tallyboard.kernel import Context, cursor_position, event_text
from tallyboard.policies.landing import files, lease
from tallyboard.projections.landing import queries
from tallyboard.projections.landing.queries import Branch
from tallyboard.projections.tasks import queries as tasks

_FILES_SHOWN = 20


class QueueArguments(ReadArguments):
    target: BranchName | None = Field(None, description="Only this one.")
    since: values.Id | None = Field(None, description="A cursor: also what has landed or failed after it.")
    wait_s: values.Timeout = Field(0, description="Wait this long for a task to be waiting.")


def _target(ctx: Context, name: str) -> TargetRow:
    target = queries.target(ctx.view, name)
    held = lease.find(ctx, target)
    row = TargetRow(
        target=name,
        lander=maybe(target.lander),
        expires_in_s=maybe(ctx.seconds_until(held.deadline_ms) if held else None),
        stopped=maybe(target.stopped),
        detail=maybe(event_text(ctx.view, target.stopped_seq, "detail")),
    )
    if begun := [one for one in queries.begun(ctx.view, name) if ctx.caller.scope.allows(one.topic)]:
        data = queries.merge(ctx.view, begun[0]).data
        row["open_base"], row["open_commit"] = data["base"], data["commit"]
        row["open_tasks"] = [one.task for one in begun]
    return compact(row)


def _row(ctx: Context, one: Branch) -> Any:
    attempt = tasks.attempt(ctx.view, one.task, one.fence)
    return QueueRow(
        id=one.task,
        fence=one.fence,
        target=one.target,
        title=tasks.title(ctx.view, tasks.get(ctx.view, one.task)),
        topic=one.topic,
        agent=attempt.agent if attempt else "",
        commit=one.task_commit or "",
        branch=maybe(one.branch),
    )


def _waiting(ctx: Context, one: Branch) -> WaitingRow:
    paths = files.fold(tasks.get(ctx.view, one.task).paths, _FILES_SHOWN)
    row: WaitingRow = _row(ctx, one) | {
        "base": maybe(one.base),
        "paths": maybe(paths),
        "needs_checks": maybe(bool(one.needs_checks) or None),
    }
    return compact(row)


def _landed(ctx: Context, one: Branch) -> LandedRow:
    data = queries.merge(ctx.view, one).data
    row: LandedRow = _row(ctx, one) | {
        "merge_commit": data["merge_commit"],
        "file_count": data["file_count"],
        "unchanged": maybe(not data["file_count"] or None),
        "flaky": maybe(any(check["result"] == "flaky" for check in data["checks"]) or None),
        "outside_paths": maybe(files.fold(data["outside_paths"], _FILES_SHOWN)),
    }
    return compact(row)


def _failed(ctx: Context, one: Branch) -> FailedRow:
    event = queries.failure(ctx.view, one)
    row: FailedRow = _row(ctx, one) | {
        "why": event.data["why"],
        "state": tasks.state_of(ctx.view, one.task),
        "files": maybe(event.data["files"][:_FILES_SHOWN]),
        "log": maybe(failed_check(ctx, event)[1]),
    }
    return compact(row)


def _queue(ctx: Context, arguments: QueueArguments) -> Reply[LandingQueueReply]:
    def wanted(found: list[Branch]) -> list[Branch]:
        return [one for one in found if arguments.target in (None, one.target)]

    topics = ctx.caller.scope.topics
    waiting = wanted(queries.waiting(ctx.view, topics))
    known = {one.target for one in waiting} | {one.target for one in queries.targets(ctx.view)}
    pager = Pager(arguments.page, arguments.budget_tokens)
    names = [arguments.target] if arguments.target else sorted(known)
    pager.rows("targets", ("target",), names, partial(_target, ctx), even_if_empty=True)
    pager.rows("waiting", ("id",), waiting, partial(_waiting, ctx), even_if_empty=True)
    if arguments.since is not None:
        seq = cursor_position(ctx.view, arguments.since)
        landed, failed = (
            queries.landed_since(ctx.view, seq, topics),
            queries.failed_since(ctx.view, seq, topics),
        )
        pager.rows("landed", ("id",), wanted(landed), partial(_landed, ctx), even_if_empty=True)
        pager.rows("failed", ("id",), wanted(failed), partial(_failed, ctx), even_if_empty=True)
    reply = pager.reply(LandingQueueReply(cursor=ctx.head.cursor))
    if not waiting:
        reply.retry_when = lambda later: bool(wanted(queries.waiting(later.view, later.caller.scope.topics)))
    return reply


QUEUE = Query(
    name="landing_queue",
    description="Each target with its lander, and the tasks that wait to land, in order.",
    details="The tasks of an open landing are still among those that wait. A row names at most "
    f"{_FILES_SHOWN} paths or files.",
    arguments=QueueArguments,
    reply=LandingQueueReply,
    right="read",
    tool_sets=(),
    timeout_s=lambda arguments: arguments.wait_s,
    answer=_queue,
)

PROVIDES = (OPERATIONS.provide(QUEUE),)
