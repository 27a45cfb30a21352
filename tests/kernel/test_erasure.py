import hashlib
import json
import os
import random
import re
from dataclasses import replace
from pathlib import Path

import psycopg
import pytest

from tallyboard.board.workspace.locate import NOWHERE, Upload
from tallyboard.kernel import artifacts, erasure, journal, schema
from tallyboard.kernel.stores.sqlite import connection
from tests.support.exports import refusal_of, restored, verified
from tests.support.rig import Rig, built_in, tally
from tests.support.world import World

SECRET = "hunter2-is-the-password"
LARGE = f"{SECRET} " * 1000


def raw_bytes(world):
    """Of every file in the board's folder."""
    # Closing a file drops this process's POSIX locks on it, which is harmless with no second process.
    return b"".join(path.read_bytes() for path in Path(world.location).rglob("*") if path.is_file())


def stored(world):
    return list(world.kernel.store.artifacts.older_than(-60))


async def erase_first_task(world):
    return await world.operator.erase(seqs=[(await world.events("task.added"))[0].seq], reason="a leak")


async def test_erasing_changes_nothing_but_the_text_shown(world, new_location):
    await world.lead.add_tasks(tasks=[{"id": "a", "title": SECRET, "body": LARGE}, {"id": "b", "title": "b"}])
    assert (await erase_first_task(world))["erased"] == [3]
    export, state = await world.export(), await world.state()
    assert SECRET not in str((export, state, await world.task("a"), await world.operator.events()))
    assert stored(world) == []
    assert (await world.events("content.erased"))[0].text == {"reason": "a leak"}
    assert verified(export).erased == 1
    await restored(export, location := new_location())
    async with World(location, world.clock) as copy:
        assert await copy.state() == state
    assert await world.agent("ann").do() == "a"
    assert (await world.task("b"))["title"] == "b"


@pytest.mark.parametrize("fields", [{"title": SECRET}, {"title": "x", "body": LARGE}], ids=["title", "body"])
async def test_the_text_its_salt_and_the_keys_fingerprint_leave_every_file(local_world, fields):
    world = local_world
    await world.lead.add_tasks(tasks=[fields], key="k")
    (receipt,) = await world.events("receipt.issued")
    salts = await world.kernel.read(lambda ctx: [r.salt for r in journal.records(ctx.view) if r.salt])
    traces = [SECRET.encode(), receipt.text["fingerprint"].encode(), *salts]
    if "body" in fields:
        traces.append(hashlib.sha256(LARGE.encode()).hexdigest().encode())
    assert all(trace in raw_bytes(world) for trace in traces)
    assert (await erase_first_task(world))["erased"] == [3, receipt.seq]
    assert not any(trace in raw_bytes(world) for trace in traces)
    assert (await world.lead.add_tasks(tasks=[fields], key="k"))["ids"] == ["t1"]
    assert SECRET.encode() not in raw_bytes(world)


@pytest.mark.parametrize("seed", range(3))
async def test_hundreds_of_texts_erased_in_any_order_leave_no_copy(local_world, seed):
    world, chance, live = local_world, random.Random(seed), {}
    for batch in range(10):
        sizes = {
            number: chance.choice([1, 1, 3, 10, 40, 150, 400, 900, 1500])
            for number in range(batch * 40, batch * 40 + 40)
        }
        tasks = [{"id": str(n), "title": "x", "body": f"<mark{n:04}>" * size} for n, size in sizes.items()]
        await world.lead.add_tasks(tasks=tasks)
        live |= {int(e.data["id"]): e.seq for e in (await world.events("task.added"))[-40:]}
        for _ in range(2):
            seqs = [live.pop(number) for number in chance.sample(sorted(live), 16)]
            assert (await world.operator.erase(seqs=seqs, reason="x" * chance.randint(1, 500)))["ok"]
        assert set(map(int, re.findall(rb"<mark(\d{4})>", raw_bytes(world)))) == live.keys()
    assert world.verify().erased == 320


async def test_an_open_reader_leaves_it_pending_and_the_next_process_finishes_it(local_world, monkeypatch):
    monkeypatch.setattr(connection, "_SCRUB_WAIT_MS", 10)
    world = local_world
    await world.lead.add_tasks(tasks=[{"id": "a", "title": SECRET}])
    with world.kernel.store.reading() as view:
        journal.head(view)
        reply = await erase_first_task(world)
        assert reply["error"] == "busy"
        assert "a reader still keeps its bytes" in reply["message"]
        on_its_way = artifacts.save(world.kernel.store.artifacts, [b"another write"])
        assert (await erase_first_task(world))["error"] == "busy"
        assert stored(world) == [on_its_way.id]
    assert SECRET not in str(await world.task("a"))
    assert SECRET.encode() in raw_bytes(world)
    await world.process()
    assert SECRET.encode() not in raw_bytes(world)
    assert not await world.kernel.read(lambda ctx: erasure.pending(ctx.view))
    assert len(await world.events("content.erased")) == 1


async def test_a_crash_right_after_the_event_is_made_good_by_the_next_process(world, monkeypatch):
    await world.add("a", body=LARGE)
    with monkeypatch.context() as patch:
        patch.setattr(erasure, "finish", lambda store: True)
        await erase_first_task(world)
    assert len(stored(world)) == 1
    await world.restart()
    assert stored(world) == []


async def test_a_projection_that_copied_the_text_is_told_to_forget_it(tmp_path, clock):
    told, policy = [], tally()
    forgetful = replace(policy.projections[0], forget=lambda db, seqs: told.extend(seqs))
    async with Rig(str(tmp_path / "board"), clock, built_in(replace(policy, projections=[forgetful]))) as rig:
        await rig.add("a")
        await erase_first_task(rig)
    assert told == [3]


async def test_only_the_operator_erases_and_only_text_that_exists(world):
    await world.add("a")
    assert (await world.lead.erase(seqs=[3], reason="x"))["error"] == "forbidden"
    assert (await world.operator.erase(seqs=[3, 99], reason="x"))["error"] == "not_found"
    assert (await world.operator.erase(seqs=[3, 1], reason="x"))["error"] == "invalid"
    assert (await world.task("a"))["title"] == "do a"


class TestOnPostgres:
    @pytest.fixture
    async def world(self, postgres_server, clock):
        name = f"b{os.urandom(8).hex()}"
        async with World(f"{postgres_server.url}?board={name}", clock) as world:
            await world.lead.add_tasks(tasks=[{"title": SECRET}, {"title": "other"}])
            with psycopg.connect(postgres_server.url, autocommit=True) as world.admin:
                world.admin.execute(f"SET search_path = tallyboard_{name}")
                yield world

    def table_file(self, world):
        world.admin.execute("CHECKPOINT")
        return world.admin.execute("SELECT pg_read_binary_file(pg_relation_filepath('texts'))").fetchone()[0]

    async def test_the_text_leaves_the_tables_file(self, world):
        assert SECRET.encode() in self.table_file(world)
        assert (await erase_first_task(world))["ok"]
        assert SECRET.encode() not in self.table_file(world)

    async def test_success_is_not_reported_while_a_reader_keeps_the_text_in_the_file(self, world):
        with world.kernel.store.reading() as view:
            journal.head(view)
            reply = await erase_first_task(world)
        assert not reply["ok"] or SECRET.encode() not in self.table_file(world)

    async def test_the_text_leaves_the_planners_statistics(self, world):
        world.admin.execute("ANALYZE texts")
        assert (await erase_first_task(world))["ok"]
        samples = "SELECT histogram_bounds::text FROM pg_stats WHERE schemaname = current_schema()"
        assert SECRET.encode().hex() not in json.dumps(world.admin.execute(samples).fetchall())


async def test_a_body_becomes_an_artifact_above_ten_kibibytes_and_is_never_shared(world):
    await world.add("inline", body="é" * 5120)
    assert stored(world) == []
    await world.add("a", "b", body="é" * 5120 + "x")
    assert len(stored(world)) == 2


@pytest.mark.parametrize("damage", ["changed", "missing"])
async def test_an_artifact_is_checked_when_read(new_location, clock, damage):
    async with World(new_location(), clock) as world:
        await world.add("a", body=LARGE)
        (name,), store = stored(world), world.kernel.store.artifacts
        store.delete(name)
        if damage == "changed":
            store.put(name, [LARGE.upper().encode()])
        assert (await world.operator.status(id="a"))["error"] == "damaged"
        assert refusal_of(world.verify).details == {"seq": 3}
        claim = await world.agent("ann").claim_task()
        assert claim["task"]["fence"]
        assert name in claim["damaged"]
        assert SECRET.upper() not in str(claim)


async def test_old_orphans_are_swept_and_nothing_else(world, monkeypatch):
    await world.add("a", body=LARGE)
    owned = stored(world)
    orphan = artifacts.save(world.kernel.store.artifacts, [b"its command crashed"])
    erasure.sweep(world.kernel.store)
    assert orphan.id in stored(world)
    monkeypatch.setattr(erasure, "_ORPHAN_AGE_S", -60)
    erasure.sweep(world.kernel.store)
    assert stored(world) == owned


async def test_erasing_also_removes_the_copy_that_a_crashed_try_left(world):
    artifacts.save(world.kernel.store.artifacts, [LARGE.encode()])
    await world.add("a", body=LARGE)
    (added,) = await world.events("task.added")
    assert (await world.operator.erase(seqs=[added.seq], reason="r"))["ok"]
    assert stored(world) == []


async def test_an_artifact_that_is_swept_halfway_is_never_read_in_part_nor_left_behind(world):
    store = world.kernel.store

    def chunks():
        yield b"the start"
        erasure._sweep(store, -60, must=True)
        yield b"the end"

    halved = artifacts.save(store.artifacts, chunks())
    with pytest.raises(FileNotFoundError):
        list(store.artifacts.get(halved.id))
    erasure._sweep(store, -60, must=True)
    with store.reading() as view:
        assert "artifact_chunks" not in view.tables() or not view.all("SELECT id FROM artifact_chunks")


@pytest.mark.parametrize("damage", ["DELETE FROM artifacts", "UPDATE artifacts SET erased = 1"])
async def test_a_damaged_projection_costs_no_artifact(world, damage):
    await world.add("a", body=LARGE)
    await world.add("b")
    owned, (_, other) = stored(world), await world.events("task.added")
    with world.kernel.store.writing(10) as db:
        db.run(damage)
    assert (await world.operator.erase(seqs=[other.seq], reason="r"))["ok"]
    assert stored(world) == owned != []
    with world.kernel.store.writing(10, bulk=True) as db:
        schema.rebuild(db, world.kernel.rules.catalog)
    assert world.verify().cursor == await world.head()


@pytest.mark.parametrize("given", ["body", "source_path", "upload"])
async def test_a_body_that_an_erasure_sweeps_on_its_way_is_stored_again(world, monkeypatch, given):
    Path("large.txt").write_text(LARGE)
    write = {"uri": "t/note/a", "digest": "d"} | (
        {"body": LARGE} if given == "body" else {"source_path": "large.txt"}
    )
    save, erasures = artifacts.save, [None] * 12

    def overtaken(*arguments):
        saved = save(*arguments)
        if erasures:
            erasures.pop()
            with world.kernel.store.writing(10) as db:
                journal.set_meta(db, erasure.PENDING, "1")
            erasure.finish(world.kernel.store)
        return saved

    monkeypatch.setattr(artifacts, "save", overtaken)
    with open("large.txt", "rb") as file:
        remote = world.agent("lead", place=NOWHERE._replace(upload=Upload(file.name, file.fileno())))
        writer = remote if given == "upload" else world.lead
        # Ten times, and then the caller is told.
        assert (await writer.update_state(**write))["error"] == "busy"
        assert (await writer.update_state(**write))["version"] == 1
    read = await world.lead.get_state(uris=["t/note/a"], mode="full", budget_tokens=20_000)
    assert read["entries"][0]["body"] == LARGE
    assert (erasures, len(stored(world)), world.verify().cursor) == ([], 1, await world.head())


async def test_a_refused_or_repeated_command_leaves_no_artifact(world):
    task = {"title": "x", "body": LARGE}
    assert (await world.lead.add_tasks(tasks=[task, task | {"after": ["nope"]}]))["error"] == "not_found"
    assert (await (await world.granted("ann", "reader")).add_tasks(tasks=[task]))["error"] == "forbidden"
    assert stored(world) == []
    for _ in range(2):
        await world.lead.add_tasks(tasks=[task], key="k")
    assert len(stored(world)) == 1
