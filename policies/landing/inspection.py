"""What must be known of work before it joins the queue, which only its worker's machine can tell."""

from typing import NotRequired, TypedDict

from tallyboard.kernel import Context, Policy, Refusal, limits, read_event
from tallyboard.policies import access
from tallyboard.policies.landing.entering import COMMIT, LAND_INTO, branch_of
from tallyboard.policies.tasks.releasing import MUST_LAND, Release
from tallyboard.projections.landing import queries
from tallyboard.projections.tasks import browsing
from tallyboard.projections.tasks import queries as tasks
from tallyboard.projections.tasks.events import Git
from tallyboard.projections.tasks.queries import Task

STILL_HELD = "You still hold the task."


class Surroundings(TypedDict):
    """What tells an agent's work from that of others in its repository."""

    # Where the claim was made, and whether it is the task's first.
    claimed: Git
    is_first: bool
    # Since the task was added.
    age_s: int
    worktrees_of_others: list[str]
    # By commit, the other tasks that were handed in and have not landed.
    unlanded: dict[str, str]


class Inspection(TypedDict):
    """What the caller's machine needs to find the work. It has one of the last two."""

    target: str
    # The runner knows where its command has worked, and can answer no question.
    is_runner: bool
    branch: NotRequired[str]
    surroundings: NotRequired[Surroundings]


def is_runner(ctx: Context) -> bool:
    return ctx.caller.via in access.RUNNERS


def _require_inspection(ctx: Context, task: Task, release: Release | None) -> bool:
    """The caller's gateway answers this refusal by itself, so only those that have no git are shown it."""
    if release is None:
        return False
    started, git = branch_of(ctx, task), release.git or Git()
    target = started.target if started else ctx.setting(LAND_INTO)
    if not target or (git.get("unchanged") and not started):
        return False
    has_commit = COMMIT.fullmatch(git.get("commit", ""))
    # A program that gives a bare commit has made it, or has no machine that could be asked.
    is_bare = not git.keys() & {"host", "worktree"} and (ctx.caller.host is None or is_runner(ctx))
    if has_commit and (release.is_clean or is_bare):
        return False
    asked = Inspection(target=target, is_runner=is_runner(ctx))
    if started and started.branch:
        asked["branch"] = started.branch
    else:
        asked["surroundings"] = _surroundings(ctx, task)
    lack = "does not say that all is committed" if has_commit else "names no commit"
    how = '{"worktree": FOLDER}' if ctx.caller.host else '{"commit": WHOLE_ID, "branch": NAME, "clean": true}'
    raise Refusal(
        "invalid",
        f"{task.id} must land on {target}, and this release {lack}.",
        {"inspect": asked},
        effect=STILL_HELD,
        remedy=f"Commit your work, and release again with git: {how}."
        + ("" if started else ' If you changed nothing, give git: {"unchanged": true}.'),
    )


def _surroundings(ctx: Context, task: Task) -> Surroundings:
    view, scope, most = ctx.view, ctx.caller.scope, limits.TASKS_COMPARED
    own, added = tasks.last_attempt(view, task), read_event(view, task.added_seq)
    held = (
        tasks.last_attempt(view, one) for one in browsing.in_state(view, "claimed", scope.topics, 0, most)
    )
    return Surroundings(
        claimed=own.git if own else Git(),
        is_first=own is not None and own.number == 1,
        age_s=(ctx.now_ms - added.board_ms) // 1000 if added else 0,
        worktrees_of_others=[
            one.git["worktree"] for one in held if one and one.agent != ctx.agent and "worktree" in one.git
        ],
        unlanded={
            one.task_commit: one.task if scope.allows(one.topic) else "another task"
            for one in queries.unlanded(view, most)
            if one.task_commit and one.task != task.id
        },
    )


POLICY = Policy(
    "task_inspection",
    "Lets work join the queue only once it is known where it is, and that all of it is committed.",
    provides=(MUST_LAND.provide(_require_inspection),),
)
