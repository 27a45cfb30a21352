"""Bringing the vectors up to date. Text is read and embedded before the lock is taken."""

import threading
from typing import Literal, NamedTuple

from tallyboard.board.semantic import models
from tallyboard.kernel import Db, Store, View, journal_head, limits, setting_value
from tallyboard.policies.entries import SEARCH_MODEL
from tallyboard.projections.entries import queries as entries
from tallyboard.projections.search import changes, passages, tasks, vectors
from tallyboard.projections.search.changes import CORPORA, Corpus, Mark, Subject
from tallyboard.projections.search.passages import Passages
from tallyboard.projections.search.ranking import Within
from tallyboard.projections.tasks import queries as task_queries

# "taken": another thread or process is at the same work, or an erasure came between.
Outcome = Literal["done", "more", "taken"]

# Under a second's work, which is all that a search waits for.
_STEP_CHARS = 24_000
# What a text costs at least, in characters that take as long.
_LEAST_CHARS = 200

_EMBEDDING = threading.Lock()


class _Change(NamedTuple):
    topic: str
    new: Passages
    gone: set[int]


def model_of(view: View) -> str:
    """Empty if search by meaning is off."""
    return setting_value(view, SEARCH_MODEL)


def is_behind(view: View, model: str) -> bool:
    mark = vectors.mark(view, model)
    return mark is None or changes.is_behind(view, mark, journal_head(view).seq, CORPORA)


def missing(view: View, model: str, corpus: Corpus, within: Within) -> int:
    """How many have text that is still to be embedded."""
    seq = mark.seq if (mark := vectors.mark(view, model)) else 0
    if corpus == "tasks":
        return tasks.changed_after(view, within.topics, seq)
    return entries.count(view, within.topics, within.kind, seq + 1, within.hidden)


def step(store: Store) -> Outcome:
    if not _EMBEDDING.acquire(blocking=False):
        return "taken"
    try:
        return _step(store)
    finally:
        _EMBEDDING.release()


def _step(store: Store) -> Outcome:
    with store.reading() as view:
        model = model_of(view)
        if not (model and is_behind(view, model)):
            return "done"
        mark = vectors.mark(view, model)
    encoder = models.load(model)
    from tallyboard.board.semantic.nearest import packed

    mark = mark or _start(store, model)
    if mark is None:
        return "taken"
    with store.reading() as view:
        head_seq = journal_head(view).seq
        changed, reached = _next_changes(view, mark, head_seq)
    embedded = [
        vectors.Embedded(number, subject, change.topic, *packed([encoder.encode(text) for text in texts]))
        for subject, change in changed.items()
        for number, texts in change.new.items()
    ]
    with store.writing(limits.SHORT_LOCK_WAIT_S) as db:
        if not changes.advance(db, mark, reached):
            return "taken"
        vectors.remove(db, [(number, number) for change in changed.values() for number in change.gone])
        vectors.add(db, embedded)
    return "done" if reached == head_seq else "more"


def _start(store: Store, model: str) -> Mark | None:
    with store.writing(limits.SHORT_LOCK_WAIT_S, bulk=True) as db:
        if model_of(db) == model and vectors.mark(db, model) is None:
            vectors.reset(db, model)
        return vectors.mark(db, model)


def _next_changes(db: Db, mark: Mark, head_seq: int) -> tuple[dict[Subject, _Change], int]:
    """Also gives the position that they reach."""
    changed: dict[Subject, _Change] = {}
    reached, room = mark.seq, _STEP_CHARS
    for seq, subjects in changes.since(db, mark, head_seq):
        for subject in subjects:
            if subject not in changed:
                wanted, stored = passages.of(db, subject), vectors.numbers(db, subject)
                new = {number: texts for number, texts in wanted.items() if number not in stored}
                changed[subject] = _Change(_topic(db, subject), new, stored - wanted.keys())
                room -= sum(max(_LEAST_CHARS, len(text)) for texts in new.values() for text in texts)
        reached = seq
        if room <= 0:
            break
    return changed, reached


def _topic(view: View, subject: Subject) -> str:
    if subject.corpus == "tasks":
        return task_queries.get(view, subject.name).topic
    return subject.name.partition("/")[0]
