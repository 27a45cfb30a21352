"""A plan for a small library becomes one checked branch, in spite of three mishaps."""

import asyncio
import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
from collections import Counter
from contextlib import chdir, suppress
from pathlib import Path
from typing import Any

from narration import Failure, check, readable, say, step
from processes import TALLYBOARD, started, tallyboard

TARGET = "tallyboard/landed"
PLAN = """\
id,title,after
km,Add kilometres,
mile,Add miles,
convert,Convert between units,
parse,Parse a length,
describe,Describe a length in another unit,"km,mile,convert,parse"
"""
FILES = {
    "units.py": 'METRES = {\n    "m": 1.0,\n    "cm": 0.01,\n}\n',
    "test_units.py": "import unittest\n\nfrom units import METRES\n\n\nclass Test(unittest.TestCase):\n"
    '    def test_metre(self):\n        self.assertEqual(METRES["m"], 1)\n',
}
TESTS = (sys.executable, "-B", "-m", "unittest")

_CODER = Path(__file__).resolve().with_name("coder.py")


async def tell(scratch: Path, repository: Path) -> None:
    # The user's own git settings, such as hooks and signing, have no part in this.
    for name in [name for name in os.environ if name.startswith("GIT_")]:
        del os.environ[name]
    os.environ |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    repository.mkdir()
    with chdir(repository):
        start = await begin(scratch)
        attempts = await work(scratch)
        await check_mishaps(attempts)
        check_branch(start)
        await check_provenance()
        # The repository may outlast them.
        shutil.rmtree(scratch / "worktrees")
        git("worktree", "prune")


def git(*words: str) -> str:
    done = subprocess.run(["git", *words], capture_output=True, text=True, check=False)
    if done.returncode:
        raise Failure(f"`git {words[0]}` ended with status {done.returncode}.\n{done.stderr}")
    return done.stdout.strip()


async def begin(scratch: Path) -> str:
    step("Make a git repository, and import a plan of five tasks")
    for name, text in FILES.items():
        Path(name).write_text(text)
    git("init", "--quiet", "--initial-branch", "main")
    git("add", ".")
    git("-c", "user.name=Demo", "-c", "user.email=demo@example.com", "commit", "--quiet", "-m", "Begin")
    (scratch / "plan.csv").write_text(PLAN)
    await tallyboard("init")
    # Nobody wants to watch the pause before a retry.
    await tallyboard("config", "set", "tasks.backoff_s", "0")
    await tallyboard("import", scratch / "plan.csv")
    say(f"It is in {readable(Path.cwd())}. A script stands in for the coding agents.")
    say("km and mile edit the same line, convert has a bug, and describe needs all the others.")
    return git("rev-parse", "main")


async def work(scratch: Path) -> list[dict[str, Any]]:
    step("Run `tallyboard work -j 4 --worktree --check ...`, and kill a worker")
    (signs := scratch / "signs").mkdir()
    options = ("--json", "-j", "4", "--worktree-dir", scratch / "worktrees", "--check", shlex.join(TESTS))
    async with started(TALLYBOARD, "work", *options, "--", sys.executable, _CODER, signs) as runner:
        killing = asyncio.create_task(kill_worker(signs / "pid"))
        try:
            out, err = await runner.communicate()
        finally:
            killing.cancel()
    if runner.returncode:
        raise Failure(f"The runner ended with status {runner.returncode}.\n{out.decode()}{err.decode()}")
    summary = json.loads(out)
    for one in summary["attempts"]:
        say(f"{one['id']:<9} attempt {one['attempt']}  {one['digest'].splitlines()[0]}")
    check(summary["counts"] == {"done": 5}, "the runner has ended by itself, with all five done", summary)
    return summary["attempts"]


async def kill_worker(sign: Path) -> None:
    while True:
        with suppress(FileNotFoundError, ValueError):
            os.kill(int(sign.read_text()), signal.SIGKILL)
            return
        await asyncio.sleep(0.05)


async def check_mishaps(attempts: list[dict[str, Any]]) -> None:
    step("See what went wrong on the way")
    events = [json.loads(line) for line in (await tallyboard("events", "--json")).splitlines()]
    refused = {e["data"]["id"]: e["data"] for e in events if e["type"] == "task.landing_failed"}
    second = next((task for task in ("km", "mile") if task in refused), None)
    check(
        second and (refused[second]["why"], refused[second]["files"]) == ("conflict", ["units.py"]),
        f"{second} conflicted in units.py, and was sent back",
        refused,
    )
    check(refused.get("convert", {}).get("why") == "check", "convert failed the check, and was sent back")
    killed = [one["id"] for one in attempts if one.get("exit_status") == -signal.SIGKILL]
    check(killed == ["parse"], "the worker on parse died of SIGKILL, with half a function written", killed)
    twice = {task for task, count in Counter(one["id"] for one in attempts).items() if count == 2}
    check(
        (twice, len(attempts)) == ({second, "convert", "parse"}, 8),
        "each of the three took one more attempt, which went on from the earlier work",
        attempts,
    )


def check_branch(start: str) -> None:
    step(f"Take {TARGET} into main")
    check((git("rev-parse", "main"), git("status", "--porcelain")) == (start, ""), "main was never touched")
    trailers = "--format=%(trailers:key=Tallyboard-Task,valueonly)"
    landed = git("log", "--first-parent", "--reverse", trailers, TARGET).split()
    check(
        sorted(landed[:-1]) == ["convert", "km", "mile", "parse"] and landed[-1] == "describe",
        f"each task landed once: {', '.join(landed)}",
        landed,
    )
    check(not git("branch", "--list", "tallyboard/task/*"), "the tasks' branches are gone")
    git("merge", "--quiet", "--ff-only", TARGET)
    tests = subprocess.run(TESTS, capture_output=True, text=True, check=False)
    check(tests.returncode == 0 and "Ran 4 tests" in tests.stderr, "all four tests pass there", tests.stderr)


async def check_provenance() -> None:
    step("Ask where a line came from: `tallyboard why convert.py:5`")
    # The rest is the task's whole history.
    answer = (await tallyboard("why", "convert.py:5")).partition("Rests on:")[0].strip()
    for line in answer.splitlines():
        say(line)
    check("Convert between units" in answer and "unittest" in answer, "it names the task and its check")
