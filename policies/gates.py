"""Gates: a task that names one, and all below that task, wait until it is open."""

from collections.abc import Iterable, Iterator

from tallyboard.kernel import AUDITORS, Context, Decision, Draft, Event, Policy, Refusal, View, listing
from tallyboard.policies import access
from tallyboard.policies.tasks.lookup import sees
from tallyboard.policies.tasks.planning import WOULD_HOLD, NewTask
from tallyboard.policies.tasks.readiness import (
    HOLDS,
    is_clear_but_for_holds,
    recheck_found,
    recheck_with_children,
)
from tallyboard.projections import gates
from tallyboard.projections.tasks import browsing
from tallyboard.projections.tasks import events as task_events
from tallyboard.projections.tasks import queries as tasks
from tallyboard.projections.tasks.queries import Task

NAME = "task_gates"


def of_task(view: View, task: Task) -> list[str]:
    """Its own gates and those of its ancestors."""
    return sorted({name for member in tasks.lineage(view, task) for name in member.gates})


def as_hold(name: str) -> str:
    return f"gate {name} (closed)"


def held(view: View, ids: Iterable[str]) -> Iterator[Task]:
    """Of the tasks from `gates.at_closed`, those that wait for nothing but gates."""
    return (task for name in ids if is_clear_but_for_holds(view, task := tasks.get(view, name)))


def change(ctx: Context, name: str, is_open: bool, reason: str | None, if_seq: int | None) -> Decision[bool]:
    """Opens or closes a gate. Gives whether that changed it."""
    what = f"{'Opening' if is_open else 'Closing'} a gate"
    _require_planner(ctx, what)
    if not ctx.caller.scope.topics.is_all:
        # Even if only its own tasks name the gate today: one in another topic may do so tomorrow.
        raise Refusal(
            "forbidden",
            f"{what} needs a grant for all topics, since a gate is the whole board's. "
            "Ask the operator, or change the gates of your own tasks.",
        )
    gate = gates.get(ctx.view, name)
    if gate.is_open == is_open:
        return False
    if if_seq not in (None, gate.seq):
        raise Refusal("conflict", f"The gate {name} has changed since you looked. Look again.")
    kind, data = gates.OPENED if is_open else gates.CLOSED, gates.About(gate=name)
    yield kind(data, about=gates.resource(name), text={"reason": reason} if reason else None)
    queued = gates.CHECKS_QUEUED(data, audience=AUDITORS)
    yield from recheck_found(ctx, gates.affected(ctx.view, name), queued)
    return True


def _require_planner(ctx: Context, what: str) -> None:
    """Without tokens every agent has the role planner, so its claims have to tell."""
    access.require(ctx, "plan", what)
    if ctx.agent == access.OPERATOR:
        return
    if browsing.held(ctx.view, ctx.agent):
        sign = "holds a task"
    elif ctx.caller.grant is None and gates.has_worked(ctx.view, ctx.agent):
        sign = "has worked on another's task"
    else:
        return
    raise Refusal("forbidden", f"{what} is not for a worker, and {ctx.agent} {sign}. Ask the person.")


def _holds(ctx: Context, task: Task) -> list[str]:
    return [as_hold(name) for name in of_task(ctx.view, task) if not gates.get(ctx.view, name).is_open]


def _would_hold(ctx: Context, task: NewTask) -> bool:
    return not all(gates.get(ctx.view, name).is_open for name in task.gates)


def _guard(ctx: Context, draft: Draft) -> None:
    if draft.type is task_events.EDITED and ("gates" in draft.data or "parent" in draft.data):
        _guard_edit(ctx, tasks.get(ctx.view, draft.data["id"]), draft)
    elif draft.type is task_events.DONE and (reasons := _holds(ctx, tasks.get(ctx.view, draft.data["id"]))):
        # For a policy that did not ask `done_or_deferred`. What has landed comes from the board, unguarded.
        raise Refusal(
            "conflict",
            f"{draft.data['id']} waits for {listing(reasons)}, so it cannot be done. Open that first.",
        )


def _guard_edit(ctx: Context, task: Task, edit: Draft) -> None:
    """An open gate counts too, since it may be closed again."""
    parent = edit.data.get("parent", task.parent)
    above = [*tasks.lineage(ctx.view, tasks.get(ctx.view, parent))] if parent else []
    kept = {*edit.data.get("gates", task.gates), *(name for member in above for name in member.gates)}
    if lost := sorted(set(of_task(ctx.view, task)) - kept):
        _require_planner(ctx, f"Taking {task.id} from behind the gate {listing(lost)}")
    # The same gate on a task of the caller's own is no substitute, since it could take that off next.
    if any(one.gates and not sees(ctx, one) and one not in above for one in tasks.lineage(ctx.view, task)):
        raise Refusal(
            "forbidden", f"{task.id} is behind the gate of a task outside your topics. Ask the operator."
        )


def _edited(ctx: Context, event: Event[task_events.Edited]) -> Decision[None]:
    if "gates" in event.data:
        yield from recheck_with_children(ctx, event.data["id"])


POLICY = Policy(
    NAME,
    "Holds tasks back until their gates are open.",
    guard=_guard,
    react={task_events.EDITED: _edited},
    provides=(HOLDS.provide(_holds), WOULD_HOLD.provide(_would_hold)),
)
