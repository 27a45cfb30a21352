"""The index of tasks. A document is a whole task: its id, title, body and the digests of its releases."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from tallyboard.kernel import (
    BOARD_CREATED,
    Db,
    Event,
    Projection,
    Store,
    Table,
    Topics,
    View,
    journal_head,
    limits,
    read_event,
    read_text,
    scalar,
)
from tallyboard.projections.search import changes, parts, terms
from tallyboard.projections.tasks import queries
from tallyboard.projections.tasks.queries import Attempt, Task

INDEX = "search_task_terms"
# A task's document has the position at which the task was added.
TABLE = Table("search_tasks", "doc INTEGER, name TEXT NOT NULL, topic TEXT NOT NULL", "doc")

_MARK = "tasks"
# With the size of a part, what one hold of the lock indexes.
_STEP_TASKS = 256


class Document(NamedTuple):
    task: Task
    head: list[str]
    body: list[str]
    chars: int


def field(view: View, seq: int | None, name: str) -> str:
    """Empty if it was erased."""
    return str((read_text(view, seq) or {}).get(name, ""))


def body(db: Db, events: View, task: Task, most_bytes: int = limits.BODY_BYTES) -> str:
    text = read_text(events, task.body_seq) or {}
    if "sha256" in text and (event := read_event(events, task.body_seq or 0)):
        return db.excerpt(event.data["artifact"], 0, most_bytes).decode(errors="ignore")
    return str(text.get("body", ""))


def digests(view: View, task: Task) -> list[tuple[Attempt, str]]:
    """Latest first."""
    attempts = () if task.fence is None else queries.attempts(view, task.id, limits.ATTEMPTS)
    return [(one, digest) for one in attempts if (digest := field(view, one.digest_seq, "digest"))]


def document(db: Db, view: View, task: Task) -> Document:
    """`db` only reads artifacts."""
    head = f"{task.id} {field(view, task.title_seq, 'title')}"
    rest = "\n".join([body(db, view, task), *(digest for _, digest in digests(view, task))])
    return Document(task, terms.of_document(head), terms.of_document(rest), len(head) + len(rest))


def enter(db: Db, documents: Sequence[Document]) -> None:
    index = db.full_text(INDEX)
    for one in documents:
        index.remove(one.task.added_seq)
    for one in documents:
        index.add(one.task.added_seq, one.head, one.body)
    db.many(
        "INSERT INTO search_tasks VALUES (?, ?, ?) ON CONFLICT (doc) DO NOTHING",
        [(one.task.added_seq, one.task.id, one.task.topic) for one in documents],
    )


def is_behind(view: View, head_seq: int) -> bool:
    return changes.is_behind(view, changes.mark(view, _MARK), head_seq, ("tasks",))


def unindexed(view: View, topics: Topics) -> int:
    return changed_after(view, topics, changes.mark(view, _MARK).seq)


def changed_after(view: View, topics: Topics, seq: int) -> int:
    """How many tasks have text from after a position."""
    condition, params = topics.sql()
    sql = f"""SELECT count(*) FROM tasks WHERE changed_seq > ? AND {condition} AND (title_seq > ?
        OR body_seq > ? OR EXISTS (SELECT 1 FROM task_attempts WHERE task = id AND digest_seq > ?))"""
    return int(scalar(view, sql, seq, *params, seq, seq, seq))


def step(store: Store) -> bool:
    """Index the next few. True once none is left. Any number of processes may do so at once.

    Text is read and split before the lock is taken.
    """
    documents: dict[str, Document] = {}
    with store.reading() as view:
        mark, head_seq = changes.mark(view, _MARK), journal_head(view).seq
        if not changes.is_behind(view, mark, head_seq, ("tasks",)):
            return True
        reached, room = mark.seq, parts.PART_BYTES
        for seq, changed in changes.since(view, mark, head_seq):
            for corpus, name in changed:
                if corpus == "tasks" and name not in documents:
                    documents[name] = document(view, view, queries.get(view, name))
                    room -= documents[name].chars
            reached = seq
            if room <= 0 or len(documents) >= _STEP_TASKS:
                break
    with store.writing(limits.SHORT_LOCK_WAIT_S) as db:
        if not changes.advance(db, mark, reached):
            return False
        enter(db, sorted(documents.values(), key=lambda one: one.task.added_seq))
    return reached == head_seq


def _begin(db: Db, event: Event[Any]) -> None:
    """A rebuild has emptied the index, and left the side tables."""
    db.run("DELETE FROM search_tasks")
    changes.start(db, _MARK)


def _forget(db: Db, seqs: Sequence[int]) -> None:
    """The rest of each task's text comes back with the next step."""
    index = db.full_text(INDEX)
    names = {name for corpus, name in changes.at(db, list(seqs)) if corpus == "tasks"}
    for name in names:
        doc = queries.get(db, name).added_seq
        index.remove(doc)
        db.run("DELETE FROM search_tasks WHERE doc = ?", doc)
    if names:
        index.purge()
    changes.outdate(db)


def _find_damage(view: View) -> str | None:
    lost = view.one(f"SELECT doc FROM search_tasks EXCEPT {view.full_text(INDEX).documents()} LIMIT 1")
    return None if lost is None else f"the search index has lost the task of event {lost[0]}"


PROJECTION = Projection(
    name="search_tasks",
    version=1,
    tables=(),
    side_tables=(TABLE, changes.MARKS),
    full_text=(INDEX,),
    apply={BOARD_CREATED: _begin},
    forget=_forget,
    find_damage=_find_damage,
    dump=lambda view: (),
)
