"""`search_keys`."""

from contextlib import suppress
from dataclasses import replace
from typing import Annotated, get_args

from pydantic import Field

from tallyboard.board.history import search as past
from tallyboard.board.operations.entries.hits import Hits
from tallyboard.board.operations.entries.replies import SearchReply
from tallyboard.board.protocol import values
from tallyboard.board.protocol.arguments import ReadArguments
from tallyboard.board.protocol.operation import OPERATIONS, Query
from tallyboard.board.render.reply import Reply, compact, maybe
from tallyboard.kernel import Context, PastView, Refusal, Store, Topics, View, journal_head, limits, listing
from tallyboard.projections.search import backlog, parts, ranking, tasks, terms
from tallyboard.projections.search.changes import Corpus
from tallyboard.projections.search.ranking import Found

# What a crash, a rebuild or a replay has left to index, a search does first: the largest body at once.
_PARTS_PER_SEARCH = limits.INDEXED_BYTES // parts.PART_BYTES
# About 5,000 tasks, and a second or two.
_TASK_STEPS_PER_SEARCH = 20
_GAPS_NAMED = 3
_TOKENS_PER_GAP = 600


class SearchArguments(ReadArguments):
    UNLISTED = frozenset({"only"})

    q: Annotated[str, Field(max_length=limits.QUERY_CHARS)] = Field(description="Words, names or a question.")
    topic: values.TopicPattern | None = Field(None, description="Only this topic or pattern.")
    only: Corpus | None = Field(None, description="Only entries, or only tasks.")


class _Search:
    def __init__(self, ctx: Context, arguments: SearchArguments) -> None:
        self._ctx = ctx
        self._arguments = arguments
        self._topics: Topics = ctx.caller.scope.topics.narrow(arguments.topic)
        self._corpora: tuple[Corpus, ...] = (arguments.only,) if arguments.only else get_args(Corpus)
        self._query = terms.of_query(arguments.q)

    def answer(self) -> Reply[SearchReply]:
        view = self._ctx.view
        if isinstance(view, PastView):
            with past.indexed(view, self._corpora, self._topics) as (index, unsearched):
                return self._reply(view, index, self._by_words(index), unsearched)
        if self._has_backlog(view) or self._tasks_are_behind(view):
            return Reply(SearchReply(), complete=self._index_first, is_slow=True)
        return self._reply(view, view, self._by_words(view), 0)

    def _has_backlog(self, view: View) -> bool:
        return "entries" in self._corpora and backlog.has(view, self._topics)

    def _tasks_are_behind(self, view: View) -> bool:
        return "tasks" in self._corpora and tasks.is_behind(view, journal_head(view).seq)

    def _index_first(self, reply: Reply[SearchReply], store: Store) -> None:
        # On a board that takes no writes, the reply says what was left out.
        has_all_tasks = "tasks" not in self._corpora
        with suppress(Refusal):
            has_all_tasks = has_all_tasks or any(tasks.step(store) for _ in range(_TASK_STEPS_PER_SEARCH))
        with suppress(Refusal):
            if "entries" in self._corpora:
                backlog.work_off(store, self._topics, most_parts=_PARTS_PER_SEARCH)
        with store.reading() as view:
            unsearched = 0 if has_all_tasks else tasks.unindexed(view, self._topics)
            found = self._reply(view, view, self._by_words(view), unsearched)
        if found.complete:
            found.complete(found, store)
        reply.head, reply.parts = reply.head | found.head, found.parts

    def _by_words(self, index: View) -> dict[Corpus, Found]:
        found = {corpus: ranking.search(index, corpus, self._query, self._topics) for corpus in self._corpora}
        # As among entries: where a name or two are found whole, a part of them is noise.
        if len(found) > 1 and self._query.words <= 2 and found["entries"].full and found["tasks"].partial:
            found["tasks"] = Found({})
        return found

    def _reply(
        self, view: View, index: View, found: dict[Corpus, Found], unsearched: int
    ) -> Reply[SearchReply]:
        hits = Hits(replace(self._ctx, view=view), self._query, found, self._arguments.page)
        entries, found_tasks = found.get("entries", Found({})), found.get("tasks", Found({}))
        head = compact(
            SearchReply(
                found=len(entries.matches),
                found_tasks=maybe(len(found_tasks.matches) or None),
                partial=maybe((entries if entries.matches else found_tasks).partial or None),
                unsearched=maybe(unsearched or None),
            )
        )
        complete = (lambda _, store: hits.add_snippets(store)) if hits else None
        return Reply(head | self._gaps(index), hits.rows(), complete=complete)

    def _gaps(self, index: View) -> SearchReply:
        if "entries" not in self._corpora or not (uris := ranking.partly_searched(index, self._topics)):
            return {}
        # The first line is never cut, so a small budget gets only the number.
        named = min(_GAPS_NAMED, self._arguments.budget_tokens // _TOKENS_PER_GAP)
        warning = named and f"Not searched in full: {listing(uris, named)}. Use get_state with find."
        return compact(SearchReply(partly_searched=len(uris), warning=maybe(warning or None)))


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
    "which counts the rest in `unsearched`. A server does that work as it starts.",
    arguments=SearchArguments,
    reply=SearchReply,
    right="read",
    tool_sets=("all", "store", "worker"),
    answer=lambda ctx, arguments: _Search(ctx, arguments).answer(),
)

PROVIDES = (OPERATIONS.provide(SEARCH),)
