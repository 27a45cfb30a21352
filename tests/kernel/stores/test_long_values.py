"""PostgreSQL takes 2,700 bytes for an index's row, after compressing it. These values do not compress."""

import random

from tallyboard.kernel import limits
from tallyboard.policies.governance import doubt
from tallyboard.policies.tasks import references
from tests.support.exports import restored
from tests.support.world import World


def wide(chars, seed):
    """Letters of four bytes each."""
    chance = random.Random(seed)
    return "".join(chr(chance.randrange(0x20000, 0x2A6D0)) for _ in range(chars))


def name(seed):
    return wide(limits.NAME_CHARS, seed)


def uri(seed):
    return "/".join(name(f"{seed}{part}") for part in range(3))


def ok(reply):
    assert reply["ok"], reply
    return reply


async def fill(world):
    """Puts the longest value that is allowed in every index."""
    ann, bob = world.agent(name("ann")), world.agent(name("bob"))
    path, prose = wide(limits.REFERENCE_CHARS, "path"), wide(limits.REFERENCE_CHARS, "prose")
    deep = "/".join(wide(limits.REFERENCE_CHARS // 2, "deep"))
    ok(await ann.update_state(uri=uri("a"), digest=wide(20, "digest"), body=prose + " " + "x" * 3000))
    ok(await bob.update_state(uri=uri("b"), digest="d", body="b", sources=[uri("a")]))
    for _ in range(2):
        ok(await bob.link_state(src=uri("b"), rel="cites", dst=[uri("a")]))
    assert len(await world.events("entry.linked")) == 2
    task = {"title": "t", "topic": name("topic"), "assignee": ann.name, "labels": [name("label")]}
    first = task | {"id": name("first"), "paths": [path, deep], "inputs": [uri("b"), prose]}
    ok(await world.lead.add_tasks(tasks=[first, task | {"id": name("second"), "after": [first["id"]]}]))
    assert (await ann.take(ttl_s=10))["id"] == first["id"]
    ok(await bob.review(target=f"{uri('a')}@1", verdict="contest", reason="wrong"))
    ok(await world.operator.verdict(target=f"{uri('a')}@1", verdict="refute", reason="wrong"))
    assert await world.events("trust.doubted")
    for wanted in (path, deep):
        assert (await bob.claim_paths(paths=wanted, wait_s=0.001))["error"] == "held"
    world.clock.advance(10)
    ok(await bob.claim_paths(paths=path, ttl_s=10))
    world.clock.advance(10)
    assert (await bob.status(budget_tokens=20_000))["lost"] == [path]
    ok(await ann.say(to=[bob.name], body="hello", key=name("key")))
    ok(await ann.search_keys(q=prose))
    ok(await world.operator.grant(name=name("grant"), role="worker", topics=[name("topic")]))


async def test_the_longest_values_fit_every_index(world):
    await fill(world)


async def test_a_board_with_the_longest_values_moves_from_sqlite_to_any_store(
    local_world, new_location, monkeypatch
):
    # As in 0.1.0, where any input is part of the event's data.
    monkeypatch.setattr(references, "_move_to_text", lambda event, *_: event)
    await fill(local_world)
    await restored(await local_world.export(), location := new_location())
    async with World(location, local_world.clock) as moved:
        assert await moved.state() == await local_world.state()


async def test_long_paths_that_differ_only_at_the_end_are_told_apart(world):
    ann, bob = world.agent("ann"), world.agent("bob")
    folder = wide(1000, "folder")
    await world.add("taken", paths=[f"{folder}/a/x"])
    await world.add("free", paths=[f"{folder}/c"])
    ok(await ann.claim_paths(paths=[f"{folder}/a", f"{folder}/a2", f"{folder}x"]))
    ok(await bob.claim_paths(paths=f"{folder}/b"))
    for path in (folder, f"{folder}/a/x"):
        assert (await bob.claim_paths(paths=path))["error"] == "held"
    assert await bob.do() == "free"
    assert (await ann.release_paths(paths=f"{folder}/a"))["released"] == 1
    assert (await ann.release_paths(paths=folder))["released"] == 1
    assert (await bob.release_paths())["released"] == 1
    assert (await ann.release_paths())["released"] == 1


async def test_names_that_grow_when_they_are_normalized_fit_too(world):
    """A note of music becomes three characters, and a letter with a nukta two."""
    chance = random.Random(0)

    def grown(growing, share):
        plain = wide(limits.NAME_CHARS, chance.random())
        return plain[0] + "".join(chance.choice(growing) if chance.random() < share else c for c in plain[1:])

    notes = [*map(chr, [*range(0x1D15E, 0x1D165), *range(0x1D1BB, 0x1D1C1)])]
    letters = [*map(chr, [*range(0x958, 0x960), 0x9DC, 0x9DD, 0xA33, 0xA36, 0xA59, 0xF43, 0xF4D, 0xFB2C])]
    for percent in range(10, 101, 5):
        task = {"id": grown(notes, percent / 100), "labels": [grown(notes, percent / 100)]}
        task |= {"title": "t", "topic": name(percent), "assignee": grown(letters, 0.7)}
        ok(await world.lead.add_tasks(tasks=[task]))


async def test_doubt_spreads_in_batches_between_the_longest_addresses(world, monkeypatch):
    monkeypatch.setattr(doubt, "STEPS_PER_BATCH", 2)
    ann = world.agent("ann")
    for number in range(8):
        sources = [uri(number - 1)] if number else []
        ok(await ann.update_state(uri=uri(number), digest="d", body="b", sources=sources))
    ok(await world.operator.verdict(target=f"{uri(0)}@1", verdict="refute", reason="wrong"))
    assert any(event.data["queued"] for event in await world.events("trust.deferred"))
