"""`why` and `report`. Both read the journal after their transaction, so that they hold up nobody."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from pydantic import Field

from tallyboard.board.history import positions, report, time_spec, why
from tallyboard.board.history.describe import sentence
from tallyboard.board.history.why import Foundation, Subject
from tallyboard.board.operations import paths
from tallyboard.board.operations.entries import read
from tallyboard.board.operations.tasks import status
from tallyboard.board.protocol import values
from tallyboard.board.protocol.arguments import ReadArguments
from tallyboard.board.protocol.operation import OPERATIONS, Query
from tallyboard.board.render.parts import Part, Rows
from tallyboard.board.render.reply import Pager, Reply, bad_page, most_rows, row
from tallyboard.board.workspace.locate import Place
from tallyboard.board.workspace.paths import Speller
from tallyboard.kernel import Context, Event, Refusal, Scope, View, journal
from tallyboard.kernel.refusal import quote
from tallyboard.kernel.storage import Store
from tallyboard.policies import entries as entry_rules
from tallyboard.policies.paths import contention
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


def _why(ctx: Context, arguments: WhyArguments) -> Reply:
    kind, name = _kind(ctx, arguments.target)
    page = _STORY_PAGE.fullmatch(arguments.page or "")
    pager = Pager(None if page else arguments.page, arguments.budget_tokens)
    head: dict[str, Any]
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
        pager.rows("held", paths.COLUMNS, claims, lambda claim: row(**contention.describe(ctx, claim)))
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


def _foundation(ctx: Context, found: Foundation) -> dict[str, Any]:
    latest = entries.get(ctx.view, found.version.uri).version
    newer = latest if latest != found.version.version else None
    return read.summary(ctx, found.version) | row(latest=newer, how=found.how)


def _tell(
    subject: Subject, scope: Scope, first: int, last: int, most: int, reply: Reply, store: Store
) -> None:
    found = positions.find(store, subject, scope, last)
    seqs = found[bisect_left(found, first) :]
    with store.reading() as view:
        rows = [_line(view, journal.without_text(view, seq - 1, seq)[0], scope) for seq in seqs[:most]]
    part: Part = Rows(
        "story", STORY_COLUMNS, rows, len(seqs) - len(rows), page_at=lambda n: f"story.{seqs[n]}"
    )
    reply.parts = [*reply.parts, part]


def _line(view: View, event: Event[Any], scope: Scope) -> dict[str, Any]:
    text = journal.text(view, event.seq) if event.erased else {}
    said = journal.ERASED if text is None else next((text[name] for name in _SAID if name in text), None)
    what = sentence(event._replace(data=merged(event.data, text)))
    if cause := why.cause(view, event, scope.sees):
        what += f", through {cause.type} of {(cause.about or 'the board').partition(':')[2]}"
    return row(
        seq=event.seq,
        at=event.at,
        actor=event.actor,
        type=event.type,
        rule=event.by,
        what=what,
        said=said,
        grant=event.grant if scope.audits else None,
        via=event.via,
    )


def _report(ctx: Context, arguments: ReportArguments) -> Reply:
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

    def add_up(reply: Reply, store: Store) -> None:
        found = report.Tally(after, start[1] if start else 0)
        found.feed(filter(counts, journal.scan(store, 0, last, report.NEEDLES)), end[1])
        pager = Pager(arguments.page, arguments.budget_tokens)
        for name, table in (("agent", found.agents), ("topic", found.topics)):
            columns = (name, *WORK_COLUMNS)
            ranked = sorted(table.items(), key=lambda item: (-item[1]["done"], item[0]))
            pager.rows(f"{name}s", columns, ranked, partial(_figures, columns), even_if_empty=True)
        hottest = sorted(
            found.paths.items(), key=lambda item: (-item[1]["refusals"] - item[1]["waits"], item[0])
        )
        # Only auditors see who was refused, and a zero would be untrue.
        shown = tuple(name for name in PATH_COLUMNS if scope.audits or name != "refusals")
        pager.rows("paths", shown, hottest[:_CONTENDED], partial(_figures, shown), True)
        reply.parts = pager.reply({}).parts

    return Reply(row(since=start and start[0], until=end[0]), complete=add_up, is_slow=True)


def _figures(columns: tuple[str, ...], item: tuple[str, Counter[str]]) -> Mapping[str, Any]:
    name, counts = item
    return {columns[0]: name} | {
        column: round(counts[f"{column[:-1]}ms"] / 1000) if column.endswith("_s") else counts[column]
        for column in columns[1:]
    }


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
    right="read",
    tool_sets=(),
    answer=_report,
)

PROVIDES = (OPERATIONS.provide(WHY), OPERATIONS.provide(REPORT))
