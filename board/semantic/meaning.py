"""What the meaning of one query adds to a search."""

from contextlib import suppress

from tallyboard.board.semantic import embedding, models
from tallyboard.kernel import Db, Refusal, Store
from tallyboard.projections.search import fusion, passages, ranking, vectors
from tallyboard.projections.search.changes import Corpus, Subject
from tallyboard.projections.search.ranking import Found, Within
from tallyboard.projections.search.terms import SearchTerms


class Meaning:
    def __init__(self, store: Store, model: str, text: str, query: SearchTerms) -> None:
        """Refuses if this process cannot load the model."""
        encoder = models.load(model)
        self._model = model
        self._query = query
        self._jargon = [[word] for word in query.plain if not encoder.knows(word)]
        # To the model, nonsense is like any other nonsense, such as the hashes in a note.
        self._vector = encoder.encode(text) if 2 * len(self._jargon) <= len(query.plain) else None
        # On a board that takes no writes, the reply says what was left out.
        self._is_behind = True
        with suppress(Refusal):
            self._is_behind = self._vector is not None and embedding.step(store) != "done"

    def missing(self, db: Db, corpus: Corpus, within: Within) -> int:
        return embedding.missing(db, self._model, corpus, within) if self._is_behind else 0

    def added_to(self, words: Found, db: Db, corpus: Corpus, within: Within) -> Found:
        from tallyboard.board.semantic import nearest

        if self._vector is None or vectors.mark(db, self._model) is None:
            return words
        found: dict[str, float] = {}
        for cosine, number, name in nearest.passages(db, corpus, within.topics, self._vector):
            if name not in found and self._may_show(db, Subject(corpus, name), number, within):
                found[name] = cosine
            if len(found) == fusion.RANKED:
                break
        likeness = dict(sorted(found.items(), key=lambda one: -one[1]))
        exact = ranking.having(db, corpus, self._query.identifiers, within)
        return fusion.fuse(words, likeness, exact, ranking.having(db, corpus, self._jargon, within))

    def _may_show(self, db: Db, subject: Subject, number: int, within: Within) -> bool:
        if subject.corpus == "entries" and not ranking.is_listed(db, subject.name, within):
            return False
        # Until the vectors have caught up, some are of text that has been replaced.
        with suppress(Refusal):
            return not self._is_behind or number in passages.of(db, subject)
        return False
