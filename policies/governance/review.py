"""Verified completion: work that needs review is done only when another agent says so."""

from collections.abc import Iterator
from typing import Any

from tallyboard.kernel import Context, Decision, Policy, Refusal, Setting, Topics, quote
from tallyboard.policies import access
from tallyboard.policies.access import is_own, shares_process, voter
from tallyboard.policies.governance import opinions
from tallyboard.policies.governance.opinions import TASK_JUDGES, Opinion
from tallyboard.policies.tasks.blockers import REVIEWABLE
from tallyboard.policies.tasks.lookup import draft
from tallyboard.policies.tasks.parking import park
from tallyboard.policies.tasks.releasing import COMPLETION, Release, done_or_deferred
from tallyboard.projections import reviews
from tallyboard.projections.tasks import events, queries, queue
from tallyboard.projections.tasks.queries import Task
from tallyboard.projections.trust import events as trust_events

_REVIEWS_SCORED = 100


def _patterns(value: Any) -> list[str]:
    patterns = [value] if isinstance(value, str) else value
    if not isinstance(patterns, list) or not all(isinstance(pattern, str) for pattern in patterns):
        raise Refusal(
            "invalid", f'review.topics takes topic patterns, such as ["api.**"], not {quote(value)}.'
        )
    return [str(pattern) for pattern in Topics.parse(patterns).patterns]


TOPICS = Setting[list[str]]("review.topics", [], "Topics in which every task needs review.", _patterns)
REQUIRE_RESULTS = Setting.switch(
    "review.require_results",
    False,
    "Whether a task can be released as done only with an entry among its results.",
)
MAX_REJECTIONS = Setting.integer(
    "review.max_rejections",
    3,
    1,
    1_000_000,
    "A task whose work agents contest this often is parked for the person.",
)


def _needs_review(ctx: Context, task: Task, release: Release) -> bool:
    remedy = "You still hold the task: store it with update_state, and release again."
    if ctx.setting(REQUIRE_RESULTS) and not any(opinions.resolve_evidence(ctx, release.results, remedy)):
        raise Refusal(
            "invalid",
            "This board wants evidence, and you still hold the task. Store it with update_state, such as "
            "the test log, and release again with its address in results.",
        )
    patterns = ctx.setting(TOPICS)
    return task.review or (bool(patterns) and Topics.parse(patterns).covers(task.topic))


def _judge(ctx: Context, task: Task, opinion: Opinion) -> Decision[str | None]:
    if opinion.vote == "withdraw":
        raise Refusal("invalid", "A task's review cannot be withdrawn. A planner can reopen the task.")
    last = next(iter(reviews.of_task(ctx.view, task.id, 1)), None)
    if last is not None and (last.fence, last.agent, last.verdict) == (task.fence, ctx.agent, opinion.vote):
        return "That review was counted already."
    worker, fence = task.holder or "", task.fence or 0
    own = is_own(ctx, worker, fence)
    settles = access.may(ctx, "settle") and not own
    if task.state != "review" and not (task.state in events.HANDED_IN and access.may(ctx, "settle")):
        raise Refusal(
            "conflict", f"{task.id} is {task.state}, and not waiting for review.", {"state": task.state}
        )
    forbidden = None
    if worker == ctx.agent or (task.state != "review" and not settles):
        forbidden = "Nobody reviews their own work. Leave it to another agent."
    elif own and opinion.vote == "endorse":
        forbidden = f"{worker} did it with your token, and no token approves its own work. Ask another."
    elif last and (last.fence, last.agent) == (fence, access.OPERATOR) and ctx.caller.role != "operator":
        forbidden = f"The operator has settled {task.id}. Write to operator if you disagree."
    if forbidden:
        raise Refusal("forbidden", forbidden, about=queries.resource(task.id), topic=task.topic)
    reviewed = reviews.Reviewed(id=task.id, fence=fence, verdict=opinion.vote)
    if shares_process(ctx, [worker]):
        reviewed["same_process"] = True
    yield draft(reviews.REVIEWED, task, reviewed, opinion.text)
    # A fellow worker's word moves the task but no record, or two agents could raise each other.
    if settles:
        outcomes = {
            other.agent: other.verdict == opinion.vote
            for other in reversed(reviews.of_task(ctx.view, task.id, _REVIEWS_SCORED))
            if other.fence == fence and voter(ctx, other.agent) != voter(ctx, ctx.agent)
        }
        outcomes[worker] = opinion.vote == "endorse"
        scored = trust_events.Scored(subject=f"task:{task.id}@{fence}", outcomes=sorted(outcomes.items()))
        yield trust_events.SCORED(scored, about=queries.resource(task.id), topic=task.topic)
    if opinion.vote == "contest":
        yield from _reject(ctx, task)
    elif task.state == "review":
        yield draft(done_or_deferred(ctx, task), task, events.Released(id=task.id))
    return None


def _reject(ctx: Context, task: Task) -> Decision[None]:
    """It spends no attempt, so it has a bound of its own. The person's own rejection needs no telling."""
    by_agent = ctx.agent != access.OPERATOR
    count = task.rejections + by_agent
    yield draft(events.REOPENED, task, events.Reopened(id=task.id, spent=task.spent, rejections=count))
    if by_agent and count >= ctx.setting(MAX_REJECTIONS):
        reason = f"Rejected {count} times ({MAX_REJECTIONS.name}), last by {ctx.agent}. Its reviews say why."
        yield from park(ctx, task.id, reason)


def _reviewable(ctx: Context, topics: Topics) -> Iterator[Task]:
    for _, task_id in queue.select(ctx.view, "review", queue.Selection(topics)):
        task = queries.get(ctx.view, task_id)
        if not is_own(ctx, task.holder or "", task.fence or 0):
            yield task


POLICY = Policy(
    "review",
    "Holds finished work for another agent to endorse or contest.",
    settings=(TOPICS, REQUIRE_RESULTS, MAX_REJECTIONS),
    provides=(
        COMPLETION.provide(_needs_review),
        TASK_JUDGES.provide(_judge),
        REVIEWABLE.provide(_reviewable),
    ),
)
