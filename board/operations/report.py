"""`report`: what came of a period. It reads the journal after its transaction, so that it holds up nobody."""

from collections import Counter
from collections.abc import Mapping
from typing import Any, NotRequired, Required

from pydantic import Field
from typing_extensions import TypedDict

from tallyboard.board.history import report, time_spec
from tallyboard.board.operations.needs import query as needs
from tallyboard.board.operations.outcomes import MOST_ROWS, OutcomeRow, Outcomes, Summary
from tallyboard.board.operations.spend.replies import SpendRow
from tallyboard.board.protocol import values
from tallyboard.board.protocol.arguments import ReadArguments
from tallyboard.board.protocol.operation import OPERATIONS, Query
from tallyboard.board.protocol.replies import BaseReply
from tallyboard.board.render.reply import Pager, Reply, compact, maybe
from tallyboard.kernel import Context, Event, Refusal, Scope, journal, limits
from tallyboard.kernel.storage import Store
from tallyboard.projections.spend.queries import Filter
from tallyboard.projections.tasks import browsing

WORK_COLUMNS = ("done", "unchanged", "held_s", "retries", "failures", "expiries", "waited_s", "tokens")
PATH_COLUMNS = ("path", "refusals", "waits", "waited_s")
_CONTENDED = 20
# An agent that waits for paths writes an event at least this often.
_LONGEST_WAIT_MS = (limits.WAIT_MAX_S + limits.QUEUE_GRACE_S + 1) * 1000


class ReportArguments(ReadArguments):
    since: values.Id | None = Field(None, description="A time or a position: only from then on.")
    until: values.Id | None = Field(None, description="A time or a position: only up to then.")
    topic: values.TopicPattern | None = Field(None, description="Only this topic or pattern.")


class WorkFigures(TypedDict):
    done: int
    unchanged: NotRequired[int]
    held_s: int
    retries: int
    failures: int
    expiries: int
    waited_s: int
    tokens: int


class AgentFigures(WorkFigures):
    agent: str


class TopicFigures(WorkFigures):
    topic: str


class PathFigures(TypedDict):
    path: str
    refusals: NotRequired[int]
    waits: int
    waited_s: int


class ReportReply(BaseReply, total=False):
    since: int
    until: Required[int]
    agents: list[AgentFigures]
    topics: list[TopicFigures]
    paths: list[PathFigures]
    summary: Summary
    finished: list[OutcomeRow]
    failed: list[OutcomeRow]
    set_back: list[OutcomeRow]
    spend_by_task: list[SpendRow]
    spend_by_agent: list[SpendRow]
    spend_by_model: list[SpendRow]
    # What waits now, whatever the period, and the kinds of which there are more.
    needs: list[needs.NeedRow]
    partial: list[str]


def _report(ctx: Context, arguments: ReportArguments) -> Reply[ReportReply]:
    after, last = time_spec.span(ctx, arguments.since, arguments.until)
    scope, topics = ctx.caller.scope, ctx.caller.scope.topics.narrow(arguments.topic)
    start = time_spec.instant(ctx, arguments.since, after, through=False) if arguments.since else None
    end = time_spec.instant(ctx, arguments.until, last) if arguments.until else (ctx.wall_ms, ctx.now_ms)
    if start and start[1] > end[1]:
        raise Refusal(
            "invalid", "is later than the end, or than now.", field=("since",), remedy="Give an earlier time."
        )

    waiting = needs.gather(ctx, topics)

    def counts(event: Event[Any]) -> bool:
        return scope.sees(event) and (arguments.topic is None or topics.covers(event.topic or ""))

    def add_up(reply: Reply[ReportReply], store: Store) -> None:
        first, ready = _lead_in(store, after, start[0]) if start else (0, [])
        found = report.Tally(after, start[1] if start else 0, (one for one in ready if topics.covers(one[1])))
        found.feed(filter(counts, journal.scan(store, first, last, report.NEEDLES)), end[1])
        pager = Pager(arguments.page, arguments.budget_tokens)
        pager.rows(
            "agents",
            ("agent", *WORK_COLUMNS),
            _ranked(found.agents),
            lambda name: AgentFigures(agent=name, **_work(found.agents[name])),
            even_if_empty=True,
        )
        pager.rows(
            "topics",
            ("topic", *WORK_COLUMNS),
            _ranked(found.topics),
            lambda name: TopicFigures(topic=name, **_work(found.topics[name])),
            even_if_empty=True,
        )
        hottest = sorted(
            found.paths.items(), key=lambda item: (-item[1]["refusals"] - item[1]["waits"], item[0])
        )
        pager.rows("paths", PATH_COLUMNS, hottest[:_CONTENDED], lambda item: _contention(*item, scope), True)
        with store.reading() as view:
            outcomes = Outcomes(view, found, Filter(topics, after, last))
            reply.head["summary"] = outcomes.summary()
            outcomes.add_rows(pager)
        pager.rows("needs", needs.COLUMNS, waiting.needs, needs.as_row)
        reply.parts = pager.reply({}).parts

    return Reply(
        compact(
            ReportReply(
                since=maybe(start[0] if start else None), until=end[0], partial=maybe(waiting.partial)
            )
        ),
        complete=add_up,
        is_slow=True,
    )


def _lead_in(store: Store, after: int, start_ms: int) -> tuple[int, list[tuple[str, str]]]:
    """Where to begin reading for a period, and the tasks that were ready throughout."""
    with store.reading() as view:
        first, ready = browsing.open_since(view, after)
        return min(first, journal.last_by(view, start_ms - _LONGEST_WAIT_MS, after)), ready


def _ranked(table: Mapping[str, Counter[str]]) -> list[str]:
    return sorted(table, key=lambda name: (-table[name]["done"], name))


def _work(counts: Counter[str]) -> WorkFigures:
    figures = WorkFigures(
        done=counts["done"],
        unchanged=maybe(counts["unchanged"] or None),
        held_s=round(counts["held_ms"] / 1000),
        retries=counts["retries"],
        failures=counts["failures"],
        expiries=counts["expiries"],
        waited_s=round(counts["waited_ms"] / 1000),
        tokens=counts["tokens"],
    )
    return compact(figures)


def _contention(path: str, counts: Counter[str], scope: Scope) -> PathFigures:
    # Only auditors see who was refused, and a zero would be untrue.
    refusals = counts["refusals"] if scope.audits else None
    return compact(
        PathFigures(
            path=path,
            refusals=maybe(refusals),
            waits=counts["waits"],
            waited_s=round(counts["waited_ms"] / 1000),
        )
    )


REPORT = Query(
    name="report",
    description="What landed, what failed and why, what waits for the person, what it cost, and who did it.",
    details=(
        "`finished` has the tasks that were done or landed in the period. The others that had "
        "`setbacks` (attempts that failed, ran out, were rejected or did not land) are in `failed` if their "
        "attempts are spent, and otherwise in `set_back`. `why` tells of the last setback. "
        "All give each task's state at the period's end, and its cost over all its attempts. "
        "`spend_by_…` have only the period's. "
        f"Each list has the latest or dearest {MOST_ROWS}, and `summary` counts all. Its "
        "`cost_each` is the period's whole cost, shared among the tasks that landed, or if none did among "
        "those that are done. `needs` is what waits now.\n\nIn `agents` and `topics`, "
        "`done` counts a task for its worker once it is endorsed and has landed, and takes back a refuted "
        "one. `unchanged` are those among them that changed nothing. "
        "`held` is time holding tasks, up to each deadline. `retries` are claims of a second or later "
        "attempt, and `failures` attempts that failed or did not land. "
        "`expiries` are claims that ran out, for an "
        "agent also on paths. `waited` is an agent's time queued for paths or in a `claim_task` that won, "
        "and a topic's time with tasks ready and unclaimed. `tokens` are of entry bodies written, and "
        "not what a model used. Paths rank by refusals and waits. Only auditors and the operator see "
        "refusals, and an agent's for one path count once a minute."
    ),
    arguments=ReportArguments,
    reply=ReportReply,
    right="read",
    tool_sets=(),
    answer=_report,
)


PROVIDES = (OPERATIONS.provide(REPORT),)
