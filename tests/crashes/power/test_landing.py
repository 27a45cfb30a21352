"""Power loss while `work --worktree` and `land` run, with real git."""

import asyncio
import os
import re
import subprocess
import sys
import time
from collections import Counter
from functools import partial
from pathlib import Path

import pytest

from tallyboard.fleet.landing.target import DEFAULT
from tests.crashes.power import cuts
from tests.crashes.power.record import record
from tests.support.cli import Cli
from tests.support.processes import environment
from tests.support.world import World

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600 + 10 * cuts.CUTS)]

TASKS = ("t1", "t2", "t3", "t4")
# Going on takes many times as long as looking.
RESUME_EVERY = 5
# Files of several sectors. Two tasks leave theirs for the runner to commit.
AGENT = """
    id=${TALLYBOARD_TASK_ID:-t4}; mkdir -p src; seq -f "$id %g" 400 > src/$id
    case $id in t1|t4) git add -A; git diff --cached --quiet || git commit -qm $id;; esac"""
WORK = ("work", "--worktree", "--check", "test -e README")
# The last task is done by an agent outside the runner, in a worktree of its own.
RUN = """
    tallyboard "$@" -j 2 -- sh -ec "$AGENT" >> $SAID 2>&1
    tallyboard task add Outside --id t4
    cd ../outside
    fence=$(tallyboard call claim_task --agent ann | sed -n 's/.*"fence": *\\([0-9]*\\).*/\\1/p')
    sh -ec "$AGENT"
    tallyboard call release_task '{"id":"t4", "outcome":"done", "digest":"ok", "fence":'$fence} --agent ann
    echo t4 submitted >> $SAID
    cd ../project
    tallyboard land --check 'test -e README' >> $SAID 2>&1"""
SYNCS = {
    "objects": r"/objects/\w\w/.",
    "the objects' folders": r"/objects/\w\w$",
    "the folder of those": r"/objects$",
    "the target": r"/refs/heads/tallyboard/landed",
    "the target's folder": r"/refs/heads/tallyboard$",
}


def git(project, *arguments, lines=()):
    line = ["git", "-C", project, *arguments]
    done = subprocess.run(line, input="".join(f"{one}\n" for one in lines).encode(), capture_output=True)
    assert done.returncode == 0, f"git {arguments[0]}: {done.stderr.decode()}{done.stdout[-500:]}"
    return done.stdout.decode(errors="replace")


def an_hour_later():
    return int((time.time() + 3600) * 1000)


async def look(project, said):
    """Before anything has repaired anything. Gives the state of each task."""
    async with World(str(project / ".git/tallyboard"), None) as world:
        events, states = await world.events(), await world.states()
        world.verify()
    landed = {event.data["id"]: event.data["commit"] for event in events if event.type == "task.landed"}
    handed_in = {
        event.data["id"]: event.data["commit"] for event in events if event.type == "task.commit_pinned"
    }
    assert set(re.findall(r"(t\d) +landed on", "\n".join(said))) <= landed.keys()
    assert set(re.findall(r"(t\d) +submitted", "\n".join(said))) <= handed_in.keys()
    if landed:
        assert git(project, "rev-list", *landed.values(), f"^{DEFAULT}", "--") == "", "the target lacks it"
    # It reads every object that they need.
    wanted = [*handed_in.values(), *([DEFAULT] if landed else [])]
    git(project, "pack-objects", "--revs", "--stdout", "--quiet", lines=wanted)
    return states


def resume(project):
    """As the person would: the same command again. Each task is then on the target once, and whole."""
    os.chdir(project)
    cli = Cli(an_hour_later)
    result = cli.run(*WORK, "--", "sh", "-ec", AGENT)
    assert result.exit_code == 0, result.output
    states = {task["id"]: task["state"] for task in cli.json("task", "list")["tasks"]}
    assert set(states.values()) == {"done"}, result.output
    trailers = git(project, "log", "--format=%(trailers:key=Tallyboard-Task,valueonly)", DEFAULT)
    assert sorted(trailers.split()) == sorted(states)
    assert git(project, "diff", "--name-only", "main", DEFAULT).split() == [
        f"src/{id}" for id in sorted(states)
    ]
    for task in states:
        assert git(project, "show", f"{DEFAULT}:src/{task}") == "".join(
            f"{task} {n}\n" for n in range(1, 401)
        )
    # What the agent's own git did to its own branch is not ours to repair.
    subprocess.run("rm -r .git/worktrees/outside .git/refs/heads/ann .git/logs/refs/heads/ann", shell=True)
    git(project, "fsck", "--no-dangling")


def check(project, seen, said, seed=None):
    states = asyncio.run(look(project, said))
    seen.update(states.values())
    if seed is not None and seed % RESUME_EVERY == 0:
        seen["stale locks"] += sum(1 for _ in (project / ".git/refs").rglob("*.lock"))
        seen["empty objects"] += sum(not one.stat().st_size for one in project.glob(".git/objects/??/*"))
        resume(project)
        os.chdir(project.parent.parent)
        seen["resumed"] += 1


def prepare(project):
    project.mkdir()
    (project / "README").write_text("No task touches this.\n" * 100)
    for command in ("init -q -b main", "add -A", "commit -qm first", "worktree add -qb ann ../outside"):
        git(project, *command.split())
    os.chdir(project)
    cli = Cli(None)
    cli("init")
    cli("config", "tasks.land_into", DEFAULT)
    cli.call("add_tasks", tasks=[{"id": id, "title": id, "after": ["t1"] * (id == "t3")} for id in TASKS[:3]])
    os.chdir(project.parent.parent)


def test_no_cut_loses_a_landing_or_stops_the_next_run_and_each_missing_sync_is_caught(
    root, said, monkeypatch
):
    (config := root.with_name("gitconfig")).write_text("[user]\nname = T\nemail = t@example.com\n")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(config))
    prepare(project := root / "project")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    env = environment(PATH=path, AGENT=AGENT, SAID=str(said))
    disk, seen = record(root, ["sh", "-ec", RUN, "sh", *WORK], said, env=env, cwd=project), Counter()
    cuts.require_faithful(disk)
    assert sorted(re.findall(r"(t\d) +landed on", said.read_text())) == list(TASKS), said.read_text()

    cuts.survive(disk, partial(check, project, seen))

    print(f"{cuts.CUTS} cuts of {len(disk.changes)} changes and {len(disk.syncs)} syncs: {dict(seen)}")
    for pattern in SYNCS.values():
        cuts.require_missed(disk, partial(check, project, Counter()), pattern, r".*landed on")
