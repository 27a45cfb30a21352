"""Keeping the index, and ranking what it finds. A document is one version's addition to a body."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from tallyboard.kernel import Db, Event, Projection, Table, Topics, View, limits
from tallyboard.projections.entries import events
from tallyboard.projections.search import terms
from tallyboard.projections.search.terms import Query

_INDEX = "search_terms"
# A term in more documents than this says little, and scoring it would cost time in step with the board.
_COMMON = 500
# So that having one more of the query's terms counts, even where every term is in most entries.
_PER_TERM = 0.5


class Found(NamedTuple):
    uris: list[str]
    # Whether no entry has all that was asked for.
    partial: bool


def search(view: View, query: Query, topics: Topics) -> Found:
    condition, params = topics.sql("d.topic")

    def hits(wanted: Sequence[str], every: bool = True, scored: bool = False) -> list[Any]:
        sql, values = view.full_text(_INDEX).matching(wanted, every=every, scored=scored)
        order = "ORDER BY m.score DESC, m.doc DESC" if scored else ""
        return view.all(
            f"""SELECT d.uri, m.score, m.doc FROM ({sql}) m CROSS JOIN search_docs d CROSS JOIN entries e
            WHERE d.doc = m.doc AND e.uri = d.uri AND e.hidden = 0 AND {condition}
            {order} LIMIT {_COMMON + 1}""",
            *(*values, *params),
        )

    scores: dict[str, float] = {}
    latest: dict[str, int] = {}
    common: list[str] = []

    def add(rows: list[Any]) -> set[str]:
        # An entry counts once for a term, however many of its additions have it.
        best = {uri: score for uri, score, _ in reversed(rows)}
        for uri, _, doc in rows:
            latest[uri] = max(doc, latest.get(uri, 0))
        for uri, score in best.items():
            scores[uri] = scores.get(uri, 0) + _PER_TERM + score
        return set(best)

    def add_if_rare(term: str) -> set[str]:
        found = hits([term])
        if len(found) > _COMMON:
            common.append(term)
        return add(hits([term], scored=True)) if 0 < len(found) <= _COMMON else set()

    # A path or an identifier mostly names one entry, and then there is nothing to rank.
    if query.words == 1 and len(query.required) > 1 and len(only := hits(query.required)) == 1:
        return Found([only[0][0]], partial=False)
    have = Counter(uri for term in query.required for uri in add_if_rare(term))
    if not common:
        full = {uri for uri, count in have.items() if count == len(query.required)}
    elif len(common) < len(query.required):
        full = {row[0] for row in hits(query.required)}
    else:
        full = add(hits(common, scored=True))
    # In a sentence, the entry that happens to have every word need not be the best answer.
    if not full or query.words > 2:
        for term in query.optional:
            add_if_rare(term)
        if common and not scores:
            add(hits(common, every=False, scored=True))
    else:
        scores = {uri: scores.get(uri, 0) for uri in full}
    ranked = sorted(scores, key=lambda uri: (uri not in full, -scores[uri], -latest.get(uri, 0)))
    return Found(ranked, partial=bool(ranked) and not full)


def _body(db: Db, event: Event[events.Written]) -> str:
    data = event.data
    if "artifact" not in data:
        return str((event.text or {}).get("body", ""))
    encoding, size = data.get("encoding", "utf-8"), data["bytes"]
    if encoding == events.BINARY:
        return ""
    half = limits.INDEXED_BYTES // 2
    # The tail starts on a whole code unit in any encoding.
    ranges = [(0, size)] if size <= 2 * half else [(0, half), ((size - half + 3) // 4 * 4, half)]
    return "\n".join(db.excerpt(data["artifact"], *span).decode(encoding, "replace") for span in ranges)


def _written(db: Db, event: Event[events.Written]) -> None:
    data, index = event.data, db.full_text(_INDEX)
    uri, has_head = data["uri"], not data.get("keeps_digest")
    if data["version"] > 1 and data["base"] == data["version"]:
        for (doc,) in db.all("SELECT doc FROM search_docs WHERE uri = ?", uri):
            index.remove(doc)
        db.run("DELETE FROM search_docs WHERE uri = ?", uri)
    elif data["version"] > 1 and has_head:
        for (doc,) in db.all("SELECT doc FROM search_docs WHERE uri = ? AND has_head = 1", uri):
            index.clear_head(doc)
        db.run("UPDATE search_docs SET has_head = 0 WHERE uri = ? AND has_head = 1", uri)
    if event.text is None:
        return
    head = f"{uri} {event.text.get('file', '')} {event.text.get('digest', '')}" if has_head else ""
    db.run("INSERT INTO search_docs VALUES (?, ?, ?, ?)", event.seq, uri, event.topic, int(has_head))
    index.add(event.seq, terms.of_document(head), terms.of_document(_body(db, event)))


def _forget(db: Db, seqs: Sequence[int]) -> None:
    index = db.full_text(_INDEX)
    for seq in seqs:
        index.remove(seq)
        db.run("DELETE FROM search_docs WHERE doc = ?", seq)
    # Even if none of them was a document now: an overwritten version's terms linger in the index.
    index.purge()


PROJECTION = Projection(
    name="search",
    version=1,
    tables=(
        Table(
            "search_docs",
            "doc INTEGER, uri TEXT NOT NULL, topic TEXT NOT NULL, has_head INTEGER NOT NULL",
            key="doc",
            indexes=("(uri, has_head)",),
        ),
    ),
    full_text=(_INDEX,),
    apply={events.WRITTEN: _written},
    forget=_forget,
    # Nothing in it that the entries do not show.
    dump=lambda view: (),
)
