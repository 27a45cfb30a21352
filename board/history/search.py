"""Search in the past, which keeps no text: the newest of that moment are indexed for the one call."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from tallyboard.kernel import Db, Table, View, journal, limits
from tallyboard.kernel.past.view import PastView
from tallyboard.projections.entries import address, events, queries
from tallyboard.projections.search import backlog, index, parts, tasks
from tallyboard.projections.search.changes import Corpus
from tallyboard.projections.search.ranking import Within
from tallyboard.projections.tasks import queue
from tallyboard.projections.tasks.queries import SELECT, Task

# About a second's work.
_ROOM_BYTES = 2 * limits.MIB
# Of large bodies, beyond the first part of each.
_LATER_PARTS = 32
# What a version or a task costs at least, in bytes of body that take as long.
_LEAST_BYTES = limits.KIB
# As much of the entries as a search reads.
_ENTRIES = Table("entries", "uri TEXT, kind TEXT, hidden INTEGER", "uri")


@contextmanager
def indexed(view: PastView, corpora: Sequence[Corpus], within: Within) -> Iterator[tuple[View, int]]:
    """The indexes, and the number of entries and tasks for which there was no room."""
    with view.scratch() as db:
        for table in (_ENTRIES, *index.PROJECTION.tables, backlog.TABLE, tasks.TABLE):
            db.create(table)
        for name in (backlog.INDEX, tasks.INDEX):
            db.create_full_text(name)
        fill = {"entries": _index_entries, "tasks": _index_tasks}
        yield db, sum(fill[corpus](db, view, within) for corpus in corpora)


def _index_entries(db: Db, view: PastView, within: Within) -> int:
    topics, kind, hidden = within
    room, left = _ROOM_BYTES, queries.count(view, topics, kind, hidden=hidden)
    for entry in queries.newest(view, topics, kind, journal.head(view).seq + 1, room // _LEAST_BYTES, hidden):
        added = entry.version - entry.base + 1
        cost = max(added * _LEAST_BYTES, min(entry.bytes, added * parts.PART_BYTES))
        if cost > room:
            continue
        room, left = room - cost, left - 1
        db.run("INSERT INTO entries VALUES (?, ?, ?)", entry.uri, address.parse(entry.uri).kind, int(hidden))
        for version in queries.versions(view, entry.uri, entry.base, entry.version):
            if event := journal.event(view, version.seq):
                index.PROJECTION.apply[events.WRITTEN](db, event)
    backlog.work_off_in(db, view, within.topics, _LATER_PARTS)
    return left


def _index_tasks(db: Db, view: PastView, within: Within) -> int:
    room, left = _ROOM_BYTES, sum(queue.counts(view, within.topics).values())
    condition, params = within.topics.sql()
    sql = f"{SELECT} WHERE {condition} ORDER BY changed_seq DESC LIMIT ?"
    for task in map(Task._make, view.all(sql, *params, room // _LEAST_BYTES)):
        if room <= 0:
            break
        document = tasks.document(db, view, task)
        tasks.enter(db, [document])
        room, left = room - max(_LEAST_BYTES, document.chars), left - 1
    return left
