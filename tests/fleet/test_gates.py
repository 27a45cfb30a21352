"""Gates that `work` polls, and runs that end in spite of schedules."""

import asyncio
import json
from pathlib import Path

import pytest

from tallyboard.fleet import gates
from tallyboard.fleet.runner import slot

pytestmark = pytest.mark.slow

# It passes on its fourth try.
FOURTH = "echo $TALLYBOARD_GATE >> tries; echo pending; test $(wc -l < tries) -ge 4"


@pytest.fixture(autouse=True)
def pauses(monkeypatch):
    found = []

    async def sleep(poller, seconds):
        found.append(seconds)
        await asyncio.sleep(0.01)

    monkeypatch.setattr(gates.Poller, "sleep", sleep)
    monkeypatch.setattr(slot, "_LOOK_AGAIN_S", 0.1)
    return found


def poll(command, more=""):
    Path("tallyboard.toml").write_text(f"[gates.ci]\ncommand = {json.dumps(command)}\n{more}")


def work(cli, script="true", *options, **how):
    """The counts of tasks afterwards, and what it said meanwhile."""
    result = cli.run("work", "--json", *options, "--", "sh", "-c", script, **how)
    return json.loads(result.stdout)["counts"], result.stderr


def test_work_waits_for_a_gate_that_it_polls_with_growing_pauses(cli, pauses):
    poll(FOURTH, 'every = "10s"\nmax_every = "30s"')
    cli("task", "add", "Merge", "--gate", "ci")
    cli("task", "add", "Deploy", "--gate", "approve")
    counts, said = work(cli)
    assert counts == {"done": 1, "blocked": 1}
    assert (Path("tries").read_text(), pauses[:3]) == ("ci\n" * 4, [10, 20, 30])
    assert said.count("Gate ci stays closed: its command exited with 1: pending") == 1
    assert "wc -l" not in cli("export")


def test_a_gate_is_polled_only_once_it_holds_work(cli):
    poll("test -e built && touch late || touch early")
    cli("task", "add", "Build", "--id", "build")
    cli("task", "add", "Merge", "--after", "build", "--gate", "ci")
    assert work(cli, "sleep 0.2; touch built")[0] == {"done": 2}
    assert [path.name for path in map(Path, ("early", "late")) if path.exists()] == ["late"]


def test_a_command_that_hangs_is_ended_and_tried_again(cli):
    poll("test -e hung && exit; touch hung; sleep 600", "timeout = 0.5")
    cli("task", "add", "Merge", "--gate", "ci")
    counts, said = work(cli)
    assert counts == {"done": 1}
    assert "timed out" in said


def test_work_does_not_wait_for_a_command_that_cannot_start(cli):
    poll("no-such-program checks")
    cli("task", "add", "Merge", "--gate", "ci")
    counts, said = work(cli)
    assert counts == {"blocked": 1}
    assert "could not start" in said


def test_a_runner_with_a_workers_token_says_that_it_cannot_open_the_gate(cli):
    poll("true")
    cli("task", "add", "Merge", "--gate", "ci")
    token = cli.json("grant", "crew", "--role", "worker")["token"]
    counts, said = work(cli, env={"TALLYBOARD_TOKEN": token})
    assert counts == {"blocked": 1}
    assert "needs the role planner" in said


def test_idle_ends_the_wait_for_a_gate_and_its_command(cli):
    poll("sleep 600")
    cli("task", "add", "Merge", "--gate", "ci")
    assert work(cli, "true", "--idle", "0.5")[0] == {"blocked": 1}


def passing(cli, seconds):
    """A command in which that much of the board's time goes by."""
    path = cli.clock.path
    return f"echo $(($(cat {path}) + {seconds}000)) > {path}.$$; mv {path}.$$ {path}"


@pytest.mark.parametrize("slots", [1, 2])
def test_schedules_that_outlast_their_intervals_do_not_keep_work_from_ending(cli, slots):
    for name in "abc":
        cli("schedule", "add", name, "--every", "10s", "--title", name)
    assert work(cli)[0] == {}
    cli.clock.advance(10)
    counts, _ = work(cli, passing(cli, 11), "-j", slots, "--ttl", "1h")
    # A second slot takes later turns for as long as the first is busy with an earlier one.
    assert counts["done"] == 3 if slots == 1 else counts["done"] >= 3


def test_turns_are_taken_for_as_long_as_there_is_other_work(cli):
    cli("schedule", "add", "sync", "--every", "15s", "--title", "Sync", "--priority", 0)
    for name in "abcd":
        cli("task", "add", name)
    script = f"case $TALLYBOARD_TASK_ID in t*) {passing(cli, 11)};; esac"
    assert work(cli, script)[0] == {"done": 6}


def test_stay_takes_turn_after_turn(cli):
    for name in "ab":
        cli("schedule", "add", name, "--every", "10s", "--title", name)
    cli.clock.advance(10)
    script = f"test $TALLYBOARD_TASK_ID = a-3 && touch over; test -e over && exit; {passing(cli, 11)}"
    assert work(cli, script, "--stay", "--idle", "0.3")[0]["done"] >= 5
