"""The baseline on PostgreSQL: procrastinate. A job is fetch, run, and mark as finished."""

import asyncio
import logging
import time
from functools import partial

import procrastinate
import psycopg

from benchmarks.race import Lap, Start, finished, race
from benchmarks.row import require


def run(url: str, jobs: int, concurrency: int) -> list[Lap]:
    asyncio.run(_fill(url, jobs))
    laps = race(partial(_process, concurrency), url, 1)
    with psycopg.connect(url) as db:
        counts = db.execute(
            "SELECT status, attempts, count(*) FROM procrastinate_jobs GROUP BY 1, 2"
        ).fetchall()
    require(counts == [("succeeded", 1, jobs)] and finished(laps) == jobs, f"procrastinate left {counts}")
    return laps


def _app(url: str, connections: int, finishes: list[float]) -> procrastinate.App:
    logging.getLogger("procrastinate").setLevel(logging.ERROR)
    app = procrastinate.App(connector=procrastinate.PsycopgConnector(conninfo=url, min_size=connections))

    @app.task(name="nothing")
    async def nothing(number: int) -> None:
        finishes.append(time.monotonic())

    return app


async def _fill(url: str, jobs: int) -> None:
    async with _app(url, 1, []).open_async() as app:
        await app.schema_manager.apply_schema_async()
        await app.tasks["nothing"].batch_defer_async(*({"number": number} for number in range(jobs)))
        # As autovacuum would have done for a queue in use.
        await app.connector.execute_query_async("ANALYZE procrastinate_jobs")


def _process(concurrency: int, url: str, number: int, start: Start) -> list[Lap]:
    async def work() -> list[Lap]:
        finishes: list[float] = []
        # A connection for each job and one to fetch with, so that none waits for the pool.
        async with _app(url, concurrency + 1, finishes).open_async() as app:
            start()
            await app.run_worker_async(concurrency=concurrency, wait=False, install_signal_handlers=False)
        require(bool(finishes), "procrastinate ran no job")
        # From its first job to its last, which leaves out the worker's start and one job's two commits.
        return [Lap(finishes[0], finishes, time.monotonic())]

    return asyncio.run(work())
