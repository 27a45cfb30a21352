"""`join`: all that an agent needs to begin or resume, at a cost that does not grow with the board."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

from pydantic import Field

from tallyboard.board.content import bodies
from tallyboard.board.extension_points import BRIEF
from tallyboard.board.operations.background import DECISION_COLUMNS, decision_row, notable
from tallyboard.board.operations.entries.read import summary
from tallyboard.board.operations.replies import JoinReply
from tallyboard.board.operations.tasks.replies import TaskRow
from tallyboard.board.operations.tasks.results import result
from tallyboard.board.operations.tasks.status import describe
from tallyboard.board.protocol import values
from tallyboard.board.protocol.arguments import ReadArguments
from tallyboard.board.protocol.operation import OPERATIONS, Query
from tallyboard.board.render import brief
from tallyboard.board.render.brief import Section
from tallyboard.board.render.reply import Reply, compact, maybe
from tallyboard.kernel import Context, Store, event_text, limits
from tallyboard.policies import mail
from tallyboard.policies.tasks import claiming
from tallyboard.projections.entries import queries as entries
from tallyboard.projections.entries.address import GOAL
from tallyboard.projections.entries.queries import Version
from tallyboard.projections.tasks import browsing, queries, queue
from tallyboard.projections.tasks.events import State

_ROWS = 23
_DECISIONS = 10
_RESULTS = 10


class JoinArguments(ReadArguments):
    UNLISTED = frozenset({"page"})

    budget_tokens: values.Budget = Field(limits.BRIEF_TOKENS, description="The most that the reply may cost.")


def _join(ctx: Context, arguments: JoinArguments) -> Reply[JoinReply]:
    topics = ctx.caller.scope.topics
    counts, stored = queue.counts(ctx.view, topics), entries.count(ctx.view, topics)
    head = compact(JoinReply(agent=ctx.agent, counts=counts, entries=maybe(stored or None)))
    sections = [section for provide in ctx.extensions(BRIEF) for section in provide(ctx)]
    may_see_goal = topics.covers(GOAL.partition("/")[0])
    goal = entries.find(ctx.view, GOAL) if may_see_goal else None
    if goal is not None and entries.is_hidden(ctx.view, GOAL):
        head["warning"], goal = f"{GOAL} is {notable(ctx, goal)}, so it is not shown.", None
    elif not counts and not stored:
        head["begin"] = (
            f"The board is empty. Write the goal, constraints and open questions to {GOAL} "
            "with update_state, then plan with add_tasks."
            if may_see_goal
            else f"Nothing is in your topics ({topics}) yet. Wait for work with claim_task and wait_s."
        )
    about_goal = goal and Section(
        "state", 0, ("uri", "version", "tokens", "digest"), [summary(ctx, goal)], text_key="goal"
    )

    def complete(reply: Reply[JoinReply], store: Store) -> None:
        if goal is not None and about_goal is not None:
            sections.append(replace(about_goal, text=_goal_text(store, goal, arguments.budget_tokens)))
        brief.fit(reply, sections, arguments.budget_tokens, arguments.page)

    return Reply(head, complete=complete)


def _brief(ctx: Context, arguments: JoinArguments) -> Reply[JoinReply]:
    mail.require_known(ctx, ctx.agent)
    return _join(ctx, arguments)


def _goal_text(store: Store, goal: Version, budget_tokens: int) -> str | None:
    """Empty if it cannot fit, None if there is none."""
    if goal.is_binary or not goal.bytes:
        return None
    return "".join(bodies.read(store, goal)) if goal.tokens < budget_tokens else ""


def _claims(ctx: Context) -> Iterator[Section]:
    rows = []
    for lease in (held := claiming.held(ctx))[:_ROWS]:
        task = queries.get(ctx.view, lease.name)
        progress = event_text(ctx.view, task.progress_seq, "progress")
        left_s = ctx.seconds_until(lease.deadline_ms)
        rows.append(
            compact(
                TaskRow(
                    id=task.id,
                    fence=lease.fence,
                    expires_in_s=left_s,
                    title=queries.title(ctx.view, task),
                    progress=maybe(progress),
                )
            )
        )
    # The progress is what the agent resumes from, so it stays whole unless there are many.
    prose = ("title",) if len(rows) == 1 else ("title", "progress")
    yield Section(
        "claims", 10, ("id", "fence", "expires_in_s", "title", "progress"), rows, len(held), _ROWS, prose
    )


def _tasks(ctx: Context) -> Iterator[Section]:
    topics = ctx.caller.scope.topics
    counts = queue.counts(ctx.view, topics)

    def first(state: State) -> list[TaskRow]:
        found = queue.select(ctx.view, state, queue.Selection(topics)) if state in counts else iter(())
        return [describe(ctx, queries.get(ctx.view, task_id)) for _, task_id in islice(found, _ROWS)]

    def section(
        key: str, order: int, columns: tuple[str, ...], rows: Sequence[Mapping[str, Any]], total: int
    ) -> Section:
        kept = [{name: one[name] for name in columns if name in one} for one in rows]
        return Section(key, order, columns, kept, total, prose=("title", "digest", "why"))

    others = [one for one in first("claimed") if one["holder"] != ctx.agent]
    yield section(
        "in_flight", 30, ("id", "holder", "title"), others, counts.get("claimed", 0) - len(claiming.held(ctx))
    )
    yield section("landing", 35, ("id", "why"), first("landing"), counts.get("landing", 0))
    yield section("ready", 40, ("id", "assignee", "title"), first("ready"), counts.get("ready", 0))
    yield section("failed", 45, ("id", "why"), first("failed"), counts.get("failed", 0))
    parked, total = browsing.parked(ctx.view, topics, _ROWS) if "blocked" in counts else ([], 0)
    yield section("parked", 46, ("id", "why"), [describe(ctx, task) for task in parked], total)
    done = [result(ctx, task) for task in queue.latest_done(ctx.view, topics, _RESULTS)]
    yield section("results", 60, ("id", "digest", "unchanged", "doubted_inputs"), done, counts.get("done", 0))


def _decisions(ctx: Context) -> Iterator[Section]:
    topics = ctx.caller.scope.topics
    latest = entries.newest(ctx.view, topics, "decision", ctx.head.seq + 1, _DECISIONS)
    rows = [decision_row(ctx, version) for version in latest]
    total = entries.count(ctx.view, topics, "decision")
    yield Section(
        "decisions",
        50,
        DECISION_COLUMNS,
        rows,
        total,
        _DECISIONS,
        ("digest", "reason"),
    )


JOIN = Query(
    name="join",
    description="Call first, and after losing context: your name, goal, claims, decisions.",
    details="The sections are `state` and `goal` (the digest of `run/state/current`, and its body if "
    "all of it fits); the caller's `claims` with fences and progress, `paths` and "
    "`messages`; `to_review`, `in_flight`, `landing`, `ready`, `failed` and `parked` tasks; the latest ten "
    "`decisions`, each with the start of its body as the reason and any dispute as `status`; "
    "and the `results` of the ten tasks done last. An empty board says how to begin.",
    arguments=JoinArguments,
    reply=JoinReply,
    right="read",
    tool_sets=("all", "store", "worker"),
    needs_agent=True,
    answer=_join,
)
BRIEF_OF_AGENT = replace(
    JOIN,
    name="brief",
    description="What `join` would tell an agent that has joined. It renews none of its claims.",
    tool_sets=(),
    shows_presence=False,
    answer=_brief,
)

PROVIDES = (
    OPERATIONS.provide(JOIN),
    OPERATIONS.provide(BRIEF_OF_AGENT),
    BRIEF.provide(_claims),
    BRIEF.provide(_tasks),
    BRIEF.provide(_decisions),
)
