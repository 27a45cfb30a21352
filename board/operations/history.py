"""`why` and `report`. Both read the journal after their transaction, so that they hold up nobody."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Any, NotRequired, Required

from pydantic import Field
from typing_extensions import TypedDict

from tallyboard.board.history import positions, report, time_spec, why
from tallyboard.board.history.describe import sentence
from tallyboard.board.history.why import Foundation, Subject
from tallyboard.board.operations import paths
from tallyboard.board.operations.entries import read
from tallyboard.board.operations.entries.replies import EntryRow
from tallyboard.board.operations.replies import PathClaimRow
from tallyboard.board.operations.tasks import status
from tallyboard.board.operations.tasks.replies import TaskRow
from tallyboard.board.protocol import values
from tallyboard.board.protocol.arguments import ReadArguments
from tallyboard.board.protocol.operation import OPERATIONS, Query
from tallyboard.board.protocol.replies import BaseReply
from tallyboard.board.render.parts import Part, Rows
from tallyboard.board.render.reply import Pager, Reply, bad_page, compact, maybe, most_rows
from tallyboard.board.workspace.locate import Place
from tallyboard.board.workspace.paths import Speller
from tallyboard.kernel import Context, Event, Refusal, Scope, View, journal
from tallyboard.kernel.refusal import quote
from tallyboard.kernel.storage import Store
from tallyboard.policies import entries as entry_rules
from tallyboard.policies.tasks import lookup
from tallyboard.projections.entries import address
from tallyboard.projections.entries import queries as entries
from tallyboard.projections.paths import keys as path_keys
from tallyboard.projections.paths import queries as path_queries
from tallyboard.projections.tasks import queries as tasks
from tallyboard.projections.tasks.references import merged

STORY_COLUMNS = ("seq", "at", "actor", "rule", "what", "said")
FOUNDATION_COLUMNS = ("uri", "version", "status", "trust", "latest", "how", "digest")
WORK_COLUMNS = ("done", "held_s", "retries", "failures", "expiries", "waited_s", "tokens")
PATH_COLUMNS = ("path", "refusals", "waits", "waited_s")

_STORY_PAGE = re.compile(r"story\.([0-9]{1,16})")
_SAID = ("title", "digest", "progress", "reason")
_HOLDERS = 50
_CONTENDED = 20


class WhyArguments(ReadArguments):
    target: values.Reference = Field(
        description="A task's id, an address or a path, tried in that order. "
        "`task:`, `entry:` or `path:` in front settles it."
    )
    path: values.Reference | None = Field(None, description="The target as a path. Filled in.")


class ReportArguments(ReadArguments):
    since: values.Id | None = Field(None, description="A time or a position: only from then on.")
    until: values.Id | None = Field(None, description="A time or a position: only up to then.")
    topic: values.TopicPattern | None = Field(None, description="Only this topic or pattern.")


class FoundationRow(EntryRow, total=False):
    how: str


class StoryRow(TypedDict, total=False):
    seq: Required[int]
    at: Required[int]
    actor: Required[str]
    type: Required[str]
    rule: str
    what: Required[str]
    said: str
    grant: str
    via: str


class WhyReply(BaseReply, total=False):
    task: TaskRow
    entry: EntryRow
    path: str
    rests_on: list[FoundationRow]
    held: list[PathClaimRow]
    story: list[StoryRow]


class WorkFigures(TypedDict):
    done: int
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


def _spell(arguments: WhyArguments, place: Place) -> None:
    if arguments.target.startswith("path:"):
        arguments.path = Speller(place).one(arguments.path or arguments.target.removeprefix("path:"))
        return
    given, arguments.path = arguments.path or arguments.target, None
    with suppress(Refusal):
        arguments.path = Speller(place).one(given)


def _kind(ctx: Context, target: str) -> tuple[str, str]:
    task = tasks.find(ctx.view, target)
    if task is not None and lookup.sees(ctx, task):
        return "task", target
    kind, _, name = target.partition(":")
    if kind in ("task", "entry", "path"):
        return kind, name
    where = entry_rules.recognise(ctx, target)
    is_entry = where and ctx.caller.scope.allows(where.topic) and entries.find(ctx.view, where.uri)
    return "entry" if is_entry or kind == "bb" else "path", target


def _why(ctx: Context, arguments: WhyArguments) -> Reply[WhyReply]:
    kind, name = _kind(ctx, arguments.target)
    page = _STORY_PAGE.fullmatch(arguments.page or "")
    pager = Pager(None if page else arguments.page, arguments.budget_tokens)
    head: WhyReply
    if kind == "task":
        task = lookup.visible(ctx, name)
        head, subject = {"task": status.describe(ctx, task)}, why.of_task(task)
        pager.rows("rests_on", FOUNDATION_COLUMNS, why.under_task(ctx, task), partial(_foundation, ctx))
    elif kind == "entry":
        version = entry_rules.visible(ctx, address.parse(name))
        head, subject = {"entry": read.summary(ctx, version)}, why.of_entry(ctx.view, version.uri)
        pager.rows("rests_on", FOUNDATION_COLUMNS, why.under_entry(ctx, version), partial(_foundation, ctx))
    elif arguments.path is not None:
        rule = path_keys.rule(ctx.view)
        head, subject = {"path": arguments.path}, why.of_path(rule, arguments.path)
        claims = path_queries.overlapping(ctx.view, rule.key(arguments.path), shared=False, limit=_HOLDERS)
        pager.rows("held", paths.COLUMNS, claims, partial(paths.describe, ctx))
    else:
        raise Refusal(
            "not_found", f"{quote(name)} is no task, entry or path of this board. Check its spelling."
        )
    reply = Reply(head) if page else pager.reply(head)
    first = int(page[1]) if page else 0
    if first > ctx.head.seq:
        raise bad_page(arguments.page)
    most = most_rows(arguments.budget_tokens) // 4
    reply.complete, reply.is_slow = partial(_tell, subject, ctx.caller.scope, first, ctx.head.seq, most), True
    return reply


def _foundation(ctx: Context, found: Foundation) -> FoundationRow:
    latest = entries.get(ctx.view, found.version.uri).version
    newer = latest if latest != found.version.version else None
    shown = FoundationRow(**read.summary(ctx, found.version), how=maybe(found.how))
    return compact(shown | {"latest": maybe(newer)})


def _tell(
    subject: Subject, scope: Scope, first: int, last: int, most: int, reply: Reply[WhyReply], store: Store
) -> None:
    found = positions.find(store, subject, scope, last)
    seqs = found[bisect_left(found, first) :]
    with store.reading() as view:
        rows = [_line(view, journal.without_text(view, seq - 1, seq)[0], scope) for seq in seqs[:most]]
    part: Part = Rows(
        "story", STORY_COLUMNS, rows, len(seqs) - len(rows), page_at=lambda n: f"story.{seqs[n]}"
    )
    reply.parts = [*reply.parts, part]


def _line(view: View, event: Event[Any], scope: Scope) -> StoryRow:
    text = journal.text(view, event.seq) if event.erased else {}
    said = journal.ERASED if text is None else next((text[name] for name in _SAID if name in text), None)
    what = sentence(event._replace(data=merged(event.data, text)))
    if cause := why.cause(view, event, scope.sees):
        what += f", through {cause.type} of {(cause.about or 'the board').partition(':')[2]}"
    return compact(
        StoryRow(
            seq=event.seq,
            at=event.at,
            actor=event.actor,
            type=event.type,
            rule=maybe(event.by),
            what=what,
            said=maybe(said),
            grant=maybe(event.grant if scope.audits else None),
            via=maybe(event.via),
        )
    )


def _report(ctx: Context, arguments: ReportArguments) -> Reply[ReportReply]:
    after, last = time_spec.span(ctx, arguments.since, arguments.until)
    scope, topics = ctx.caller.scope, ctx.caller.scope.topics.narrow(arguments.topic)
    start = time_spec.instant(ctx, arguments.since, after, through=False) if arguments.since else None
    end = time_spec.instant(ctx, arguments.until, last) if arguments.until else (ctx.wall_ms, ctx.now_ms)
    if start and start[1] > end[1]:
        raise Refusal(
            "invalid", "is later than the end, or than now.", field=("since",), remedy="Give an earlier time."
        )

    def counts(event: Event[Any]) -> bool:
        return scope.sees(event) and (arguments.topic is None or topics.covers(event.topic or ""))

    def add_up(reply: Reply[ReportReply], store: Store) -> None:
        found = report.Tally(after, start[1] if start else 0)
        found.feed(filter(counts, journal.scan(store, 0, last, report.NEEDLES)), end[1])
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
        reply.parts = pager.reply({}).parts

    return Reply(
        compact(ReportReply(since=maybe(start[0] if start else None), until=end[0])),
        complete=add_up,
        is_slow=True,
    )


def _ranked(table: Mapping[str, Counter[str]]) -> list[str]:
    return sorted(table, key=lambda name: (-table[name]["done"], name))


def _work(counts: Counter[str]) -> WorkFigures:
    return WorkFigures(
        done=counts["done"],
        held_s=round(counts["held_ms"] / 1000),
        retries=counts["retries"],
        failures=counts["failures"],
        expiries=counts["expiries"],
        waited_s=round(counts["waited_ms"] / 1000),
        tokens=counts["tokens"],
    )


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


WHY = Query(
    name="why",
    description="The story of one task, entry or path, and the entry versions that it rests on.",
    details=(
        "A version rests on those that it is linked to by `derived_from`, `depends_on`, `cites` or "
        "`refines`; the nearest 200 are listed. A path's story has the claims on, above and below it. `why` "
        "reads the journal from the target's first event, or all of it for a path. A server then reads only "
        "new events for its last 32 stories."
    ),
    arguments=WhyArguments,
    reply=WhyReply,
    right="read",
    tool_sets=(),
    resolve=_spell,
    answer=_why,
)
REPORT = Query(
    name="report",
    description="Work done, time held and time waited by agent and topic, and the most contended paths.",
    details=(
        "`done` counts a reviewed task for its worker once it is endorsed, and takes back a refuted one. "
        "`held` is time holding tasks, up to each deadline. `retries` are claims of a second or later "
        "attempt, and `failures` attempts released as failed. `expiries` are claims that ran out, for an "
        "agent also on paths. `waited` is an agent's time queued for paths or in a `claim_task` that won, "
        "and a topic's time with tasks ready and unclaimed. `tokens` are of entry bodies written. Paths "
        "rank by refusals and waits. Only auditors and the operator see refusals, and an agent's for one "
        "path count once a minute."
    ),
    arguments=ReportArguments,
    reply=ReportReply,
    right="read",
    tool_sets=(),
    answer=_report,
)

PROVIDES = (OPERATIONS.provide(WHY), OPERATIONS.provide(REPORT))
