"""Which entries or tasks a query finds, and in what order."""

from collections import Counter
from collections.abc import Iterable, Sequence, Set
from typing import Any, NamedTuple

from tallyboard.kernel import Topics, View
from tallyboard.projections.entries import address
from tallyboard.projections.search import backlog, tasks
from tallyboard.projections.search.changes import Corpus
from tallyboard.projections.search.terms import SearchTerms

# A term in more entries than this says little, and scoring it would cost time in step with the board.
_COMMON = 500
# So that having one more of the query's terms counts, even where every term is in most entries.
_PER_TERM = 0.5
_SPLIT = "SELECT uri FROM search_docs WHERE is_split = 1"


class Within(NamedTuple):
    """What a search covers."""

    topics: Topics
    # Of entries.
    kind: str | None = None
    # The refuted, superseded and archived entries, in place of the current ones.
    hidden: bool = False


class Match(NamedTuple):
    """A document of an entry, and the most telling of the terms that it has."""

    doc: int
    terms: Sequence[str]
    # How much of the query the entry has, from 0 to 1, leaving aside the terms that most have.
    share: float = 1


class Found(NamedTuple):
    # Best first.
    matches: dict[str, Match]
    # Those that have all that was asked for.
    full: Set[str] = frozenset()

    @property
    def partial(self) -> bool:
        return bool(self.matches) and not self.full


class _Search:
    def __init__(self, view: View, corpus: Corpus, within: Within) -> None:
        self._view = view
        self._corpus = corpus
        condition, self._params = within.topics.sql("d.topic")
        if corpus == "tasks":
            self._index, self._name = tasks.INDEX, "d.name"
            self._documents = f"search_tasks d WHERE d.doc = m.doc AND {condition}"
        else:
            self._index, self._name = backlog.INDEX, "d.uri"
            listed, params = _listed(within)
            self._documents = f"""search_docs d CROSS JOIN entries e
                WHERE d.doc = m.doc AND e.uri = d.uri AND {condition} AND {listed}"""
            self._params += params
        self._scores: dict[str, float] = {}
        self._latest: dict[str, int] = {}
        self._best: dict[str, tuple[float, Match]] = {}
        self._common: list[str] = []
        self._rare_terms = Counter[str]()

    def run(self, query: SearchTerms) -> Found:
        required = query.required
        # A path or an identifier mostly names one entry, and then there is nothing to rank.
        if query.words == 1 and len(required) > 1 and len(only := self._scored(required, rank=False)) == 1:
            return Found({only[0][0]: Match(only[0][2], required)}, {only[0][0]})
        full = self._having_all(required)
        # In a sentence, the entry that happens to have every word need not be the best answer.
        if not full or query.words > 2:
            for term in query.optional:
                self._add_if_rare(term)
            if self._common and not self._scores:
                self._add(self._common, self._scored(self._common, every=False))
        ranked = sorted(
            full if full and query.words <= 2 else self._scores,
            key=lambda uri: (uri not in full, -self._scores[uri], -self._latest[uri]),
        )
        asked = max(1, len({*required} - {*self._common}))
        shares = {uri: 1 if uri in full else min(1, self._rare_terms[uri] / asked) for uri in ranked}
        return Found({uri: Match(*self._best[uri][1][:2], shares[uri]) for uri in ranked}, full)

    def _having_all(self, required: Sequence[str]) -> set[str]:
        have = Counter(uri for term in required for uri in self._add_if_rare(term))
        if not self._common:
            return {uri for uri, count in have.items() if count == len(required)}
        if len(self._common) < len(required):
            return self.having(required) | {uri for uri, _, _ in self._spread(required)}
        together = self._add(required, self._scored(required))
        return together | self._add(required[:1], [r for r in self._spread(required) if r[0] not in together])

    def _add_if_rare(self, term: str) -> set[str]:
        count = len(self.having([term]))
        if count > _COMMON:
            self._common.append(term)
        found = self._add([term], self._scored([term])) if 0 < count <= _COMMON else set()
        self._rare_terms.update(found)
        return found

    def _add(self, terms: Sequence[str], rows: list[Any]) -> set[str]:
        for uri, score, doc in rows:
            self._scores[uri] = self._scores.get(uri, 0) + _PER_TERM + score
            self._latest[uri] = max(doc, self._latest.get(uri, 0))
            if uri not in self._best or score > self._best[uri][0]:
                self._best[uri] = (score, Match(doc, list(terms)))
        return {row[0] for row in rows}

    def _source(self, terms: Sequence[str], every: bool, scored: bool) -> tuple[str, tuple[Any, ...]]:
        sql, values = self._view.full_text(self._index).matching(terms, every=every, scored=scored)
        return f"FROM ({sql}) m CROSS JOIN {self._documents}", (*values, *self._params)

    def having(self, terms: Sequence[str]) -> set[str]:
        source, values = self._source(terms, True, False)
        sql = f"SELECT DISTINCT {self._name} {source} LIMIT {_COMMON + 1}"
        return {uri for (uri,) in self._view.all(sql, *values)}

    def _scored(self, terms: Sequence[str], every: bool = True, rank: bool = True) -> list[Any]:
        """An entry counts once, however many of its documents match."""
        source, values = self._source(terms, every, rank)
        sql = f"SELECT {self._name}, max(m.score), max(m.doc) {source} GROUP BY 1 ORDER BY 2 DESC, 3 DESC"
        return self._view.all(f"{sql} LIMIT {_COMMON + 1}", *values)

    def _spread(self, terms: Sequence[str]) -> list[Any]:
        """Entries that have all the terms, but perhaps in no one document."""
        if len(terms) == 1 or self._corpus == "tasks" or not self._view.one(f"{_SPLIT} LIMIT 1"):
            return []
        docs: dict[str, int] | None = None
        for term in reversed(terms):
            source, values = self._source([term], True, False)
            sql = f"SELECT d.uri, max(m.doc) {source} AND d.uri || '' IN ({_SPLIT}) GROUP BY d.uri"
            docs = {uri: doc for uri, doc in self._view.all(sql, *values) if docs is None or uri in docs}
            if not docs:
                break
        return [(uri, 0, doc) for uri, doc in (docs or {}).items()][:_COMMON]


def _listed(within: Within) -> tuple[str, tuple[str]]:
    """The condition on the entries `e` that may be found. Logs must be asked for."""
    # The expression keeps the planner off the index of kinds.
    of_kind = f"(e.kind || '') {'=' if within.kind else '<>'} ?"
    return f"e.hidden = {int(within.hidden)} AND {of_kind}", (within.kind or address.LOG_KIND,)


def is_listed(view: View, uri: str, within: Within) -> bool:
    condition, params = _listed(within)
    return view.one(f"SELECT 1 FROM entries e WHERE e.uri = ? AND {condition}", uri, *params) is not None


def search(view: View, corpus: Corpus, query: SearchTerms, within: Within) -> Found:
    return _Search(view, corpus, within).run(query) if query.required else Found({})


def having(view: View, corpus: Corpus, names: Iterable[Sequence[str]], within: Within) -> set[str]:
    """Those that have all the terms of one of the names, unless very many do."""
    found = map(_Search(view, corpus, within).having, names)
    return {one for some in found if len(some) <= _COMMON for one in some}


def partly_searched(view: View, within: Within) -> list[str]:
    """Entries with text that is not in the index."""
    (condition, params), (listed, more) = within.topics.sql("d.topic"), _listed(within)
    sql = f"""SELECT d.uri FROM (SELECT uri, topic FROM search_docs WHERE is_over_limit = 1
        UNION SELECT uri, topic FROM search_backlog WHERE is_stale = 0) d CROSS JOIN entries e
        WHERE e.uri = d.uri AND {condition} AND {listed} ORDER BY d.uri"""
    return [uri for (uri,) in view.all(sql, *params, *more)]
