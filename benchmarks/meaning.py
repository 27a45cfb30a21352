"""Search by meaning against search by words: what it finds, and what it costs with many entries."""

import asyncio
import itertools
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import median

import numpy as np
import psutil
import yaml

from benchmarks import scale
from benchmarks.client import Note, fill, serve
from benchmarks.row import Figure, Row, require
from tallyboard.board import Board
from tallyboard.board.semantic import embedding, models, nearest
from tallyboard.kernel import Store, journal_head
from tallyboard.kernel.stores import open_store
from tallyboard.projections.search import changes, parts, vectors

REACH = 3

_SET = yaml.safe_load(Path(__file__).with_name("meaning_set.yaml").read_text("utf-8"))
# Their addresses give no word away.
_NOTES = [Note(f"shop/note/n{number}", *note[1:3]) for number, note in enumerate(_SET["notes"])]
_QUERIES = {
    "in other words": [note[3] for note in _SET["notes"]],
    "in its own words": [note[4] for note in _SET["notes"]],
}
_HELD_OUT = yaml.safe_load(Path(__file__).with_name("meaning_held_out.yaml").read_text("utf-8"))
_HELD_OUT_NOTES = [Note(f"shop/note/n{number}", *note[:2]) for number, note in enumerate(_HELD_OUT["notes"])]
_EMBEDDED = 2000

Queries = Mapping[str, Sequence[str]]


async def _switch(location: Path, model: str | None) -> None:
    async with Board(location, operator=True) as board:
        await board.call("set_config", {"name": "search.model", "value": model})


async def _found(location: Path, queries: Sequence[str]) -> list[list[str]]:
    async with Board(location, agent="reader") as board:
        return [[row["uri"] for row in (await board.search_keys(q))["entries"]] for q in queries]


async def _scores(
    location: Path, notes: Sequence[Note], asked: Queries, unrelated: Queries
) -> dict[str, int]:
    scores = {}
    for name, queries in asked.items():
        pairs = list(zip(notes, await _found(location, queries), strict=True))
        for place, most in (("first", 1), ("in the first ten", 10)):
            right = sum(note.uri in uris[:most] for note, uris in pairs)
            scores[f"right note {place}, of {len(pairs)} asked {name}"] = right
    for name, queries in unrelated.items():
        scores[f"any result, of {len(queries)} {name} queries"] = sum(
            map(bool, await _found(location, queries))
        )
    return scores


async def _embed(location: Path, model: str, most: int) -> None:
    """The first entries with the model. The rest get vectors that are mixed from those."""
    await _switch(location, model)
    store = open_store(str(location), create=False)
    try:
        while embedding.step(store) != "done":
            with store.reading() as view:
                if view.all("SELECT count(*) FROM search_vectors")[0][0] >= most:
                    break
        _derive(store, model)
    finally:
        await store.close()


def _derive(store: Store, model: str) -> None:
    chance = np.random.default_rng(0)
    with store.writing(10, bulk=True) as db:
        mark = vectors.mark(db, model)
        assert mark is not None
        sql = "SELECT vectors FROM search_vectors ORDER BY number LIMIT ? OFFSET ?"
        real = [
            np.frombuffer(row[0], np.int8).astype(np.float32) for row in db.all(sql, _EMBEDDED, len(_NOTES))
        ]
        rest = iter(db.all("SELECT uri, topic, seq FROM entries WHERE seq > ? ORDER BY seq", mark.seq))
        while batch := list(itertools.islice(rest, 1000)):
            added = []
            for uri, topic, seq in batch:
                first, second = (real[at] for at in chance.integers(len(real), size=2))
                mixed = (first + second + chance.normal(0, 20, first.shape)).reshape(2, -1)
                subject = changes.Subject("entries", uri)
                added.append(vectors.Embedded(parts.docs_of(seq)[0], subject, topic, *nearest.packed(mixed)))
            vectors.add(db, added)
        changes.advance(db, mark, journal_head(db).seq)


async def _quality(folder: Path, notes: Sequence[Note], asked: Queries, unrelated: Queries) -> list[Figure]:
    async with Board(folder / "board", agent="writer", create=True) as board:
        await fill(board, notes)
    words = await _scores(folder / "board", notes, asked, unrelated)
    await _embed(folder / "board", models.keep(models.download()), _EMBEDDED)
    both = await _scores(folder / "board", notes, asked, unrelated)
    return [Figure(name, both[name], "queries", "by words", words[name] or None) for name in both]


async def _fill(location: Path, size: int) -> None:
    """With --keep, it goes on where the last run stopped."""
    async with Board(location, agent="writer", create=True) as board:
        if not (count := (await board.join()).get("entries", 0)):
            await fill(board, _NOTES)
        await fill(board, itertools.islice(scale.notes(size), max(0, count - len(_NOTES)), None))


async def _speed(folder: Path, rounds: int) -> list[Figure]:
    model, memory_mb = models.keep(models.download()), {}
    for size in (scale.FEW, scale.MANY):
        location = folder.parent / f"meaning-{size}"
        await _fill(location, size)
        await _embed(location, model, _EMBEDDED)
        took_ms: dict[tuple[str, bool], list[float]] = {}
        async with serve(location, "reader") as server:
            for is_on in (False, True) * rounds:
                await _switch(location, model if is_on else None)
                for name, queries in _QUERIES.items():
                    for q in queries:
                        reply = await server.call("search_keys", q=q)
                        require({"warning", "unembedded"}.isdisjoint(reply.head), f"{q} gave {reply.head}")
                        took_ms.setdefault((name, is_on), []).append(reply.took_ms)
            memory_mb[size] = psutil.Process(server.pid).memory_info().rss / 1e6
    many = f"{scale.MANY:,} entries"
    return [
        *(
            Figure(
                f"search {name}, {many}",
                median(took_ms[name, True]),
                "ms",
                "by words",
                median(took_ms[name, False]),
                REACH,
            )
            for name in _QUERIES
        ),
        Figure(
            f"memory, {many}", memory_mb[scale.MANY], "MB", f"with {scale.FEW:,}", memory_mb[scale.FEW], 1.1
        ),
    ]


ROWS: dict[str, Row] = {
    "meaning": lambda folder, rounds: asyncio.run(
        _quality(folder, _NOTES, _QUERIES, {"off-topic": _SET["off_topic"], "nonsense": _SET["nonsense"]})
    ),
    "meaning-held-out": lambda folder, rounds: asyncio.run(
        _quality(
            folder,
            _HELD_OUT_NOTES,
            {"in other words": [note[2] for note in _HELD_OUT["notes"]]},
            {"off-topic": _HELD_OUT["off_topic"]},
        )
    ),
    "meaning-scale": lambda folder, rounds: asyncio.run(_speed(folder, rounds)),
}
