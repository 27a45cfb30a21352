"""`claim_paths` and `release_paths`."""

from typing import Annotated

from pydantic import Field

from tallyboard.board.history.time_spec import position
from tallyboard.board.operations.replies import (
    ClaimPathsReply,
    ReleasePathsReply,
)
from tallyboard.board.protocol import values
from tallyboard.board.protocol.arguments import WriteArguments
from tallyboard.board.protocol.git_arguments import Located, add_git
from tallyboard.board.protocol.operation import OPERATIONS, Command, Supplies
from tallyboard.board.render.reply import Reply, compact, maybe
from tallyboard.board.workspace.locate import Place
from tallyboard.board.workspace.paths import Speller
from tallyboard.kernel import Context, Decision, Refusal
from tallyboard.policies.paths import claiming
from tallyboard.policies.paths.claiming import Given, Request
from tallyboard.projections import leases
from tallyboard.projections.paths import events, keys, queries

_NAMED = 8


class ClaimArguments(Located):
    paths: Annotated[values.References, Field(min_length=1)] = Field(
        description="Files, folders (`.` is everything) or named resources such as `@merge`."
    )
    shared: bool = Field(False, description="Let others claim them as shared too.")
    reason: values.Title | None = Field(None, description="What those who are refused are told.")
    ttl_s: values.Lifetime | None = Field(None, description="How long the claim lasts, as for a task.")
    wait_s: values.Timeout = Field(0, description="Queue for them this long.")


class ReleaseArguments(WriteArguments):
    paths: values.References | None = Field(
        None, description="Your claims at or below these. By default all."
    )


class ForceArguments(WriteArguments):
    paths: values.References = Field([], description="Every claim that overlaps these.")
    holder: values.Name | None = Field(None, description="Only this agent's claims.")
    unchanged_since: values.Id | None = Field(
        None, description="A cursor or position. Refuse if one of the claims was made after it."
    )


def _spell(arguments: ClaimArguments | ReleaseArguments | ForceArguments, place: Place) -> None:
    if arguments.paths:
        arguments.paths = Speller(place).all(arguments.paths)


def _resolve_claim(arguments: ClaimArguments, place: Place) -> None:
    _spell(arguments, place)
    add_git(arguments, place)


async def _prepare_claim(arguments: ClaimArguments, supplies: Supplies) -> Request:
    ttl_ms, wait_ms = values.milliseconds(arguments.ttl_s), values.milliseconds(arguments.wait_s)
    site = events.site(arguments.git_facts() or {})
    return Request(arguments.paths, arguments.shared, arguments.reason, ttl_ms, wait_ms or 0, site)


async def _prepare_force(arguments: ForceArguments, supplies: Supplies) -> ForceArguments:
    if not (arguments.paths or arguments.holder):
        raise Refusal("invalid", "Name paths, a holder, or both. The path . takes every claim on files away.")
    return arguments


def _force(ctx: Context, arguments: ForceArguments) -> Decision[int]:
    seen = None if arguments.unchanged_since is None else position(ctx, arguments.unchanged_since)
    return claiming.force(ctx, arguments.paths, arguments.holder, seen)


def _claimed(ctx: Context, request: Request, fence: int) -> Reply[ClaimPathsReply]:
    # Read afresh: a retry with a key must not pass an ended claim off as live.
    mine = [queries.direct(ctx.view, ctx.agent, key) for key in keys.rule(ctx.view).keys(request.paths)]
    held = [
        leases.find(ctx.view, ctx.agent, resource) for resource in {one[0].resource for one in mine if one}
    ]
    left_s = min(ctx.seconds_until(lease.deadline_ms) for lease in held if lease) if all(mine) else 0
    head = ClaimPathsReply(expires_in_s=left_s, fence=fence)
    if any(lease and lease.provisional for lease in held):
        head["confirm"] = "Call claim_paths with these paths again now, or the claim lapses."
    return Reply(head)


def _released(ctx: Context, arguments: ReleaseArguments, given: Given) -> Reply[ReleasePathsReply]:
    return Reply(
        compact(
            ReleasePathsReply(
                released=given["released"],
                not_held=maybe(given["not_held"]),
                held_with_task=maybe(given["with_task"][:_NAMED]),
            )
        )
    )


CLAIM = Command(
    name="claim_paths",
    description="Before editing, claim files, folders or @names, all or none. No globs. wait_s queues.",
    details="Brackets are ordinary characters, as in `app/[id]/page.tsx`. `@types/node` and `./@odd` "
    "are paths, and a resource's letter case never counts. One claim covers every spelling: "
    "`./` and `..`, doubled or backward slashes, either Unicode form, symlinks within the "
    "repository, and absolute paths in any worktree. It is shown as first spelled. Claims that "
    "come to collide when `paths.ignore_case` is switched on stay until they end. Claiming the "
    "same paths again renews them. A claim that expired or was taken away is listed under "
    "`lost` for half an hour, or until you claim it again or release all.\n\n"
    "An agent has one place in the queue, and gives it up by queueing for other paths or "
    "releasing these. Shared claims do not pass an exclusive one that waits. Paths won by "
    "waiting last at most a minute, until your next call; if the wait had ended, that reply "
    "lists them under `holding`. A holder may win `paths.passes` new claims, tasks included, "
    "ahead of an agent that waits for it, and the next is refused with a `cycle`. Renewals, "
    "claims within what it holds, and a wait that was already queued are still served.",
    arguments=ClaimArguments,
    reply=ClaimPathsReply,
    right="work",
    tool_sets=("all", "worker"),
    policy="paths",
    resolve=_resolve_claim,
    timeout_s=lambda arguments: arguments.wait_s,
    prepare=_prepare_claim,
    decide=claiming.claim,
    answer=_claimed,
    is_small=True,
)
RELEASE = Command(
    name="release_paths",
    description="Free your paths (default: all).",
    details="A task's paths stay, and are listed as `held_with_task`.",
    arguments=ReleaseArguments,
    reply=ReleasePathsReply,
    right="work",
    tool_sets=("all", "worker"),
    policy="paths",
    resolve=_spell,
    decide=lambda ctx, arguments: claiming.release(ctx, arguments.paths),
    answer=_released,
    idempotent=True,
    is_small=True,
)
FORCE = Command(
    name="take_back_paths",
    description="Take path claims from their holders, who are told that they lost them.",
    arguments=ForceArguments,
    reply=ReleasePathsReply,
    right="operate",
    tool_sets=(),
    policy="paths",
    resolve=_spell,
    prepare=_prepare_force,
    decide=_force,
    answer=lambda ctx, arguments, count: Reply(ReleasePathsReply(released=count)),
    destructive=True,
)

PROVIDES = (
    OPERATIONS.provide(CLAIM),
    OPERATIONS.provide(RELEASE),
    OPERATIONS.provide(FORCE),
)
