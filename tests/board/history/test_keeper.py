"""The cache of the past: it is kept as the journal grows, is bounded, and never changes an answer."""

import asyncio
import gzip
import io
import random
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import psycopg
import pytest

from tallyboard.board.history import index, keeper, keeper_process, positions
from tallyboard.board.user_state import files, folders
from tallyboard.kernel import Refusal, journal
from tallyboard.kernel.audit.restore import restore
from tallyboard.kernel.audit.state import state
from tallyboard.kernel.audit.verify import scratch
from tallyboard.kernel.past import replica, snapshots
from tallyboard.kernel.past.view import PastView
from tallyboard.kernel.registry import load_rules
from tallyboard.kernel.replay import replay
from tallyboard.kernel.stores import open_store
from tests.board.history.test_past import a_day, replayed, state_at  # noqa: F401
from tests.support.rig import Rig, installed, tally
from tests.support.world import World, eventually

PATHS = ["src", "src/A.py", "SRC/a.py", "src/deep/b.py", "docs/é.md", "@merge", "."]
URIS = ["a/note/n", "a/note/n2", "b/note/me@home"]


@pytest.fixture(autouse=True)
def _any_disk_will_do(monkeypatch):
    monkeypatch.setattr(keeper, "_SPARE_DISK_BYTES", 0)


@pytest.fixture
def _short(monkeypatch):
    """So that a few hundred events fill many segments."""
    monkeypatch.setattr(replica, "_STEP", 4)
    monkeypatch.setattr(snapshots, "_BYTES_PER_EVENT", 100_000)
    for module in (replica, snapshots):
        monkeypatch.setattr(module, "LEAST_GAP", 8)
    for module in (keeper, index):
        monkeypatch.setattr(module, "SEGMENT", 16)


def cached(pattern="*"):
    return sorted(folders.cache().glob(f"past/*/{pattern}"))


def kept():
    return sorted(int(path.stem.partition("-")[2]) for path in cached("*.snapshot"))


async def keep(world):
    await asyncio.to_thread(keeper_process.keep, world.kernel.store)


async def head(world):
    return (await world.operator.head())["seq"]


async def move(world, chance):
    """Any of them may be refused."""
    agent, other = (world.agent(name) for name in chance.sample(["ann", "bob", "cy"], 2))
    task, uri, path = f"t{chance.randrange(6)}", chance.choice(URIS), chance.choice(PATHS)

    async def work():
        await agent.add_tasks(tasks=[{"id": task, "title": "zebra", "paths": [path], "inputs": [uri]}])
        if held := (await agent.claim_task(id=task)).get("task"):
            await agent.end(held, chance.choice(["done", "failed"]))

    await chance.choice(
        [
            work,
            work,
            lambda: agent.update_state(uri=uri, digest="zebra", body="zebra"),
            lambda: agent.update_state(uri=uri, digest="d", body="b", sources=[chance.choice(URIS)]),
            lambda: agent.review(target=uri, verdict=chance.choice(["contest", "endorse"]), reason="zebra"),
            lambda: agent.claim_paths(paths=path, ttl_s=100),
            lambda: agent.release_paths(),
            lambda: agent.say(body="zebra", to=other.name),
            lambda: agent.mark(word=task),
            lambda: world.operator.erase(uris=uri, reason="a secret"),
            lambda: world.operator.set_config(name="paths.ignore_case", value=chance.random() < 0.5),
            lambda: world.operator.set_config(name="policy.tally", value=chance.random() < 0.5),
        ]
    )()
    world.clock.advance(chance.randrange(40))


def harm(chance):
    if not (paths := cached("*.snapshot") + cached("*.index")):
        return
    path = chance.choice(paths)
    whole = path.read_bytes()
    at = chance.randrange(len(whole) or 1)
    harmed = [
        None,
        whole[:at],
        whole[:at] + bytes(len(whole) - at),
        whole[:at] + bytes(byte ^ 1 for byte in whole[at : at + 1]) + whole[at + 1 :],
        chance.choice(paths).read_bytes(),
    ]
    path.unlink() if (content := chance.choice(harmed)) is None else path.write_bytes(content)


def plain_replay(world, seq):
    with world.kernel.store.reading() as live:
        events = journal.without_text(live, 0, seq)
        with scratch(everything := load_rules(world.code, [("policy.tally", "true")])) as db:
            replay(db, everything, events)
            then = load_rules(world.code, db.all("SELECT name, value FROM settings"))
            return b"".join(state(PastView(db, live, seq), then))


async def story(world, target, **more):
    positions._KNOWN.clear()
    reply = await world.operator.why(target=target, budget_tokens=20_000, **more)
    return reply.get("story", reply.get("error"))


@pytest.mark.slow
@pytest.mark.usefixtures("_short")
async def test_the_past_is_a_plain_replay_whatever_befalls_the_board_and_its_cache(
    new_location, clock, monkeypatch
):
    code = installed(tally())
    monkeypatch.setattr(keeper_process, "catalog", lambda: code)
    async with Rig(new_location(), clock, code) as world:
        chance = random.Random(world.kernel.store.is_local)
        for _ in range(5):
            for _ in range(18):
                await move(world, chance)
            await keep(world)
            for _ in range(chance.randrange(4)):
                harm(chance)
            for seq in chance.choices(range(1, await head(world) + 1), k=5):
                process = await world.process() if chance.random() < 0.4 else None
                assert await state_at(world, seq, process) == plain_replay(world, seq), seq
            await world.restart()
        threads = {f"thread:{event.data['thread']}" for event in await world.events("mail.sent")}
        targets = [*(f"path:{path}" for path in PATHS), *URIS, *(f"t{n}" for n in range(6)), *sorted(threads)]
        then = chance.randrange(1, await head(world))

        async def stories():
            return [await story(world, target, at=at) for target in targets for at in (None, then)]

        indexed = await stories()
        # Erasing does not reach the cache, and a deleted board's stays behind.
        shutil.rmtree(folders.cache() / "past")
        await keep(world)
        assert kept()
        assert not any(b"zebra" in gzip.decompress(path.read_bytes()) for path in cached("*.snapshot"))
        for path in cached("*.index"):
            path.unlink()
        assert indexed == await stories()
        assert sum(len(one) for one in indexed if isinstance(one, list)) > 100


@pytest.mark.slow
@pytest.mark.usefixtures("_short")
async def test_a_restored_board_believes_nothing_of_the_history_that_it_lost(new_location, clock):
    location = new_location()
    async with Rig(location, clock) as world:
        await a_day(world, 2)
        export, parted = await world.export(), await head(world)
        await world.agent("ann").claim_paths(paths="lost.py")
        await add_twenty(world, "lost")
        await keep(world)
        assert max(kept()) > parted + 16
        await world.__aexit__()
        if world.kernel.store.is_local:
            shutil.rmtree(location)
        else:
            url, _, name = location.partition("?board=")
            with psycopg.connect(url, autocommit=True) as server:
                server.execute(f"DROP SCHEMA tallyboard_{name} CASCADE")
    store = open_store(location, create=True, clock=clock)
    restore(io.BytesIO(export), store, world.code)
    await store.close()
    async with Rig(location, clock) as world:
        await world.agent("ann").claim_paths(paths="found.py")
        await add_twenty(world, "found")
        for _ in ("before the cache has caught up", "after"):
            for seq in range(await head(world), parted - 16, -7):
                assert await state_at(world, seq, await world.process()) == plain_replay(world, seq)
            assert len(await story(world, "path:found.py")) == 1
            assert await story(world, "path:lost.py") == []
            await keep(world)
    assert len({path.parent for path in cached()}) == 1


async def add_twenty(world, name):
    await world.add(*(f"{name}{n}" for n in range(20)))


@pytest.mark.usefixtures("_short")
async def test_a_process_that_was_in_the_past_notices_that_events_were_lost(tmp_path, clock):
    async with Rig(str(tmp_path / "board"), clock) as world:
        with closing(sqlite3.connect(tmp_path / "board/board.db")) as board:
            board.backup(earlier := sqlite3.connect(":memory:"))
            await add_twenty(world, "lost")
            await state_at(world, 30)
            earlier.backup(board)
            earlier.close()
        await add_twenty(world, "found")
        assert await state_at(world, 33) == plain_replay(world, 33)


@pytest.mark.usefixtures("_short")
async def test_tampered_tables_do_not_reach_the_past(local_world):
    world = local_world
    await add_twenty(world, "t")
    honest, last = await world.state(), await head(world)
    with world.kernel.store.writing(5, bulk=True) as db:
        db.run("UPDATE tasks SET state = 'cancelled'")
    await keep(world)
    assert await state_at(world, last) == honest != await world.state()


@pytest.mark.slow
@pytest.mark.usefixtures("_short")
async def test_a_first_look_and_a_first_why_read_little_of_the_journal(local_world, replayed, monkeypatch):
    world, scan, scanned = local_world, journal.scan, []
    monkeypatch.setattr(journal, "scan", lambda *given: scanned.append(given[1:3]) or scan(*given))
    seen = await a_day(world, 4)
    await keep(world)
    for seq in list(seen)[::6]:
        replayed.clear()
        assert await state_at(world, seq, await world.process()) == seen[seq]
        assert replayed == list(range(seq - seq % 8 + 1, seq + 1))
    assert [line["type"] for line in await story(world, "path:src/0")] == ["paths.claimed", "paths.released"]
    assert all(after >= max(seen) // 16 * 16 for after, _ in scanned)
    assert not any(b"digest 1" in gzip.decompress(path.read_bytes()) for path in cached("*.snapshot"))


@pytest.mark.usefixtures("_short")
async def test_a_damaged_event_of_a_story_is_refused_although_it_is_indexed(local_world):
    await add_twenty(local_world, "t")
    await keep(local_world)
    [added, *_] = await story(local_world, "t0")
    with local_world.kernel.store.writing(5, bulk=True) as db:
        db.run("DROP TRIGGER journal_no_update")
        db.run("UPDATE journal SET body = replace(body, 'lead', 'mole') WHERE seq = ?", added["seq"])
    assert await story(local_world, "t0") == "damaged"
    # The failure is not met again by each command.
    shutil.rmtree(folders.cache() / "past")
    with pytest.raises(Refusal, match="does not match its hash"):
        await keep(local_world)
    await keep(local_world)


@pytest.mark.slow
@pytest.mark.usefixtures("_short")
async def test_a_cache_that_grew_with_the_journal_is_one_that_caught_up_and_keeps_to_its_bounds(
    local_world, monkeypatch
):
    world = local_world
    monkeypatch.setattr(snapshots, "_GRID", 8)
    for n in range(6):
        await add_twenty(world, f"t{n}-")
        await keep(world)
        assert 4 <= len(kept()) <= 8
    last, grown = await head(world), cached()
    assert kept() == list(range(32, last + 1, 32))
    shutil.rmtree(folders.cache() / "past")
    await keep(world)
    assert cached() == grown

    room = sum(path.stat().st_size for path in cached("*.snapshot")) * 2 // 3
    monkeypatch.setattr(snapshots, "_BYTES_PER_EVENT", room // last)
    shutil.rmtree(folders.cache() / "past")
    await keep(world)
    assert sum(path.stat().st_size for path in cached("*.snapshot")) <= room
    assert {64, 128, 192} <= set(kept())
    assert all(seq & (seq - 1) in (0, *kept()) for seq in kept())


async def finished():
    [mark] = await eventually(lambda: cached(keeper.MARK), 120)
    with files.open_folder(mark.parent) as lock:
        await asyncio.to_thread(files.lock, lock, timeout_s=120)


@pytest.mark.slow
async def test_a_real_process_keeps_the_cache_as_the_journal_grows(new_location, clock, monkeypatch):
    monkeypatch.delenv("TALLYBOARD_SNAPSHOTS")
    started, start = [], keeper._start_process
    monkeypatch.setattr(keeper, "_start_process", lambda *given: started.append(start(*given)))
    async with World(new_location(), clock) as world:
        world.dispatcher.start_upkeep()
        while (last := await head(world)) < keeper.SEGMENT:
            assert not cached()
            await world.add(*(f"t{last}-{n}" for n in range(500)))
        await finished()
        assert kept() == list(range(2048, last + 1, 2048))
        assert len(cached("*.index")) == 1
        assert sum(path.stat().st_size for path in cached()) < 256 * last

        await world.restart()
        await world.add("more")
        await world.restart()
        assert len(started) == 1

        shutil.rmtree(folders.cache() / "past")
        await world.restart()
        if not world.kernel.store.is_local:
            await world.add("passing")
            assert not cached()
            world.dispatcher.start_upkeep()
        await finished()
        assert max(kept()) >= keeper.SEGMENT


async def test_a_story_that_a_process_remembers_follows_the_boards_rule_for_case(local_world):
    world = local_world
    await world.operator.set_config(name="paths.ignore_case", value=False)
    await world.agent("ann").claim_paths(paths="SRC/a.py")
    await world.agent("ann").release_paths()
    assert not (await world.operator.why(target="path:src/a.py")).get("story")
    await world.operator.set_config(name="paths.ignore_case", value=True)
    assert len((await world.operator.why(target="path:src/a.py")).get("story", ())) == 2


def after_one_step(monkeypatch, mishap):
    replay = replica.replay

    def first_step(*given):
        monkeypatch.setattr(replica, "replay", replay)
        replay(*given)
        mishap()

    monkeypatch.setattr(replica, "replay", first_step)


@pytest.mark.usefixtures("_short")
@pytest.mark.parametrize("is_replaced", [False, True])
async def test_the_keeper_does_not_outlive_its_board(local_world, replayed, monkeypatch, is_replaced):
    await add_twenty(local_world, "t")
    board = Path(local_world.kernel.store.location)

    def set_aside():
        aside = board.rename(board.with_name("aside"))
        if is_replaced:
            shutil.copytree(aside, board)

    after_one_step(monkeypatch, set_aside)
    await keep(local_world)
    assert replayed == [1, 2, 3, 4]
    assert not cached(keeper.MARK)


@pytest.mark.usefixtures("_short")
async def test_the_keeper_leaves_a_disk_that_fills_up_to_the_board(local_world, replayed, monkeypatch):
    await add_twenty(local_world, "t")
    after_one_step(monkeypatch, lambda: monkeypatch.setattr(keeper, "_SPARE_DISK_BYTES", 2**80))
    with pytest.raises(Refusal, match="is full"):
        await keep(local_world)
    await keep(local_world)
    assert replayed == [1, 2, 3, 4]
