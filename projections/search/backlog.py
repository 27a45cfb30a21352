"""The parts of large bodies that have yet to enter or leave the index.

No decision reads the index, so this work needs no events. It is done between other writes, a part at a time.
A replay only lists it, and so spends nothing on bodies that were replaced later.
"""

from collections.abc import Iterable
from typing import NamedTuple

from tallyboard.kernel import Db, Store, Table, Topics, View, limits, read_event
from tallyboard.projections.search import parts, terms

INDEX = "search_terms"
TABLE = Table(
    "search_backlog",
    "doc INTEGER, uri TEXT NOT NULL, topic TEXT NOT NULL, bytes INTEGER NOT NULL, is_stale INTEGER NOT NULL",
    key="doc",
    indexes=("(uri)",),
)

# Taking text out of the index costs a fraction of putting it in.
_REMOVED_BYTES = 4 * parts.PART_BYTES
_REMOVED_DOCS = 512


class Doc(NamedTuple):
    doc: int
    uri: str
    topic: str
    bytes: int


def add(db: Db, docs: Iterable[Doc], is_stale: bool = False) -> None:
    # A rebuild finds the rows from before it.
    db.many(
        """INSERT INTO search_backlog VALUES (?, ?, ?, ?, ?)
        ON CONFLICT (doc) DO UPDATE SET is_stale = excluded.is_stale""",
        [(*doc, int(is_stale)) for doc in docs],
    )


def remove_some(db: Db, docs: list[Doc]) -> list[Doc]:
    """Take as many out of the index as one hold of the lock should. Gives the rest."""
    index, room = db.full_text(INDEX), _REMOVED_BYTES
    for done, doc in enumerate(docs):
        if room <= 0 or done == _REMOVED_DOCS:
            return docs[done:]
        index.remove(doc.doc)
        room -= doc.bytes
    return []


def has(view: View, topics: Topics, uri: str | None = None) -> bool:
    return bool(_next(view, topics, uri, 1))


def work_off(store: Store, topics: Topics, uri: str | None = None, most_parts: int | None = None) -> bool:
    """True once none is left. Any number of processes may do so at once.

    Text is read and split before the lock is taken.
    """
    done = 0
    while done != most_parts:
        with store.reading() as view:
            waiting = _next(view, topics, uri, _REMOVED_DOCS)
            if not waiting:
                return True
            first, is_stale = waiting[0]
            text = "" if is_stale else _text(view, view, first.doc)
        found = terms.of_document(text)
        with store.writing(limits.LOCK_WAIT_S) as db:
            if is_stale:
                _remove_stale(db, [doc for doc, stale in waiting if stale])
            else:
                _enter(db, first.doc, found)
        done += 1
    return False


def work_off_in(db: Db, events: View, topics: Topics, most_parts: int) -> None:
    """For an index that nobody else waits for, and that has no journal beside it."""
    for doc, is_stale in _next(db, topics, None, most_parts):
        if not is_stale:
            _enter(db, doc.doc, terms.of_document(_text(db, events, doc.doc)))


def _next(view: View, topics: Topics, uri: str | None, limit: int) -> list[tuple[Doc, bool]]:
    """What a search would miss comes first, and of that the newest."""
    condition, params = topics.sql() if uri is None else ("uri = ?", (uri,))
    sql = f"""SELECT doc, uri, topic, bytes, is_stale FROM search_backlog WHERE {condition}
        ORDER BY is_stale, doc DESC LIMIT ?"""
    return [(Doc(*row[:-1]), bool(row[-1])) for row in view.all(sql, *params, limit)]


def _text(db: Db, events: View, doc: int) -> str:
    event = read_event(events, parts.seq_of(doc))
    return parts.text(db, event, doc) if event else ""


def _enter(db: Db, doc: int, found: list[str]) -> None:
    # Since it was read, it may have been replaced, erased, or indexed by another process.
    if db.one("SELECT 1 FROM search_backlog WHERE doc = ? AND is_stale = 0", doc):
        db.full_text(INDEX).add(doc, (), found)
        db.run("DELETE FROM search_backlog WHERE doc = ?", doc)


def _remove_stale(db: Db, docs: list[Doc]) -> None:
    removed = docs[: len(docs) - len(remove_some(db, docs))]
    db.many("DELETE FROM search_backlog WHERE doc = ?", [(doc.doc,) for doc in removed])
