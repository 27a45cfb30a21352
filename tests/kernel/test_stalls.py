"""Time in which the board kept its own lock costs nobody a claim."""

import asyncio

import pytest

from tallyboard.kernel import limits
from tallyboard.kernel.stores import open_store
from tests.support.rig import Marking, Rig, stall


@pytest.fixture
async def rig(new_location, clock):
    async with Rig(new_location(), clock) as rig:
        await rig.add("soon", "late")
        await rig.agent("ann").take(id="soon", ttl_s=60)
        await rig.agent("bob").take(id="late", ttl_s=3600)
        # So that no note of presence is on its way when the clock moves.
        await rig.restart()
        clock.advance(50)
        rig.kernel.lock.stalls.stopwatch = clock
        yield rig
        rig.verify()


async def seconds_left(rig):
    return [(await rig.task(name)).get("expires_in_s") for name in ("soon", "late")]


async def test_a_long_write_gives_its_time_back_to_the_claims_that_need_it(rig):
    await stall(rig.kernel, 30)
    assert await seconds_left(rig) == [10, 3520]
    rig.clock.advance(10)
    assert (await rig.task("soon"))["state"] == "ready"


async def test_so_does_a_rebuild(rig):
    rig.kernel.rebuild(lambda done, total: rig.clock.advance(300))
    assert await seconds_left(rig) == [10, 3250]


async def test_so_does_work_that_takes_the_lock_for_itself(rig):
    await rig.kernel.maintain(lambda store: rig.clock.advance(30))
    assert await seconds_left(rig) == [10, 3520]


async def test_a_holder_that_was_kept_out_by_a_process_that_died_can_still_renew(rig, monkeypatch):
    monkeypatch.setattr(limits, "LOCK_WAIT_S", 0.05)
    frozen = open_store(rig.location, create=False)
    lock = frozen.writing(10)
    await asyncio.to_thread(lock.__enter__)
    for _ in range(6):
        assert (await rig.agent("ann").claim_task(id="soon"))["error"] == "busy"
        rig.clock.advance(5)
    lock.__exit__(None, None, None)
    await frozen.close()
    monkeypatch.setattr(limits, "LOCK_WAIT_S", 10)
    assert (await rig.agent("ann").claim_task(id="soon"))["ok"]
    assert await rig.events("task.expired") == []


async def test_time_in_which_nobody_wanted_the_lock_is_no_stall(rig):
    rig.clock.advance(30)
    await rig.add("more")
    assert (await rig.task("soon"))["state"] == "ready"
    assert await rig.events("lease.extended") == []


async def test_slow_commands_that_wait_together_do_not_share_one_hold(rig):
    holds = []
    rig.kernel.lock.observers.append(lambda head, seconds: holds.append(head))
    slow = Marking([], then=lambda ctx: rig.clock.advance(0.2))
    await asyncio.gather(*(rig.kernel.write(slow) for _ in range(6)))
    assert len(holds) == 3
