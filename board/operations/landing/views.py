"""What landing adds to tasks, hand-overs and the board's health."""

from tallyboard.board.extension_points import HANDOVER, HEALTH, TASK_FIELDS
from tallyboard.board.operations.tasks.replies import FailureRow, TaskLanding
from tallyboard.board.render.reply import Pager, compact, maybe
from tallyboard.kernel import Context, Event, Topics, clip, event_text
from tallyboard.policies.access import agent_topics
from tallyboard.policies.tasks.references import HIDDEN
from tallyboard.projections.entries import address
from tallyboard.projections.landing import events, queries
from tallyboard.projections.landing.events import COMMIT_CHARS
from tallyboard.projections.landing.queries import Branch, Target
from tallyboard.projections.tasks.events import HANDED_IN
from tallyboard.projections.tasks.queries import Task

# The board knows no commands, and without the flags of the run that queued it the work would land unchecked.
_RUN_LAND = "run `tallyboard land` with your checks"
_DETAIL_CHARS = 200
_FILES_SHOWN = 20
_NEXT: dict[events.Failure, str] = {
    "conflict": "Go on from this work: merge {target} into it, resolve the conflicts and commit.",
    "check": "Go on from this work: merge {target} into it, make the check pass and commit.",
    "missing": "Put the work on a branch that the lander can reach, and release it again.",
}


def is_served(ctx: Context, target: Target, one: Branch) -> bool:
    return target.lander is not None and agent_topics(ctx, target.lander).covers(one.topic)


def _why_waiting(ctx: Context, one: Branch) -> str:
    target = queries.target(ctx.view, one.target)
    if target.stopped:
        detail = " ".join((event_text(ctx.view, target.stopped_seq, "detail") or "").split())
        detail = clip(detail, _DETAIL_CHARS)
        why = f"{target.stopped}: {detail}" if detail else target.stopped
        return f"landing is stopped ({why}); fix that, then {_RUN_LAND}"
    if not is_served(ctx, target, one):
        return f"no lander{' for its topic' if target.lander else ''}; {_RUN_LAND}"
    return f"{'being landed by' if one.begun_seq else 'queued for'} {target.lander}"


def _task_fields(ctx: Context, task: Task) -> TaskLanding:
    if task.state != "review" and not (task.was_queued and task.state in ("landing", "done", "failed")):
        return {}
    one = queries.branch(ctx.view, task.id, task.fence)
    if one is None or one.task_commit is None:
        return {}
    if task.state == "failed":
        if one.failed_seq is None:
            return {}
        why = events.explain(queries.failure(ctx.view, one).data)
        return TaskLanding(why=f"{task.spent} of {task.max_attempts} attempts spent: {why}")
    if task.state == "done":
        if one.file_count:
            return TaskLanding(landed=(one.merge_commit or "")[:COMMIT_CHARS])
        return TaskLanding(unchanged=True)
    return compact(
        TaskLanding(
            target=one.target,
            commit=one.task_commit[:COMMIT_CHARS],
            unchanged=maybe(one.task_commit == one.base or None),
            why=maybe(_why_waiting(ctx, one) if task.state == "landing" else None),
        )
    )


def failed_check(ctx: Context, event: Event[events.Failed]) -> tuple[str | None, str | None]:
    """Its command, and its log's address as far as the caller may know it."""
    check = next((check for check in queries.checks(event) if check.result == "failed"), None)
    if check is None:
        return None, None
    is_hidden = check.log is not None and not ctx.caller.scope.allows(address.parse(check.log).topic)
    return check.command, HIDDEN if is_hidden else check.log


def _end(output: str, most_bytes: int) -> str:
    encoded = output.encode()
    return output if len(encoded) <= most_bytes else "…" + encoded[-most_bytes:].decode(errors="ignore")


def _earlier_work(ctx: Context, task: Task, pager: Pager) -> None:
    if task.fence is None or task.state in HANDED_IN or not queries.is_used(ctx.view):
        return
    attempts = queries.of_task(ctx.view, task.id)
    last = next((one for one in attempts if (task.state, task.fence) != ("claimed", one.fence)), None)
    # A failure stands until newer work is handed in, also past an attempt that crashed.
    handed_in = next((one for one in attempts if one.task_commit), None)
    if handed_in is not None and handed_in.failed_seq:
        _not_landed(ctx, handed_in, pager)
    elif last is not None and not last.landed_seq:
        pager.text("task.earlier_branch", last.branch)


def _not_landed(ctx: Context, one: Branch, pager: Pager) -> None:
    event = queries.failure(ctx.view, one)
    data, (command, log) = event.data, failed_check(ctx, event)
    row = FailureRow(
        why=events.explain(data),
        next=_NEXT[data["why"]].format(target=one.target),
        branch=maybe(one.branch),
        commit=(one.task_commit or "")[:COMMIT_CHARS],
        files=maybe(data["files"][:_FILES_SHOWN]),
        check=maybe(command),
        log=maybe(log),
        # A budget would cut off the end, which is what matters. A byte for each token leaves most of it free.
        output=maybe(_end(event_text(ctx.view, event.seq, "detail") or "", pager.budget_tokens)),
    )
    pager.rows("not_landed", ("why",), [row], compact)


def _health(ctx: Context, topics: Topics) -> dict[str, int]:
    if not queries.is_used(ctx.view):
        return {}
    targets = {target.target: target for target in queries.targets(ctx.view)}
    waiting = [
        (targets.get(one.target, Target(one.target)), one) for one in queries.waiting(ctx.view, topics)
    ]
    # A target that nobody uses any more needs nobody.
    in_use = {target for target, _ in waiting} | {target for target in targets.values() if target.lander}
    return {
        "landing_stopped": sum(target.stopped is not None for target in in_use),
        "no_lander": sum(not is_served(ctx, target, one) for target, one in waiting),
    }


PROVIDES = (TASK_FIELDS.provide(_task_fields), HANDOVER.provide(_earlier_work), HEALTH.provide(_health))
