import asyncio
import itertools
import shutil

import pytest

from tallyboard.board.wiring import catalog
from tallyboard.kernel import Refusal, journal
from tallyboard.kernel.audit.backup import backup
from tallyboard.kernel.audit.verify import verify_board
from tests.support.exports import restored, story
from tests.support.world import World


def in_thread(world, folder, *anchors):
    return asyncio.to_thread(asyncio.run, backup(world.kernel.store, folder, catalog(), anchors))


def holds(folder, text):
    return any(text in path.read_bytes() for path in folder.rglob("*") if path.is_file())


class Meanwhile:
    """An anchor that has the board's own loop do something when an event is reached."""

    def __init__(self, seq, work):
        self.seq, self.work, self.loop = seq, work, asyncio.get_running_loop()

    def feed(self, record, fields):
        if record.seq == self.seq:
            self.result = asyncio.run_coroutine_threadsafe(self.work(), self.loop).result()

    def finish(self, seq):
        pass


async def test_a_backup_restores_to_the_same_board_on_either_store(world, new_location, tmp_path):
    await story(world)
    found = await in_thread(world, tmp_path / "backups" / "one")
    assert found.cursor == await world.head()
    assert (tmp_path / "backups" / "one").stat().st_mode & 0o777 == 0o700

    shutil.copytree(tmp_path / "backups" / "one", tmp_path / "restored")
    async with World(str(tmp_path / "restored"), world.clock) as copy:
        assert copy.verify().cursor == found.cursor
        assert await copy.state() == await world.state()
        assert await copy.export() == await world.export()
        assert (await restored(await copy.export(), new_location())).cursor == found.cursor
        await copy.add("more")


@pytest.mark.parametrize("copied_first", [False, True])
async def test_what_is_erased_during_a_backup_is_not_in_it(world, tmp_path, monkeypatch, copied_first):
    await world.add("a", body="hunter2 " * 3000)
    await world.add("b")
    seq = (await world.events("task.added"))[0].seq
    if copied_first:
        monkeypatch.setattr(journal, "BATCH", seq + 1)
    erase = Meanwhile(seq + copied_first, lambda: world.operator.erase(seqs=[seq], reason="a secret"))
    found = await in_thread(world, tmp_path / "copy", erase)

    assert erase.result["ok"], erase.result
    assert (found.cursor, found.erased) == (await world.head(), 1)
    assert not holds(tmp_path / "copy", b"hunter2")
    async with World(str(tmp_path / "copy"), world.clock) as copy:
        copy.verify()


async def test_an_erasure_during_verify_is_not_taken_for_damage(local_world, monkeypatch):
    monkeypatch.setattr("tallyboard.kernel.stores.sqlite.connection._SCRUB_WAIT_MS", 1)
    await local_world.add("a", body="hunter2 " * 3000)
    seq, head = (await local_world.events("task.added"))[0].seq, await local_world.head()
    erase = Meanwhile(1, lambda: local_world.operator.erase(seqs=[seq], reason="a secret"))
    found = await asyncio.to_thread(verify_board, local_world.kernel.store, anchors=[erase])
    assert found.cursor == head
    assert not list(local_world.kernel.store.artifacts.older_than(-60))


@pytest.mark.slow
async def test_backups_are_whole_while_agents_write_and_erase(world, tmp_path, monkeypatch):
    monkeypatch.setattr(journal, "BATCH", 8)
    stop = asyncio.Event()

    async def work():
        for number in itertools.takewhile(lambda n: n < 200 and not stop.is_set(), itertools.count()):
            await world.add(f"t{number}", body=f"word{number} " * 2000)
            if number % 2:
                await world.operator.erase(seqs=[(await world.events("task.added"))[-2].seq], reason="no")

    working = asyncio.create_task(work())
    made = [await in_thread(world, tmp_path / f"copy{number}") for number in range(6)]
    stop.set()
    await working
    assert made[0].events < made[-1].events
    for number, found in enumerate(made):
        verify_board(world.kernel.store, found.cursor)
        async with World(str(tmp_path / f"copy{number}"), world.clock) as copy:
            assert copy.verify().cursor == found.cursor


async def test_a_damaged_board_leaves_no_backup(local_world, tmp_path):
    await local_world.add("a", body="large " * 3000)
    next((tmp_path / "board" / "artifacts").iterdir()).write_text("other")
    with pytest.raises(Refusal, match="does not match its hash"):
        await in_thread(local_world, tmp_path / "backups" / "one")
    assert list((tmp_path / "backups").iterdir()) == []
