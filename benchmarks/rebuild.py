"""Rebuilding every projection, against `eventsourcing` replaying as many events into memory."""

import asyncio
import time
from pathlib import Path
from uuid import UUID

from eventsourcing.application import Application
from eventsourcing.domain import Aggregate, event

from benchmarks import aged, programs
from benchmarks.row import Result, Row, require
from tallyboard.board.wiring import catalog
from tallyboard.kernel import journal, limits, schema
from tallyboard.kernel.stores.sqlite.store import SqliteStore

REACH = 0.5

# Long streams are its best case, since it makes one query for each.
_STREAM_EVENTS = 1000


class ClaimLog(Aggregate):
    def __init__(self) -> None:
        self.holders: dict[str, str] = {}

    @event("Claimed")
    def claim(self, task: str, agent: str) -> None:
        self.holders[task] = agent


def _fill(application: Application[UUID], events: int) -> list[UUID]:
    logs = []
    for start in range(0, events, _STREAM_EVENTS):
        logs.append(log := ClaimLog())
        for number in range(start + 1, min(events, start + _STREAM_EVENTS)):
            log.claim(f"job-{number}", "worker")
        application.save(log)
    return [log.id for log in logs]


def _replay_rate(application: Application[UUID], ids: list[UUID], events: int) -> float:
    began = time.perf_counter()
    replayed = sum(1 + len(application.repository.get(one).holders) for one in ids)
    require(replayed == events, f"eventsourcing replayed {replayed} events of {events}")
    return events / (time.perf_counter() - began)


def _rebuild_rate(store: SqliteStore, events: int) -> float:
    began, done = time.perf_counter(), [0]
    with store.writing(limits.LOCK_WAIT_S, bulk=True) as db:
        schema.rebuild(db, catalog(), lambda seq, total: done.append(seq))
    require(done[-1] == events, f"the rebuild ended at event {done[-1]} of {events}")
    return events / (time.perf_counter() - began)


def _measure(folder: Path, rounds: int) -> list[Result]:
    location = aged.shared(folder, aged.MEDIUM)
    _, before = programs.run(location, "state")
    settings = {"PERSISTENCE_MODULE": "eventsourcing.sqlite", "SQLITE_DBNAME": str(folder / "logs.db")}
    store, application = SqliteStore(location, create=False), Application[UUID](env=settings)
    try:
        with store.reading() as view:
            events = journal.head(view).seq
        ids = _fill(application, events)
        pairs = [
            (_rebuild_rate(store, events), _replay_rate(application, ids, events)) for _ in range(rounds)
        ]
    finally:
        application.close()
        asyncio.run(store.close())
    require(programs.run(location, "state")[1] == before, "the rebuilt board differs")
    ours, theirs = zip(*pairs, strict=True)
    return [Result("rebuild, events", ours, "eventsourcing, replay", theirs, REACH)]


ROWS: dict[str, Row] = {"rebuild": _measure}
