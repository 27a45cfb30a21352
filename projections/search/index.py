"""Keeping the index. A document is one part of one version's addition to a body."""

from collections.abc import Sequence

from tallyboard.kernel import Db, Event, Projection, Table, View
from tallyboard.projections.entries import events
from tallyboard.projections.search import backlog, parts, terms
from tallyboard.projections.search.backlog import INDEX, Doc


def _drop_entry(db: Db, uri: str) -> None:
    """A document that has no row is never found, so it may leave the index later."""
    sql = """SELECT doc, uri, topic, bytes FROM search_docs
        WHERE uri = ? AND doc NOT IN (SELECT doc FROM search_backlog WHERE uri = ? AND is_stale = 0)"""
    if rest := backlog.remove_some(db, [Doc(*row) for row in db.all(sql, uri, uri)]):
        backlog.add(db, rest, is_stale=True)
    db.run("DELETE FROM search_backlog WHERE uri = ? AND is_stale = 0", uri)
    db.run("DELETE FROM search_docs WHERE uri = ?", uri)


def _written(db: Db, event: Event[events.Written]) -> None:
    data, index = event.data, db.full_text(INDEX)
    uri, has_head = data["uri"], not data.get("keeps_digest")
    if data["version"] > 1 and data["base"] == data["version"]:
        _drop_entry(db, uri)
    elif data["version"] > 1 and has_head:
        for (doc,) in db.all("SELECT doc FROM search_docs WHERE uri = ? AND has_head = 1", uri):
            index.clear_head(doc)
        db.run("UPDATE search_docs SET has_head = 0 WHERE uri = ? AND has_head = 1", uri)
    if event.text is None:
        return
    first, *rest = (Doc(part.doc, uri, uri.partition("/")[0], part.bytes) for part in parts.of(event))
    is_split = "artifact" in data or data["base"] < data["version"]
    insert = "INSERT INTO search_docs VALUES (?, ?, ?, ?, ?, ?, ?)"
    db.run(insert, *first, int(has_head), int(is_split), int(parts.is_over_limit(event)))
    head = f"{uri} {event.text.get('file', '')} {event.text.get('digest', '')}" if has_head else ""
    index.add(first.doc, terms.of_document(head), terms.of_document(parts.text(db, event, first.doc)))
    if rest:
        db.many(insert, [(*doc, 0, 0, 0) for doc in rest])
        backlog.add(db, rest)


def _forget(db: Db, seqs: Sequence[int]) -> None:
    index = db.full_text(INDEX)
    for seq in seqs:
        for table in ("search_docs", "search_backlog"):
            where = f"FROM {table} WHERE doc BETWEEN ? AND ?"
            for (doc,) in db.all(f"SELECT doc {where}", *parts.docs_of(seq)):
                index.remove(doc)
            db.run(f"DELETE {where}", *parts.docs_of(seq))
    # Even if none of them was a document now: an overwritten version's terms linger in the index.
    index.purge()


def _find_damage(view: View) -> str | None:
    sql = f"""SELECT doc FROM search_docs EXCEPT SELECT doc FROM search_backlog
        EXCEPT {view.full_text(INDEX).documents()} LIMIT 1"""
    lost = view.one(sql)
    return None if lost is None else f"the search index has lost the text of event {parts.seq_of(lost[0])}"


PROJECTION = Projection(
    name="search",
    version=2,
    tables=(
        # The marks are on an addition's first part. `is_split`: the entry's terms may be in several rows.
        Table(
            "search_docs",
            """doc INTEGER, uri TEXT NOT NULL, topic TEXT NOT NULL, bytes INTEGER NOT NULL,
            has_head INTEGER NOT NULL, is_split INTEGER NOT NULL, is_over_limit INTEGER NOT NULL""",
            key="doc",
            indexes=("(uri, has_head)", "(uri) WHERE is_split = 1", "(uri) WHERE is_over_limit = 1"),
        ),
    ),
    side_tables=(backlog.TABLE,),
    full_text=(INDEX,),
    apply={events.WRITTEN: _written},
    forget=_forget,
    find_damage=_find_damage,
    # Nothing in it that the entries do not show.
    dump=lambda view: (),
)
