"""`work`, with real commands. Those that send it signals run it in a process of its own."""

import asyncio
import json
import os
import shlex
import signal
import sys
import time
from pathlib import Path

import pytest

from tallyboard.fleet.commands.process_tree import Family
from tallyboard.fleet.runner import slot, transcript
from tallyboard.kernel import Refusal
from tallyboard.kernel.artifacts.local import LocalArtifacts
from tests.support.processes import command_line, environment, started
from tests.support.world import eventually

TOKEN = "ghp_" + "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7bC0eF3hJ6"
# It notes its session, then waits with a grandchild.
SLEEPER = 'sleep 600 & echo $$ > $$.tmp; mv $$.tmp "$TALLYBOARD_TASK_ID.pid"; wait'
STUBBORN = f"trap '' TERM; {SLEEPER}"


def add(cli, *ids, **fields):
    cli.call("add_tasks", tasks=[{"id": name, "title": f"do {name}", **fields} for name in ids])


def work(cli, script, *options, exits=0):
    result = cli.run("work", "--json", *options, "--", "sh", "-c", script)
    assert result.exit_code == exits, result.output
    return json.loads(result.stdout)


def body(cli, attempt):
    return cli.json("note", "get", attempt["entry"])["entries"][0]["body"]


def is_gone(name):
    return not Family(int(Path(f"{name}.pid").read_text())).groups()


def dies(name):
    """What has been sent SIGKILL takes a moment. Left alone, it would sleep for ten minutes."""
    give_up_at = time.monotonic() + 30
    while not is_gone(name) and time.monotonic() < give_up_at:
        time.sleep(0.01)
    return is_gone(name)


def test_it_drains_a_graph_and_passes_each_result_on(cli):
    add(cli, "a", "b", topic="web")
    add(cli, "$(touch pwned); x", topic="web", after=["a", "b"], body="Join them.")
    add(cli, "other", topic="ops")
    script = 'cat; echo noise >&2; echo "$TALLYBOARD_AGENT made $TALLYBOARD_TASK_ID at $TALLYBOARD_FENCE"'
    summary = work(cli, script, "-j", 3, "--topic", "web", "--agent", "w")
    assert (summary["ok"], summary["outcomes"], summary["counts"]) == (True, {"done": 3}, {"done": 3})
    last = summary["attempts"][-1]
    said = body(cli, last)
    assert all(
        part in said for part in ("Join them.", " made a at ", " made b at ", "standard error ---\nnoise")
    )
    assert last["digest"].endswith(f"{last['agent']} made {last['id']} at {last['entry'].rpartition('-')[2]}")
    assert not Path("pwned").exists()
    assert cli.json("task", "show", "other")["task"]["state"] == "ready"


def test_slots_run_at_once_under_their_own_names(cli):
    add(cli, "a", "b")
    meet = 'touch "$TALLYBOARD_TASK_ID"; until [ -e a -a -e b ]; do sleep 0.01; done'
    assert len({attempt["agent"] for attempt in work(cli, meet, "-j", 2)["attempts"]}) == 2


def test_a_failure_is_tried_again_and_then_fails_the_run(cli):
    cli("config", "tasks.backoff_s", 0)
    add(cli, "a", max_attempts=2)
    add(cli, "b", after=["a"])
    summary = work(cli, 'echo "no luck $TALLYBOARD_ATTEMPT" >&2; exit 3', exits=1)
    assert [attempt["digest"] for attempt in summary["attempts"]] == [
        "Exit status 3. no luck 1",
        "Exit status 3. no luck 2",
    ]
    assert (summary["failed"], summary["counts"]) == (["a"], {"failed": 1, "blocked": 1})


@pytest.mark.slow
def test_a_claim_left_under_a_slots_name_is_not_run_unless_it_fits_the_filter(cli):
    add(cli, "deploy", topic="ops")
    cli.call("claim_task", "w-1")
    assert work(cli, "touch ran", "--agent", "w", "--topic", "web")["outcomes"] == {"returned": 1}
    assert not Path("ran").exists()
    assert work(cli, "true", "--agent", "w")["outcomes"] == {"done": 1}


@pytest.mark.slow
def test_halt_after_spares_the_rest_of_the_queue(cli):
    add(cli, *"abcd", max_attempts=1)
    assert work(cli, "exit 1", "--halt-after", 2, exits=1)["counts"] == {"failed": 2, "ready": 2}


@pytest.mark.slow
async def test_a_halt_is_told_at_once_while_another_command_still_runs(world):
    await world.add("a", "b", max_attempts=1)
    script = (
        f"[ $TALLYBOARD_TASK_ID = a ] || {{ until [ -e a.pid ]; do sleep .05; done; exit 1; }}; {SLEEPER}"
    )
    async with runner(world, script, "-j", 2, "--halt-after", 1) as process:
        await prints(process, "Halting once the running commands end. 1 task(s) in a row failed")
        process.terminate()
        assert (await ended(process))[1]["outcomes"] == {"failed": 1, "returned": 1}


@pytest.mark.slow
def test_halt_after_counts_failures_that_the_command_releases_itself(cli, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", environment()["PYTHONPATH"])
    add(cli, *"abcd", max_attempts=1)
    release = shlex.join(map(str, command_line(cli.clock, "call", "release_task")))
    given = '{"id": "%s", "fence": %s, "outcome": "failed", "digest": "No."}'
    script = f"""{release} "$(printf '{given}' $TALLYBOARD_TASK_ID $TALLYBOARD_FENCE)" """
    summary = work(cli, script, "--halt-after", 2, exits=1)
    assert (summary["outcomes"], summary["counts"]) == ({"released": 2}, {"failed": 2, "ready": 2})


def test_a_command_that_cannot_run_spends_no_attempt(cli):
    add(cli, "a", "b", max_attempts=1)
    assert "no task was claimed" in cli.run("work", "--", "no-such-program").stderr
    Path("broken").write_text("#!/no/such/interpreter\n")
    Path("broken").chmod(0o755)
    assert "Cannot start the command" in cli.run("work", "--", "./broken").stderr
    assert work(cli, "no-such-program", exits=1)["counts"] == {"ready": 2}
    assert work(cli, "true")["counts"] == {"done": 2}


@pytest.mark.slow
def test_a_timeout_ends_even_what_ignores_sigterm(cli):
    add(cli, "a", max_attempts=1)
    (attempt,) = work(cli, STUBBORN, "--timeout", 4, "--grace", 0.1, exits=1)["attempts"]
    assert (attempt["digest"], attempt["exit_status"], dies("a")) == ("Timed out after 4 s.", -9, True)


def test_what_a_command_leaves_running_is_ended(cli):
    add(cli, "a")
    assert work(cli, SLEEPER.removesuffix("; wait"))["outcomes"] == {"done": 1}
    assert dies("a")


def test_a_credential_in_the_output_costs_its_line_and_not_the_result(cli):
    add(cli, "a")
    (attempt,) = work(cli, f"echo before; echo key={TOKEN}; echo after")["attempts"]
    assert (attempt["state"], body(cli, attempt)) == ("done", "before\n[withheld: a GitHub token]\nafter\n")
    assert TOKEN not in cli("export")
    assert TOKEN in Path(attempt["logs"], "stdout").read_text()


@pytest.mark.parametrize(
    ("printed", "has", "is_whole"),
    [
        ("café crème\n".encode("cp1252"), "café crème", True),
        ("权限\r\n".encode("utf-16"), "权限\n", True),
        (b"\x1b[32mok\x1b[0m\x07\n", "ok\n", True),
        (bytes(range(256)) * 8, "2,048 bytes of binary output", False),
        (b"first\n" + "é\n".encode() * 2**20 + b"last\n", "The middle of 3,145,739 bytes", False),
        ("é ".encode("cp1252") * 500_000, "The middle of 1,000,000 bytes", False),
    ],
    ids=["cp1252", "utf-16", "colours", "binary", "large", "larger as UTF-8"],
)
def test_output_of_any_size_or_encoding_fits_an_entry(tmp_path, printed, has, is_whole):
    for name in ("stdout", "stderr"):
        (tmp_path / name).write_bytes(printed)
    said = transcript.read(tmp_path)
    assert (has in said.stdout, said.is_whole, len(said.body.encode()) <= 2**20) == (True, is_whole, True)


@pytest.mark.slow
def test_a_long_hand_over_arrives_whole_and_need_not_be_read(cli):
    add(cli, "a", "b", body="".join(f"line {n}\n" for n in range(12_000)))
    script = '[ "$TALLYBOARD_TASK_ID" = b ] || grep -o "^line " | wc -l'
    assert [one["digest"].strip() for one in work(cli, script)["attempts"]] == [
        "12000",
        "Done, with no output.",
    ]


@pytest.mark.slow
def test_a_hand_over_that_cannot_be_read_for_a_moment_costs_no_attempt(cli, monkeypatch):
    add(cli, "a", body="A long body. " * 1000, max_attempts=1)
    get, failures = LocalArtifacts.get, [Refusal("unavailable", "The store does not answer.")]

    def failing_once(*arguments):
        if failures:
            raise failures.pop()
        return get(*arguments)

    monkeypatch.setattr(LocalArtifacts, "get", failing_once)
    monkeypatch.setattr(slot, "_LOOK_AGAIN_S", 0)
    assert (work(cli, "grep -q 'A long body'")["counts"], failures) == ({"done": 1}, [])


def test_with_a_token_a_call_acts_as_the_agent_that_its_environment_names(cli):
    env = {"TALLYBOARD_TOKEN": cli("grant", "dana", "--role", "planner")}
    for slot_name in ("work-1", "work-2", "work-3"):
        assert cli.json("call", "join", env=env | {"TALLYBOARD_AGENT": slot_name})["agent"] == slot_name
    assert "Several agents" in cli.run("call", "join", env=env).stdout


@pytest.mark.slow
def test_a_command_may_release_or_split_its_task_as_the_slot(cli, clock):
    add(cli, "own", "whole")
    Path("caller.py").write_text(
        "import json, os, subprocess, sys, time\n"
        "def call(tool, **arguments):\n"
        "    subprocess.run([*sys.argv[1:], 'call', tool, json.dumps(arguments)], check=True)\n"
        "task, fence = os.environ['TALLYBOARD_TASK_ID'], os.environ['TALLYBOARD_FENCE']\n"
        "if task == 'own':\n"
        "    call('release_task', id=task, fence=fence, outcome='blocked', digest='Needs a decision.')\n"
        "    time.sleep(1)\n"
        "    print('went on')\n"
        "elif task == 'whole' and not os.path.exists('split'):\n"
        "    call('add_tasks', tasks=[{'id': 'part', 'title': 'A part', 'parent': task}])\n"
        "    open('split', 'w')\n"
    )
    line = [sys.executable, "caller.py", *command_line(clock)]
    attempts = json.loads(cli("work", "--json", "--ttl", 1, "--", *line, env=environment()))["attempts"]
    assert [(one["id"], one["outcome"], one["state"]) for one in attempts] == [
        ("own", "released", "blocked"),
        ("whole", "returned", "blocked"),
        ("part", "done", "done"),
        ("whole", "done", "done"),
    ]
    assert attempts[0]["digest"] == "Needs a decision."
    assert "went on" in str(cli.call("get_state", uris=[attempts[0]["entry"]], mode="full"))
    kept = cli.json("task", "show", "whole")["attempts"][-1]
    assert kept["outcome"] == "done, but ahead of its prerequisites"
    assert kept["results"] == [attempts[1]["entry"]]


def runner(world, script, *options):
    return started(
        world.clock, "work", "--board", world.location, "--json", *options, "--", "sh", "-c", script
    )


async def ended(process):
    async with asyncio.timeout(60):
        out, err = await process.communicate()
    assert b"Traceback" not in err
    return process.returncode, json.loads(out)


async def prints(process, words):
    async with asyncio.timeout(60):
        await process.stderr.readuntil(words.encode())


async def running(*names):
    await eventually(lambda: all(os.path.exists(f"{name}.pid") for name in names), 60)


@pytest.mark.slow
async def test_ctrl_c_hands_tasks_back_and_the_next_run_takes_them_at_once(world):
    await world.add("a", "b", max_attempts=1)
    async with runner(world, STUBBORN, "-j", 2, "--grace", 600) as process:
        await running("a", "b")
        process.send_signal(signal.SIGINT)
        await prints(process, "Ctrl-C again")
        assert not is_gone("a")
        process.send_signal(signal.SIGINT)
        code, summary = await ended(process)
    assert (code, summary["outcomes"], summary["counts"]) == (130, {"returned": 2}, {"ready": 2})
    assert dies("a")
    assert dies("b")
    async with runner(world, "true") as process:
        assert (await ended(process))[1]["counts"] == {"done": 2}


@pytest.mark.slow
async def test_a_killed_runner_leaves_no_command_running_and_its_task_is_taken_up(world):
    await world.add("a", max_attempts=1)
    async with runner(world, STUBBORN, "--grace", 0.1) as process:
        await running("a")
        process.kill()
        await eventually(lambda: is_gone("a"))
    async with runner(world, "true") as process:
        assert (await ended(process))[1]["counts"] == {"done": 1}


@pytest.mark.slow
async def test_a_runner_killed_as_its_command_starts_leaves_nothing_running(world):
    await world.add("a")
    # Only built-ins come before the kill. After it, the command may be ended at any point.
    script = "trap '' TERM; echo $$ > a.pid; kill -9 $PPID; sleep 600 & wait"
    async with runner(world, script, "--grace", 1) as process:
        assert await process.wait() == -signal.SIGKILL
        await eventually(lambda: is_gone("a"))


@pytest.mark.slow
@pytest.mark.skipif(not os.path.exists("/proc/self/stat"), reason="only Linux shows who stems from whom")
async def test_losing_the_claim_stops_the_command_and_the_sessions_that_it_began(world):
    await world.add("a")
    async with runner(world, f"setsid sh -c '{SLEEPER}' & wait") as process:
        await running("a")
        await world.lead.edit_task(id="a", state="cancelled")
        code, summary = await ended(process)
    assert (code, summary["outcomes"], dies("a")) == (0, {"lost": 1}, True)


@pytest.mark.slow
async def test_a_task_taken_away_is_not_kept_by_a_renewal(world):
    await world.add("a")
    async with runner(world, f"[ -e a.pid ] || {{ {SLEEPER}; }}") as process:
        await running("a")
        await world.lead.take_back_task(id="a")
        _, summary = await ended(process)
    assert [attempt["outcome"] for attempt in summary["attempts"]] == ["lost", "done"]


@pytest.mark.slow
async def test_the_claim_is_renewed_and_survives_a_sleeping_machine(world):
    await world.add("a", max_attempts=1)
    script = "touch a.pid; echo once >> runs; until [ -e go ]; do sleep 0.05; done"
    async with runner(world, script, "--ttl", 2) as process:
        await running("a")

        async def is_fresh():
            return (await world.task("a")).get("expires_in_s") == 2

        for seconds in (1, 1, 1, 8 * 3600):
            assert not await world.events("task.expired")
            world.clock.advance(seconds)
            await eventually(is_fresh)
        Path("go").touch()
        _, summary = await ended(process)
    assert (summary["outcomes"], Path("runs").read_text()) == ({"done": 1}, "once\n")


@pytest.mark.slow
async def test_it_waits_for_review_and_for_delays(world):
    await world.add("a", review=True)
    await world.add("b", after=["a"], delay_s=60)
    async with runner(world, "true") as process:
        await prints(process, "1 in review")
        await world.lead.review(target="a", verdict="endorse")
        await prints(process, "Waiting: 1 blocked or delayed")
        world.clock.advance(60)
        assert (await ended(process))[1]["counts"] == {"done": 2}


@pytest.mark.slow
async def test_two_runners_share_no_name_and_one_may_stay_or_give_up(world):
    await world.add("a")
    async with runner(world, SLEEPER, "--stay") as first:
        await running("a")
        async with runner(world, "true", "--idle", 0.2) as second:
            assert (await ended(second))[1]["attempts"] == []
        await world.lead.edit_task(id="a", state="cancelled")
        await prints(first, "Waiting for tasks")
        await world.add("b")
        await running("b")
        first.terminate()
        assert (await ended(first))[0] == 143


@pytest.mark.slow
async def test_it_works_through_a_server(world, url):
    await world.add("a", body="Say hello.")
    await world.add("b", after=["a"])
    script = f'grep -c "Say hello" || {{ {SLEEPER}; }}'
    line = ("work", "--board", url, "--json", "--", "sh", "-c", script)
    async with started(world.clock, *line, TALLYBOARD_TOKEN=await world.token("workers")) as process:
        await running("b")
        await world.lead.edit_task(id="b", state="cancelled")
        _, summary = await ended(process)
    assert [(one["id"], one["outcome"]) for one in summary["attempts"]] == [("a", "done"), ("b", "lost")]
    assert (summary["attempts"][0]["digest"], summary["counts"]) == ("1", {"done": 1, "cancelled": 1})


def test_a_check_without_worktrees_sees_what_the_command_left_and_tells_the_retry(cli):
    cli("config", "tasks.backoff_s", 0)
    add(cli, "a")
    script = "if grep -q 'made is missing'; then touch made; fi"
    check = "test -e made || { echo 'made is' missing; exit 4; }"
    first, second = work(cli, script, "--check", "true", "--check", check)["attempts"]
    assert (first["outcome"], second["state"]) == ("failed", "done")
    assert first["digest"].endswith("made is missing")


def test_a_command_cannot_get_past_a_check_by_releasing_its_own_task(cli, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", environment()["PYTHONPATH"])
    add(cli, "a", max_attempts=1)
    release = """'{"id": "a", "outcome": "done", "digest": "Made.", "fence": '$TALLYBOARD_FENCE}"""
    call = f"{shlex.join(map(str, command_line(cli.clock)))} call release_task {release}"
    summary = work(cli, call, "--check", "false", exits=1)
    assert (summary["message"].endswith("It is open again."), summary["counts"]) == (True, {"ready": 1})


def test_any_line_of_a_check_can_fail_it(cli):
    add(cli, "a", max_attempts=1)
    assert work(cli, "true", "--check", "false\ntrue", exits=1)["counts"] == {"failed": 1}


def test_a_target_in_the_file_is_not_ignored_for_want_of_worktrees(cli):
    Path("tallyboard.toml").write_text('command = "true"\ninto = "main"\n')
    assert "needs --worktree" in cli.run("work").stderr


def test_a_check_that_cannot_start_blames_no_task(cli):
    add(cli, "a", max_attempts=1)
    summary = work(cli, "true", "--check", "no-such-check", exits=1)
    assert ("could not start" in summary["message"], summary["counts"]) == (True, {"ready": 1})


def test_the_file_holds_the_daily_command_and_is_shown(cli):
    add(cli, "a", topic="web")
    add(cli, "b", topic="ops")
    assert "no command to run" in cli.run("work").stderr
    Path("tallyboard.toml").write_text('command = "touch $TALLYBOARD_TASK_ID"\ntopic = "ops"\n')
    said = cli.run("work", "--topic", "web").stderr
    assert ('  topic = "web"' in said.splitlines(), "touch $TALLYBOARD_TASK_ID" in said) == (True, True)
    assert (Path("a").exists(), Path("b").exists()) == (True, False)
    assert "--into needs --worktree" in cli.run("work", "--into", "main").stderr
