import asyncio
import json
import shutil
import subprocess
import sys
import threading
from contextlib import ExitStack
from pathlib import Path

import pytest

from tallyboard.kernel import Refusal
from tallyboard.kernel.stores.sqlite import write_lock
from tallyboard.kernel.stores.sqlite.write_lock import FileLock
from tests.support.world import World, eventually

ROOT = Path(__file__).parents[3]


@pytest.fixture
def writers():
    """Starts real processes, and gives them once they are loaded and wait for `go`."""
    with ExitStack() as stack:

        def start(location, names, count):
            started = []
            for name in names:
                command = [sys.executable, "-m", "tests.support.writing_process", location, name, str(count)]
                pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
                started.append(stack.enter_context(subprocess.Popen(command, cwd=ROOT, text=True, **pipes)))
                stack.callback(started[-1].kill)
            assert [process.stdout.readline() for process in started] == ["loaded\n"] * len(names)
            return started

        yield start


def go(process):
    process.stdin.write("\n")
    process.stdin.flush()


async def added(world):
    return [event.data["id"] for event in await world.events("task.added")]


@pytest.mark.slow
async def test_processes_that_race_to_create_and_write_keep_one_gapless_chain(new_location, clock, writers):
    location = new_location()
    processes = writers(location, "abc", 30)
    for process in processes:
        go(process)
    acknowledged = [name for process in processes for name in process.stdout.read().split()]
    assert [process.wait() for process in processes] == [0, 0, 0]
    async with World(location, clock) as world:
        assert sorted(await added(world)) == sorted(acknowledged)
        # The board, three agents, and each task added and ready.
        assert world.verify().events == 1 + 3 + 2 * 90


@pytest.mark.slow
async def test_killing_a_writer_loses_nothing_that_was_acknowledged(new_location, clock, writers):
    location, acknowledged = new_location(), []
    for turn, process in enumerate(writers(location, "abc", 2000)):
        go(process)
        acknowledged += [process.stdout.readline().strip() for _ in range(3 + 7 * turn)]
        process.kill()
        acknowledged += process.stdout.read().split()
    async with World(location, clock) as world:
        assert set(acknowledged) <= set(await added(world))
        # Each may have died between a commit and its reply.
        assert len(await added(world)) <= len(acknowledged) + 3
        await world.add("after")
        assert world.verify().cursor == await world.head()


async def test_racing_creation_makes_one_board(new_location, clock):
    for _ in range(3):
        location = new_location()
        worlds = [World(location, clock) for _ in range(4)]
        try:
            await asyncio.gather(*(world.__aenter__() for world in worlds))
            assert sum(world.kernel.is_new for world in worlds) == 1
            assert len({await world.head() for world in worlds}) == 1
        finally:
            for world in worlds:
                await world.__aexit__()


async def test_opening_a_missing_board_makes_none(new_location, clock):
    world = World(new_location(), clock)
    for _ in range(2):
        with pytest.raises(Refusal, match=r"not_found.*tallyboard init"):
            await world.process()
    assert not Path(world.location).exists()


@pytest.fixture
def locks(tmp_path):
    made = [FileLock(tmp_path / "write.lock") for _ in range(3)]
    yield made
    for lock in made:
        lock.release()
        lock.close()


async def test_a_busy_writer_cannot_take_the_file_lock_again_ahead_of_one_who_waits(locks, monkeypatch):
    monkeypatch.setattr(write_lock, "_GATE_TIMEOUT_S", 30)
    busy, waiter, _ = locks
    turns = []

    def take_turn(lock):
        turns.append(lock.acquire(30) and lock)
        lock.release()

    assert busy.acquire(0)
    thread = threading.Thread(target=take_turn, args=[waiter])
    thread.start()
    await eventually(lambda: waiter._wanted)
    busy.release()
    take_turn(busy)
    thread.join()
    assert turns == [waiter, busy]


def test_a_waiter_that_gave_up_does_not_keep_the_file_lock(locks):
    holder, quitter, next_one = locks
    assert holder.acquire(0)
    assert not quitter.acquire(0.01)
    holder.release()
    assert next_one.acquire(30)


def test_the_file_lock_has_one_holder_at_a_time(locks, monkeypatch):
    # So short that the way around the turnstile is taken too.
    monkeypatch.setattr(write_lock, "_GATE_TIMEOUT_S", 0.0002)
    inside, seen = [], []

    def work(lock):
        for _ in range(100):
            if lock.acquire(30):
                inside.append(lock)
                threading.Event().wait(0.0001)
                seen.append(len(inside))
                inside.remove(lock)
                lock.release()

    threads = [threading.Thread(target=work, args=[lock]) for lock in locks]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert seen == [1] * 300


@pytest.mark.parametrize("body", ["inline", "artifact" * 2000], ids=["inline", "artifact"])
async def test_a_board_deleted_under_a_process_takes_no_write_and_is_not_made_again(local_world, body):
    shutil.rmtree(local_world.location)
    reply = await local_world.lead.add_tasks(tasks=[{"title": "x", "body": body}])
    assert reply["error"] == "unavailable"
    with pytest.raises(Refusal, match=r"removed or replaced.*Restart"):
        await local_world.kernel.check()
    assert not Path(local_world.location).exists()


async def test_a_board_made_in_the_place_of_a_deleted_one_gets_none_of_its_writes(local_world):
    shutil.rmtree(local_world.location)
    async with World(local_world.location, local_world.clock) as successor:
        assert "Restart" in (await local_world.lead.add_tasks(tasks=[{"title": "x"}]))["message"]
        await successor.add("a")
        await local_world.__aexit__()
        await successor.restart()
        assert await added(successor) == ["a"]


async def test_a_file_that_is_no_database_is_reported_and_left_alone(tmp_path, clock):
    (file := tmp_path / "board.db").write_bytes(b"not a database" * 100)
    with pytest.raises(Refusal, match="damaged"):
        await World(str(tmp_path), clock).process(create="always")
    assert file.read_bytes() == b"not a database" * 100


async def test_a_full_disk_gives_the_remedy_and_the_board_recovers(tmp_path, clock):
    location = tmp_path / "board"
    command = [sys.executable, "-m", "tests.support.full_disk_process", str(location)]
    seen = json.loads(subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, check=True).stdout)
    for reply in (seen["artifact"], seen["row"]):
        assert reply["error"] == "unavailable"
        assert "free some space" in reply["message"].lower()
    assert (seen["ready_when_full"], seen["ready_after"]) == (False, True)
    assert seen["read_when_full"] == seen["acknowledged"] != []
    assert list((location / "artifacts").iterdir()) == []
    async with World(str(location), clock) as world:
        assert await added(world) == [*seen["acknowledged"], "after"]
        assert world.verify().cursor == await world.head()
