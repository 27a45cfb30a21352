"""What a search has found, as a page of rows: the best entries, then the best tasks."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress

from tallyboard.board.operations.entries.read import COLUMNS, summary
from tallyboard.board.operations.entries.replies import EntryRow, TaskHit
from tallyboard.board.protocol import columns
from tallyboard.board.render.parts import Rows
from tallyboard.board.render.reply import bad_page, compact, maybe
from tallyboard.kernel import Context, Refusal, Store, read_event
from tallyboard.projections.entries import queries as entries
from tallyboard.projections.search import parts, snippets, tasks
from tallyboard.projections.search.changes import Corpus
from tallyboard.projections.search.ranking import Found
from tallyboard.projections.search.terms import SearchTerms
from tallyboard.projections.tasks import queries as task_queries
from tallyboard.projections.tasks.queries import Task

# How many entries and tasks the pages before have shown.
_PAGE = re.compile(r"entries\.([0-9]{1,6})(?:\.([0-9]{1,6}))?")
# The best few are what a search is for, and the rest is a page away.
_PER_PAGE = 10
_TASKS_BESIDE_ENTRIES = 5


def _page(entries_shown: int, tasks_shown: int) -> str:
    return f"entries.{entries_shown}" + (f".{tasks_shown}" if tasks_shown else "")


class Hits:
    def __init__(
        self, ctx: Context, query: SearchTerms, found: Mapping[Corpus, Found], page: str | None
    ) -> None:
        start = _PAGE.fullmatch(page or _page(0, 0))
        if start is None:
            raise bad_page(page)
        self._from_entry, self._from_task = int(start[1]), int(start[2] or 0)
        self._entry_matches = found.get("entries", Found({})).matches
        self._task_matches = found.get("tasks", Found({})).matches
        uris, ids = [*self._entry_matches][self._from_entry :], [*self._task_matches][self._from_task :]
        self._left = len(uris) + len(ids)
        self._entries: list[EntryRow] = [summary(ctx, entries.get(ctx.view, uri)) for uri in uris[:_PER_PAGE]]
        most = _TASKS_BESIDE_ENTRIES if uris else _PER_PAGE
        shown = [task_queries.get(ctx.view, name) for name in ids[:most]]
        self._tasks = [(task, _task_row(ctx, task, query)) for task in shown]

    def __bool__(self) -> bool:
        return bool(self._entries or self._tasks)

    def rows(self) -> Sequence[Rows]:
        entry, task, count = self._from_entry, self._from_task, len(self._entries)
        rows = [
            Rows("entries", (*COLUMNS, "snippet"), self._entries, page_at=lambda n: _page(entry + n, task))
        ]
        if hits := [hit for _, hit in self._tasks]:
            rows.append(
                Rows("tasks", columns.FOUND_TASKS, hits, page_at=lambda n: _page(entry + count, task + n))
            )
        # No part is shown after one that has more.
        rows[-1].more = self._left - count - len(hits)
        return rows

    def add_snippets(self, store: Store) -> None:
        """A bucket that is out of reach must not stop a search."""
        for entry in self._entries:
            if (match := self._entry_matches[entry["uri"]]).terms:
                with suppress(Refusal), store.reading() as view:
                    event = read_event(view, parts.seq_of(match.doc))
                    text = parts.text(view, event, match.doc) if event and event.text else ""
                    if snippet := snippets.around(text, match.terms, f"{entry['uri']} {entry['digest']}"):
                        entry["snippet"] = snippet
        for task, hit in self._tasks:
            if wanted := self._task_matches[task.id].terms:
                with suppress(Refusal), store.reading() as view:
                    shown = f"{task.id} {hit['title']} {hit.get('digest', '')}"
                    if snippet := snippets.around(tasks.body(view, view, task), wanted, shown):
                        hit["snippet"] = snippet


def _task_row(ctx: Context, task: Task, query: SearchTerms) -> TaskHit:
    """With the release that says most about the query, or else the latest."""
    row = TaskHit(id=task.id, state=task.state, title=task_queries.title(ctx.view, task))
    if releases := tasks.digests(ctx.view, task):
        wanted = [*query.required, *query.optional]
        attempt, digest = max(releases, key=lambda one: snippets.count(one[1], wanted))
        return compact(row | {"outcome": maybe(attempt.late_outcome or attempt.outcome), "digest": digest})
    return row
