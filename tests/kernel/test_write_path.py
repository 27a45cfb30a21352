import asyncio
import secrets
import sqlite3
import threading
from contextlib import closing

import pytest

from tallyboard.kernel import EventType, Policy, Refusal, limits
from tallyboard.kernel.kernel import Kernel
from tallyboard.kernel.stores import is_postgres, open_store
from tallyboard.projections.tasks.events import ADDED, EXPIRED
from tests.support.rig import MARKED, Marking, Rig, built_in, raising, tallied, tally
from tests.support.world import eventually


@pytest.fixture
async def rig(new_location, clock):
    async with Rig(new_location(), clock, built_in(tally())) as rig:
        yield rig
        rig.verify()


async def with_rules(rig, **parts):
    rig.code = built_in(tally(), Policy("rules", **parts))
    await rig.restart()


def together(rig, *commands):
    return asyncio.gather(*map(rig.kernel.write, commands), return_exceptions=True)


async def test_commands_that_wait_together_share_a_commit_up_to_a_bound(rig, monkeypatch):
    monkeypatch.setattr(limits, "GROUP_COMMANDS", 8)
    # The clock is read once for each transaction, so events of one instant were committed together.
    commands = [Marking([str(number)], then=lambda ctx: rig.clock.advance(1)) for number in range(20)]
    seqs = await together(rig, *commands)
    assert seqs == [[seq] for seq in range(2, 22)]
    assert [event.board_ms for event in await rig.events("tally.marked")] == [0] * 8 + [8000] * 8 + [
        16000
    ] * 4


async def test_nothing_is_seen_or_acknowledged_before_the_whole_group_is_committed(rig):
    reached, go_on = threading.Event(), threading.Event()
    early = asyncio.ensure_future(rig.kernel.write(Marking(["early"])))
    late = asyncio.ensure_future(rig.kernel.write(Marking([], lambda ctx: (reached.set(), go_on.wait(30)))))
    try:
        await eventually(reached.is_set)
        assert await tallied(rig) == []
        assert not early.done()
    finally:
        go_on.set()
    await asyncio.gather(early, late)
    assert await tallied(rig) == ["early"]


@pytest.mark.parametrize(
    "mishap",
    [
        raising(Refusal("invalid", "No.")),
        raising(ZeroDivisionError()),
        lambda ctx: ctx.view.all("SELECT * FROM no_such_table"),
    ],
    ids=["refused", "crashed", "bad sql"],
)
async def test_a_command_that_fails_midway_writes_nothing_and_spares_its_group(rig, mishap):
    before, failed, after = await together(rig, Marking("a"), Marking("xy", mishap), Marking("b"))
    assert (before, after) == ([2], [3])
    assert failed == "invalid" or isinstance(failed, Exception)
    assert await tallied(rig) == ["a", "b"]


async def test_an_event_that_the_format_forbids_spares_its_group(rig):
    before, failed, after = await together(rig, Marking("a"), Marking(["x", 0.5]), Marking("b"))
    assert (before, type(failed), after) == ([2], ValueError, [3])


async def test_a_value_too_large_for_an_index_spares_its_group(rig):
    before, _, _ = await together(rig, Marking("a"), Marking([secrets.token_hex(5000)]), Marking("b"))
    assert before == [2]
    assert (await tallied(rig))[-1] == "b"


@pytest.mark.parametrize("wait_s", [limits.SHORT_LOCK_WAIT_S, limits.LOCK_WAIT_S])
async def test_a_caller_that_is_cancelled_just_as_its_reply_comes_does_not_go_on(rig, monkeypatch, wait_s):
    call = asyncio.ensure_future(rig.kernel.write(Marking("a"), wait_s))
    with monkeypatch.context() as patch:
        patch.setattr(rig.kernel.writer, "_committed", call.cancel)
        await asyncio.wait([call])
    assert call.cancelled()


async def test_a_command_that_is_cancelled_before_its_turn_is_not_done(rig):
    reached, go_on = threading.Event(), threading.Event()
    commands = Marking("a", lambda ctx: (reached.set(), go_on.wait(30))), Marking("x"), Marking("b")
    running, in_group, last = (asyncio.ensure_future(rig.kernel.write(command)) for command in commands)
    await eventually(reached.is_set)
    queued = asyncio.ensure_future(rig.kernel.write(Marking("y")))
    await asyncio.sleep(0)
    for call in (running, in_group, queued):
        call.cancel()
    go_on.set()
    await last
    await rig.kernel.write(Marking("c"))
    # The one that had begun is done whole.
    assert await tallied(rig) == ["a", "b", "c"]


@pytest.mark.parametrize(
    "error",
    [StopIteration(), SystemExit()],
    ids=repr,
)
@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
async def test_no_exception_in_a_guard_leaves_later_writes_hanging(tmp_path, clock, error):
    def guard(ctx, draft):
        if draft.data["word"] == "x":
            raise error

    asyncio.get_running_loop().set_exception_handler(lambda loop, context: None)
    store = open_store(str(tmp_path / "board"), create=True, clock=clock)
    kernel = Kernel(store, built_in(tally(guard=guard)), clock)
    await kernel.open("test")
    calls = [asyncio.ensure_future(kernel.write(Marking(word))) for word in "xa"]
    _, hanging = await asyncio.wait(calls, timeout=3)
    # A writer that hangs could not be closed.
    await (store if hanging else kernel).close()
    for call in hanging:
        call.cancel()
    assert not hanging
    assert calls[0].exception() is not None
    assert calls[1].result() == [2]


async def test_a_crash_reaches_the_caller_as_internal_without_its_details(rig):
    await with_rules(rig, guard=raising(KeyError("private")))
    head = await rig.head()
    reply = await rig.lead.mark(word="a")
    assert reply["error"] == "internal"
    assert "private" not in reply["message"]
    assert await rig.head() == head


async def test_a_decision_sees_the_events_that_it_has_yielded(rig):
    seen = []
    await rig.kernel.write(Marking("ab", lambda ctx: seen.extend(ctx.view.all("SELECT word FROM tally"))))
    assert sorted(seen) == [("a",), ("b",)]


async def test_a_refusal_may_keep_its_events(rig):
    keeping = raising(Refusal("conflict", "No.", keeps_events=True))
    assert await rig.kernel.write(Marking("a", keeping)) == "conflict"
    assert await tallied(rig) == ["a"]


async def test_an_event_that_no_projection_applies_is_never_written(rig):
    def stray(ctx, event):
        yield EventType("stray")({})

    await with_rules(rig, react={MARKED: stray})
    assert (await rig.lead.mark(word="a"))["error"] == "internal"
    assert len(await rig.events()) == 1


async def test_a_guard_that_objects_to_a_reaction_undoes_the_whole_command(rig):
    def echo(ctx, event):
        yield MARKED({"word": event.data["id"] + "!"})

    def guard(ctx, draft):
        if draft.data.get("word") == "bad!":
            raise Refusal("paused", "Not that one.")

    await with_rules(rig, guard=guard, react={ADDED: echo})
    reply = await rig.lead.add_tasks(tasks=[{"id": "fine", "title": "x"}, {"id": "bad", "title": "x"}])
    assert (reply["error"], reply["message"]) == ("paused", "Not that one.")
    await rig.add("a", "b")
    assert await tallied(rig) == ["a", "a!", "b", "b!"]
    added, marked = (await rig.events("task.added", "tally.marked"))[:2]
    assert (marked.cmd, marked.actor, marked.by) == (added.cmd, "lead", "rules")


async def test_reactions_go_only_so_deep(rig):
    def count_down(ctx, event):
        if left := int(event.data["word"]):
            yield MARKED({"word": str(left - 1)})

    await with_rules(rig, react={MARKED: count_down})
    assert (await rig.lead.mark(word=str(limits.REACTION_DEPTH + 1)))["error"] == "internal"
    assert await tallied(rig) == []
    assert (await rig.lead.mark(word=str(limits.REACTION_DEPTH)))["ok"]
    assert len(await tallied(rig)) == limits.REACTION_DEPTH + 1


async def test_due_events_pass_every_guard_and_outlive_the_refusal_of_the_command_that_met_them(rig):
    def note(ctx, event):
        yield MARKED({"word": "expired"})

    await rig.add("a")
    await rig.agent("ann").take(ttl_s=10)
    await with_rules(rig, guard=raising(Refusal("paused", "Nothing moves.")), react={EXPIRED: note})
    rig.clock.advance(10)
    assert await rig.kernel.write(Marking("x")) == "paused"
    assert [event.actor for event in await rig.events("task.expired")] == ["board"]
    assert await tallied(rig) == ["a", "expired"]


async def test_readers_in_two_processes_append_an_expiry_once(world):
    await world.add("a")
    await world.agent("ann").take(ttl_s=10)
    readers = [world.agent(process=process) for process in (world.dispatcher, await world.process())]
    world.clock.advance(10)
    assert await world.events("task.expired") == []
    replies = await asyncio.gather(*(reader.status(id="a") for reader in readers * 4))
    assert "claimed" not in {reply["task"]["state"] for reply in replies}
    assert len(await world.events("task.expired")) == 1
    head = await world.head()
    await readers[1].status()
    assert await world.head() == head


async def test_a_query_cannot_write(rig):
    with pytest.raises(Exception, match=r"read-?only"):
        await rig.kernel.read(lambda ctx: ctx.view.run("INSERT INTO tally VALUES (9, 'x')"))


async def test_the_journal_is_append_only(world):
    replace = "INSERT OR REPLACE INTO journal SELECT * FROM journal"
    third = "TRUNCATE journal" if is_postgres(world.location) else replace
    for sql in ("UPDATE journal SET body = hash", "DELETE FROM journal", third):
        with pytest.raises(Exception, match="append-only"), world.kernel.store.writing(10) as db:
            db.run(sql)


async def test_the_journal_is_append_only_in_the_sqlite_shell_too(local_world):
    with (
        closing(sqlite3.connect(f"{local_world.location}/board.db")) as shell,
        pytest.raises(sqlite3.IntegrityError, match="append-only"),
    ):
        shell.execute("INSERT OR REPLACE INTO journal VALUES (1, x'00', x'00')")


async def test_a_held_lock_gives_busy_writes_nothing_and_holds_up_no_read(rig, monkeypatch):
    monkeypatch.setattr(limits, "LOCK_WAIT_S", 0.1)
    other = await rig.process()
    with other.kernel.store.writing(10, bulk=True):
        with pytest.raises(Refusal, match=r"busy.*Nothing was written"):
            await rig.kernel.write(Marking("x"), limits.LOCK_WAIT_S)
        assert (await rig.operator.status())["ok"]
    await rig.kernel.write(Marking("a"))
    assert await tallied(rig) == ["a"]


async def test_a_write_outwaits_a_lock_that_is_held_for_several_of_its_tries(rig, monkeypatch):
    monkeypatch.setattr(limits, "SHORT_LOCK_WAIT_S", 0.01)
    other = await rig.process()
    with other.kernel.store.writing(10, bulk=True):
        call = asyncio.ensure_future(rig.kernel.write(Marking("a")))
        with pytest.raises(Refusal, match="busy"):
            await rig.kernel.write(Marking("x"), 0.1)
    assert await call == [2]
    assert await tallied(rig) == ["a"]


async def test_joining_outwaits_a_lock_that_other_reads_give_up_on(local_world, monkeypatch):
    world = local_world
    monkeypatch.setattr(limits, "SHORT_LOCK_WAIT_S", 0.01)
    other = await world.process()
    with other.kernel.store.writing(10, bulk=True):
        joining = asyncio.ensure_future(world.agent("ann").join())
        with pytest.raises(Refusal, match="busy"):
            await world.kernel.write(Marking("x"), 0.2)
    assert (await joining)["ok"]
    assert [event.actor for event in await world.events("agent.joined")] == ["ann"]


async def test_closing_finishes_the_writes_that_wait_and_refuses_later_ones(rig):
    kernel = rig.kernel
    call = asyncio.ensure_future(kernel.write(Marking("a")))
    await asyncio.sleep(0)
    await rig.restart()
    assert await call == [2]
    with pytest.raises(Refusal, match="closed"):
        await kernel.write(Marking("x"))
