"""Where a command runs: on the event loop only if nothing there can be kept waiting."""

import asyncio
import sqlite3
import threading
from contextlib import closing
from pathlib import Path

import pytest

from tallyboard.board import Board
from tallyboard.board.render.answer import Answer
from tallyboard.kernel import Refusal, journal
from tallyboard.kernel.stores.sqlite.connection import Writing
from tests.support.clock import ManualClock
from tests.support.rig import Marking, Rig, built_in, installed, raising, tallied, tally


@pytest.fixture
async def rig(tmp_path, clock):
    async with Rig(str(tmp_path / "board"), clock, built_in(tally())) as rig:
        await rig.kernel.write(Marking(["first"]))
        yield rig


async def threads(kernel, is_small=True):
    """Whether a command is decided, and whether it is committed, on the event loop."""
    found, here = [], threading.current_thread()

    def note(*ignored):
        found.append(threading.current_thread() is here)

    kernel.lock.observers.append(note)
    await kernel.write(Marking([], then=note, is_small=is_small))
    kernel.lock.observers.remove(note)
    return found


async def test_a_server_decides_small_commands_on_the_loop_and_never_syncs_there(rig):
    assert await threads(rig.kernel) == [True, False]
    assert await threads(rig.kernel, is_small=False) == [False, False]


async def test_a_program_with_a_board_changes_no_thread_for_a_claim(tmp_path):
    async with Board(tmp_path / "board", agent="ann", create=True) as board:
        await board.add_tasks([{"title": "One"}])
        found = []
        board._dispatcher.kernel.lock.observers.append(lambda *_: found.append(threading.current_thread()))
        task = (await board.claim_task())["task"]
        await board.release_task(task["id"], task["fence"], "done", "Done.")
        assert set(found[-2:]) == {threading.current_thread()}


async def test_the_loop_goes_on_while_a_servers_disk_is_slow(rig, monkeypatch):
    syncing, may_end, commit = threading.Event(), threading.Event(), Writing.commit
    monkeypatch.setattr(Writing, "commit", lambda db: (syncing.set(), may_end.wait(30), commit(db)))
    writing = asyncio.create_task(rig.kernel.write(Marking(["slow"], is_small=True)))
    await asyncio.to_thread(syncing.wait, 30)
    assert await tallied(rig) == ["first"]
    assert not writing.done()
    may_end.set()
    await writing
    assert await tallied(rig) == ["first", "slow"]


@pytest.mark.parametrize("holder", ["another process", "the sqlite3 shell"])
async def test_the_loop_does_not_wait_for_a_lock(rig, holder):
    rig.kernel.writer.syncs_on_loop = True
    other = (await rig.process()).kernel.store
    with (
        closing(sqlite3.connect(Path(rig.location, "board.db"), isolation_level=None)) as shell,
        other.writing(10) if holder == "another process" else closing(shell.execute("BEGIN IMMEDIATE")),
    ):
        writing = asyncio.create_task(threads(rig.kernel))
        for _ in range(3):
            assert await tallied(rig) == ["first"]
        assert not writing.done()
    assert await writing == [False, False]


async def test_what_is_due_is_not_done_on_the_loop(rig):
    await rig.add("a")
    await rig.agent("ann").take(ttl_s=10)
    rig.clock.advance(11)
    assert await threads(rig.kernel) == [False, False]
    assert await threads(rig.kernel) == [True, False]


async def test_no_plug_in_runs_on_the_loop_even_if_another_process_switched_it_on(tmp_path, clock):
    async with Rig(str(tmp_path / "board"), clock, installed(tally())) as rig:
        other = (await rig.process()).kernel
        await threads(other)
        assert await threads(other) == [True, False]
        await rig.switch("tally", True)
        assert await threads(other) == [False, False]
        assert await threads(other) == [False, False]


@pytest.mark.parametrize("interrupt", [KeyboardInterrupt, SystemExit])
def test_a_signal_in_the_midst_of_a_command_reaches_the_program_and_frees_the_lock(tmp_path, interrupt):
    rig = Rig(str(tmp_path / "board"), ManualClock(), built_in(tally()))
    with closing(asyncio.new_event_loop()) as loop:
        loop.run_until_complete(rig.__aenter__())
        loop.run_until_complete(rig.kernel.write(Marking(["first"])))
        cut = loop.create_task(rig.kernel.write(Marking(["cut"], raising(interrupt()), is_small=True)))
        with pytest.raises(interrupt):
            loop.run_until_complete(cut)
        with pytest.raises(Refusal) as refused:
            loop.run_until_complete(cut)
        assert refused.value.code == "outcome_unknown"
        loop.run_until_complete(rig.kernel.write(Marking(["later"], is_small=True)))
        assert loop.run_until_complete(tallied(rig)) == ["first", "later"]
        loop.run_until_complete(rig.__aexit__(None, None, None))


def at_the_next_commit(rig, monkeypatch, replacement):
    with rig.kernel.store.writing(10) as db:
        execute = db._execute

    def executing(sql, *params):
        if sql != "COMMIT":
            return execute(sql, *params)
        db._execute = execute
        return replacement(lambda: execute(sql))

    monkeypatch.setattr(db, "_execute", executing)


async def test_an_alarm_that_raises_during_the_sync_does_not_say_that_nothing_was_written(rig, monkeypatch):
    def alarm(commit):
        commit()
        raise TimeoutError

    rig.kernel.writer.syncs_on_loop = True
    at_the_next_commit(rig, monkeypatch, alarm)
    with pytest.raises(Refusal) as refused:
        await rig.kernel.write(Marking(["cut"], is_small=True))
    assert refused.value.code == "outcome_unknown"
    assert await tallied(rig) == ["first", "cut"]


async def test_a_commit_that_finds_the_database_busy_is_made_again_and_only_once(rig, monkeypatch):
    def busy(commit):
        error = sqlite3.OperationalError("database is locked")
        error.sqlite_errorcode = sqlite3.SQLITE_BUSY
        raise error

    at_the_next_commit(rig, monkeypatch, busy)
    await rig.kernel.write(Marking(["again"], is_small=True))
    assert await tallied(rig) == ["first", "again"]


async def test_an_error_just_after_a_commit_on_the_loop_is_not_taken_for_a_rollback(rig):
    rig.kernel.writer.syncs_on_loop = True
    rig.kernel.lock.observers.append(raising(ValueError()))
    with pytest.raises(Refusal) as refused:
        await rig.kernel.write(Marking(["kept"], is_small=True))
    rig.kernel.lock.observers.clear()
    assert (refused.value.code, await tallied(rig)) == ("outcome_unknown", ["first", "kept"])


async def test_a_fault_in_finishing_the_reply_does_not_deny_the_write(rig, monkeypatch):
    monkeypatch.setattr(Answer, "complete", raising(ValueError()))
    reply = await rig.lead.mark(word="kept")
    assert "after its write, which stands" in reply["message"]
    assert "wrote nothing" in (await rig.lead.status())["message"]
    assert await tallied(rig) == ["first", "kept"]


async def test_a_large_body_is_not_indexed_on_the_loop(rig, monkeypatch):
    found, append = [], journal.append
    await rig.lead.join()
    monkeypatch.setattr(journal, "append", lambda *a: (found.append(threading.current_thread()), append(*a)))
    for words in (5, 5000):
        await rig.dispatcher.idle()
        await rig.lead.update_state(uri="a/fact/b", digest="d", body="word " * words)
    assert [thread is threading.current_thread() for thread in found] == [True, False]
