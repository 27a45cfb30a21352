"""`work`: a function that is called with each task."""

import asyncio
import logging
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import Future
from contextlib import asynccontextmanager
from pathlib import Path

import pytest

from tallyboard.board import Board, Refusal, Result, SyncBoard
from tallyboard.board.worker import claims
from tallyboard.transports.http.server import bind, serving
from tests.support.processes import environment
from tests.support.world import eventually


@pytest.fixture
async def world(local_world):
    assert (await local_world.operator.set_config(name="tasks.backoff_s", value=0))["ok"]
    yield local_world
    local_world.verify()


@pytest.fixture
async def board(world):
    async with Board(world.location, agent="ann", clock=world.clock) as board:
        yield board


@asynccontextmanager
async def reached(world, where):
    """The arguments of a `Board`."""
    if where == "local":
        yield {"location": world.location, "clock": world.clock}
    else:
        with bind("127.0.0.1", 0) as listener:
            async with serving(world.dispatcher, listener) as url:
                yield {"location": url, "clock": world.clock, "token": await world.token("team")}


@pytest.fixture(
    params=[
        "async local",
        *(pytest.param(one, marks=pytest.mark.slow) for one in ("sync local", "async remote", "sync remote")),
    ]
)
async def work(request, world):
    """Works with a plain function, in each way. The test's own loop is free meanwhile."""
    kind, where = request.param.split()

    async def work_async(function, options):
        async def awaited(claim):
            return function(claim)

        async with Board(agent="ann", **place) as board:
            return await board.work(awaited, **options)

    def work(function, **options):
        if kind == "async":
            return asyncio.run(work_async(function, options))
        with SyncBoard(agent="ann", **place) as board:
            return board.work(function, **options)

    def in_thread(function, **options):
        """Not a pool's, which would keep a test that has timed out from ending."""
        ended = Future()

        def run():
            try:
                ended.set_result(work(function, **options))
            except BaseException as error:
                ended.set_exception(error)

        threading.Thread(target=run, daemon=True).start()
        return asyncio.wrap_future(ended)

    async with reached(world, where) as place:
        yield in_thread


@pytest.fixture
async def wait_for():
    """Runs a call of the test's from a worker's thread, which is blocked meanwhile."""
    loop = asyncio.get_running_loop()
    return lambda call: asyncio.run_coroutine_threadsafe(call, loop).result(60)


async def attempts(world, task_id):
    return [(one["outcome"], one.get("digest")) for one in (await world.lead.status(id=task_id))["attempts"]]


def until_lost(claim):
    give_up_at = time.monotonic() + 60
    while not claim.lost and time.monotonic() < give_up_at:
        time.sleep(0.005)


async def test_it_does_each_task_in_order_retries_a_failure_and_ends(world, work, caplog):
    await world.add("a", body="one two")
    await world.add("b", after=["a"])

    def function(claim):
        if claim.id == "a":
            return f"{claim.title}: {claim.body}"
        if claim.attempt == 1:
            raise KeyError("colour")
        return "after " + claim.handover["prerequisites"][0]["digest"]

    assert await work(function) == {"done": 2, "failed": 1}
    assert await attempts(world, "b") == [("done", "after do a: one two"), ("failed", "KeyError: 'colour'")]
    assert [record.exc_info[0] for record in caplog.records if record.levelno == logging.ERROR] == [KeyError]


@pytest.mark.slow
async def test_each_call_gets_the_whole_task_and_the_goal(world, board):
    body = "word " * 50_000
    await world.add("a", "b", body=body)
    await world.lead.update_state(uri="run/state/current", digest="Ship it.", body="No new dependencies.")
    given = []
    await board.work(lambda claim: given.append((claim.body == body, claim.handover["goal"])) or "ok")
    assert given == [(True, "No new dependencies.")] * 2


@pytest.mark.parametrize("stop", [KeyboardInterrupt, SystemExit])
async def test_a_stop_returns_the_task_and_the_next_run_gets_it_at_once(world, stop):
    await world.add("a")

    def function(claim):
        raise stop

    with SyncBoard(world.location, agent="ann", clock=world.clock) as board:
        with pytest.raises(stop):
            board.work(function)
        assert await attempts(world, "a") == [("returned", "The worker was stopped.")]
        assert board.work(lambda claim: f"attempt {claim.attempt}") == {"done": 1}
    assert (await attempts(world, "a"))[0] == ("done", "attempt 1")


async def test_what_is_not_a_result_is_never_done(world, board):
    await world.add("a", "b")
    for returned in (None, "", " ", True, {"digest": "ok"}):
        with pytest.raises(TypeError, match=r"for a\. Return a digest"):
            await board.work(lambda claim, returned=returned: returned)
        assert await world.states() == {"a": "ready", "b": "ready"}

    async def function(claim):
        return "Never run."

    with SyncBoard(world.location, clock=world.clock) as other, pytest.raises(TypeError, match="coroutine"):
        other.work(function)
    assert await world.events("task.done", "task.attempt_failed") == []


@pytest.mark.slow
@pytest.mark.parametrize("where", ["local", "remote"])
async def test_cancelled_at_any_moment_it_holds_nothing_and_loses_no_result(world, where):
    await world.add(*(f"t{number}" for number in range(200)))
    finished = []

    async def function(claim):
        await asyncio.sleep(0.002)
        finished.append(claim.id)
        return "ok"

    async with reached(world, where) as place, Board(agent="ann", **place) as board:
        for step in range(30):
            running = asyncio.create_task(board.work(function, stay=True))
            await asyncio.sleep(step / 1000)
            running.cancel()
            with pytest.raises(asyncio.CancelledError):
                await running
            assert (await world.lead.status(state="claimed")).get("tasks", []) == []
    assert [event.data["id"] for event in await world.events("task.done")] == finished


async def test_cancellation_returns_the_task(world, board):
    await world.add("a")
    began = asyncio.Event()

    async def function(claim):
        began.set()
        await asyncio.Future()

    running = asyncio.create_task(board.work(function))
    await began.wait()
    running.cancel()
    with pytest.raises(asyncio.CancelledError):
        await running
    assert await attempts(world, "a") == [("returned", "The worker was stopped.")]


@pytest.mark.parametrize("kind", ["sync", "async"])
async def test_closing_the_board_returns_the_task_of_a_loop_that_still_runs(world, kind):
    await world.add("a")
    held = []

    def function(claim):
        held.append(claim)
        until_lost(claim)
        return "Too late."

    if kind == "sync":
        with SyncBoard(world.location, clock=world.clock) as board:
            running = asyncio.create_task(asyncio.to_thread(board.work, function))
            await eventually(lambda: held)
    else:
        async with Board(world.location, clock=world.clock) as board:
            running = asyncio.create_task(board.work(lambda claim: asyncio.to_thread(function, claim)))
            await eventually(lambda: held)
    with pytest.raises(Refusal, match="has been closed"):
        await running
    assert held[0].lost == "The worker was stopped."
    assert await attempts(world, "a") == [("returned", "The worker was stopped.")]


async def test_the_claim_is_renewed_while_the_function_blocks(world, work, wait_for, monkeypatch):
    monkeypatch.setattr(claims, "_RENEWALS_PER_LIFETIME", 3000)
    await world.add("a")

    async def renewed():
        while (await world.task("a"))["expires_in_s"] < 60:
            await asyncio.sleep(0.005)

    def function(claim):
        for _ in range(3):
            world.clock.advance(45)
            wait_for(renewed())
        return "ok"

    assert await work(function) == {"done": 1}


async def test_a_function_that_blocks_learns_of_a_loss_and_the_loop_goes_on(world, work, wait_for):
    await world.add("a", "b", "c", "d")
    told = []

    def function(claim):
        if claim.id != "d":
            wait_for(world.lead.edit_task(id=claim.id, state="cancelled"))
            until_lost(claim)
            told.append(claim.lost)
        if claim.id == "a":
            claim.check()
        return None if claim.id == "b" else "ok"

    assert await work(function) == {"lost": 3, "done": 1}
    assert [why.partition(".")[0] for why in told] == [f"The claim on {name} is lost" for name in "abc"]
    assert await attempts(world, "c") == [("cancelled, then reported done", "ok")]


async def test_an_async_function_is_cancelled_by_a_loss_and_its_own_timeout_is_a_failure(world, board):
    await world.add("a", "b", max_attempts=1)
    cleaned = []

    async def function(claim):
        try:
            if claim.id == "a":
                await world.lead.edit_task(id="a", state="cancelled")
            await asyncio.wait_for(asyncio.Future(), None if claim.id == "a" else 0)
        finally:
            await asyncio.sleep(0)
            cleaned.append(bool(claim.lost))

    assert await board.work(function) == {"lost": 1, "failed": 1}
    assert cleaned == [True, False]
    assert await attempts(world, "b") == [("failed", "TimeoutError")]


@pytest.mark.slow
async def test_a_claim_is_lost_once_the_server_has_been_away_for_its_lifetime(world):
    await world.add("a")
    began, told = asyncio.Event(), asyncio.Future()

    async def function(claim):
        began.set()
        try:
            await asyncio.Future()
        finally:
            told.set_result(claim.lost)

    server = reached(world, "remote")
    async with Board(agent="ann", **await server.__aenter__()) as board:
        running = asyncio.create_task(board.work(function, ttl_s=2, max_tasks=1))
        await began.wait()
        await server.__aexit__(None, None, None)
        assert await told == "The claim on a is lost. It could not be renewed in time."
        assert await running == {"lost": 1}


async def test_it_waits_for_what_others_hold_and_ends_when_they_finish(world, board):
    await world.add("a", "c")
    await world.add("b", after=["a"])
    bob, cy = world.agent("bob"), world.agent("cy")
    first, last = await bob.take(id="a"), await cy.take(id="c")
    done = []
    running = asyncio.create_task(board.work(lambda claim: done.append(claim.id) or "ok"))
    await bob.end(first)
    await eventually(lambda: done)
    assert not running.done()
    await cy.end(last)
    assert await running == {"done": 1}


async def test_it_can_stay_keep_to_some_tasks_and_stop_after_so_many(world, board):
    await world.add("other", topic="web", labels=["py"])
    await world.add("plain", topic="api")
    options = {"topic": "api", "labels": ["py"]}
    assert await board.work(lambda claim: "ok", **options) == {}
    running = asyncio.create_task(board.work(lambda claim: "ok", stay=True, max_tasks=2, **options))
    await asyncio.sleep(0.02)
    await world.add("a", "b", "c", **options)
    assert await running == {"done": 2}
    assert [event.data["id"] for event in await world.events("task.done")] == ["a", "b"]


@pytest.mark.slow
async def test_a_bug_halts_it_but_a_few_bad_tasks_do_not(world, board):
    await world.add(*"abcdef", topic="bug")
    with pytest.raises(ZeroDivisionError, match=r"2 task\(s\) in a row failed"):
        await board.work(lambda claim: 1 / 0, topic="bug", halt_after=2)
    assert len(await world.events("task.attempt_failed")) == 3 + 1

    await world.operator.set_config(name="tasks.backoff_s", value=5)
    await world.add("bad1", "fine1", "bad2", "fine2", topic="some", max_attempts=2)

    def function(claim):
        world.clock.advance(5 * (claim.id == "fine2"))
        return "ok" if "fine" in claim.id else 1 / 0

    assert await board.work(function, topic="some", halt_after=2) == {"done": 2, "failed": 4}


@pytest.mark.slow
async def test_a_result_says_more_and_a_long_digest_is_kept_whole(world, board):
    await world.add("ask", "long", "full")
    long = " ".join(map(str, range(2000)))
    results = {
        "ask": Result("Which colour?", outcome="blocked"),
        "long": long,
        "full": Result("Counted.", body="12 words", results=["out.txt"]),
    }
    assert await board.work(lambda claim: results[claim.id]) == {"blocked": 1, "done": 2}
    assert await attempts(world, "ask") == [("blocked", "Which colour?")]
    for name, body in (("long", long), ("full", "12 words")):
        stored = (await world.lead.status(id=name))["attempts"][0]["results"][-1]
        assert (await board.get_state(stored, "full", budget_tokens=20_000))["entries"][0]["body"] == body
    with pytest.raises(ValueError, match="outcome"):
        Result("ok", outcome="finished")


async def test_a_report_that_the_board_refuses_still_ends_the_claim_and_is_not_done(world, board):
    await world.add("said", "raised", max_attempts=1)
    secret = "ghp_" + "Zq8vN3kLm2Xw7RtY5bHc9JdF4gPs6AeU1oKi"

    def function(claim):
        if claim.id == "raised":
            raise ValueError(f"bad token {secret}")
        return f"Used {secret}"

    assert await board.work(function) == {"blocked": 1, "failed": 1}
    assert (await attempts(world, "said"))[0][1].startswith("The board refused the worker's report of done")
    assert secret.encode() not in await world.export()


async def test_loops_share_a_board_under_names_of_their_own(world, board):
    await world.add(*(f"t{number}" for number in range(12)))
    seen = []

    async def function(claim):
        seen.append(claim.id)
        with pytest.raises(Refusal, match="name of its own"):
            await board.work(function, agent=claim.agent)
        return "ok"

    counts = await asyncio.gather(*(board.work(function, agent=f"w{number}") for number in range(3)))
    assert sum(one.get("done", 0) for one in counts) == len(seen) == len(set(seen)) == 12


@pytest.mark.slow
async def test_a_task_that_its_name_already_holds_is_not_run_until_that_claim_ends(world, board, caplog):
    await world.add("a")
    first = await world.agent("ann").take()
    fences = []
    running = asyncio.create_task(board.work(lambda claim: fences.append(claim.fence) or "ok", ttl_s=2))
    await eventually(lambda: "ann already holds a" in caplog.text)
    assert fences == []
    world.clock.advance(3)
    assert await running == {"done": 1}
    assert fences[0] > first["fence"]


async def test_a_function_that_cannot_take_a_claim_costs_no_attempt(world, board):
    await world.add("a")
    for function in ("a", lambda: "ok", lambda board, claim: "ok"):
        with pytest.raises(TypeError, match="takes one argument"):
            await board.work(function)
        with SyncBoard(world.location, clock=world.clock) as other, pytest.raises(TypeError, match="one arg"):
            other.work(function)
    assert await world.events("task.claimed") == []


async def test_work_is_not_lost_over_the_form_of_its_result(world, board):
    await world.add("name", "json")
    name = b"caf\xe9".decode(errors="surrogateescape")
    results = {
        "name": Result(f"Read {name}", body=name, results=[Path("out.txt")]),
        "json": Result("word " * 500, body={"count": 12}),
    }
    assert await board.work(lambda claim: results[claim.id]) == {"done": 2}
    assert await attempts(world, "name") == [("done", "Read caf?")]


async def test_wrong_options_and_missing_rights_are_raised(world, board):
    with pytest.raises(Refusal, match="ttl_s must be at least 1"):
        await board.work(str, ttl_s=0)
    async with Board(world.location, token=await world.token("eve", "reader"), clock=world.clock) as reader:
        with pytest.raises(Refusal, match="forbidden"):
            await reader.work(str)


SYNC = """
import sys, time
from tallyboard.board import SyncBoard

with SyncBoard(sys.argv[1], agent="ann") as board:
    board.work(lambda claim: print("began", flush=True) or time.sleep(600))
"""
ASYNC = """
import asyncio, sys
from tallyboard.board import Board

async def main():
    async with Board(sys.argv[1], agent="ann") as board:
        await board.work(lambda claim: print("began", flush=True) or asyncio.sleep(600))

asyncio.run(main())
"""


@pytest.mark.slow
@pytest.mark.parametrize("program", [SYNC, ASYNC], ids=["sync", "async"])
def test_ctrl_c_returns_the_task_and_ends_the_program(new_location, program):
    # A shell starts background jobs with the signal ignored.
    program = f"import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n{program}"
    with SyncBoard(location := new_location(), agent="lead", create=True) as board:
        board.add_tasks([{"id": "a", "title": "A"}])
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        with subprocess.Popen(
            [sys.executable, "-c", program, location], env=environment(), **pipes
        ) as worker:
            try:
                assert worker.stdout.readline() == "began\n"
                worker.send_signal(signal.SIGINT)
                assert worker.communicate(timeout=60)[1].endswith("KeyboardInterrupt\n")
            finally:
                worker.kill()
        status = board.status(id="a")
    assert (status["task"]["state"], status["attempts"][0]["outcome"]) == ("ready", "returned")
