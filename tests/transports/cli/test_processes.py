"""What only a process shows: its imports, pipes and signals, and its races with others."""

import asyncio
import json
import os
import signal
import subprocess
import sys

import pytest

from tests.support.processes import all_at_once, command_line, environment, next_line, started


def test_a_plain_command_loads_neither_mcp_nor_the_tokenizer(cli):
    cli("task", "add", "a")
    line = [sys.executable, "-X", "importtime", "-m", "tallyboard.transports.launch", "status"]
    done = subprocess.run(line, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.stdout.startswith("1 ready")
    assert "click" in imported
    assert not imported & {"mcp", "tiktoken", "starlette", "uvicorn", "psycopg"}


@pytest.mark.slow
@pytest.mark.usefixtures("present")
def test_a_hook_that_opens_the_board_loads_neither_the_command_line_nor_anyio(cli):
    cli("call", "claim_paths", '{"paths": ["a.py"]}', "--agent", "ann")
    edit = '{"hook_event_name": "PreToolUse", "tool_name": "Edit", "tool_input": {"file_path": "a.py"}}'
    line = [sys.executable, "-X", "importtime", "-m", "tallyboard.transports.launch", "hook", "claude"]
    done = subprocess.run(line, input=edit, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "exclusive claim of ann" in done.stdout
    assert not imported & {"click", "anyio"}


@pytest.mark.slow
def test_30_processes_claim_one_task_and_the_losers_learn_who_won(cli):
    cli("task", "add", "a")
    names = [f"w{number}" for number in range(30)]
    results = all_at_once([["call", "claim_task", '{"id":"t1"}', "--agent", name] for name in names])
    (winner,) = (name for name, (code, _) in zip(names, results, strict=True) if code == 0)
    losers = [json.loads(output) for code, output in results if code == 1]
    assert [(reply["error"], reply["holder"]) for reply in losers] == [("held", winner)] * 29
    assert cli.json("events", "--type", "task.claimed")["actor"] == winner
    assert cli.json("verify", "--deep")["ok"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("words", "status"),
    [("task list >&-", 0), ("export <&- >&- 2>&-", 0), ("task show none 2>&-", 1), ("import - <&-", 1)],
)
def test_a_closed_stream_is_like_the_null_device(cli, words, status):
    cli("task", "add", "a")
    line = ["sh", "-c", f'"$0" -m tallyboard.transports.launch {words}', sys.executable]
    done = subprocess.run(line, capture_output=True, text=True)
    assert (done.returncode, done.stdout, "Traceback" in done.stderr) == (status, "", False)


@pytest.mark.slow
def test_a_reader_that_has_gone_is_no_error_and_hides_no_failed_check(cli):
    cli("task", "add", "a")
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as pipe:
        for words, code in (("task list", 0), ("verify --json --against 9.000000000000", 1)):
            line = command_line(cli.clock, *words.split())
            done = subprocess.run(line, env=environment(), stdout=pipe, stderr=subprocess.PIPE)
            assert done.returncode == code
            # The one line that says why the check failed, or nothing.
            assert len(done.stderr.splitlines()) == code


@pytest.mark.slow
async def test_watch_and_follow_print_each_line_as_it_happens_until_they_are_stopped(world):
    token = await world.token("ann")
    start = await world.head()
    await world.add("old")
    options = ("--board", world.location, "--type", "task.added,task.expired")
    async with (
        started(world.clock, "events", "--follow", "--json", *options) as follow,
        started(world.clock, "watch", "--after", start, *options, TALLYBOARD_TOKEN=token) as watch,
    ):

        async def both_print(kind, about):
            event = json.loads(await next_line(follow))
            assert (event["type"], event["about"]) == (kind, about)
            assert f"{kind}  {about}" in await next_line(watch)

        await both_print("task.added", "task:old")
        await world.add("new")
        await both_print("task.added", "task:new")
        await world.agent("bob").take(id="new", ttl_s=60)
        world.clock.advance(60)
        await both_print("task.expired", "task:new")

        follow.send_signal(signal.SIGINT)
        await world.operator.revoke(name="ann")
        async with asyncio.timeout(30):
            assert (await follow.wait(), await follow.stderr.read()) == (130, b"")
            assert await watch.wait() == 1
            assert b"has been revoked" in await watch.stderr.read()
