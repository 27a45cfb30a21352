"""A task's paths are claimed with it and freed with it."""

from typing import Any

from tallyboard.kernel import Context, Decision, Event, Policy, Refusal, listing
from tallyboard.policies.paths import claiming, contention
from tallyboard.policies.paths.contention import Contention, Want
from tallyboard.policies.tasks.claiming import OBJECTIONS, PASS_OVER
from tallyboard.projections.paths import events, keys, queries
from tallyboard.projections.paths.queries import Waiter
from tallyboard.projections.tasks import events as task_events
from tallyboard.projections.tasks import queries as tasks
from tallyboard.projections.tasks.queries import Task

_WANTED_IN_SQL = 32
_HOLDING = ("claimed", "review", "landing")
# Only these check that the paths are free. One that was forced from the task may be another's by now.
_TAKING = (task_events.CLAIMED.name, task_events.EDITED.name)
_OTHER_WORK = "claim_task without an id, for work that does not collide"


def _contention(ctx: Context, agent: str, paths: list[str]) -> Contention:
    want = Want(agent, paths, shared=False)
    return Contention(ctx, queries.waiters(ctx.view), want, waits=True, for_task=True)


def _obstacle(ctx: Context, task: Task, agent: str, paths: list[str]) -> Refusal | None:
    if not paths:
        return None
    state = _contention(ctx, agent, paths)
    if state.is_free(agent):
        return None
    again = "call again" if ctx.caller.has_waited else "call again with wait_s"
    refusal = contention.refusal(ctx, state, agent, (_OTHER_WORK, again))
    if cycle := state.deadlock(agent):
        refusal.also += (Refusal("held", f"Waiting would deadlock: {' -> '.join(cycle)}."),)
        refusal.details |= {"cycle": cycle, "options": [state.way_out(cycle), _OTHER_WORK]}
    refusal.about, refusal.topic = tasks.resource(task.id), task.topic
    return refusal


def _objection(ctx: Context, task: Task) -> Refusal | None:
    return _obstacle(ctx, task, ctx.agent, task.paths)


def _passed_enough(ctx: Context) -> list[Waiter]:
    most = ctx.setting(contention.PASSES)
    return [one for one in queries.waiters(ctx.view) if one.passed_by.count(ctx.agent) >= most]


def _explain_none_ready(ctx: Context, refusal: Refusal) -> Decision[None]:
    """Otherwise the agent would wait for work that its own claims hold back."""
    yield from ()
    if refusal.code != "none_ready" or not (waiters := _passed_enough(ctx)):
        return
    holders = Contention(ctx, waiters).holders
    if names := [
        name for name in holders if any(c.holder == ctx.agent and not c.task for c in holders[name])
    ]:
        cause = f"You have had your turns ahead of {listing(names)}, waiting for paths that you hold."
        remedy = "Call release_paths before you wait for a task there."
        refusal.also += (Refusal("none_ready", cause, remedy=remedy),)


def _pass_over(ctx: Context) -> tuple[str, tuple[Any, ...]] | None:
    if not queries.any_held(ctx.view):
        return None
    # An agent that holds nothing is waited for by nobody, and so passes no waiter.
    queue = _passed_enough(ctx) if queries.own(ctx.view, ctx.agent, limit=1) else queries.waiters(ctx.view)
    wanted = sorted(
        keys.rule(ctx.view).keys(path for one in queue if one.agent != ctx.agent for path in one.paths)
    )
    return queries.tasks_with_free_paths(ctx.agent, wanted[:_WANTED_IN_SQL])


def _follow(ctx: Context, event: Event[Any]) -> Decision[None]:
    """Make the claims match the task. It keeps them in review and until it has landed."""
    any_held = queries.any_held(ctx.view)
    if not any_held and event.type not in _TAKING:
        return
    task = tasks.get(ctx.view, event.data["id"])
    if (
        not (any_held or task.paths)
        or task.holder is None
        or task.fence is None
        or (event.type == task_events.EDITED.name and "paths" not in event.data)
    ):
        return
    rule = keys.rule(ctx.view)
    wanted = {rule.key(path): path for path in task.paths} if task.state in _HOLDING else {}
    claims = queries.under_fence(ctx.view, task.fence)
    held = {claim.key for claim in claims}
    if event.type in _TAKING and (new := [path for key, path in wanted.items() if key not in held]):
        if event.type == task_events.EDITED.name and (refusal := _obstacle(ctx, task, task.holder, new)):
            refusal.details["options"] = [
                "edit it again when they are free",
                "take the task from its holder first",
            ]
            raise refusal
        data = events.Claimed(holder=task.holder, paths=new, task=task.id, fence=task.fence)
        if queries.waiters(ctx.view) and (passed := _contention(ctx, task.holder, new).passed[task.holder]):
            data["passed"] = passed
        yield events.CLAIMED(data, about=tasks.resource(task.id), topic=task.topic)
    yield from claiming.end(ctx, [claim for claim in claims if claim.key not in wanted], "task")


_MOVES = [
    kind for kind, (sources, target) in task_events.LIFE_CYCLE.items() if "claimed" in (*sources, target)
]

POLICY = Policy(
    "task_paths",
    "Claims a task's paths with it.",
    react=dict.fromkeys((*_MOVES, task_events.EDITED), _follow),
    on_refusal=_explain_none_ready,
    provides=(OBJECTIONS.provide(_objection), PASS_OVER.provide(_pass_over)),
)
