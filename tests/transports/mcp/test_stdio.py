"""`tallyboard mcp` as a process: who it acts as, and how long it keeps their claims."""

import asyncio
import json
import os
import signal
import subprocess
import sys

import pytest

from tests.support.clients import over_stdio
from tests.support.processes import next_line, started
from tests.support.world import eventually


async def renewals(world, count):
    """Whose claims have been renewed, once that has happened so often."""

    async def found():
        events = await world.events("lease.renewed")
        return len(events) >= count and [event.actor for event in events]

    return await eventually(found)


async def send(process, method, **fields):
    process.stdin.write(json.dumps({"jsonrpc": "2.0", "method": method, **fields}).encode() + b"\n")
    await process.stdin.drain()


async def shake_hands(process):
    hello = {"protocolVersion": "2024-11-05", "capabilities": {}, "clientInfo": {"name": "x", "version": "1"}}
    await send(process, "initialize", id=0, params=hello)
    assert json.loads(await next_line(process))["result"]["protocolVersion"] == "2024-11-05"
    await send(process, "notifications/initialized")


@pytest.mark.slow
async def test_two_terminals_with_one_config_are_two_agents(world):
    await world.add("a", "b")
    config = ("--tools", "worker")
    async with over_stdio(world, *config) as left, over_stdio(world, *config, mode="legacy") as right:
        assert "add_tasks" not in await left.tools()
        names = {}
        for terminal, task in [(one, (await one.claim_task())["task"]) for one in (left, right)]:
            names[f"task:{task['id']}"] = (await terminal.join())["agent"]
            await terminal.release_task(id=task["id"], fence=task["fence"], outcome="done", digest="ok")
    assert len(set(names.values())) == 2
    assert {event.about: event.actor for event in await world.events("task.done")} == names


@pytest.mark.slow
async def test_a_claim_outlasts_a_long_build_and_comes_back_five_minutes_after_a_kill(world, tmp_path):
    await world.add("timed", "kept")
    async with over_stdio(world, pid_file=tmp_path / "pid") as model:
        await model.claim_task(id="timed", agent="tim", ttl_s=300)
        assert (await model.claim_task(id="kept", agent="ann"))["task"]["expires_in_s"] == 300
        for count in (1, 2, 3):
            world.clock.advance(200)
            assert await renewals(world, count) == ["ann"] * count
        assert await world.states() == {"timed": "ready", "kept": "claimed"}
        os.kill(int((tmp_path / "pid").read_text()), signal.SIGKILL)
    world.clock.advance(299)
    assert (await world.task("kept"))["holder"] == "ann"
    world.clock.advance(1)
    assert (await world.agent("bob").take(id="kept"))["attempt"] == 2


@pytest.mark.slow
async def test_renewal_stops_two_hours_after_an_agents_last_call(world):
    # Long claims take few renewals to get there.
    await world.operator.set_config(name="claims.kept_ttl_s", value=8000)
    await world.add("a", "b")
    async with over_stdio(world) as model:
        await model.claim_task(id="a", agent="silent")
        await model.claim_task(id="b", agent="busy")
        world.clock.advance(7199)
        assert await renewals(world, 2) == ["silent", "busy"]
        await model.status(agent="busy")
        world.clock.advance(4000)
        assert await renewals(world, 3) == ["silent", "busy", "busy"]
        world.clock.advance(4000)
        assert await world.states() == {"a": "ready", "b": "claimed"}


@pytest.mark.slow
async def test_a_waiting_claim_that_wins_after_its_client_gave_up_lapses_at_no_cost(world):
    await world.add("witness")
    await world.add("a", max_attempts=1, delay_s=10)
    async with started(world.clock, "mcp", "--board", world.location) as process:
        await shake_hands(process)

        async def claim(number, **arguments):
            await send(
                process, "tools/call", id=number, params={"name": "claim_task", "arguments": arguments}
            )

        await claim(1, agent="bob")
        assert "witness" in await next_line(process)
        process.stdin.write(b"not JSON\n")
        # This client gives up as many do: it says nothing, and drops the reply.
        await claim(2, agent="ann", wait_s=50)
        await claim(3, agent="bob")
        while json.loads(await next_line(process))["id"] != 3:
            pass
        world.clock.advance(10)
        assert "Call claim_task with this id" in await next_line(process)
        world.clock.advance(60)
        task = await world.task("a")
        assert (task["state"], task["attempts_spent"]) == ("ready", 0)

        await claim(4, agent="ann", wait_s=50, topic="elsewhere")
        process.stdin.close()
        assert await asyncio.wait_for(process.wait(), 30) == 0


@pytest.mark.slow
async def test_an_interrupt_ends_it_though_its_input_is_still_open(world):
    async with started(world.clock, "mcp", "--board", world.location) as process:
        await shake_hands(process)
        process.send_signal(signal.SIGINT)
        await eventually(lambda: process.returncode is not None, 10)
        assert await process.stderr.read() == b""


@pytest.mark.slow
def test_a_client_that_gave_up_on_its_probe_can_still_shake_hands():
    client = {"name": "impatient", "version": "1"}
    about = {"protocolVersion": "2026-07-28", "clientInfo": client, "clientCapabilities": {}}
    probe = {"_meta": {f"io.modelcontextprotocol/{name}": value for name, value in about.items()}}
    hello = {"protocolVersion": "2025-11-25", "clientInfo": client, "capabilities": {}}
    line = [sys.executable, "-m", "tallyboard.transports.launch", "mcp", "--board", "board"]
    with subprocess.Popen(line, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:

        def send(method, **more):
            print(json.dumps({"jsonrpc": "2.0", "method": method, **more}), file=server.stdin, flush=True)

        def result(number):
            return next(reply for reply in map(json.loads, server.stdout) if reply["id"] == number)["result"]

        send("server/discover", id=1, params=probe)
        send("notifications/cancelled", params={"requestId": 1})
        send("initialize", id=2, params=hello)
        assert result(2)["protocolVersion"] == "2025-11-25"
        send("notifications/initialized")
        send("tools/call", id=3, params={"name": "join", "arguments": {}})
        assert result(3)["content"][0]["text"].startswith('{"ok":true')
    assert server.returncode == 0
