"""Tasks claimed and finished in a second on PostgreSQL, against procrastinate's jobs."""

from importlib.metadata import version
from pathlib import Path

import psycopg

from benchmarks import board_tasks, procrastinate_jobs
from benchmarks.race import rate
from benchmarks.row import Result, Row, require
from tests.support import postgres

TASKS = 1500
CONCURRENCY = 8


def _measure(folder: Path, rounds: int) -> list[Result]:
    require(postgres.programs() is not None, "PostgreSQL's programs (initdb, pg_ctl) are not installed")
    ours, theirs = [], []
    with postgres.running(durable=True) as server, psycopg.connect(server.url, autocommit=True) as admin:
        for setting in ("fsync", "synchronous_commit"):
            require(admin.execute(f"SHOW {setting}".encode()).fetchone() == ("on",), f"{setting} is not on")
        for number in range(rounds):
            admin.execute(f"CREATE DATABASE round_{number}".encode())
            url = f"{server.url.rpartition('/')[0]}/round_{number}"
            ours.append(rate(board_tasks.run(url, TASKS, 1, CONCURRENCY)))
            theirs.append(rate(procrastinate_jobs.run(url, TASKS, CONCURRENCY)))
        release = admin.info.parameter_status("server_version")
    result = Result(
        work=f"claim and finish on PostgreSQL, {CONCURRENCY} callers",
        rates=ours,
        against=f"procrastinate, concurrency {CONCURRENCY}",
        baseline=theirs,
        reach=1.0,
        notes=[f"PostgreSQL {release} on loopback, procrastinate {version('procrastinate')}."],
    )
    return [result]


ROWS: dict[str, Row] = {"postgres": _measure}
