"""A change that affects very many tasks is worked off in batches."""

from collections import Counter

import pytest

from tallyboard.kernel import Context
from tallyboard.policies.tasks import readiness

FAN = [f"t{number}" for number in range(10, 30)]


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(readiness, "_BATCH", 2)


@pytest.fixture
def die_after_the_first_commit(monkeypatch):
    return lambda: monkeypatch.setattr(Context, "continue_later", lambda ctx: None)


@pytest.fixture(params=["dependents", "children"])
async def fan(request, world):
    """Twenty tasks that wait for `root`."""
    await world.add("root")
    if request.param == "children":
        await world.add("epic", after=["root"])
    await world.add(*FAN, **({"parent": "epic"} if request.param == "children" else {"after": ["root"]}))


async def fan_states(world):
    return {state for name, state in (await world.states()).items() if name in FAN}


async def largest_step(world, kind, since):
    return max(Counter(event.cmd for event in await world.events(kind) if event.seq > since).values())


async def test_the_call_returns_when_all_are_checked_a_batch_at_a_time(world, fan):
    since = len(await world.events())
    await world.agent("ann").do("root")
    assert len([event for event in await world.events("task.ready") if event.seq > since]) == len(FAN)
    assert await fan_states(world) == {"ready"}
    await world.lead.edit_task(id="root", state="open")
    assert await fan_states(world) == {"blocked"}
    assert await largest_step(world, "task.ready", since) == 2
    assert await largest_step(world, "task.blocked", since) == 2


async def test_editing_a_parents_prerequisites_reaches_all_its_children(world):
    await world.add("root", "epic")
    await world.add(*FAN, parent="epic")
    ann = world.agent("ann")
    await ann.take(id=FAN[-1])
    await world.lead.edit_task(id="epic", after=["root"])
    assert await fan_states(world) == {"blocked", "claimed"}
    assert len(await ann.unread_bodies()) == 1
    await world.lead.edit_task(id="epic", after=[])
    assert await fan_states(world) == {"ready", "claimed"}
    assert await largest_step(world, "task.blocked", 0) == 2


async def test_delays_that_end_together_pass_in_batches(world):
    await world.add(*FAN, delay_s=5)
    world.clock.advance(5)
    for _ in FAN:
        await world.lead.status()
    assert await fan_states(world) == {"ready"}
    assert await largest_step(world, "task.ready", 0) == 2


async def test_between_batches_nothing_is_claimed_ahead_of_a_reopened_task(
    world, fan, die_after_the_first_commit
):
    ann, bob = world.agent("ann"), world.agent("bob")
    await ann.do("root")
    await bob.take(id=FAN[-2], ttl_s=1)
    world.clock.advance(2)
    die_after_the_first_commit()
    await world.lead.edit_task(id="root", state="open", assignee="ann")
    assert (await bob.claim_task(id=FAN[-1]))["state"] == "blocked"
    assert (await bob.claim_task())["error"] == "none_ready"
    assert len(await world.events("task.blocked")) < len(FAN) - 2


async def test_after_a_crash_later_calls_finish_the_work_most_urgent_first(
    world, fan, die_after_the_first_commit
):
    await world.lead.edit_task(id=FAN[-2], priority=0)
    await world.lead.edit_task(id=FAN[-3], labels=["late"])
    die_after_the_first_commit()
    await world.agent("ann").do("root")
    await world.restart()
    assert (await world.agent("ann").take())["id"] == FAN[-2]
    assert (await world.agent("bob").take(id=FAN[-1]))["id"] == FAN[-1]
    assert (await world.agent("cy").claim_task(labels=["late"]))["drained"] is False
    for _ in FAN:
        await world.lead.status()
    assert await fan_states(world) == {"ready", "claimed"}
