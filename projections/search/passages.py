"""The pieces of an entry or a task that get a vector each. A piece has the text of one event only."""

from collections.abc import Iterator

from tallyboard.kernel import Db, read_event
from tallyboard.projections.entries import address
from tallyboard.projections.entries import queries as entries
from tallyboard.projections.search import parts, tasks
from tallyboard.projections.search.changes import Subject
from tallyboard.projections.tasks import queries as task_queries

# By number, the ways to read it. A digest is read alone too, since its body may blur it.
Passages = dict[int, tuple[str, ...]]

_CHARS = 800
_PER_BODY = 4
# The latest appends or releases.
_ADDITIONS = 16
# "Done" and "ok" are a little like everything.
_LEAST_WORDS = 2


def of(db: Db, subject: Subject) -> Passages:
    """As the text is now. A number always stands for the same text."""
    found = _of_entry(db, subject.name) if subject.corpus == "entries" else _of_task(db, subject.name)
    return {number: texts for number, texts in found if len(texts[-1].split()) >= _LEAST_WORDS}


def _of_entry(db: Db, uri: str) -> Iterator[tuple[int, tuple[str, ...]]]:
    if address.parse(uri).kind == address.LOG_KIND:
        return
    latest = entries.get(db, uri)
    first = entries.get(db, uri, latest.base)
    appended = entries.versions(db, uri, max(latest.base, latest.version - _ADDITIONS) + 1, latest.version)
    for seq in {first.seq, latest.digest_seq, *(one.seq for one in appended)}:
        event = read_event(db, seq)
        if event and event.text:
            head = event.text.get("digest", "") if seq == latest.digest_seq else ""
            body = parts.text(db, event, parts.docs_of(seq)[0])
            yield from _cut(seq, head, body, _PER_BODY if seq == first.seq else 1)


def _of_task(db: Db, task_id: str) -> Iterator[tuple[int, tuple[str, ...]]]:
    task = task_queries.get(db, task_id)
    title, body = tasks.field(db, task.title_seq, "title"), tasks.body(db, db, task, parts.PART_BYTES)
    if task.title_seq == task.body_seq:
        yield from _cut(task.title_seq, title, body, _PER_BODY)
    else:
        yield from _cut(task.title_seq, title, "", 1)
        yield from _cut(task.body_seq or 0, "", body, _PER_BODY)
    for attempt, digest in tasks.digests(db, task)[:_ADDITIONS]:
        yield from _cut(attempt.digest_seq or 0, digest, "", 1)


def _cut(seq: int, head: str, body: str, most: int) -> Iterator[tuple[int, tuple[str, ...]]]:
    body = " ".join(body.split(maxsplit=most * _CHARS)[: most * _CHARS])
    start, *rest = [body[at : at + _CHARS] for at in range(0, most * _CHARS, _CHARS)]
    head, number = head[:_CHARS], parts.docs_of(seq)[0]
    # An event's head or body may be replaced alone, so each way to read its start has its own number.
    if not head:
        yield number + 2, (start,)
    elif start in head:
        yield number + 1, (head,)
    else:
        yield number, (head, f"{head}\n{start}")
    yield from ((number + place, (text,)) for place, text in enumerate(rest, 3))
