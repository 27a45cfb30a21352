"""The baseline: huey on SQLite. A job is dequeue, run, and store the result."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from huey import SqliteHuey
from huey.api import TaskWrapper

from benchmarks.race import Lap, Start, finished, race
from benchmarks.row import require

_SYNCHRONOUS_FULL = 2


def run(folder: Path, jobs: int, processes: int) -> list[Lap]:
    folder.mkdir()
    with _opened(folder) as (huey, job):
        # Filling is not timed, so this connection may leave syncing to its checkpoints.
        huey.storage.sql("PRAGMA synchronous = NORMAL")
        for number in range(jobs):
            job(number)
    laps = race(_consume, folder, processes)
    with _opened(folder) as (huey, _):
        require(huey.result_count() == finished(laps) == jobs, "huey did not do each job once")
    return laps


def _job(number: int) -> str:
    # huey would not store None.
    return f"Finished {number}."


@contextmanager
def _opened(folder: Path) -> Iterator[tuple[SqliteHuey, TaskWrapper]]:
    # With the default of 5 s, a worker that is starved of the lock would fail.
    huey = SqliteHuey(filename=str(folder / "huey.db"), fsync=True, timeout=60)
    try:
        # As Tallyboard does. It matters only on macOS.
        huey.storage.sql("PRAGMA fullfsync = ON")
        [(synchronous,)] = huey.storage.sql("PRAGMA synchronous", results=True)
        require(synchronous == _SYNCHRONOUS_FULL, "huey's commits are not durable")
        yield huey, huey.task()(_job)
    finally:
        huey.storage.close()


def _consume(folder: Path, number: int, start: Start) -> list[Lap]:
    """The loop of huey's own worker, less its sleep when the queue is empty."""
    with _opened(folder) as (huey, _):
        began, finishes = start(), []
        while (task := huey.dequeue()) is not None:
            huey.execute(task)
            finishes.append(time.monotonic())
        return [Lap(began, finishes, time.monotonic())]
