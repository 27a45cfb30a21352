"""`release_task`, which can also store the result and claim the next task, so that a task costs one call."""

from __future__ import annotations

from functools import partial
from typing import Any, NamedTuple, cast

from pydantic import Field

from tallyboard.board.extension_points import OF_A_CLAIM
from tallyboard.board.operations.tasks import result_entry
from tallyboard.board.operations.tasks.claiming import claim_reply
from tallyboard.board.operations.tasks.replies import ReleaseTaskReply
from tallyboard.board.protocol import values
from tallyboard.board.protocol.git_arguments import Located, add_git, inspect_prerequisites, inspect_work
from tallyboard.board.protocol.operation import OPERATIONS, Command, Supplies
from tallyboard.board.render.reply import Reply, compact, maybe
from tallyboard.board.workspace.locate import Place
from tallyboard.kernel import Context, Decision, Event, limits, read_event
from tallyboard.policies.access import RUNNERS
from tallyboard.policies.entries import Content
from tallyboard.policies.tasks import blockers, claiming, lookup, releasing
from tallyboard.policies.tasks.claiming import Claim
from tallyboard.policies.tasks.releasing import Outcome, Release, ReleaseOutcome
from tallyboard.projections.tasks import events, queries
from tallyboard.projections.tasks.events import Git

_RELEASES = frozenset(kind.name for kind in events.OUTCOMES)


class ReleaseArguments(Located):
    UNLISTED = Located.UNLISTED | {"delay_s", "interrupted"}

    id: values.Id = Field(description="The task.")
    fence: values.Position = Field(description="From your claim.")
    outcome: Outcome = Field(description="`returned` costs no attempt; `blocked` parks it for a planner.")
    digest: values.Note = Field(description="What came of it, or why not, for whoever comes next.")
    results: values.References = Field(default_factory=list, description="Where the results are.")
    body: values.BodyOrJson | None = Field(None, description="The details, which are stored as an entry.")
    next: bool = Field(False, description="Also claim the next task.")
    delay_s: values.Delay | None = Field(
        None, description="With `returned` or `failed`: offer it again after this long, to you too."
    )
    interrupted: bool = Field(
        False,
        description="With `returned`: the worker is being stopped, so this does not count against the task.",
    )


class _Asked(NamedTuple):
    report: Release
    body: Content | None
    wants_next: bool
    budget_tokens: int | None


async def _prepare(arguments: ReleaseArguments, supplies: Supplies) -> _Asked:
    await supplies.require_tokens("digest", arguments.digest, limits.DIGEST_TOKENS)
    report = Release(
        arguments.id,
        arguments.fence,
        arguments.outcome,
        arguments.digest,
        arguments.results,
        arguments.git_facts(),
        bool(arguments.git and arguments.git.clean),
        values.milliseconds(arguments.delay_s),
        arguments.interrupted,
    )
    body = await result_entry.prepare(arguments.id, arguments.body, supplies) if arguments.body else None
    return _Asked(report, body, arguments.next, arguments.budget_tokens)


def _release(ctx: Context, asked: _Asked) -> Decision[ReleaseOutcome]:
    if asked.body is None:
        return releasing.release(ctx, asked.report)
    return result_entry.release_with(ctx, asked.report, asked.body)


def _is_runners(claimed: Event[Any] | None) -> bool:
    """Its command would go on to the next task in the last one's worktree."""
    return claimed is not None and claimed.via in RUNNERS


def _next_git(report: Release) -> Git | None:
    facts = {name: value for name, value in (report.git or {}).items() if name != "unchanged"}
    return cast(Git, facts) or None


def _claim_next(asked: _Asked, ctx: Context) -> Decision[None]:
    # A copy of the call may arrive late, when nobody reads its reply.
    is_first = any(event.type in _RELEASES for event in ctx.written)
    claimed = read_event(ctx.view, asked.report.fence)
    if (is_first or claiming.held(ctx)) and not _is_runners(claimed):
        yield from claiming.claim(ctx, claiming.request_like(claimed, _next_git(asked.report)))


def _answer(ctx: Context, asked: _Asked, released: ReleaseOutcome) -> Reply[ReleaseTaskReply]:
    report = asked.report
    head = compact(
        ReleaseTaskReply(
            state=released["state"],
            result=maybe(asked.body and result_entry.address_of(ctx, report)),
            deferred=maybe(released.get("deferred")),
            warning=maybe(_warning(ctx, report, released)),
        )
    )
    return _with_next(ctx, asked, head) if asked.wants_next else Reply(head)


def _warning(ctx: Context, report: Release, released: ReleaseOutcome) -> str | None:
    if any(event.type == events.SET_ASIDE.name for event in ctx.written):
        return "It has come back too often, and is parked for the person."
    if "deferred" not in released:
        return "You had released it already, and that first report stands." if "differs" in released else None
    task = lookup.visible(ctx, report.id)
    why = blockers.why_blocked(ctx, task) if task.state == "blocked" else ""
    return (
        f"Not done, since you released it ahead of its prerequisites{why and f': {why}'}. Your report is "
        "kept and no attempt is spent. It is offered again, with that report, once they are done."
    )


def _with_next(ctx: Context, asked: _Asked, head: ReleaseTaskReply) -> Reply[ReleaseTaskReply]:
    git = _next_git(asked.report)

    def handing_over(claim: Claim) -> Reply[ReleaseTaskReply]:
        reply = claim_reply(ctx, claim, git, asked.budget_tokens)
        reply.inspect = reply.inspect and {"prerequisites": reply.inspect}
        return reply.with_head({**head, **reply.head})

    if new := next((event.data for event in ctx.written if event.type == events.CLAIMED.name), None):
        return handing_over(Claim(id=new["id"], fence=new["fence"], attempt=new["attempt"]))
    if _is_runners(claimed := read_event(ctx.view, asked.report.fence)):
        return Reply(head | {"next": "The runner gives out the tasks: stop."})
    if lease := next(iter(claiming.held(ctx)), None):
        attempt = queries.get(ctx.view, lease.name).spent + 1
        return handing_over(Claim(id=lease.name, fence=lease.fence, attempt=attempt, already_held=True))
    request = claiming.request_like(claimed, git)
    selection = claiming.selection_of(ctx, request.topic, request.labels)
    if claiming.next_for(ctx, selection) is not None:
        return Reply(head | {"next": "No task was claimed. Call claim_task."})
    none_ready = claiming.none_ready(ctx, request, selection)
    return Reply(head | {"next": none_ready.message, "drained": none_ready.details["drained"]})


def _inspect(arguments: ReleaseArguments, place: Place, question: Any) -> dict[str, Any]:
    if "prerequisites" in question:
        return inspect_prerequisites(arguments, place, question["prerequisites"])
    return inspect_work(arguments, place, question)


RELEASE = Command(
    name="release_task",
    description="End your claim. digest: the result or reason, max 200 tokens. body: any details. "
    "next: also claim another. failed: retried. returned: for others. blocked: asks a person.",
    details="`body` becomes the next version of `TOPIC/result/ID`, with the same digest, and is added to "
    "`results`. The reply names it as `result`. That of a late report is `TOPIC/result/ID-late-FENCE`.\n\n"
    "With `next`, the reply is also that of a claim, made in the same commit with the `topic`, `labels` "
    "and `ttl_s` of the claim that ends. It does not wait. Without a `task`, `next` says why and `drained` "
    "whether to stop; the release stands. A repeated release takes no further task, nor does one under "
    "`tallyboard work`.\n\n"
    "A task that is returned `tasks.max_returns` times is parked. Returns with `delay_s`, and returns or "
    "`done` while the task waits for others, count towards `tasks.max_waits` instead. "
    "After `returned` with no `delay_s`, you get the task only by `id`, for "
    "`tasks.skip_returned_s` or until you release another "
    "as done or failed. `done` ahead of a prerequisite defers the task: the "
    "reply has `state: blocked`, `deferred: true` and a `warning`, its paths are freed, no "
    "attempt is spent, and the next holder finds the report under `attempts`. A repeated "
    "release with another digest or new results gets a `warning`, or `stale_claim` if the work "
    "has been sent back. With `review.require_results`, an address that names no entry is "
    "refused.\n\n"
    "Work that must land is looked up in the caller's repository, where `git` may name its `worktree`, "
    "`branch` or `commit`. It gets `conflict` if changes are uncommitted, if other unlanded work might be "
    "the caller's, if it is built on another task's unlanded commit, or if a remote target's remote lacks "
    "it. Of the tasks that have not landed, the latest 200 are compared. Over plain HTTP, give the whole "
    "`git.commit` with `git.clean`, or `git.unchanged`.",
    arguments=ReleaseArguments,
    reply=ReleaseTaskReply,
    right="work",
    tool_sets=("all", "worker"),
    policy="tasks",
    resolve=add_git,
    inspect=_inspect,
    prepare=_prepare,
    decide=_release,
    follow_up=lambda asked: partial(_claim_next, asked) if asked.wants_next else None,
    answer=_answer,
    idempotent=True,
    repeatable=True,
    is_small=True,
    extended_at=OF_A_CLAIM,
)

PROVIDES = (OPERATIONS.provide(RELEASE),)
