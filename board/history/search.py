"""Search in the past, which keeps no text: the newest entries of that moment are indexed for the one call."""

from tallyboard.kernel import Table, Topics, journal, limits
from tallyboard.kernel.past.view import PastView
from tallyboard.projections.entries import events, queries
from tallyboard.projections.search import backlog, index, parts, ranking
from tallyboard.projections.search.terms import SearchTerms

# About a second's work.
_ROOM_BYTES = 2 * limits.MIB
# Of large bodies, beyond the first part of each.
_LATER_PARTS = 32
# What a version costs at least, in bytes of body that take as long.
_LEAST_BYTES = limits.KIB
# As much of the entries as a search reads.
_ENTRIES = Table("entries", "uri TEXT, hidden INTEGER", "uri")


def search(view: PastView, query: SearchTerms, topics: Topics) -> tuple[ranking.Found, int]:
    """Also gives the number of entries for which there was no room."""
    room, left = _ROOM_BYTES, queries.count(view, topics)
    with view.scratch() as db:
        for table in (_ENTRIES, *index.PROJECTION.tables, backlog.TABLE):
            db.create(table)
        for name in index.PROJECTION.full_text:
            db.create_full_text(name)
        for entry in queries.newest(view, topics, None, journal.head(view).seq + 1, room // _LEAST_BYTES):
            added = entry.version - entry.base + 1
            cost = max(added * _LEAST_BYTES, min(entry.bytes, added * parts.PART_BYTES))
            if cost > room:
                continue
            room, left = room - cost, left - 1
            db.run("INSERT INTO entries VALUES (?, 0)", entry.uri)
            for version in queries.versions(view, entry.uri, entry.base, entry.version):
                if event := journal.event(view, version.seq):
                    index.PROJECTION.apply[events.WRITTEN](db, event)
        backlog.work_off_in(db, view, topics, _LATER_PARTS)
        return ranking.search(db, query, topics), left
