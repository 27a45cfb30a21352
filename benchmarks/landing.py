"""Real commits, replayed as tasks through `work --worktree`. The landed tree must be the original's."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

from benchmarks import commits, mergetrain_queue, report
from benchmarks.commits import APPLY, History
from benchmarks.programs import TALLYBOARD, children_cpu_s
from benchmarks.row import Figure, Invalid, Row, require

TASKS = 200
SLOTS = 8
CHECK_S = 5
MOST_CHECKS = 0.4

_ROOT = Path(__file__).parents[1]


class Run(NamedTuple):
    cpu_s: float
    wall_s: float
    checks: int


@contextmanager
def _as_a_new_user(folder: Path) -> Iterator[None]:
    """The user's own git settings, such as hooks and signing, have no part in this."""
    (folder / "gitconfig").write_text("[user]\nname = Bench\nemail = bench@example.com\n[gc]\nauto = 0\n")
    kept = {name: value for name, value in os.environ.items() if not name.startswith(("GIT_", "TALLYBOARD_"))}
    own = {f"XDG_{name}_HOME": str(folder / name) for name in ("CACHE", "CONFIG", "STATE")}
    own |= {"GIT_CONFIG_GLOBAL": str(folder / "gitconfig"), "GIT_CONFIG_NOSYSTEM": "1"}
    own |= {"TALLYBOARD_DETECT": "off", "TALLYBOARD_BACKUPS": "off"}
    with patch.dict(os.environ, kept | own, clear=True):
        yield


def _replay(history: History, folder: Path, check: str) -> Run:
    repository, counter = history.check_out(folder / "tallyboard"), folder / "checks"

    def tallyboard(*words: str, given: str = "") -> str:
        done = subprocess.run(
            [TALLYBOARD, *words],
            cwd=repository,
            env=os.environ | {"COUNTER": str(counter)},
            input=given,
            capture_output=True,
            text=True,
            check=False,
        )
        require(done.returncode == 0, f"{words[0]} failed: {done.stderr[-1000:]}{done.stdout[-1000:]}")
        return done.stdout

    plan = [{"id": one, "title": f"Replay {one}", "after": after} for one, after in history.after.items()]
    tallyboard("init")
    tallyboard("import", "-", given=json.dumps(plan))
    options = ("--json", "--worktree", f"--jobs={SLOTS}", "--check", f'echo >> "$COUNTER"; {check}')
    cpu_s, wall_s = children_cpu_s(), time.perf_counter()
    summary = json.loads(tallyboard("work", *options, "--", "sh", "-c", APPLY))
    run = Run(children_cpu_s() - cpu_s, time.perf_counter() - wall_s, counter.read_text().count("\n"))
    require(summary["counts"] == {"done": len(plan)}, f"not every task is done: {summary['counts']}")
    require(len(summary["attempts"]) == len(plan), "a task ran twice")
    history.require_landed(repository, "tallyboard/landed")
    return run


def _workload(history: History) -> str:
    return (
        f"{len(history.after)} commits up to {history.head[:7]}, with {SLOTS} slots; "
        f"the longest chain has {history.longest_chain()}"
    )


def overhead(history: History, folder: Path) -> list[Figure]:
    with _as_a_new_user(folder):
        ours = _replay(history, folder, "true")
        theirs = mergetrain_queue.replay(history, folder, SLOTS)
    each = 1000 / len(history.after)
    parts = ", ".join(f"{part} {seconds * each:.0f} ms" for part, seconds in theirs._asdict().items())
    return [
        Figure(
            "CPU for each task landed",
            ours.cpu_s * each,
            "ms",
            f"mergetrain {version('mergetrain')}",
            sum(theirs) * each,
            most_ratio=1,
            notes=[_workload(history), f"ours took {ours.wall_s:.0f} s in all", f"mergetrain: {parts}"],
        )
    ]


def check_runs(history: History, folder: Path) -> list[Figure]:
    with _as_a_new_user(folder):
        ours = _replay(history, folder, f"sleep {CHECK_S}")
    tasks = len(history.after)
    return [
        Figure(
            f"runs of a {CHECK_S} s check for each task",
            ours.checks / tasks,
            "runs",
            "the fewest that the chain allows",
            history.longest_chain() / tasks,
            most=MOST_CHECKS,
            notes=[_workload(history), f"{ours.checks} runs, in {ours.wall_s:.0f} s"],
        )
    ]


# One round each, since a round takes minutes.
ROWS: dict[str, Row] = {
    "landing": lambda folder, _: overhead(commits.read(_ROOT, TASKS), folder),
    "landing-checks": lambda folder, _: check_runs(commits.read(_ROOT, TASKS), folder),
}


def main() -> int | str:
    measures = {"landing": overhead, "landing-checks": check_runs}
    parser = argparse.ArgumentParser(prog="python -m benchmarks.landing", description=__doc__)
    parser.add_argument("row", choices=measures)
    parser.add_argument("--repository", type=Path, default=_ROOT, help="it is only read; default: this one")
    parser.add_argument("--head", default="HEAD", help="the last commit to replay")
    parser.add_argument("--tasks", type=int, default=TASKS, help="default: %(default)s")
    options = parser.parse_args()
    if options.tasks < 1 or not options.repository.is_dir():
        parser.error("--tasks must be 1 or more, and --repository a folder.")
    print(report.machine(), flush=True)
    try:
        history = commits.read(options.repository.resolve(), options.tasks, options.head)
        with tempfile.TemporaryDirectory(prefix="tallyboard-bench-") as folder:
            print(report.tables(measures[options.row](history, Path(folder))))
    except Invalid as fault:
        return f"This is not a valid measurement: {fault}."
    return 0


if __name__ == "__main__":
    sys.exit(main())
