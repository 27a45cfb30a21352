"""`why`: how a thing came to be. It reads the journal after its transaction, so that it holds up nobody."""

import re
from bisect import bisect_left
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Any, Required

from pydantic import Field
from typing_extensions import TypedDict

from tallyboard.board.history import positions, provenance, why
from tallyboard.board.history.describe import sentence
from tallyboard.board.history.provenance import ProvenanceRow
from tallyboard.board.history.why import Foundation, Subject
from tallyboard.board.operations import path_views
from tallyboard.board.operations.entries import read
from tallyboard.board.operations.entries.replies import EntryRow
from tallyboard.board.operations.replies import PathClaimRow
from tallyboard.board.operations.spend.replies import SpendRow
from tallyboard.board.operations.tasks import status
from tallyboard.board.operations.tasks.replies import TaskRow
from tallyboard.board.protocol import values
from tallyboard.board.protocol.arguments import ReadArguments
from tallyboard.board.protocol.columns import PATHS
from tallyboard.board.protocol.operation import OPERATIONS, Query
from tallyboard.board.protocol.replies import BaseReply
from tallyboard.board.render.parts import Part, Rows
from tallyboard.board.render.reply import Pager, Reply, bad_page, compact, maybe, most_rows
from tallyboard.board.workspace.locate import Place
from tallyboard.board.workspace.paths import Speller
from tallyboard.kernel import Context, Event, Refusal, Scope, View, journal
from tallyboard.kernel.refusal import quote
from tallyboard.kernel.rules import Rules
from tallyboard.kernel.storage import Store
from tallyboard.policies import entries as entry_rules
from tallyboard.policies.tasks import lookup
from tallyboard.projections.entries import address
from tallyboard.projections.entries import queries as entries
from tallyboard.projections.landing.queries import Branch
from tallyboard.projections.paths import keys as path_keys
from tallyboard.projections.paths import queries as path_queries
from tallyboard.projections.tasks import queries as tasks

STORY_COLUMNS = ("seq", "at", "actor", "rule", "what", "said")
FOUNDATION_COLUMNS = ("uri", "version", "status", "trust", "latest", "how", "digest")

_STORY_PAGE = re.compile(r"story\.([0-9]{1,16})")
_SAID = ("title", "digest", "progress", "reason", "note")
_HOLDERS = 50
# Fewer digits may well be the name of a file.
_BARE_COMMIT_CHARS = 7
# About what a landing costs, so that no more are built than could be shown.
_LANDING_TOKENS = 100


class WhyArguments(ReadArguments):
    target: values.Reference = Field(
        description="A task's id, an address, a landed commit or a path, tried in that order. "
        "`task:`, `entry:`, `commit:` or `path:` in front settles it. Also `gate:NAME`, `schedule:NAME`, "
        "`thread:ID` and `peer:NAME`."
    )
    path: values.Reference | None = Field(None, description="The target as a path. Filled in.")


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
    commit: str
    gate: str
    schedule: str
    thread: str
    peer: str
    landed: list[ProvenanceRow]
    rests_on: list[FoundationRow]
    held: list[PathClaimRow]
    spend: list[SpendRow]
    story: list[StoryRow]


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
    if kind in ("task", "entry", "commit", "path", "gate", "schedule", "thread", "peer"):
        return kind, name
    where = entry_rules.recognise(ctx, target)
    is_entry = where and ctx.caller.scope.allows(where.topic) and entries.find(ctx.view, where.uri)
    if is_entry or kind == "bb":
        return "entry", target
    is_commit = len(target) >= _BARE_COMMIT_CHARS and provenance.of_commit(ctx, target)
    return "commit" if is_commit else "path", target


def _add_landed(ctx: Context, pager: Pager, landed: list[Branch]) -> None:
    most = pager.budget_tokens // _LANDING_TOKENS
    pager.rows("landed", provenance.COLUMNS, landed, partial(provenance.describe, ctx), most=most)


def _why(ctx: Context, arguments: WhyArguments) -> Reply[WhyReply]:
    kind, name = _kind(ctx, arguments.target)
    page = _STORY_PAGE.fullmatch(arguments.page or "")
    pager = Pager(None if page else arguments.page, arguments.budget_tokens)
    head: WhyReply
    if kind == "task":
        task = lookup.visible(ctx, name)
        head, subject = {"task": status.describe(ctx, task)}, why.of_task(ctx.view, task)
        _add_landed(ctx, pager, provenance.of_task(ctx, task.id))
        pager.rows("rests_on", FOUNDATION_COLUMNS, why.under_task(ctx, task), partial(_foundation, ctx))
        status.add_details(ctx, task, pager)
    elif kind == "commit":
        if (found := provenance.of_commit(ctx, name)) is None:
            raise Refusal(
                "not_found",
                f"{quote(name)} is neither the merge commit nor the last commit of a task that has landed. "
                "For any other commit, run `tallyboard why` in the repository.",
            )
        commit, landed = found
        task = tasks.get(ctx.view, landed[0].task)
        head, subject = {"commit": commit, "task": status.describe(ctx, task)}, why.of_task(ctx.view, task)
        _add_landed(ctx, pager, landed)
        under = why.under_task(ctx, task, landed[0].fence)
        pager.rows("rests_on", FOUNDATION_COLUMNS, under, partial(_foundation, ctx))
        status.add_details(ctx, task, pager)
    elif kind == "entry":
        version = entry_rules.visible(ctx, address.parse(name))
        head, subject = {"entry": read.summary(ctx, version)}, why.of_entry(ctx.view, version.uri)
        pager.rows("rests_on", FOUNDATION_COLUMNS, why.under_entry(ctx, version), partial(_foundation, ctx))
    elif kind in ("gate", "schedule"):
        head, subject = {"gate": name} if kind == "gate" else {"schedule": name}, why.of_name(kind, name)
    elif kind in ("thread", "peer"):
        head, subject = {"thread": name} if kind == "thread" else {"peer": name}, why.of_mail(kind, name)
    elif arguments.path is not None:
        rule = path_keys.rule(ctx.view)
        head, subject = {"path": arguments.path}, why.of_path(rule, arguments.path)
        claims = path_queries.overlapping(ctx.view, rule.key(arguments.path), shared=False, limit=_HOLDERS)
        pager.rows("held", PATHS, claims, partial(path_views.describe, ctx))
        if not path_keys.is_named(arguments.path):
            _add_landed(ctx, pager, provenance.of_path(ctx, arguments.path))
    else:
        raise Refusal(
            "not_found", f"{quote(name)} is no task, entry or path of this board. Check its spelling."
        )
    reply = Reply(head) if page else pager.reply(head)
    first = int(page[1]) if page else 0
    if first > ctx.head.seq:
        raise bad_page(arguments.page)
    most = most_rows(arguments.budget_tokens) // 4
    reply.complete, reply.is_slow = (
        partial(_tell, ctx.rules, subject, ctx.caller.scope, first, ctx.head.seq, most),
        True,
    )
    return reply


def _foundation(ctx: Context, found: Foundation) -> FoundationRow:
    latest = entries.get(ctx.view, found.version.uri).version
    newer = latest if latest != found.version.version else None
    shown = FoundationRow(**read.summary(ctx, found.version), how=maybe(found.how))
    return compact(shown | {"latest": maybe(newer)})


def _tell(
    rules: Rules,
    subject: Subject,
    scope: Scope,
    first: int,
    last: int,
    most: int,
    reply: Reply[WhyReply],
    store: Store,
) -> None:
    found = positions.find(store, subject, scope, last)
    seqs = found[bisect_left(found, first) :]
    with store.reading() as view:
        rows = [_line(rules, view, journal.without_text(view, seq - 1, seq)[0], scope) for seq in seqs[:most]]
    part: Part = Rows(
        "story", STORY_COLUMNS, rows, len(seqs) - len(rows), page_at=lambda n: f"story.{seqs[n]}"
    )
    reply.parts = [*reply.parts, part]


def _text(view: View, event: Event[Any]) -> Mapping[str, Any] | None:
    """Of an event that was read without it. None if it was erased."""
    return journal.text(view, event.seq) if event.erased else {}


def _line(rules: Rules, view: View, event: Event[Any], scope: Scope) -> StoryRow:
    text = _text(view, event)
    said = journal.ERASED if text is None else next((text[name] for name in _SAID if name in text), None)
    what = sentence(rules, event._replace(text=text))
    if cause := why.cause(view, event, scope.sees):
        did = sentence(rules, cause._replace(text=_text(view, cause)))
        what += f", after event {cause.seq}: {cause.actor} {did}"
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


WHY = Query(
    name="why",
    description="The story of one task, entry, commit or path, what it rests on, and what has landed.",
    details=(
        "A version rests on those that it is linked to by `derived_from`, `depends_on`, `cites` or "
        "`refines`; the nearest 200 are listed. A path's story has the claims on, above and below it. `why` "
        "finds events through an index in the cache folder, and scans the part of the journal that the index "
        "lacks. `landed` has the landings of the task or commit, or those that "
        "changed the file or a file in the folder, latest first. Each lists at most 50 files, attempts, "
        "entries and checks. Where a huge change was recorded by folder, it counts for every file in it."
    ),
    arguments=WhyArguments,
    reply=WhyReply,
    right="read",
    tool_sets=(),
    resolve=_spell,
    answer=_why,
)

PROVIDES = (OPERATIONS.provide(WHY),)
