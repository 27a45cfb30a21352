import asyncio
import fcntl
import sqlite3
from contextlib import closing

import orjson

from tallyboard.board.user_state import folders, safeguards, saved_heads, state_files
from tallyboard.kernel.audit.verify import verify_board
from tests.support.exports import parsed, rechained
from tests.support.world import World, eventually


def saved(world):
    found = state_files.read("heads", world.kernel.store.location).values()
    return next((f"{head['seq']}.{head['hash'][:12]}" for head in found), None)


async def test_the_head_is_saved_at_exit_and_moves_forward(world):
    for task in "ab":
        await world.add(task)
        head = await world.head()
        await world.restart()
        assert saved(world) == head


async def test_a_process_that_stays_saves_now_and_then(tmp_path, clock, monkeypatch):
    monkeypatch.setattr(safeguards, "SAVE_EVERY_S", 0.01)
    async with World(str(tmp_path / "board"), clock) as world:
        await world.add("a")
        head = await world.head()
        await eventually(lambda: saved(world) == head)


async def test_a_head_far_behind_catches_up_in_steps(local_world, monkeypatch):
    monkeypatch.setattr(saved_heads, "STEP_EVENTS", 3)
    saved_heads.save(local_world.kernel.store)
    await local_world.add(*"abcd")
    saved_heads.save(local_world.kernel.store)
    assert saved(local_world).startswith("4.")
    for _ in range(4):
        saved_heads.save(local_world.kernel.store)
    assert saved(local_world) == await local_world.head()


async def test_the_old_hash_beside_a_rewritten_event_does_not_move_the_head(local_world):
    world = local_world
    await world.add("a")
    saved_heads.save(world.kernel.store)
    before = saved(world)
    await world.add("b", "c")
    lines = parsed(await world.export())
    lines[1]["event"]["actor"] = "mallory"
    with closing(sqlite3.connect(f"{world.location}/board.db")) as db, db:
        db.execute("DROP TRIGGER journal_no_update")
        for seq, line in enumerate(parsed(rechained(lines)), 1):
            body = orjson.dumps(line["event"], option=orjson.OPT_SORT_KEYS)
            db.execute("UPDATE journal SET body = ? WHERE seq = ?", (body, seq))
            if not before.startswith(f"{seq}."):
                db.execute("UPDATE journal SET hash = ? WHERE seq = ?", (bytes.fromhex(line["hash"]), seq))
    saved_heads.save(world.kernel.store)
    assert saved(world) == before


async def test_savers_and_verifiers_that_race_with_writes_raise_no_alarm(local_world):
    store = local_world.kernel.store

    def verify():
        head = saved_heads.SavedHead(store)
        verify_board(store, anchors=[head])
        head.keep()

    seqs = []
    for number in range(10):
        work = (lambda: saved_heads.save(store), verify, lambda: saved_heads.save(store))
        await asyncio.gather(local_world.add(f"t{number}"), *map(asyncio.to_thread, work))
        seqs.append(int(saved(local_world).partition(".")[0]))
    assert seqs == sorted(seqs)
    saved_heads.save(store)
    assert saved(local_world) == await local_world.head()


async def test_a_garbled_file_or_a_frozen_saver_stops_nothing(local_world, monkeypatch):
    monkeypatch.setattr(state_files, "_LOCK_WAIT_S", 0)
    store = local_world.kernel.store
    saved_heads.save(store)
    (file,) = folders.state().glob("heads/*.json")
    file.write_text("{")
    with file.with_suffix(".lock").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        saved_heads.save(store)
    assert saved(local_world) is None
    saved_heads.save(store)
    assert saved(local_world) == await local_world.head()
