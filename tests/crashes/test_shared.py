"""Agents of a shared process, while they or it are killed or frozen."""

import asyncio
import fcntl
import json
import os
import signal
from contextlib import AsyncExitStack
from functools import partial
from itertools import count

import pytest

from tallyboard.board.workspace.locate import Place
from tallyboard.fleet.admin.doctor.check import Subject
from tallyboard.kernel import Refusal
from tallyboard.transports.http.server import bind, serving
from tallyboard.transports.shared import findings
from tests.support import shared
from tests.support.shared import agent
from tests.support.world import World, eventually

pytestmark = pytest.mark.slow


@pytest.fixture
async def world(tmp_path):
    """On the real clock, where a process that is started here finds it."""
    async with World(str(tmp_path / ".tallyboard"), None) as world:
        yield world
        world.verify()


async def added(world):
    return [event.data["id"] for event in await world.events("task.added")]


async def test_a_killed_or_stopped_agents_claims_lapse_and_its_neighbours_do_not(world):
    await world.operator.set_config(name="claims.kept_ttl_s", value=5)
    await world.add("killed", "stopped", "well")
    async with agent() as killed, agent() as stopped, agent() as well:
        (process,) = shared.running()
        for name, one in (("killed", killed), ("stopped", stopped), ("well", well)):
            assert (await one.claim_task(id=name))["ok"]
        # It started the shared process, and its client ends its whole group.
        os.killpg(killed.process.pid, signal.SIGKILL)
        stopped.process.send_signal(signal.SIGSTOP)

        async def have_lapsed():
            await asyncio.sleep(0.2)
            return await world.states() == {"killed": "ready", "stopped": "ready", "well": "claimed"}

        await eventually(have_lapsed, 60)
        stopped.process.send_signal(signal.SIGCONT)
        assert (await stopped.status())["ok"]
        assert shared.running() == [process]


async def test_after_a_kill_an_agent_has_its_names_its_claims_and_what_it_had_read(world):
    await world.operator.set_config(name="claims.kept_ttl_s", value=12)
    await world.add("a")
    await world.lead.update_state(uri="ops/note/n", digest="one")
    async with agent() as one, agent(handshake=False) as other:
        name = (await one.join())["agent"]
        await one.claim_task(id="a")
        await one.get_state(uris=["ops/note/n"])
        about = {"protocolVersion": "2026-07-28", "clientCapabilities": {}}
        modern = {f"io.modelcontextprotocol/{key}": value for key, value in about.items()}
        threads = [modern | {"threadId": thread} for thread in ("t1", "t2")]
        await other.join(threads[0], agent="ann")
        await other.join(threads[1], agent="bob")
        await world.lead.update_state(uri="ops/note/n", digest="two")
        renewals = len(await world.events("lease.renewed"))
        shared.running()[0].kill()

        async def is_renewed():
            await asyncio.sleep(0.2)
            return len(await world.events("lease.renewed")) > renewals

        # Before the agent has said another word.
        await eventually(is_renewed)
        assert (await one.join())["agent"] == name
        written = await one.update_state(uri="ops/note/m", digest="mine", sources=["ops/note/n"])
        assert written["sources"][0].endswith("ops/note/n@1")
        assert [(await other.join(thread))["agent"] for thread in threads] == ["ann", "bob"]
        assert (await other.claim_task(modern))["agents"] == ["ann", "bob"]
        assert len(shared.running()) == 1


async def test_calls_in_flight_happen_once_or_say_that_their_outcome_is_unknown(world):
    await world.add("a")
    async with agent() as one:
        name = (await one.join())["agent"]
        waiting = one.wait(until=["mail"], timeout_s=50)
        with world.kernel.store.writing(10):
            plain = one.add_tasks(tasks=[{"id": "plain", "title": "x"}])
            keyed = one.add_tasks(tasks=[{"id": "keyed", "title": "x"}], key="once")
            claim = one.claim_task(id="a")
            await one.request("ping")
            shared.running()[0].kill()
        assert (await plain)["error"] == "outcome_unknown"
        assert ((await keyed)["ids"], (await claim)["task"]["id"]) == (["keyed"], "a")
        await world.lead.say(to=[name], body="Hello.")
        assert (await waiting)["reason"] == "mail_arrived"
    assert await added(world) == ["a", "keyed"]


def holds_the_lock(world):
    try:
        with world.kernel.store.writing(0.05):
            return False
    except Refusal:
        return True


async def test_busy_agents_carry_on_through_a_freeze_in_a_write_and_through_kills_until_each_is_alone(world):
    replies, is_over = {}, False

    async def write(one, prefix, keyed):
        for number in count():
            task = f"{prefix}{number}"
            # No id, so that the board would take a second copy.
            reply = await one.add_tasks(tasks=[{"title": task}], **{"key": task} if keyed else {})
            replies[task] = reply.get("error")
            if is_over:
                return

    async def progress():
        before = {prefix: sum(task[0] == prefix for task in replies) for prefix in "pk"}
        await eventually(lambda: all(sum(t[0] == p for t in replies) > n + 2 for p, n in before.items()), 90)

    async with agent() as plain, agent() as keyed:
        writing = asyncio.gather(write(plain, "p", False), write(keyed, "k", True))
        await progress()
        (frozen,) = shared.running()
        while frozen.suspend() or not holds_the_lock(world):
            frozen.resume()
            await asyncio.sleep(0.002)
        await eventually(lambda: shared.has_ended(frozen))
        await progress()
        while found := shared.running():
            found[0].kill()
            await progress()
        is_over = True
        await writing
        assert (await plain.leave(), await keyed.leave()) == (0, 0)
    titles = [event.text["title"] for event in await world.events("task.added")]
    assert len(titles) == len(set(titles))
    assert {task for task, error in replies.items() if error is None} <= set(titles)
    assert {(task[0], error) for task, error in replies.items() if error} == {("p", "outcome_unknown")}


async def test_a_command_whose_process_dies_does_not_write_again(world):
    async with agent():
        (process,) = shared.running()
        with world.kernel.store.writing(10):
            adding = asyncio.create_task(asyncio.to_thread(shared.run, "task", "add", "Paint"))
            await eventually(lambda: is_queueing(world))
            process.kill()
        code, _, said = await adding
        assert (code, said.split()[1]) == (1, "outcome_unknown:")
    assert await added(world) == []


# Processes that start once the file is there give up on the lock sooner.
IMPATIENT = """
import os
if os.path.exists({mark!r}):
    from tallyboard.kernel import limits
    limits.LOCK_WAIT_S = 0.2
"""


@pytest.mark.parametrize("caller", ["an agent", "a command"])
async def test_a_write_that_is_sent_again_to_a_busy_board_does_not_deny_its_first_try(
    world, tmp_path, monkeypatch, caller
):
    (tmp_path / "sitecustomize.py").write_text(IMPATIENT.format(mark=str(tmp_path / "mark")))
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    given = {"tasks": [{"title": "Paint"}], "key": "once"}
    async with agent() as one:
        (process,) = shared.running()
        (tmp_path / "mark").touch()
        with world.kernel.store.writing(10):
            command = partial(asyncio.to_thread, shared.run, "call", "add_tasks", json.dumps(given))
            adding = asyncio.ensure_future(one.add_tasks(**given) if caller == "an agent" else command())
            await eventually(lambda: is_queueing(world))
            process.kill()
            said = str(await adding)
        assert ("outcome_unknown" in said, "write lock" in said, "Nothing was" in said) == (True, True, False)


def is_queueing(world):
    """Whether another process waits for the write lock."""
    with open(f"{world.location}/write.gate", "rb") as gate:
        try:
            fcntl.flock(gate, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


async def test_one_that_froze_with_no_agent_is_shown_by_doctor_and_ended_by_a_command(world):
    async with agent():
        (process,) = shared.running()
        assert f"Process {process.pid} serves 1 MCP client." in str(findings.examine(subject()))
        process.suspend()
    (finding,) = findings.examine(subject())
    assert (finding.status, finding.fix) == ("warn", f"kill -9 {process.pid}")
    assert shared.run("task", "add", "Paint") == (0, "t1\n", "")
    await eventually(lambda: shared.has_ended(process))
    assert "No shared process" in str(findings.examine(subject()))


# A signal makes the event loop hang, as a plug-in or a disk might, and it is given up on sooner.
HANGS = """
import signal, time
from tallyboard.transports.shared import wire
wire.FROZEN_S = 5
signal.signal(signal.SIGUSR1, lambda *_: time.sleep(600))
"""


@pytest.mark.parametrize("has_agent", [True, False])
async def test_one_that_hangs_is_replaced_by_its_agent_or_else_ends_itself(world, tmp_path, has_agent):
    (tmp_path / "sitecustomize.py").write_text(HANGS)
    async with agent(PYTHONPATH=str(tmp_path)) as one:
        name = (await one.join())["agent"]
        (process,) = shared.running()
        process.send_signal(signal.SIGUSR1)
        if has_agent:
            assert (await one.join())["agent"] == name
            assert shared.running() != [process]
    await eventually(lambda: shared.has_ended(process), 40)


def subject():
    return Subject(None, Place.here(), 0, None)


async def test_agents_that_start_at_once_on_a_new_board_get_one_process(tmp_path):
    async with AsyncExitStack() as stack:
        starts = (stack.enter_async_context(agent("--board", "new")) for _ in range(8))
        replies = await asyncio.gather(*(one.join() for one in await asyncio.gather(*starts)))
        assert len({reply["agent"] for reply in replies}) == 8
        assert "serves 8 MCP clients" in str(findings.examine(subject()._replace(given="new")))
        assert len(shared.running()) == 1


@pytest.mark.parametrize("behind", ["postgres", "a server"])
async def test_agents_of_a_board_elsewhere_share_a_process_too_and_outlast_it(request, tmp_path, behind):
    async with AsyncExitStack() as stack:
        location = str(tmp_path / "board")
        if behind == "postgres":
            location = f"{request.getfixturevalue('postgres_server').url}?board=sharing"
        world = await stack.enter_async_context(World(location, None))
        await world.add("a")
        if behind == "a server":
            listener = stack.enter_context(bind("127.0.0.1", 0))
            location = await stack.enter_async_context(serving(world.dispatcher, listener))
        ann, bob = [
            {"TALLYBOARD_BOARD": location, "TALLYBOARD_TOKEN": await world.token(n)} for n in ("ann", "bob")
        ]
        one, other = [await stack.enter_async_context(agent(**env)) for env in (ann, bob)]
        task = (await one.claim_task())["task"]
        (process,) = shared.running()
        assert location not in " ".join([*process.cmdline(), *process.environ().values()])
        process.kill()
        assert (await other.join())["agent"] == "bob"
        assert (await one.release_task(id="a", fence=task["fence"], outcome="done", digest="ok"))["ok"]
        _, out, err = await asyncio.to_thread(shared.run, "call", "join", PYTHONPROFILEIMPORTTIME="1", **bob)
        assert ('"agent":"bob"' in out.replace(" ", ""), "pydantic" in err) == (True, False)
