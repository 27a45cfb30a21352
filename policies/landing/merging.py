"""Leaving the queue. The board and git cannot commit together, so a landing is begun and then finished.

Between the two its tasks cannot be taken back, and whoever lands next can tell from git how it went.
"""

from collections.abc import Sequence
from typing import NamedTuple

from tallyboard.kernel import Context, Decision, Draft, Refusal, listing
from tallyboard.policies.landing import files, lease
from tallyboard.policies.tasks.lookup import draft, sees, visible
from tallyboard.policies.tasks.releasing import done_or_deferred
from tallyboard.projections.landing import events, queries
from tallyboard.projections.landing.queries import Branch, Check
from tallyboard.projections.paths import keys
from tallyboard.projections.tasks import events as task_events
from tallyboard.projections.tasks import queries as tasks
from tallyboard.projections.tasks.queries import Task

_READ_AGAIN = "Read the queue again with landing_queue."


class Merge(NamedTuple):
    id: str
    fence: int
    merge_commit: str
    files: Sequence[str]
    # Where `files` is folded already.
    file_count: int | None = None


class Landing(NamedTuple):
    target: str
    base: str
    commit: str
    merges: Sequence[Merge]
    checks: Sequence[Check] = ()


class Failure(NamedTuple):
    id: str
    fence: int
    why: events.Failure
    files: Sequence[str] = ()
    checks: Sequence[Check] = ()
    detail: str | None = None


def begin(ctx: Context, fence: int, landing: Landing) -> Decision[None]:
    lease.require(ctx, landing.target, fence)
    if begun := lease.open_landing(ctx, landing.target):
        first = queries.merge(ctx.view, begun[0]).data
        asked = landing.base, landing.commit, [(merge.id, merge.fence) for merge in landing.merges]
        if asked == (first["base"], first["commit"], [(one.task, one.fence) for one in begun]):
            return
        raise Refusal(
            "conflict",
            f"The landing of {first['commit']} on {landing.target} is unfinished.",
            remedy="End it first, with finish_landing.",
        )
    found = [(merge, _waiting(ctx, landing.target, merge.id, merge.fence)) for merge in landing.merges]
    if gone := [merge.id for merge, one in found if one is None]:
        raise _not_waiting(landing.target, gone)
    for merge, one in found:
        assert one is not None
        task = tasks.get(ctx.view, merge.id)
        yield draft(events.BEGUN, task, _merged(ctx, task, one, landing, merge), _text(landing.checks))


def finish(ctx: Context, target: str, fence: int, commit: str, landed: bool) -> Decision[list[str]]:
    """Gives the tasks that landed."""
    begun = lease.open_landing(ctx, target)
    if not begun or queries.merge(ctx.view, begun[0]).data["commit"] != commit:
        return _finished_before(ctx, target, commit, landed)
    lease.require(ctx, target, fence)
    for one in begun:
        task = tasks.get(ctx.view, one.task)
        if landed:
            event = queries.merge(ctx.view, one)
            yield draft(events.LANDED, task, event.data, event.text)
            yield _done(task)
            continue
        yield draft(events.ABORTED, task, events.Attempted(id=one.task, fence=one.fence, target=target))
        if done_or_deferred(ctx, task) is task_events.DEFERRED:
            yield draft(task_events.DEFERRED, task, task_events.Released(id=task.id))
    return [one.task for one in begun] if landed else []


def _done(task: Task) -> Draft:
    """From the board, so that no guard leaves a task merged but open."""
    return draft(task_events.DONE, task, task_events.Released(id=task.id))._replace(from_board=True)


def _finished_before(ctx: Context, target: str, commit: str, landed: bool) -> list[str]:
    found = queries.with_commit(ctx.view, commit, ctx.caller.scope.topics, "checked") if landed else []
    # A task that only started from this commit, and changed nothing, was no part of its landing.
    ids = [one.task for one in reversed(found) if one.target == target and one.task_commit != one.base]
    if landed and not ids:
        raise Refusal("conflict", f"No landing of {commit} on {target} is open.", remedy=_READ_AGAIN)
    return ids


def finish_unchanged(ctx: Context, task: Task, one: Branch, commit: str) -> Decision[None]:
    """Its commit is the one that it started from, so there is nothing to merge or check."""
    landing = Landing(one.target, commit, commit, ())
    yield draft(events.LANDED, task, _merged(ctx, task, one, landing, Merge(task.id, one.fence, commit, ())))
    yield draft(task_events.DONE, task, task_events.Released(id=task.id))


def fail(ctx: Context, target: str, fence: int, failure: Failure) -> Decision[task_events.State]:
    lease.require(ctx, target, fence)
    task = visible(ctx, failure.id)
    if (known := queries.branch(ctx.view, task.id, failure.fence)) and known.failed_seq:
        return task.state
    one = _waiting(ctx, target, task.id, failure.fence)
    if one is None:
        raise _not_waiting(target, [task.id])
    if one.begun_seq:
        raise Refusal(
            "conflict", f"The landing of {task.id} has begun.", remedy="End it first, with finish_landing."
        )
    failed = events.Failed(
        id=task.id,
        fence=one.fence,
        target=target,
        why=failure.why,
        files=files.fold(failure.files),
        checks=_runs(failure.checks),
    )
    yield draft(events.FAILED, task, failed, _text(failure.checks, failure.detail))
    yield draft(task_events.ATTEMPT_FAILED, task, task_events.Released(id=task.id, spent=task.spent + 1))
    return tasks.state_of(ctx.view, task.id)


def _waiting(ctx: Context, target: str, task_id: str, fence: int) -> Branch | None:
    task = tasks.find(ctx.view, task_id)
    if task is None or not sees(ctx, task) or (task.state, task.fence) != ("landing", fence):
        return None
    # After a change that affects very many tasks, its turn to be deferred may not have come.
    if done_or_deferred(ctx, task) is task_events.DEFERRED:
        return None
    one = queries.branch(ctx.view, task_id, fence)
    return one if one is not None and one.target == target else None


def _not_waiting(target: str, ids: list[str]) -> Refusal:
    cause = f"Not waiting to land on {target} under that fence: {listing(ids)}."
    return Refusal("conflict", cause, {"tasks": ids}, remedy=_READ_AGAIN)


def _merged(ctx: Context, task: Task, one: Branch, landing: Landing, merge: Merge) -> events.Merged:
    return events.Merged(
        id=task.id,
        fence=one.fence,
        target=one.target,
        task_commit=one.task_commit or "",
        merge_commit=merge.merge_commit,
        base=landing.base,
        commit=landing.commit,
        files=files.fold(merge.files),
        file_count=max(merge.file_count or 0, len(set(merge.files))),
        outside_paths=files.fold(files.outside(keys.rule(ctx.view), task.paths, merge.files)),
        checks=_runs(landing.checks),
    )


def _runs(checks: Sequence[Check]) -> list[events.CheckRun]:
    runs = []
    for check in checks:
        runs.append(events.CheckRun(result=check.result, took_ms=round(check.seconds * 1000)))
        if check.log:
            runs[-1]["log"] = check.log
    return runs


def _text(checks: Sequence[Check], detail: str | None = None) -> dict[str, object] | None:
    text = {"commands": [check.command for check in checks], "detail": detail}
    return {name: value for name, value in text.items() if value} or None
