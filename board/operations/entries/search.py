"""`list_keys`, `search_keys`, and an entry's history."""

import re
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Annotated, Literal

from pydantic import Field

from tallyboard.board.history import search
from tallyboard.board.operations.entries.read import COLUMNS, summary
from tallyboard.board.operations.entries.replies import EntriesReply, EntryRow, HistoryReply, SearchReply
from tallyboard.board.protocol import values
from tallyboard.board.protocol.arguments import ReadArguments
from tallyboard.board.protocol.operation import OPERATIONS, Query
from tallyboard.board.render.parts import Rows
from tallyboard.board.render.reply import Pager, Reply, bad_page, compact, maybe, most_rows
from tallyboard.kernel import Context, PastView, Refusal, Store, Topics, limits, listing, read_event
from tallyboard.policies import entries
from tallyboard.projections.entries import address, queries
from tallyboard.projections.entries.queries import Version
from tallyboard.projections.search import backlog, parts, ranking, snippets, terms

DETAIL_COLUMNS = (
    "uri",
    "version",
    "tokens",
    "trust",
    "status",
    "successor",
    "contradicts",
    "author",
    "age_s",
    "appended",
    "digest",
    "snippet",
)

_PAGE = re.compile(r"before\.([0-9]{1,15})")
# The best few are what a search is for, and the rest is a page away.
_HITS_PER_PAGE = 10
_HIT_COLUMNS = (*COLUMNS, "snippet")
# What a crash, a rebuild or a replay has left to index, a search does first: the largest body at once.
_PARTS_PER_SEARCH = limits.INDEXED_BYTES // parts.PART_BYTES
_GAPS_NAMED = 3
_TOKENS_PER_GAP = 600


class ListArguments(ReadArguments):
    UNLISTED = frozenset({"hidden"})

    hidden: bool = Field(False, description="List the refuted, superseded and archived ones instead.")
    topic: values.TopicPattern | None = Field(None, description="Only this topic or pattern.")
    kind: values.Kind | None = Field(None, description="Only this kind.")
    mode: Literal["ref", "digest", "table"] = Field(
        "digest", description="`table` adds each one's author and age."
    )


class SearchArguments(ReadArguments):
    q: Annotated[str, Field(max_length=limits.QUERY_CHARS)] = Field(description="Words, names or a question.")
    topic: values.TopicPattern | None = Field(None, description="Only this topic or pattern.")


class HistoryArguments(ReadArguments):
    uri: values.Uri = Field(description="The entry.")


def _detail(ctx: Context, version: Version) -> EntryRow:
    age_s = max(0, ctx.wall_ms - version.at) // 1000
    return summary(ctx, version) | {"author": version.author, "age_s": age_s}


def _list(ctx: Context, arguments: ListArguments) -> Reply[EntriesReply]:
    topics = ctx.caller.scope.topics.narrow(arguments.topic)
    left, before = queries.count(ctx.view, topics, arguments.kind, hidden=arguments.hidden), ctx.head.seq + 1
    if arguments.page is not None:
        match = _PAGE.fullmatch(arguments.page)
        if match is None:
            raise bad_page(arguments.page)
        before = int(match[1])
        left -= queries.count(ctx.view, topics, arguments.kind, before, arguments.hidden)
    found = queries.newest(
        ctx.view, topics, arguments.kind, before, most_rows(arguments.budget_tokens) // 3, arguments.hidden
    )
    rows = [
        _detail(ctx, one) if arguments.mode == "table" else summary(ctx, one, arguments.mode == "digest")
        for one in found
    ]
    starts = [before, *(one.seq for one in found)]
    return Reply(
        EntriesReply(),
        [Rows("entries", DETAIL_COLUMNS, rows, left - len(rows), page_at=lambda n: f"before.{starts[n]}")],
    )


def _search(ctx: Context, arguments: SearchArguments) -> Reply[SearchReply]:
    topics = ctx.caller.scope.topics.narrow(arguments.topic)
    if isinstance(ctx.view, PastView) or not backlog.has(ctx.view, topics):
        return _search_index(ctx, arguments, topics)

    def index_first(reply: Reply[SearchReply], store: Store) -> None:
        # On a board that takes no writes, the reply says what was left out.
        with suppress(Refusal):
            backlog.work_off(store, topics, most_parts=_PARTS_PER_SEARCH)
        with store.reading() as view:
            found = _search_index(replace(ctx, view=view), arguments, topics)
        if found.complete:
            found.complete(found, store)
        reply.head, reply.parts = reply.head | found.head, found.parts

    return Reply(SearchReply(), complete=index_first, is_slow=True)


def _search_index(ctx: Context, arguments: SearchArguments, topics: Topics) -> Reply[SearchReply]:
    query = terms.of_query(arguments.q)
    found, unsearched = ranking.Found({}, False, []), 0
    if query.required and isinstance(ctx.view, PastView):
        found, unsearched = search.search(ctx.view, query, topics)
    elif query.required:
        found = ranking.search(ctx.view, query, topics)
    shown: list[EntryRow] = []

    def describe(uri: str) -> EntryRow:
        shown.append(summary(ctx, queries.get(ctx.view, uri)))
        return shown[-1]

    pager = Pager(arguments.page, arguments.budget_tokens)
    pager.rows(
        "entries", _HIT_COLUMNS, list(found.matches), describe, even_if_empty=True, most=_HITS_PER_PAGE
    )
    head = compact(
        SearchReply(
            found=len(found.matches),
            partial=maybe(found.partial or None),
            unsearched=maybe(unsearched or None),
        )
    )
    reply = pager.reply(head | _gaps(found, arguments.budget_tokens))
    reply.complete = partial(_add_snippets, shown, found.matches) if shown else None
    return reply


def _gaps(found: ranking.Found, budget_tokens: int) -> SearchReply:
    if not (uris := found.partly_searched):
        return {}
    # The first line is never cut, so a small budget gets only the number.
    named = min(_GAPS_NAMED, budget_tokens // _TOKENS_PER_GAP)
    warning = named and f"Not searched in full: {listing(uris, named)}. Use get_state with find."
    return compact(SearchReply(partly_searched=len(uris), warning=maybe(warning or None)))


def _add_snippets(
    shown: list[EntryRow], matches: dict[str, ranking.Match], reply: Reply[SearchReply], store: Store
) -> None:
    for hit in shown:
        match = matches[hit["uri"]]
        # A bucket that is out of reach must not stop a search.
        with suppress(Refusal), store.reading() as view:
            event = read_event(view, parts.seq_of(match.doc))
            text = parts.text(view, event, match.doc) if event and event.text else ""
            if snippet := snippets.around(text, match.terms, f"{hit['uri']} {hit['digest']}"):
                hit["snippet"] = snippet


def _history(ctx: Context, arguments: HistoryArguments) -> Reply[HistoryReply]:
    latest = entries.visible(ctx, address.parse(arguments.uri))

    def describe(number: int) -> EntryRow:
        version = queries.get(ctx.view, latest.uri, number)
        return compact(_detail(ctx, version) | {"appended": maybe(version.base < number or None)})

    pager = Pager(arguments.page, arguments.budget_tokens)
    pager.rows("versions", DETAIL_COLUMNS[1:], range(latest.version, 0, -1), describe)
    return pager.reply(HistoryReply(uri=latest.uri))


LIST = Query(
    name="list_keys",
    description="List entries, newest first.",
    arguments=ListArguments,
    reply=EntriesReply,
    right="read",
    tool_sets=("all", "store"),
    answer=_list,
)
SEARCH = Query(
    name="search_keys",
    description="Search entries in plain words, before redoing work.",
    details="If the digest does not show the word that was found, a `snippet` of the body does. A word "
    "that two appends split between them is not found. A large text is indexed 128 KiB at a "
    "time, between other writes, and its own write replies when that is done. After a crash, "
    "rebuild, replay or upgrade, each search first indexes up to 16 MiB of what is left, and "
    "counts the rest in `partly_searched`. A server does that work as it starts.",
    arguments=SearchArguments,
    reply=SearchReply,
    right="read",
    tool_sets=("all", "store", "worker"),
    answer=_search,
)
HISTORY = Query(
    name="history",
    description="An entry's versions, newest first.",
    arguments=HistoryArguments,
    reply=HistoryReply,
    right="read",
    tool_sets=(),
    answer=_history,
)

PROVIDES = (OPERATIONS.provide(LIST), OPERATIONS.provide(SEARCH), OPERATIONS.provide(HISTORY))
