"""`search_keys`."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Annotated

from pydantic import Field

from tallyboard.board.history import search as past
from tallyboard.board.operations.entries.hits import Hits
from tallyboard.board.operations.entries.replies import SearchReply
from tallyboard.board.protocol import values
from tallyboard.board.protocol.arguments import ReadArguments
from tallyboard.board.protocol.operation import OPERATIONS, Query
from tallyboard.board.render.reply import Reply, compact, maybe
from tallyboard.board.semantic.meaning import Meaning
from tallyboard.kernel import Context, PastView, Refusal, Store, View, limits, listing
from tallyboard.policies.entries import SEARCH_MODEL
from tallyboard.projections.entries import address
from tallyboard.projections.search import backlog, parts, ranking, tasks, terms
from tallyboard.projections.search.changes import CORPORA, Corpus
from tallyboard.projections.search.ranking import Found, Within

# What a crash, a rebuild or a replay has left to index, a search does first: the largest body at once.
_PARTS_PER_SEARCH = limits.INDEXED_BYTES // parts.PART_BYTES
# About 5,000 tasks, and a second or two.
_TASK_STEPS_PER_SEARCH = 20
_GAPS_NAMED = 3
_TOKENS_PER_GAP = 600


class SearchArguments(ReadArguments):
    UNLISTED = frozenset({"only", "kind", "hidden"})

    q: Annotated[str, Field(max_length=limits.QUERY_CHARS)] = Field(description="Words, names or a question.")
    topic: values.TopicPattern | None = Field(None, description="Only this topic or pattern.")
    only: Corpus | None = Field(None, description="Only entries, or only tasks.")
    kind: values.Kind | None = Field(
        None, description="Only entries of this kind. Without it, all but `output`."
    )
    hidden: bool = Field(False, description="Only the refuted, superseded and archived entries instead.")


class _Search:
    def __init__(self, ctx: Context, arguments: SearchArguments) -> None:
        of_entries = "kind" if arguments.kind else "hidden" if arguments.hidden else None
        if of_entries and arguments.only == "tasks":
            raise Refusal("invalid", "is for entries, and not for tasks. Leave it out.", field=(of_entries,))
        only = "entries" if of_entries else arguments.only
        self._ctx = ctx
        self._arguments = arguments
        self._within = Within(
            ctx.caller.scope.topics.narrow(arguments.topic), arguments.kind, arguments.hidden
        )
        self._corpora = (only,) if only else CORPORA
        self._query = terms.of_query(arguments.q)
        # An identifier is not like another, however little they differ. Logs have no vectors.
        has_meaning = self._query.plain and arguments.kind != address.LOG_KIND
        self._model = ctx.setting(SEARCH_MODEL) if has_meaning else ""

    def answer(self) -> Reply[SearchReply]:
        view = self._ctx.view
        if isinstance(view, PastView):
            with past.indexed(view, self._corpora, self._within) as (index, unsearched):
                return self._reply(view, index, self._by_words(index), {"unsearched": unsearched})
        has_backlog = "entries" in self._corpora and backlog.has(view, self._within.topics)
        is_behind = "tasks" in self._corpora and tasks.is_behind(view, self._ctx.head.seq)
        if has_backlog or is_behind or self._model:
            complete = partial(self._index_first, has_backlog, is_behind)
            return Reply(SearchReply(), complete=complete, is_slow=has_backlog)
        return self._reply(view, view, self._by_words(view), {})

    def _index_first(
        self, has_backlog: bool, is_behind: bool, reply: Reply[SearchReply], store: Store
    ) -> None:
        gaps, meaning = SearchReply(), None
        # On a board that takes no writes, the reply says what was left out.
        try:
            is_behind = is_behind and not any(tasks.step(store) for _ in range(_TASK_STEPS_PER_SEARCH))
        except Refusal as refusal:
            # Or it would pass for a backlog that the next search clears.
            if refusal.code == "damaged":
                raise
        with suppress(Refusal):
            if has_backlog:
                backlog.work_off(store, self._within.topics, most_parts=_PARTS_PER_SEARCH)
        try:
            meaning = Meaning(store, self._model, self._arguments.q, self._query) if self._model else None
        except Refusal as refusal:
            gaps["warning"] = f"Only words were searched. {refusal.message}"
        with store.reading() as view:
            found = self._by_words(view)
            if is_behind:
                gaps["unsearched"] = tasks.unindexed(view, self._within.topics)
            if meaning:
                found = {one: meaning.added_to(found[one], view, one, self._within) for one in found}
                gaps["unembedded"] = sum(meaning.missing(view, one, self._within) for one in found)
            whole = self._reply(view, view, found, gaps)
        if whole.complete:
            whole.complete(whole, store)
        head = reply.head | whole.head
        if "warning" in reply.head and "warning" in whole.head:
            head["warning"] = f"{reply.head['warning']} {whole.head['warning']}"
        reply.head, reply.parts = head, whole.parts

    def _by_words(self, index: View) -> dict[Corpus, Found]:
        found = {one: ranking.search(index, one, self._query, self._within) for one in self._corpora}
        # As among entries: where a name or two are found whole, a part of them is noise.
        if len(found) > 1 and self._query.words <= 2 and found["entries"].full and found["tasks"].partial:
            found["tasks"] = Found({})
        return found

    def _reply(
        self, view: View, index: View, found: dict[Corpus, Found], gaps: SearchReply
    ) -> Reply[SearchReply]:
        hits = Hits(replace(self._ctx, view=view), self._query, found, self._arguments.page)
        entries, found_tasks = found.get("entries", Found({})), found.get("tasks", Found({}))
        unread, named = self._partly_searched(index)
        head = SearchReply(
            found=len(entries.matches),
            found_tasks=maybe(len(found_tasks.matches) or None),
            partial=maybe((entries if entries.matches else found_tasks).partial or None),
            unsearched=maybe(gaps.get("unsearched") or None),
            unembedded=maybe(gaps.get("unembedded") or None),
            partly_searched=maybe(unread or None),
            warning=maybe(f"{gaps.get('warning', '')} {named}".strip()),
        )
        complete = (lambda _, store: hits.add_snippets(store)) if hits else None
        return Reply(compact(head), hits.rows(), complete=complete)

    def _partly_searched(self, index: View) -> tuple[int, str]:
        uris = ranking.partly_searched(index, self._within) if "entries" in self._corpora else []
        # The first line is never cut, so a small budget gets only the number.
        named = min(_GAPS_NAMED, len(uris), self._arguments.budget_tokens // _TOKENS_PER_GAP)
        warning = f"Not searched in full: {listing(uris, named)}. Use get_state with find." if named else ""
        return len(uris), warning


SEARCH = Query(
    name="search_keys",
    description="Search entries and tasks, before redoing work.",
    details="A page has ten entries and five tasks, or ten tasks if no entry is left. `found` counts "
    "entries, and `found_tasks` tasks. A task shows the release that has most of the words, or else its "
    "latest; its last 100 releases are searched. "
    "If the digest does not show the word that was found, a `snippet` of the body does. A word "
    "that two appends split between them is not found. A large text is indexed 128 KiB at a "
    "time, between other writes, and its own write replies when that is done. After a crash, "
    "rebuild, replay or upgrade, each search first indexes up to 16 MiB of what is left, and "
    "counts the rest in `partly_searched`. Tasks are indexed by the next search, about 5,000 at a time, "
    "which counts the rest in `unsearched`. A server does that work as it starts. "
    "With `tallyboard semantic on`, a search also adds up to ten entries and ten tasks that are like the "
    "query, and joins the two orders by reciprocal rank. Those with an identifier of the query, and then "
    "those with all its words, stay first. Vectors cover digests, titles, the first 3,200 characters of a "
    "body, and the first 800 of the last 16 appends or releases. A search first embeds up to 24,000 "
    "characters of what is new, and counts the rest in `unembedded`; a server then goes on with those in "
    "the background. Only words count in the past, for logs, and for a query that is all identifiers or "
    "mostly not English.",
    arguments=SearchArguments,
    reply=SearchReply,
    right="read",
    tool_sets=("all", "store", "worker"),
    answer=lambda ctx, arguments: _Search(ctx, arguments).answer(),
)

PROVIDES = (OPERATIONS.provide(SEARCH),)
