"""What a task's holder and a lander report of their work with git."""

from collections.abc import Callable
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from tallyboard.board.operations.landing.replies import (
    ClaimLandingReply,
    FailLandingReply,
    FinishLandingReply,
)
from tallyboard.board.protocol import values
from tallyboard.board.protocol.arguments import Fields, WriteArguments
from tallyboard.board.protocol.operation import OPERATIONS, Command
from tallyboard.board.protocol.replies import BaseReply
from tallyboard.board.render.reply import Reply
from tallyboard.kernel import Context, Decision, Refusal, limits
from tallyboard.policies.governance import credentials
from tallyboard.policies.landing import entering, lease, merging
from tallyboard.projections.landing import events, queries


def _withheld(text: str) -> str:
    """A refusal would jam the queue, since the lander cannot change what a check prints."""
    kind = credentials.find(text)
    return f"(withheld, since it holds what looks like {kind})" if kind else text


def _end(text: str) -> str:
    most = limits.LANDING_DETAIL_CHARS
    shown = _withheld(text[-4 * most :]).replace("\0", "").strip()
    return shown if len(shown) <= most else "…" + shown[1 - most :]


def _file(name: str) -> str:
    if not name or "\0" in name:
        raise Refusal("invalid", "Give a file's path, as git names it.")
    return _withheld(name)


BranchName = Annotated[str, values.checked(entering.parse_branch)]
Commit = Annotated[str, values.checked(entering.parse_commit)]
Files = list[Annotated[str, values.checked(_file)]]
Detail = Annotated[str, AfterValidator(_end)]


class TargetArguments(WriteArguments):
    target: BranchName = Field(description="The branch to land on, or `REMOTE/BRANCH`.")


class StartArguments(TargetArguments):
    id: values.Id = Field(description="The task.")
    fence: values.Position = Field(description="From your claim on the task.")
    branch: BranchName = Field(description="Where this attempt's work is.")
    base: Commit = Field(description="The commit of the target that the work starts from.")
    needs_checks: bool = Field(False, description="A lander that has no check will not take it.")


class ClaimArguments(TargetArguments):
    ttl_s: values.Lifetime | None = Field(None, description="How long the claim lasts from now.")


class LanderArguments(TargetArguments):
    fence: values.Position = Field(description="From `claim_landing`.")


class CheckFields(Fields):
    command: Detail = Field(description="As the person gave it.")
    result: events.CheckResult = Field(description="`flaky` if it failed and then passed.")
    seconds: float = Field(0, ge=0, le=limits.DELAY_MAX_S, description="How long it took.")
    log: values.Uri | None = Field(None, description="The entry with its output.")


class PassedCheckFields(CheckFields):
    result: Literal["passed", "flaky"] = Field(description="`flaky` if it failed and then passed.")


class MergeFields(Fields):
    id: values.Id = Field(description="The task.")
    fence: values.Position = Field(description="The task's, from `landing_queue`.")
    merge_commit: Commit = Field(description="The first commit on the target that has its work.")
    files: Files = Field([], description="What that commit changes. `folder/` stands for files in it.")
    file_count: values.Position | None = Field(None, description="How many, if `files` has folders.")


class BeginArguments(LanderArguments):
    base: Commit = Field(description="Where the target is.")
    commit: Commit = Field(description="Where it is to be, and where the checks passed.")
    tasks: list[MergeFields] = Field(
        min_length=1, max_length=limits.ITEMS_PER_CALL, description="In the order of their merges."
    )
    checks: list[PassedCheckFields] = Field([], max_length=limits.ITEMS_PER_CALL, description="What ran.")


class FinishArguments(LanderArguments):
    commit: Commit = Field(description="As given to `begin_landing`.")
    landed: bool = Field(description="Whether the target contains that commit.")


class FailArguments(LanderArguments):
    id: values.Id = Field(description="The task.")
    task_fence: values.Position = Field(description="The task's, from `landing_queue`.")
    why: events.Failure = Field(description="`missing` if its commit cannot be found.")
    files: Files = Field([], description="Those that conflict.")
    checks: list[CheckFields] = Field([], max_length=limits.ITEMS_PER_CALL, description="What ran.")
    detail: Detail | None = Field(None, description="The output. Only its end is kept.")


class StopArguments(LanderArguments):
    why: values.Name = Field(description="One word, such as `check_broken` or `target_red`.")
    detail: Detail | None = Field(None, description="What is wrong, and how the person can go on.")


def _check(given: CheckFields) -> queries.Check:
    return queries.Check(given.command, given.result, given.seconds, given.log)


def _start(ctx: Context, asked: StartArguments) -> Decision[None]:
    where = entering.Destination(asked.target, asked.branch, asked.base, asked.needs_checks)
    return entering.start_branch(ctx, asked.id, asked.fence, where)


def _claimed(ctx: Context, asked: ClaimArguments, fence: int) -> Reply[ClaimLandingReply]:
    held = lease.find(ctx, queries.target(ctx.view, asked.target))
    left_s = ctx.seconds_until(held.deadline_ms) if held and held.fence == fence else 0
    return Reply(ClaimLandingReply(fence=fence, expires_in_s=left_s))


def _begin(ctx: Context, asked: BeginArguments) -> Decision[None]:
    merges = [merging.Merge(t.id, t.fence, t.merge_commit, t.files, t.file_count) for t in asked.tasks]
    if len({merge.id for merge in merges}) < len(merges):
        raise Refusal("invalid", "names a task twice.", field=("tasks",), remedy="Give each once.")
    landing = merging.Landing(asked.target, asked.base, asked.commit, merges, [*map(_check, asked.checks)])
    return merging.begin(ctx, asked.fence, landing)


def _fail(ctx: Context, asked: FailArguments) -> Decision[str]:
    checks = [*map(_check, asked.checks)]
    failure = merging.Failure(asked.id, asked.task_fence, asked.why, asked.files, checks, asked.detail)
    return merging.fail(ctx, asked.target, asked.fence, failure)


def _command(
    name: str,
    description: str,
    arguments: type[WriteArguments],
    decide: Callable[[Context, Any], Decision[Any]],
    reply: type[Any] = BaseReply,
    answer: Callable[[Context, Any, Any], Reply[Any]] = lambda ctx, asked, outcome: Reply(BaseReply()),
    details: str = "",
) -> Command[Any, Any]:
    return Command(
        name=name,
        description=description,
        details=details,
        arguments=arguments,
        reply=reply,
        right="work",
        tool_sets=(),
        policy=entering.POLICY.name,
        decide=decide,
        answer=answer,
        idempotent=True,
    )


_COMMANDS = (
    _command(
        "start_branch",
        "Say that your attempt at a task is on a branch, and must land on a target.",
        StartArguments,
        _start,
        details="A release as done must then come from that branch. Its `git.commit` is what a review "
        "approves and what lands. If that is `base`, the task needs no lander and is marked `unchanged`.",
    ),
    _command(
        "claim_landing",
        "Become the one lander of a target, or renew that claim.",
        ClaimArguments,
        lambda ctx, asked: lease.claim(ctx, asked.target, values.milliseconds(asked.ttl_s)),
        ClaimLandingReply,
        _claimed,
        details="It gets `held` while another lands, or an open landing has a task outside your topics.",
    ),
    _command(
        "release_landing",
        "Leave a target's queue to the next lander.",
        LanderArguments,
        lambda ctx, asked: lease.release(ctx, asked.target, asked.fence),
    ),
    _command(
        "begin_landing",
        "Say that the checks have passed on a commit, before you move the target to it.",
        BeginArguments,
        _begin,
        details="If a task no longer waits under its fence, `conflict` names it in `tasks`. Until "
        "`finish_landing`, none can be cancelled, reopened, refuted or given a prerequisite. Of more "
        f"than {limits.LANDED_FILES:,} files, the fullest folders are recorded in place of their files.",
    ),
    _command(
        "finish_landing",
        "End the open landing. Its tasks are done if it landed, and otherwise wait again.",
        FinishArguments,
        lambda ctx, asked: merging.finish(ctx, asked.target, asked.fence, asked.commit, asked.landed),
        FinishLandingReply,
        lambda ctx, asked, ids: Reply(FinishLandingReply(landed=ids)),
        details="A lander that finds a landing open moves the target to its commit if the target is still "
        "at its base, and then says whether the target contains that commit.",
    ),
    _command(
        "fail_landing",
        "Fail the attempt of a task that cannot land. Its next holder is told why.",
        FailArguments,
        _fail,
        FailLandingReply,
        lambda ctx, asked, state: Reply(FailLandingReply(state=state)),
    ),
    _command(
        "stop_landing",
        "Say that landing on a target needs the person. No task is blamed.",
        StopArguments,
        lambda ctx, asked: lease.stop(ctx, asked.target, asked.fence, asked.why, asked.detail or None),
        details="It is shown until `resume_landing`, and does not keep a task that fixes it from landing.",
    ),
    _command(
        "resume_landing",
        "Say that landing on a target no longer needs the person.",
        LanderArguments,
        lambda ctx, asked: lease.resume(ctx, asked.target, asked.fence),
    ),
)

PROVIDES = tuple(map(OPERATIONS.provide, _COMMANDS))
