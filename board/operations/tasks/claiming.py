"""`claim_task` and `renew_task`."""

from pydantic import Field

from tallyboard.board.extension_points import CLAIM_REPLY, OF_A_CLAIM
from tallyboard.board.operations.tasks.handover import handover
from tallyboard.board.operations.tasks.replies import (
    ClaimedTask,
    ClaimTaskReply,
    RenewTaskReply,
)
from tallyboard.board.protocol import values
from tallyboard.board.protocol.arguments import WriteArguments
from tallyboard.board.protocol.git_arguments import Located, add_git, inspect_prerequisites
from tallyboard.board.protocol.operation import OPERATIONS, Command, Supplies
from tallyboard.board.render.reply import Pager, Reply, compact, maybe
from tallyboard.kernel import Context, Decision, limits
from tallyboard.policies.tasks import claiming, lookup
from tallyboard.policies.tasks.claiming import Claim, Request
from tallyboard.projections import leases
from tallyboard.projections.tasks import queries
from tallyboard.projections.tasks.events import Git


class ClaimArguments(Located):
    id: values.Id | None = Field(None, description="One task. Your own is renewed.")
    topic: values.TopicPattern | None = Field(None, description="Only tasks in this topic or pattern.")
    labels: values.Labels = Field(default_factory=list, description="Only tasks with all of these.")
    ttl_s: values.Lifetime | None = Field(
        None, description="How long the claim lasts. A call in its second half renews it."
    )
    wait_s: values.Timeout = Field(0, description="Wait this long for work to appear.")
    progress: values.Note | None = Field(None, description="How far you are, for the next holder.")


class RenewArguments(WriteArguments):
    id: values.Id = Field(description="The task.")
    ttl_s: values.Lifetime | None = Field(None, description="How long the claim lasts from now.")


async def _prepare_claim(arguments: ClaimArguments, supplies: Supplies) -> ClaimArguments:
    if arguments.progress is not None:
        await supplies.require_tokens("progress", arguments.progress, limits.PROGRESS_TOKENS)
    return arguments


def _claim(ctx: Context, arguments: ClaimArguments) -> Decision[Claim]:
    ttl_ms, git = values.milliseconds(arguments.ttl_s), arguments.git_facts()
    request = Request(arguments.id, arguments.topic, arguments.labels, ttl_ms, arguments.progress, git)
    return claiming.claim(ctx, request)


def claim_reply(
    ctx: Context, claim: Claim, git: Git | None, budget_tokens: int | None
) -> Reply[ClaimTaskReply]:
    task = lookup.visible(ctx, claim["id"])
    # A retry with a key gets the first outcome, but not a claim that has ended since.
    lease = leases.find(ctx.view, ctx.agent, queries.resource(task.id))
    lease = lease if lease and lease.fence == claim["fence"] else None
    claimed = compact(
        ClaimedTask(
            id=task.id,
            title=queries.title(ctx.view, task),
            fence=claim["fence"],
            attempt=claim["attempt"],
            expires_in_s=ctx.seconds_until(lease.deadline_ms) if lease else 0,
            already_held=maybe(claim.get("already_held") or None),
        )
    )
    head = ClaimTaskReply(task=claimed)
    if lease and lease.provisional:
        head["confirm"] = "Call claim_task with this id now, or the claim lapses."
    pager = Pager(None, budget_tokens or limits.BUDGET_DEFAULT_TOKENS)
    if not claim.get("knows_task"):
        handover(ctx, task, pager)
    reply = pager.reply(head, page_with="status id")
    for amend in ctx.extensions(CLAIM_REPLY):
        amend(ctx, task, git or {}, reply)
    return reply


CLAIM = Command(
    name="claim_task",
    description="Take the next ready task, or the one with id. If you hold one, you get it back. "
    "wait_s: default 0, max 50. ttl_s: default 1800 or while connected, max 86400.",
    details="A task that you get again is marked `already_held`. An `id` that you cannot have gets "
    "`held` (also if its paths are taken), `none_ready` or `forbidden`. `none_ready` names the "
    "tasks that wait for your review. Within a process, waiting callers are served in order of "
    "arrival. They take no place in the queue for paths. Confirming a claim by its `id`, or "
    "leaving `progress`, does not repeat the hand-over.\n\n"
    "The versions of the inputs are journaled as `entry.handed_over`. If one is disputed, the "
    "task shows it under `doubted_inputs`, also once it is done. An input or result outside "
    "your topics shows as `(outside your topics)`. A call that is repeated with its `key` after "
    "the claim has ended has `expires_in_s` 0. The journal holds only the first 32 hex digits "
    "of a key's SHA-256.\n\n"
    "With `tasks.land_into` set, `branch_from` names the target. Otherwise `missing_commits` names the "
    "prerequisites whose changes the caller's checkout lacks. Plain HTTP has no checkout, and never gets it.",
    arguments=ClaimArguments,
    reply=ClaimTaskReply,
    right="work",
    tool_sets=("all", "worker"),
    policy="tasks",
    resolve=add_git,
    timeout_s=lambda arguments: arguments.wait_s,
    inspect=inspect_prerequisites,
    prepare=_prepare_claim,
    decide=_claim,
    answer=lambda ctx, asked, claim: claim_reply(ctx, claim, asked.git_facts(), asked.budget_tokens),
    repeatable=True,
    is_small=True,
    extended_at=OF_A_CLAIM,
)
RENEW = Command(
    name="renew_task",
    description="Renew your claim, if you still have it. It takes no task and hands over nothing.",
    arguments=RenewArguments,
    reply=RenewTaskReply,
    right="work",
    tool_sets=(),
    policy="tasks",
    decide=lambda ctx, asked: claiming.renew(ctx, Request(asked.id, ttl_ms=values.milliseconds(asked.ttl_s))),
    answer=lambda ctx, asked, fence: Reply(
        compact(RenewTaskReply(held=fence is not None, fence=maybe(fence)))
    ),
    repeatable=True,
    is_small=True,
)

PROVIDES = (
    OPERATIONS.provide(CLAIM),
    OPERATIONS.provide(RENEW),
)
