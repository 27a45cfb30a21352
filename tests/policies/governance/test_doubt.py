"""Doubt that reaches more than one batch holds, and entries with very many disputed sources."""

import random
from collections import Counter

import pytest

from tests.policies.governance.test_trust import contest, statuses, write
from tests.support.batches import first_batch_only


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr("tallyboard.policies.governance.doubt.STEPS_PER_BATCH", 8)
    monkeypatch.setattr("tallyboard.policies.governance.doubt._HEIRS_PER_STEP", 3)


@pytest.fixture
def few_doubts(monkeypatch):
    for module in ("policies.governance.doubt", "projections.trust.apply"):
        monkeypatch.setattr(f"tallyboard.{module}.MOST_DOUBTS", 4)


async def derive(agent, count, source_of=lambda number: number - 1):
    uris = [f"t/note/n{number}" for number in range(count)]
    for number, uri in enumerate(uris):
        await write(agent, uri, *([uris[source_of(number)]] if number else []))
    return uris


@pytest.mark.parametrize("source_of", [lambda number: 0, lambda number: number - 1], ids=["wide", "deep"])
async def test_a_spread_takes_bounded_batches_and_is_whole_when_the_call_returns(
    world, small_batches, source_of
):
    ann = world.agent("ann")
    uris = await derive(ann, 30, source_of)
    await contest(world.agent("bob"), uris[0])
    batches = Counter()
    for event in await world.events("trust.doubted"):
        batches[event.cmd] += len(event.data["versions"])
    assert (batches.total(), max(batches.values()) <= 8) == (30, True)
    (message,) = await ann.unread_bodies()
    assert "and perhaps more" in message


async def test_later_calls_go_on_with_a_spread_whose_caller_died_unless_it_is_lifted(world, small_batches):
    uris = await derive(world.agent("ann"), 30)
    with first_batch_only():
        await contest(world.agent("bob"), uris[0])
        await world.agent("bob").review(target=uris[0], verdict="withdraw")
        assert "health" not in await world.lead.status()
        await contest(world.agent("bob"), uris[0])
    await world.restart()
    health = [(await world.lead.status())["health"] for _ in range(8)]
    assert (health[0]["doubt_spreading"], health[-1]) == (1, {"contested": 1, "doubtful": 29})


async def test_contesting_each_entry_of_a_chain_costs_in_proportion_to_its_length(world, few_doubts):
    uris = await derive(world.agent("ann"), 30)
    for uri in uris:
        await contest(world.agent("bob"), uri)
    assert sum(len(event.data["versions"]) for event in await world.events("trust.doubted")) <= 5 * 30


async def test_a_refutation_passes_any_number_of_doubts_to_unsettle_a_verdict(world, few_doubts):
    uris = await derive(world.agent("ann"), 9)
    await world.operator.review(target=uris[-1], verdict="endorse")
    for uri in uris[:6]:
        await contest(world.agent("bob"), uri)
    assert await statuses(world, uris[-1]) == ["verified"]
    await contest(world.operator, uris[5])
    assert await statuses(world, uris[-1]) == ["doubtful"]


@pytest.mark.parametrize("seed", range(4))
async def test_exactly_what_rests_on_a_dispute_is_doubtful_whatever_the_bounds(
    local_world, small_batches, few_doubts, seed
):
    world, draw = local_world, random.Random(seed)
    ann, bob = world.agent("ann"), world.agent("bob")
    sources = {number: {max(0, number - draw.randint(1, 2))} for number in range(1, 14)}
    uris = await derive(ann, 14, lambda number: min(sources[number]))
    disputed = set()
    for number in [*draw.sample(range(14), 11), *draw.sample(range(14), 14)]:
        if draw.random() < 0.15 and (source := draw.randrange(14)) != number:
            await ann.link_state(src=uris[number], rel="derived_from", dst=uris[source])
            sources.setdefault(number, set()).add(source)
        verdict = "withdraw" if number in disputed else "contest"
        await bob.review(target=uris[number], verdict=verdict, reason="r")
        disputed ^= {number}
        reached = set(disputed)
        while more := {heir for heir in sources if sources[heir] & reached} - reached:
            reached |= more
        health = (await bob.status()).get("health", {})
        assert (health.get("contested", 0), health.get("doubtful", 0)) == (
            len(disputed),
            len(reached - disputed),
        )
    world.verify()
