"""The same commits through mergetrain, whose agents make their own branches and enqueue them."""

import os
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path
from typing import NamedTuple

from benchmarks.commits import APPLY, History, git
from benchmarks.programs import children_cpu_s
from benchmarks.row import require

_PROGRAM = Path(sys.executable).with_name("mergetrain")
_CONFIG = "version: 2\nproject:\n  name: bench\ngates:\n  - name: check\n    run: 'true'\n"


class Cost(NamedTuple):
    """In seconds of CPU."""

    branches: float
    enqueueing: float
    landing: float


def replay(history: History, folder: Path, slots: int) -> Cost:
    repository = history.check_out(folder / "repository")
    git(folder, "init", "-q", "--bare", "-b", "main", "remote")
    git(repository, "remote", "add", "origin", folder / "remote")
    git(repository, "push", "-q", "origin", "main")
    (repository / ".mergetrain.yaml").write_text(_CONFIG)
    (repository / ".git/info/exclude").write_text(".mergetrain*\n")
    spent = dict.fromkeys(Cost._fields, 0.0)

    def run(part: str, *line: str | Path, cwd: Path = repository, **variables: str) -> None:
        began = children_cpu_s()
        done = subprocess.run(line, cwd=cwd, env=os.environ | variables, capture_output=True, check=False)
        require(done.returncode == 0, f"{line} failed: {(done.stdout + done.stderr)[-500:]!r}")
        spent[part] += children_cpu_s() - began

    # A daemon that stays would start only once, so the cost of starting is taken off each batch.
    for _ in range(2):
        spent["landing"] = 0.0
        run("landing", _PROGRAM, "daemon", "--once")
    start_s = spent["landing"]

    order = TopologicalSorter(history.after)
    order.prepare()
    ready: list[str] = []
    while order.is_active():
        ready += order.get_ready()
        batch, ready = ready[:slots], ready[slots:]
        run("branches", "git", "fetch", "-q", "origin")
        for slot, commit in enumerate(batch):
            tree, branch = folder / f"slot-{slot}", f"task/{commit}"
            if not tree.exists():
                run("branches", "git", "worktree", "add", "-q", "--detach", tree)
            work = f"git checkout -q --no-track -b {branch} origin/main && {APPLY} && git commit -qm Replay"
            run("branches", "sh", "-c", work, cwd=tree, TALLYBOARD_TASK_ID=commit)
            job = ("--task", commit, "--branch", branch, "--worktree", tree)
            run("enqueueing", _PROGRAM, "enqueue", "--auto", *job)
        run("landing", _PROGRAM, "daemon", "--once")
        spent["landing"] -= start_s
        order.done(*batch)
    git(repository, "fetch", "-q", "origin")
    history.require_landed(repository, "origin/main")
    return Cost(**spent)
