"""Crashes, the lease, and going on after a stop."""

import asyncio
import os
import signal
import subprocess
from pathlib import Path

import pytest

from tallyboard.fleet import git
from tallyboard.fleet.landing import branches
from tallyboard.fleet.landing.queue import Queue
from tallyboard.fleet.landing.target import DEFAULT, Target
from tallyboard.fleet.program import PROGRAM
from tests.support.projects import put

pytestmark = pytest.mark.slow

# Each step that changes the board or a branch.
STEPS = [
    (Queue, "_claim"),
    (Queue, "file"),
    (Queue, "begin"),
    (Target, "move"),
    (Queue, "finish"),
    (branches, "delete"),
]


class Killed(BaseException):
    pass


def kill_after(project, owner, step, **options):
    """From then on nothing reaches the board, so the lease is left too."""
    real = getattr(owner, step)

    async def story(patch):
        async with project.lander(check=("true",), **options) as lander:

            async def dead(*_, **__):
                raise Killed

            async def last(*arguments, **named):
                await real(*arguments, **named)
                patch.setattr(lander._queue._agent, "call", dead)
                raise Killed

            patch.setattr(owner, step, last)
            await lander.work()

    with pytest.MonkeyPatch.context() as patch, pytest.raises(Killed):
        asyncio.run(story(patch))


@pytest.mark.parametrize(("owner", "step"), STEPS, ids=[step for _, step in STEPS])
def test_a_crash_after_any_step_loses_no_queue_and_leaves_no_task_merged_but_open(project, owner, step):
    for name in "ab":
        project.submit(name, {name: name})
    kill_after(project, owner, step)
    assert {name for name, state in project.states().items() if state == "done"} <= set(project.landed())
    project.land("--check", "true")
    assert (project.landed(), project.states()) == (["a", "b"], {"a": "done", "b": "done"})
    assert project.git("branch", "--list", "tallyboard/task/*") == ""


def test_an_open_landing_is_made_again_if_the_target_has_moved_on(project):
    project.submit("a", {"a": "a"})
    kill_after(project, Queue, "begin")
    project.commit({"mine": "mine"})
    project.tip()
    project.land()
    assert (project.landed(), sorted(project.files())) == (["a"], ["a", "base", "mine"])


def test_an_open_landing_that_the_person_has_squashed_meanwhile_does_not_land_twice(project):
    project.submit("a", {"a": "a"})
    kill_after(project, Target, "move")
    project.git("merge", "--squash", DEFAULT)
    project.git("commit", "-qm", "Squashed")
    mine = project.commit({"a": "edited"})
    assert project.tip() == mine
    project.land()
    assert (project.tip(), project.states()) == (mine, {"a": "done"})


def test_a_fast_forward_that_was_killed_half_way_is_finished(project):
    project.submit("a", {"base": "new"}, into="main")
    kill_after(project, Queue, "begin", into="main")
    project.git("read-tree", "-m", "-u", "HEAD", "tallyboard/task/a")
    project.land("--into", "main")
    assert (project.landed("main"), project.git("status", "--porcelain")) == (["a"], "")


def test_a_frozen_lander_in_another_clone_cannot_push_once_its_landing_has_been_dropped(clones, monkeypatch):
    here, there, remote = clones
    here.submit("a", {"a": "a"}, push="origin")
    kill_after(here, Queue, "begin", push="origin")
    (begun,) = here.call("landing_queue")["targets"]
    monkeypatch.chdir(there.folder)
    assert there.land("--push", "origin", "--check", "false", exits=1)["stopped"] == "target_red"
    assert not asyncio.run(here.target(push="origin").move(begun["open_base"], begun["open_commit"]))
    there.land("--push", "origin")
    assert remote.landed() == ["a"]


def test_a_real_kill_between_the_move_and_its_record_lands_the_task_once(present, clones):
    here, _, remote = clones
    here.submit("a", {"a": "a"}, push="origin")
    hook = put(remote.folder / "hooks/post-receive", f"#!/bin/sh\nkill -9 $(cat {here.outside}/pid)\n", 0o755)
    line = ["sh", "-c", 'echo $$ > ../pid; exec "$@"', "sh", *PROGRAM, "land", "--push", "origin"]
    assert subprocess.run(line, capture_output=True).returncode == -signal.SIGKILL
    hook.unlink()
    assert (remote.landed(), here.states()) == (["a"], {"a": "landing"})
    here.land("--push", "origin")
    assert (remote.landed(), here.states()) == (["a"], {"a": "done"})


def test_one_lander_has_the_queue_until_its_lease_ends(project):
    project.submit("a", {"a": "a"})
    project.call("claim_landing", "other", target=DEFAULT, ttl_s=60)
    assert "other has the queue" in project.cli.run("land").stdout
    assert project.land("--reset", exits=1)["error"] == "held"
    project.cli.clock.advance(61)
    project.land()
    assert project.landed() == ["a"]


def test_the_lease_is_renewed_during_a_long_check(project, monkeypatch):
    project.submit("a", {"a": "a"})
    os.mkfifo(gate := project.outside / "gate")
    monkeypatch.setattr("tallyboard.fleet.landing.queue._RENEWALS_PER_LIFETIME", 3000)

    async def story():
        async with project.lander(check=(f"cat {gate}",)) as lander:
            agent, working = lander._queue._agent, asyncio.create_task(lander.work())
            with await asyncio.to_thread(open, gate, "w"):
                for _ in range(3):
                    project.cli.clock.advance(40)
                    while (await agent.call("landing_queue"))["targets"][0]["expires_in_s"] < 60:
                        await asyncio.sleep(0)
            assert await working

    asyncio.run(story())
    assert project.cli("events").count("lander_started") == 1


def test_a_stopped_lander_runs_and_writes_nothing_until_it_is_time_and_then_resumes(project):
    project.submit("a", {"a": "a"})
    now = 0

    async def story():
        nonlocal now
        async with project.lander(
            lambda: now, check=(project.counted(f"test -e {project.outside}/up"),)
        ) as lander:
            assert not await lander.work()
            before = project.runs(), (await lander._queue._agent.call("landing_queue"))["cursor"]
            assert not await lander.work()
            assert (project.runs(), (await lander._queue._agent.call("landing_queue"))["cursor"]) == before
            put(project.outside / "up", "")
            now += 15
            assert await lander.work()

    asyncio.run(story())
    assert project.states() == {"a": "done"}
    assert "stopped" not in project.call("landing_queue")["targets"][0]


def test_retries_on_a_red_target_file_one_log_and_keep_few_long_ones_on_disk(project, monkeypatch):
    monkeypatch.setattr("tallyboard.fleet.landing.checks._LONG_LOGS_KEPT", 3)
    monkeypatch.setattr("tallyboard.fleet.runner.transcript._BODY_BYTES", 100)
    project.submit("a", {"a": "a"})
    now = 0

    async def story():
        nonlocal now
        async with project.lander(lambda: now, check=(project.counted("seq 99; echo $$; false"),)) as lander:
            for _ in range(2):
                assert not await lander.work()
                now += 600
            return [*lander._checks._logs.iterdir()]

    assert (len(asyncio.run(story())), len(project.runs())) == (3, 8)
    assert project.cli("events").count("entry.written") == 1


@pytest.mark.parametrize("into", [None, "main"])
def test_landing_resumes_at_once_when_the_person_has_removed_the_cause(project, into):
    project.submit("a", {"a": "a"}, into=into)
    put(project.folder / "a", "in the way")

    async def story():
        async with project.lander(check=("true" if into else "test -e fix",), into=into) as lander:
            assert not await lander.work()
            (project.folder / "a").unlink() if into else project.commit({"fix": "x"})
            assert await lander.work()

    asyncio.run(story())
    assert project.states() == {"a": "done"}


def test_each_further_task_of_a_batch_costs_few_git_processes(project, monkeypatch):
    real, counts = git.run, []

    async def counted(*arguments, **named):
        counts[-1] += 1
        return await real(*arguments, **named)

    for names in ("a", "bcdef"):
        for name in names:
            project.submit(name, {name: name})
        counts.append(0)
        with monkeypatch.context() as patch:
            patch.setattr(git, "run", counted)
            project.land()
    assert (counts[1] - counts[0]) // 4 <= 4, counts


def test_supervise_lands_tasks_as_they_come_until_it_is_interrupted(present, project):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    Path("tallyboard.toml").write_text('check = "true"\n')
    with subprocess.Popen([*PROGRAM, "supervise"], **pipes) as process:
        try:
            assert process.stderr.readline().endswith("and the flags:\n")
            assert process.stderr.readline() == '  check = ["true"]\n'
            assert "Landing on" in process.stderr.readline()
            for name in "ab":
                project.submit(name, {name: name})
                assert f"{name}  landed" in process.stderr.readline()
        finally:
            process.terminate()
        assert f"Landed on {DEFAULT}: a, b." in process.stdout.read()
    assert process.returncode == 128 + signal.SIGTERM


def test_a_branch_with_an_earlier_attempt_goes_once_that_has_landed_and_a_new_one_stays(project):
    project.git("branch", "elsewhere")
    earlier = project.submit("a", {"a": "a"}, into="elsewhere")
    project.git("branch", "tallyboard/task/new", project.tip())
    project.submit("b", {"b": "b"}, start=earlier)
    project.land()
    assert project.git("branch", "--list", "tallyboard/task/*") == "tallyboard/task/new"
