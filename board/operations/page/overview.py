"""The board at a glance, for a person: its counts, what needs them, the agents and the threads."""

import re
from collections import Counter
from typing import Annotated

from pydantic import Field

from tallyboard.board.operations.entries import read
from tallyboard.board.operations.entries.replies import EntryRow
from tallyboard.board.operations.mail.read import header
from tallyboard.board.operations.mail.replies import MessageRow
from tallyboard.board.operations.page.replies import (
    AgentListReply,
    AgentListRow,
    AttentionCounts,
    AttentionReply,
    ConversationRow,
    ConversationsReply,
    HeldTask,
    OverviewReply,
    StalledQueue,
    TaskWithResult,
    Viewer,
)
from tallyboard.board.operations.tasks import status
from tallyboard.board.operations.tasks.handover import result
from tallyboard.board.protocol import values
from tallyboard.board.protocol.arguments import Arguments
from tallyboard.board.protocol.operation import OPERATIONS, Query
from tallyboard.board.render.reply import Reply, compact, maybe
from tallyboard.kernel import Context, journal, settings
from tallyboard.policies import access
from tallyboard.policies.governance.opinions import fence_to_review
from tallyboard.projections import agents, leases, threads
from tallyboard.projections.agents import Agent
from tallyboard.projections.entries import queries as entries
from tallyboard.projections.landing import queries as landing
from tallyboard.projections.mail import queries as mail
from tallyboard.projections.mail.queries import Message
from tallyboard.projections.paths import queries as paths
from tallyboard.projections.tasks import browsing, queue
from tallyboard.projections.tasks import queries as tasks
from tallyboard.projections.tasks.queries import Task
from tallyboard.projections.threads import Thread
from tallyboard.projections.trust import queries as trust

_MOST_ROWS = 200
_EACH_KIND = 20
_NAMED = 8
_EXCERPT_CHARS = 400


class PageArguments(Arguments):
    offset: values.Position = Field(0, description="How many to pass over.")
    limit: Annotated[int, Field(ge=1, le=_MOST_ROWS)] = Field(50, description="How many to give.")


def _inbox(ctx: Context, limit: int) -> tuple[list[Message], int]:
    """Auditors are shown what the operator is."""
    name = access.OPERATOR if ctx.caller.scope.audits else ctx.caller.agent
    return mail.inbox(ctx.view, name, 0, limit) if name else ([], 0)


def _threads(ctx: Context, state: threads.State | None, offset: int, limit: int) -> tuple[list[Thread], int]:
    member = None if ctx.caller.scope.audits else ctx.caller.agent or ""
    return threads.page(ctx.view, member, state, offset, limit)


def _excerpt(ctx: Context, message: Message) -> MessageRow:
    text = journal.text(ctx.view, message.seq) or {"body": journal.ERASED}
    body = text.get("body", "(a long message)")
    return compact(
        MessageRow(
            **header(message),
            thread=message.thread,
            at=message.at,
            subject=maybe(text.get("subject") or text.get("charter")),
            body=maybe(body[:_EXCERPT_CHARS] + "…" * (len(body) > _EXCERPT_CHARS)),
            need_ack=maybe(message.data.get("need_ack")),
        )
    )


def _thread(ctx: Context, thread: Thread) -> ConversationRow:
    """From the messages that the caller may read, since the others' number and names are not its to know."""
    reader = None if ctx.caller.scope.audits else ctx.agent
    (first,), count = mail.of_thread(ctx.view, thread.id, reader, 0, 1)
    latest = mail.latest(ctx.view, thread.id, reader, _NAMED)
    opening = _excerpt(ctx, first)
    return {
        "thread": thread.id,
        "state": thread.state,
        "subject": opening.get("subject") or opening.get("body", ""),
        "messages": count,
        "agents": list(dict.fromkeys(name for one in (first, *latest) for name in one.parties))[:_NAMED],
        "last": _excerpt(ctx, latest[0]),
    }


def _stalled_queues(ctx: Context) -> list[StalledQueue]:
    if not landing.is_used(ctx.view):
        return []
    waiting = Counter(one.target for one in landing.waiting(ctx.view, ctx.caller.scope.topics))
    names = sorted({*waiting, *(one.target for one in landing.targets(ctx.view))})
    return [
        compact(
            StalledQueue(
                target=one.target,
                waiting=waiting[one.target],
                stopped=maybe(one.stopped),
                detail=maybe(journal.words(ctx.view, one.stopped_seq, "detail")),
            )
        )
        for one in (landing.target(ctx.view, name) for name in names)
        if one.stopped or (waiting[one.target] and not one.lander)
    ]


def _overview(ctx: Context, arguments: Arguments) -> Reply[OverviewReply]:
    view, caller, topics = ctx.view, ctx.caller, ctx.caller.scope.topics
    counts = queue.counts(view, topics)
    needs: AttentionCounts = {
        "inbox": _inbox(ctx, 1)[1],
        "paused": _threads(ctx, "paused", 0, 0)[1],
        "failed": counts.get("failed", 0),
        "parked": browsing.parked(view, topics, 0)[1],
        "review": counts.get("review", 0),
        "disputes": trust.contested(view, topics, 0)[1],
    }
    if stalled := _stalled_queues(ctx):
        needs["landing"] = len(stalled)
    you = compact(
        Viewer(
            role=caller.role,
            rights=list(access.RIGHTS[caller.role]),
            topics=str(topics),
            name=maybe(caller.agent or caller.grant),
        )
    )
    return Reply(
        {
            "name": settings.identity(view).name,
            "seq": ctx.head.seq,
            "cursor": ctx.head.cursor,
            "now": ctx.wall_ms,
            "you": you,
            "counts": counts,
            "needs": needs,
            "entries": entries.count(view, topics),
        }
    )


def _attention(ctx: Context, arguments: Arguments) -> Reply[AttentionReply]:
    view, topics = ctx.view, ctx.caller.scope.topics

    def task(one: Task) -> TaskWithResult:
        return {**result(ctx, one), **status.describe(ctx, one)}

    def dispute(uri: str, number: int) -> EntryRow:
        version = entries.get(view, uri, number)
        return read.summary(ctx, version, full=True) | {"author": version.author}

    return Reply(
        {
            "landing": _stalled_queues(ctx)[:_EACH_KIND],
            "inbox": [_excerpt(ctx, message) for message in _inbox(ctx, _EACH_KIND)[0]],
            "paused": [_thread(ctx, thread) for thread in _threads(ctx, "paused", 0, _EACH_KIND)[0]],
            "failed": [task(one) for one in browsing.in_state(view, "failed", topics, 0, _EACH_KIND)],
            "parked": [task(one) for one in browsing.parked(view, topics, _EACH_KIND)[0]],
            "review": [
                compact(task(one) | {"fence": maybe(fence_to_review(view, one))})
                for one in browsing.in_state(view, "review", topics, 0, _EACH_KIND)
            ],
            "disputes": [dispute(*key) for key in trust.contested(view, topics, _EACH_KIND)[0]],
        }
    )


def _padded(name: str) -> str:
    """Sorts w-2 before w-10."""
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(9), name)


def _browse_agents(ctx: Context, arguments: PageArguments) -> Reply[AgentListReply]:
    view = ctx.view
    waiting = {waiter.agent: list(waiter.paths[:_NAMED]) for waiter in paths.waiters(view)}
    working = browsing.holders(view, ctx.caller.scope.topics)

    def hold(lease: leases.Lease) -> HeldTask:
        task = tasks.get(view, lease.name)
        progress = journal.words(view, task.progress_seq, "progress")
        return compact(
            HeldTask(
                id=task.id,
                title=tasks.title(view, task),
                expires_in_s=ctx.seconds_until(lease.deadline_ms),
                ttl_s=lease.ttl_ms // 1000,
                progress=maybe(progress and progress[:_EXCERPT_CHARS]),
            )
        )

    def describe(agent: Agent) -> AgentListRow:
        record = trust.record(view, agent.name)
        held = [one for one in leases.held_by(view, agent.name, "task") if ctx.caller.scope.allows(one.topic)]
        return compact(
            AgentListRow(
                agent=agent.name,
                seen_at=agent.seen_at,
                via=maybe(agent.via),
                grant=maybe(agent.grant if ctx.caller.scope.audits else None),
                record=maybe(str(record) if any(record) else None),
                holds=maybe([hold(lease) for lease in held[:_NAMED]]),
                paths=maybe([claim.path for claim in paths.own(view, agent.name, limit=_NAMED)]),
                path_count=paths.count_own(view, agent.name),
                waits_for=maybe(waiting.get(agent.name)),
            )
        )

    everyone = sorted(agents.every(view), key=lambda agent: (agent.name not in working, _padded(agent.name)))
    shown = everyone[arguments.offset : arguments.offset + arguments.limit]
    return Reply(
        {"total": len(everyone), "working": len(working), "agents": [describe(one) for one in shown]}
    )


def _conversations(ctx: Context, arguments: PageArguments) -> Reply[ConversationsReply]:
    found, total = _threads(ctx, None, arguments.offset, arguments.limit)
    return Reply({"total": total, "threads": [_thread(ctx, thread) for thread in found]})


OVERVIEW = Query(
    name="overview",
    description="The board's head, the caller's rights, and counts of tasks and of what needs a person.",
    arguments=Arguments,
    reply=OverviewReply,
    right="read",
    tool_sets=(),
    answer=_overview,
)
ATTENTION = Query(
    name="attention",
    description="The first of what needs a person: mail, paused threads, stuck tasks and queues, reviews "
    "and disputes.",
    arguments=Arguments,
    reply=AttentionReply,
    right="read",
    tool_sets=(),
    answer=_attention,
)
BROWSE_AGENTS = Query(
    name="browse_agents",
    description="The agents with what they hold and wait for, those at work first.",
    arguments=PageArguments,
    reply=AgentListReply,
    right="read",
    tool_sets=(),
    answer=_browse_agents,
)
CONVERSATIONS = Query(
    name="conversations",
    description="The threads that the caller may read, each with its last message.",
    arguments=PageArguments,
    reply=ConversationsReply,
    right="read",
    tool_sets=(),
    answer=_conversations,
)

PROVIDES = tuple(OPERATIONS.provide(query) for query in (OVERVIEW, ATTENTION, BROWSE_AGENTS, CONVERSATIONS))
