"""Which work must land, with which commit, and what holds while it waits."""

import re
from typing import Any, NamedTuple

from tallyboard.kernel import (
    Context,
    Decision,
    Draft,
    Event,
    Policy,
    Refusal,
    Setting,
    limits,
    quote,
)
from tallyboard.policies import leases as lease_rules
from tallyboard.policies.landing import lease, merging
from tallyboard.policies.tasks.claiming import OBJECTIONS
from tallyboard.policies.tasks.lookup import draft, sees, visible
from tallyboard.policies.tasks.readiness import IRREVOCABLE
from tallyboard.policies.tasks.releasing import MUST_LAND, Release
from tallyboard.policies.tasks.steering import UNLANDED
from tallyboard.projections.landing import events, queries
from tallyboard.projections.landing.queries import Branch
from tallyboard.projections.paths import keys
from tallyboard.projections.paths import queries as path_queries
from tallyboard.projections.tasks import events as task_events
from tallyboard.projections.tasks import queries as tasks
from tallyboard.projections.tasks.events import Git
from tallyboard.projections.tasks.queries import Task

COMMIT = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
# What `git check-ref-format --branch` refuses.
_NOT_A_BRANCH = re.compile(r"[\x00-\x20\x7f~^:?*\[\\]|\.\.|@\{|//|^[-/.]|/\.|[/.]$|\.lock(/|$)|^(@|HEAD)$|^$")


class Destination(NamedTuple):
    target: str
    branch: str | None = None
    # With it, work that ends at this commit is done at once, as unchanged.
    base: str | None = None
    needs_checks: bool = False


def parse_branch(name: str) -> str:
    if _NOT_A_BRANCH.search(name) or len(name.encode()) > limits.REFERENCE_CHARS:
        raise Refusal("invalid", f"{quote(name)} cannot be the name of a branch. Give one such as main.")
    return name


def parse_commit(commit: str) -> str:
    if not COMMIT.fullmatch(commit):
        raise Refusal("invalid", f"{quote(commit)} is not a whole commit id, as `git rev-parse` prints it.")
    return commit


def _target_or_off(value: Any) -> str:
    if not isinstance(value, str):
        raise Refusal("invalid", f"tasks.land_into takes the name of a branch, not {quote(value)}.")
    return value and parse_branch(value)


LAND_INTO = Setting[str](
    "tasks.land_into",
    "",
    "The branch on which the work of agents outside `tallyboard work` must land. Empty for none.",
    _target_or_off,
)


def start_branch(ctx: Context, task_id: str, fence: int, where: Destination) -> Decision[None]:
    task = visible(ctx, task_id)
    if (task.state, task.holder, task.fence) != ("claimed", ctx.agent, fence):
        raise Refusal(
            "stale_claim",
            f"You do not hold {task.id} under that fence.",
            {"state": task.state},
            remedy="Claim it first, or other work.",
            about=tasks.resource(task.id),
            topic=task.topic,
        )
    one = branch_of(ctx, task)
    if one is None or (one.target, one.branch, one.base, bool(one.needs_checks)) != where:
        yield _started(task, where)


def _started(task: Task, where: Destination) -> Draft:
    data = events.BranchStarted(id=task.id, fence=task.fence or 0, target=where.target)
    if where.branch:
        data["branch"] = where.branch
    if where.base:
        data["base"] = where.base
    if where.needs_checks:
        data["needs_checks"] = True
    return draft(events.BRANCH_STARTED, task, data)


def branch_of(ctx: Context, task: Task) -> Branch | None:
    """That of its latest attempt."""
    return queries.branch(ctx.view, task.id, task.fence) if queries.is_used(ctx.view) else None


def _destination(ctx: Context, task: Task, git: Git) -> Destination | None:
    if one := branch_of(ctx, task):
        return Destination(one.target, one.branch, one.base)
    if (target := ctx.setting(LAND_INTO)) and "commit" in git:
        branch = parse_branch(git["branch"]) if "branch" in git else None
        return Destination(target, branch, git["commit"] if git.get("unchanged") else None)
    return None


def _must_land(ctx: Context, task: Task, release: Release | None) -> bool:
    if release is None:
        if (one := branch_of(ctx, task)) and task.state == "claimed":
            raise Refusal("conflict", f"{task.id} must land, so only its holder's release can finish it.")
        return one is not None
    git = release.git or Git()
    where = _destination(ctx, task, git)
    if where is None:
        return False
    if not COMMIT.fullmatch(git.get("commit", "")):
        cause, remedy = "names no commit", "Release it from its worktree, or give the whole id in git.commit."
    elif where.branch and git.get("branch", where.branch) != where.branch:
        # The commit of some other checkout would land in place of the work.
        cause = f"comes from the branch {git['branch']}"
        remedy = f"Put the work on {where.branch}, and release it from the worktree that has that branch."
    else:
        return True
    raise Refusal(
        "invalid",
        f"{task.id} must land on {where.target}, and this release {cause}.",
        effect="You still hold the task.",
        remedy=remedy,
    )


def _unlanded(ctx: Context, task: Task) -> str | None:
    last = next(iter(queries.of_task(ctx.view, task.id)), None)
    if last is not None and last.landed_seq is None:
        return f"whatever is on {last.branch or 'its branch'} has not landed on {last.target}"
    return f"work on this board lands on {target}" if (target := ctx.setting(LAND_INTO)) else None


def _pin(ctx: Context, event: Event[task_events.Released]) -> Decision[None]:
    """The commit is fixed by the release, so a review approves it and later commits do not land."""
    if "fence" not in event.data:
        return
    task, git = tasks.get(ctx.view, event.data["id"]), event.data.get("git", Git())
    if where := _destination(ctx, task, git):
        if branch_of(ctx, task) is None:
            yield _started(task, where)
        pinned = events.Pinned(
            id=task.id, fence=event.data["fence"], target=where.target, commit=git["commit"]
        )
        yield draft(events.PINNED, task, pinned)


def _queued(ctx: Context, event: Event[task_events.Released]) -> Decision[None]:
    yield from _pin(ctx, event)
    task = tasks.get(ctx.view, event.data["id"])
    if (one := branch_of(ctx, task)) and one.base and one.task_commit == one.base:
        yield from merging.finish_unchanged(ctx, task, one, one.base)


def _is_begun(ctx: Context, task: Task) -> bool:
    return task.state == "landing" and (one := branch_of(ctx, task)) is not None and one.begun_seq is not None


def _guard(ctx: Context, event: Draft) -> None:
    """The target may have moved already, so what would take a task back must wait for the outcome."""
    is_relinked = event.type is task_events.EDITED and ("after" in event.data or "parent" in event.data)
    if is_relinked or event.type in (task_events.CANCELLED, task_events.REOPENED):
        _refuse_if_begun(ctx, event.data["id"])
    if is_relinked or event.type is task_events.ADDED:
        _refuse_if_begun(ctx, event.data.get("parent"))


def _refuse_if_begun(ctx: Context, task_id: str | None) -> None:
    task = tasks.find(ctx.view, task_id) if task_id and queries.is_used(ctx.view) else None
    if task is not None and _is_begun(ctx, task):
        raise Refusal(
            "conflict",
            f"{task.id} has passed its checks, and is being put on its target now.",
            {"state": task.state},
            effect="Nothing was written.",
            remedy="Try again in a moment. If its lander has died, `tallyboard land` finishes it.",
        )


def _own_paths_wait(ctx: Context, task: Task) -> Refusal | None:
    """An agent's own paths never stand in its way. But a new branch would lack what has yet to land."""
    if not (task.paths and path_queries.any_held(ctx.view) and queries.is_used(ctx.view)):
        return None
    wanted = keys.rule(ctx.view).keys(task.paths)
    for claim in path_queries.own(ctx.view, ctx.agent):
        if claim.task and any(keys.overlap(claim.key, key) for key in wanted):
            other = tasks.get(ctx.view, claim.task)
            if other.state != "claimed" and branch_of(ctx, other):
                name = other.id if sees(ctx, other) else "A task"
                return _must_wait(task, f"{name} keeps {claim.path} until it has landed.")
    return None


def _retries_take_turns(ctx: Context, task: Task) -> Refusal | None:
    """Of tasks that mend a conflict in one file together, all but one would conflict again."""
    if not (task.was_queued and (own := queries.conflicts(ctx.view, task.id))):
        return None
    for name in queries.retrying(ctx.view):
        if shared := own & queries.conflicts(ctx.view, name):
            other = name if sees(ctx, tasks.get(ctx.view, name)) else "another task"
            cause = f"{task.id} waits until {other} has landed, since both conflicted in {min(shared)[1]}."
            return _must_wait(task, cause)
    return None


def _must_wait(task: Task, cause: str) -> Refusal:
    remedy = "Claim without an id to get other work, or wait for that."
    return Refusal("held", cause, remedy=remedy, about=tasks.resource(task.id), topic=task.topic)


POLICY = Policy(
    "task_landing",
    "Holds a task with code back until that has landed.",
    guard=_guard,
    react={task_events.SUBMITTED: _pin, task_events.QUEUED: _queued},
    settings=(LAND_INTO,),
    provides=(
        MUST_LAND.provide(_must_land),
        UNLANDED.provide(_unlanded),
        IRREVOCABLE.provide(_is_begun),
        OBJECTIONS.provide(_own_paths_wait),
        OBJECTIONS.provide(_retries_take_turns),
        lease_rules.KINDS.provide(lease.KIND),
    ),
)
