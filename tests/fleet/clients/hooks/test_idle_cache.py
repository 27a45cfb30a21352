"""A hook with no socket skips the board only when it would have had nothing to say or do."""

import os

import pytest

from tallyboard.fleet.clients.hooks import idle_cache, standalone
from tallyboard.fleet.clients.hooks.dialects import Request


class Hooks:
    def __init__(self, world):
        self.board, self.clock = world.dispatcher.location, world.clock

    def request(self, moment, **more):
        return Request(moment, **{"conversation": "c1", "project": os.getcwd(), "named": "ann", **more})

    async def run(self, moment="tool", **more):
        return (await standalone.ask(self.request(moment, **more), [], self.board, self.clock)).text

    def skips(self, moment="tool", **more):
        return idle_cache.is_idle(self.request(moment, **more), "", self.board, self.clock())


@pytest.fixture
async def hooks(world):
    hooks = Hooks(world)
    assert "your brief" in await hooks.run("start")
    assert not hooks.skips()
    assert await hooks.run() == ""
    assert hooks.skips()
    return hooks


async def test_an_idle_period_is_one_agents_and_ends_with_an_event_or_a_compaction(world, hooks):
    assert [hooks.skips(moment) for moment in ("prompt", "edit", "start", "stop")] == [
        True,
        True,
        False,
        False,
    ]
    assert not any([hooks.skips(named="bob"), hooks.skips(helper="h1"), hooks.skips(project="/")])
    await hooks.run("compact")
    assert not hooks.skips()
    assert "your brief" in await hooks.run()
    await world.agent("ann").claim_paths(paths=["a.py"])
    await world.lead.say(to=["ann"], body="Hello")
    assert not hooks.skips()
    assert "Hello" in await hooks.run()


async def test_an_idle_period_ends_when_a_claim_needs_renewing(world, hooks):
    await world.agent("ann").claim_paths(paths=["a.py"], ttl_s=20)
    await hooks.run()
    world.clock.advance(9)
    assert hooks.skips()
    world.clock.advance(1)
    assert not hooks.skips()


async def test_an_idle_period_ends_when_a_claim_comes_due(world, hooks):
    await world.agent("bob").claim_paths(paths=["a.py"], ttl_s=20)
    world.clock.advance(15)
    await hooks.run()
    assert hooks.skips()
    world.clock.advance(5)
    assert not hooks.skips()


async def test_an_edit_is_checked_while_another_agent_holds_any_path(world, hooks):
    for holder, skips in (("ann", True), ("bob", False)):
        await world.agent(holder).claim_paths(paths=[f"{holder}.py"])
        await hooks.run()
        assert (hooks.skips(), hooks.skips("edit")) == (True, skips)
