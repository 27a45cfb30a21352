"""The vectors of search by meaning: a cache in the board's own database, outside the journal.

Being there, they leave in the transaction that erases their text, whichever process or machine runs it, and
they cannot be paired with another board. Nothing here needs the model.

A search reads a short code for every passage in its topics, and then the vectors of the nearest few. So that
this is quick, the codes are packed in blocks.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from tallyboard.kernel import Db, Projection, Table, Topics, View, journal_head, marks, scalar
from tallyboard.projections.search import changes, parts
from tallyboard.projections.search.changes import Corpus, Mark, Subject

DIMENSIONS = 384
# A record is a passage's number, then one bit for each dimension.
_NUMBER_BYTES = 8
RECORD_BYTES = _NUMBER_BYTES + DIMENSIONS // 8
_BLOCK_BYTES = 1024 * RECORD_BYTES
_MARK = "vectors {}"


class Embedded(NamedTuple):
    number: int
    subject: Subject
    topic: str
    code: bytes
    # One byte for each dimension, for each way to read the passage.
    vectors: bytes


def mark(view: View, model: str) -> Mark | None:
    """None if the vectors, if any, are another model's."""
    found = changes.mark(view, _MARK.format(model))
    return found if found.is_started else None


def reset(db: Db, model: str | None) -> None:
    db.run("DELETE FROM search_vectors")
    db.run("DELETE FROM search_vector_blocks")
    db.run("DELETE FROM search_marks WHERE name LIKE ?", _MARK.format("%"))
    if model:
        # Past any turn that the mark of an earlier start can have reached.
        changes.start(db, _MARK.format(model), turn=journal_head(db).seq)


def numbers(view: View, subject: Subject) -> set[int]:
    sql = "SELECT number FROM search_vectors WHERE name = ? AND corpus = ?"
    return {number for (number,) in view.all(sql, subject.name, subject.corpus)}


def add(db: Db, passages: Iterable[Embedded]) -> None:
    places: dict[tuple[Corpus, str], list[Embedded]] = defaultdict(list)
    for one in passages:
        places[one.subject.corpus, one.topic].append(one)
    for place, added in places.items():
        sql = """SELECT block, records FROM search_vector_blocks WHERE corpus = ? AND topic = ?
            ORDER BY block DESC LIMIT 1"""
        block, records = db.one(sql, *place) or (None, b"")
        if block is None or len(records) >= _BLOCK_BYTES:
            block, records = (scalar(db, "SELECT max(block) FROM search_vector_blocks") or 0) + 1, b""
        records += b"".join(one.number.to_bytes(_NUMBER_BYTES, "little") + one.code for one in added)
        db.run(
            """INSERT INTO search_vector_blocks VALUES (?, ?, ?, ?)
            ON CONFLICT (block) DO UPDATE SET records = excluded.records""",
            *(block, *place, records),
        )
        db.many(
            "INSERT INTO search_vectors VALUES (?, ?, ?, ?, ?)",
            [(one.number, *one.subject, block, one.vectors) for one in added],
        )


def remove(db: Db, ranges: Iterable[tuple[int, int]]) -> None:
    """Each range has its first and last number."""
    blocks: dict[int, set[int]] = defaultdict(set)
    where = "FROM search_vectors WHERE number BETWEEN ? AND ?"
    for first, last in ranges:
        for number, block in db.all(f"SELECT number, block {where}", first, last):
            blocks[block].add(number)
        db.run(f"DELETE {where}", first, last)
    for block, gone in blocks.items():
        old = scalar(db, "SELECT records FROM search_vector_blocks WHERE block = ?", block) or b""
        records = (old[at : at + RECORD_BYTES] for at in range(0, len(old), RECORD_BYTES))
        if kept := [one for one in records if int.from_bytes(one[:_NUMBER_BYTES], "little") not in gone]:
            db.run("UPDATE search_vector_blocks SET records = ? WHERE block = ?", b"".join(kept), block)
        else:
            db.run("DELETE FROM search_vector_blocks WHERE block = ?", block)


def blocks(view: View, corpus: Corpus, topics: Topics) -> Iterator[bytes]:
    condition, params = topics.sql()
    sql = f"SELECT records FROM search_vector_blocks WHERE corpus = ? AND {condition}"
    return (records for (records,) in view.stream(sql, corpus, *params))


def read(view: View, wanted: Sequence[int]) -> list[tuple[int, str, bytes]]:
    """The number, name and vectors of these passages."""
    sql = f"SELECT number, name, vectors FROM search_vectors WHERE number IN ({marks(len(wanted))})"
    return view.all(sql, *wanted) if wanted else []


def _forget(db: Db, seqs: Sequence[int]) -> None:
    remove(db, map(parts.docs_of, seqs))
    changes.outdate(db)


PROJECTION = Projection(
    name="search_vectors",
    version=1,
    tables=(),
    side_tables=(
        Table(
            "search_vectors",
            """number INTEGER, corpus TEXT NOT NULL, name TEXT NOT NULL, block INTEGER NOT NULL,
            vectors BLOB NOT NULL""",
            key="number",
            indexes=("(name, corpus)",),
        ),
        Table(
            "search_vector_blocks",
            "block INTEGER, corpus TEXT NOT NULL, topic TEXT NOT NULL, records BLOB NOT NULL",
            key="block",
            indexes=("(corpus, topic, block)",),
        ),
    ),
    apply={},
    forget=_forget,
    dump=lambda view: (),
)
