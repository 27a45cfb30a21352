import gzip
import os
import random
import sqlite3
import time

import pytest

from tallyboard.board.history import search, time_spec
from tallyboard.board.user_state import folders
from tallyboard.kernel import Refusal, journal
from tallyboard.kernel.audit.state import state
from tallyboard.kernel.past import replica, snapshots
from tests.support.clock import START_MS


@pytest.fixture(autouse=True)
def _small_steps(monkeypatch):
    """So that a few hundred events cross many savepoints and snapshots."""
    monkeypatch.setattr(replica, "_STEP", 4)
    monkeypatch.setattr(replica, "LEAST_GAP", 8)
    monkeypatch.setattr(snapshots, "LEAST_GAP", 8)
    # Here the empty tables outweigh the events.
    monkeypatch.setattr(snapshots, "_BYTES_PER_EVENT", 100_000)


@pytest.fixture
def replayed(monkeypatch):
    """The positions of the events that the past has applied."""
    seqs, replay = [], replica.replay

    def counting(db, rules, events):
        seqs.extend(event.seq for event in events)
        replay(db, rules, events)

    monkeypatch.setattr(replica, "replay", counting)
    return seqs


async def state_at(world, at, process=None):
    return await (process or world.dispatcher).read(
        lambda ctx: b"".join(state(ctx.view, ctx.rules)), world.operator.session.authenticate, str(at)
    )


async def a_day(world, rounds=12):
    """Gives the board's state after each call, by position."""
    seen, ann, bob = {}, world.agent("ann"), world.agent("bob")
    for n in range(rounds):
        for call in (
            lambda: world.add(f"t{n}", paths=[f"src/{n}"]),  # noqa: B023
            lambda: ann.update_state(uri="a/note/n", digest=f"digest {n}", body=f"body {n}"),  # noqa: B023
            lambda: bob.claim_paths(paths="docs", reason="why not", ttl_s=100),
            lambda: ann.say(body="hello", to="bob"),
            lambda: ann.do(),
            lambda: bob.review(target="a/note/n", verdict="contest", reason="no"),
        ):
            await call()
            world.clock.advance(30)
            seen[(await world.operator.head())["seq"]] = await world.state()
    return seen


def cached():
    return sorted(folders.cache().glob("past/*/*"))


async def test_the_state_at_any_position_is_what_it_was_in_any_order(world):
    seen = await a_day(world, 6)
    order = [*seen, *reversed(seen), *random.Random(1).choices([*seen], k=30)]
    for process in (world.dispatcher, await world.process()):
        for seq in order:
            assert await state_at(world, seq, process) == seen[seq], seq


async def test_stepping_around_does_not_replay_from_the_start(local_world, replayed):
    world = local_world
    *_, last = await a_day(world)
    await state_at(world, last)
    assert len(replayed) == last > 120
    for seq in (last - 1, last - 30, 50, 51):
        replayed.clear()
        await state_at(world, seq, await world.process())
        assert len(replayed) <= snapshots.gap(last)
    assert len(cached()) == last // snapshots.gap(last)


async def test_going_back_replays_little_where_there_is_no_snapshot(local_world, replayed, monkeypatch):
    monkeypatch.setattr(snapshots, "LEAST_GAP", 1024)
    world = local_world
    seen = await a_day(world, 6)
    *_, last = seen
    for seq in (last, last - 20, last - 40):
        replayed.clear()
        await state_at(world, seq)
    assert len(replayed) < replica._STEP


async def test_a_cache_folder_that_cannot_be_used_only_costs_time(local_world):
    seen = await a_day(local_world, 2)
    (folders.cache() / "past").write_text("not a folder")
    for seq in list(seen)[::-5]:
        assert await state_at(local_world, seq, await local_world.process()) == seen[seq]


async def test_a_look_deletes_the_snapshots_of_boards_that_have_long_been_unused(local_world):
    *_, last = await a_day(local_world, 2)
    await state_at(local_world, last)
    own, past = cached(), folders.cache() / "past"
    days = dict.fromkeys(own, 40) | {past / "gone/a.db": 31, past / "used/a.db": 31, past / "used/b.db": 29}
    for path in days:
        path.parent.mkdir(exist_ok=True)
        path.touch()
    for path, age in (*days.items(), *((folder, 40) for folder in past.iterdir())):
        os.utime(path, (time.time() - age * 86400,) * 2)
    await state_at(local_world, last, await local_world.process())
    assert set(cached()) >= {*own, past / "used/a.db", past / "used/b.db"}
    assert not (past / "gone").exists()


async def test_what_is_erased_is_gone_from_every_past_and_was_never_cached(world):
    ann = world.agent("ann")
    await ann.update_state(uri="a/note/key", digest="zebra digest", body="zebra body")
    then = (await world.operator.head())["seq"]
    await world.add(*(f"t{n}" for n in range(20)))
    await state_at(world, (await world.operator.head())["seq"])
    assert (await ann.get_state(uris="a/note/key", mode="full", at=then))["entries"][0][
        "body"
    ] == "zebra body"
    assert cached()
    assert not any(b"zebra" in gzip.decompress(path.read_bytes()) for path in cached())
    await world.operator.erase(uris="a/note/key", reason="a secret")
    assert b"zebra" not in await state_at(world, then)
    assert "zebra" not in await ann.text("get_state", uris="a/note/key", mode="full", at=then)


async def test_a_claim_that_had_run_out_is_not_shown_as_held_although_nobody_had_looked(world):
    await world.agent("ann").claim_paths(paths="src/a.py", ttl_s=60)
    await world.restart()
    world.clock.advance(3600)
    before = await world.head()

    async def holders(seconds):
        at = time_spec.iso(START_MS + seconds * 1000, "milliseconds")
        reply = await world.operator.status(path="src/a.py", at=at)
        return [(row["agent"], row["expires_in_s"]) for row in reply["paths"]]

    assert [await holders(n) for n in (20, 61, 59)] == [[("ann", 40)], [], [("ann", 1)]]
    assert await world.head() == before


async def test_the_past_is_seen_with_present_rights(world):
    await world.add("open", topic="web")
    await world.add("secret", topic="pay")
    wide = await world.granted("ann", topics=["**"])
    then = (await world.operator.head())["seq"]
    narrow = await world.granted("ann", topics=["web"])
    assert [task["id"] for task in (await narrow.status(at=then))["tasks"]] == ["open"]
    assert (await wide.status(at=then))["error"] == "forbidden"
    assert (await narrow.grants(at=then))["error"] == "forbidden"


async def test_agents_were_last_seen_at_their_last_event(local_world):
    world, ann = local_world, local_world.agent("ann")
    await ann.join()
    world.clock.advance(1000)
    await ann.claim_paths(paths="a")
    world.clock.advance(2000)
    await ann.release_paths()
    reply = await world.operator.status(view="agents", at="1990s ago")
    assert [(row["seen_s"], row["paths"]) for row in reply["agents"]] == [(10, ["a"])]
    assert reply["at"]["time"] == START_MS + 1_010_000


async def test_a_search_finds_what_the_entries_said_then(world, monkeypatch):
    ann = world.agent("ann")
    await ann.update_state(uri="a/note/long", digest="long", body="filler " * 2000 + "zebras")
    await ann.update_state(uri="a/note/changed", digest="first", body="a zebra")
    await ann.update_state(uri="a/log/appended", digest="log", body="a horse")
    await ann.update_state(uri="a/log/appended", body="a zebra", append=True)
    await ann.update_state(uri="b/note/erased", digest="zebra", body="zebra")
    then = (await world.operator.head())["seq"]
    await ann.update_state(uri="a/note/changed", digest="second", body="a horse")
    await ann.update_state(uri="a/note/later", digest="later", body="a zebra")

    async def found(caller, q):
        reply = await caller.search_keys(q=q, at=then)
        return sorted(one["uri"].rpartition("/")[2] for one in reply["entries"]), reply.get("unsearched")

    assert await found(ann, "zebra") == (["appended", "changed", "erased", "long"], None)
    assert await found(ann, "horse") == (["appended"], None)
    assert await found(await world.granted("bob", topics=["b"]), "zebra") == (["erased"], None)
    await world.operator.erase(uris="b/note/erased", reason="a secret")
    assert await found(ann, "zebra") == (["appended", "changed", "long"], None)
    monkeypatch.setattr(search, "_ROOM_BYTES", 5000)
    assert await found(ann, "zebra") == (["appended", "changed"], 1)


async def test_what_has_no_past_is_refused_with_the_reason(local_world):
    lead = local_world.lead
    await lead.update_state(uri="a/note/n", digest="word", body="word")
    for reply, cause in (
        (await lead.wait(at=1), "only in the present"),
        (await lead.claim_task(at=1), "only in the present"),
        (await lead.status(at=0), "count from 1"),
        (await lead.status(at=999), "past this journal's end"),
        (await lead.status(at="1h ago"), "was made only at"),
        (await lead.status(at="2999-01-01"), "still to come"),
        (await lead.status(at="teatime"), "not a position or a time"),
        (await lead.status(at=[1]), "at must be"),
    ):
        assert (reply["error"], cause in reply["message"]) == ("invalid", True), reply


async def test_events_are_filtered_by_agent_and_time(world):
    for name in ("ann", "bob", "ann"):
        world.clock.advance(600)
        await world.agent(name).update_state(uri=f"a/note/{name}", digest="d", body="b")

    async def written(**wanted):
        found = (await world.operator.events(types="entry.*", **wanted))["events"]
        return [(event["actor"], (event["at"] - START_MS) // 1000) for event in found]

    assert await written(actor="ann") == [("ann", 600), ("ann", 1800)]
    assert await written(since="10m ago") == [("bob", 1200), ("ann", 1800)]
    assert await written(since="15m ago", until="10 minutes ago") == [("bob", 1200)]
    assert await written(until="2000-01-01") == []
    assert await written(at="5m ago") == [("ann", 600), ("bob", 1200)]


@pytest.fixture
def _in_berlin(monkeypatch):
    monkeypatch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
    time.tzset()
    yield
    monkeypatch.undo()
    time.tzset()


@pytest.mark.usefixtures("_in_berlin")
@pytest.mark.parametrize(
    ("text", "meant"),
    [
        ("8:05", "2027-01-15T08:05:00.999+01:00"),
        ("14:05", "2027-01-14T14:05:00.999+01:00"),
        ("07:59:30Z", "2027-01-15T08:59:30.999+01:00"),
        ("Yesterday 08:00", "2027-01-14T08:00:00.999+01:00"),
        ("2h ago", "2027-01-15T07:00:00.000+01:00"),
        ("1 hour 30m ago", "2027-01-15T07:30:00.000+01:00"),
        ("2026-07-01 12:00", "2026-07-01T12:00:00.999+02:00"),
        ("2026-07-01T12:00:00.250Z", "2026-07-01T14:00:00.250+02:00"),
        ("120", "120"),
    ],
)
def test_times_are_read_in_the_local_zone(text, meant):
    assert time_spec.fixed(text, START_MS) == meant


@pytest.mark.parametrize("text", ["", "25:00", "2 fortnights ago", "-5", "999999999w ago", "0001-01-01"])
def test_what_is_no_time_is_refused(text):
    with pytest.raises(Refusal, match="invalid"):
        time_spec.fixed(text, START_MS)


@pytest.mark.parametrize("sql", ["select count(*) from journal", "SELECT text FROM tasks, texts"])
async def test_sql_on_the_journal_fails_in_the_past_rather_than_finding_nothing(world, sql):
    await world.add("a")
    admit = world.operator.session.authenticate
    with pytest.raises(sqlite3.DatabaseError, match=r"prohibited|not authorized"):
        await world.dispatcher.read(lambda ctx: ctx.view.all(sql), admit, "2")
    assert await world.dispatcher.read(lambda ctx: [e.seq for e in journal.events(ctx.view)], admit, "2") == [
        1,
        2,
    ]


async def test_text_that_fell_due_in_a_look_reaches_no_snapshot(local_world):
    world, ann = local_world, local_world.agent("ann")
    # A rollback does not clear the pages that were free at the last snapshot.
    assert (await ann.claim_paths(paths=[f"src/{n:0200}.py" for n in range(60)]))["ok"]
    await ann.release_paths()
    await world.add(*(f"early{n}" for n in range(8)))
    await world.lead.add_schedule(name="sync", task={"title": "t", "body": "hunter2 " * 1000}, every_s=60)
    world.clock.advance(600)
    await world.add(*(f"t{n}" for n in range(8)))
    assert (await world.operator.status(id="sync-1", at="1m ago"))["ok"]
    await state_at(world, last := (await world.operator.head())["seq"])
    saved = {path.stem.partition("-")[2]: path for path in folders.cache().glob("past/*/*.snapshot")}
    assert str(last - last % 8) in saved
    assert not any(b"hunter2" in gzip.decompress(path.read_bytes()) for path in saved.values())
