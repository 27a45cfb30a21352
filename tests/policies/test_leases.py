from tallyboard.board.dispatch import keepalive


async def test_a_claim_for_two_hours_is_still_held_at_119_minutes(world):
    await world.add("a")
    await world.agent("ann").take(ttl_s=7200)
    world.clock.advance(119 * 60)
    assert (await world.agent("bob").claim_task(id="a"))["expires_in_s"] == 60
    world.clock.advance(60)
    assert (await world.agent("bob").claim_task(id="a"))["ok"]


async def test_any_call_renews_once_half_the_lifetime_is_gone(world):
    await world.add("a")
    ann = world.agent("ann")
    await ann.take(ttl_s=100)
    world.clock.advance(49)
    assert (await ann.status(id="a"))["task"]["expires_in_s"] == 51
    for call in (
        ann.status,
        lambda: ann.add_tasks(tasks=[{"title": "x"}]),
        lambda: ann.claim_task(id="nope"),
    ):
        world.clock.advance(50)
        await call()
        assert (await world.task("a"))["expires_in_s"] == 100
    assert len(await world.events("lease.renewed")) == 3


async def test_claiming_again_always_moves_the_deadline(world):
    await world.add("a")
    ann = world.agent("ann")
    await ann.take(ttl_s=100)
    world.clock.advance(1)
    assert (await ann.take(id="a"))["expires_in_s"] == 100
    assert (await ann.take(id="a", ttl_s=10))["expires_in_s"] == 10


async def test_a_lost_claim_is_named_until_the_agent_moves_on(world):
    await world.add("a", "b")
    ann = world.agent("ann")
    await ann.take(ttl_s=1)
    world.clock.advance(1)
    assert (await ann.status())["lost"] == (await ann.join())["lost"] == ["a"]
    assert "lost" not in await world.lead.status()
    assert "lost" not in await ann.claim_task(id="b")


async def test_a_process_keeps_its_agents_claim_for_two_hours_after_the_last_call(world):
    await world.add("kept", "timed")
    ann = world.agent("ann", keeps_alive=True)
    assert (await ann.take())["expires_in_s"] == 300
    await ann.take(id="timed", ttl_s=600)
    for minute in range(2, 130, 2):
        world.clock.advance(120)
        await keepalive.renew(world.kernel, ann.session)
        if minute == 120:
            assert await world.states() == {"kept": "claimed", "timed": "ready"}
    assert await world.states() == {"kept": "ready", "timed": "ready"}


async def test_a_restarted_process_takes_over_the_keeping_once_the_agent_calls(world):
    await world.add("a")
    await world.agent("ann", keeps_alive=True).take()
    again = world.agent("ann", keeps_alive=True)
    await again.join()
    for _ in range(5):
        world.clock.advance(200)
        await keepalive.renew(world.kernel, again.session)
    assert (await again.join())["claims"][0]["id"] == "a"


async def test_changing_a_setting_does_not_revive_the_callers_claim(local_world):
    await local_world.add("a")
    await local_world.operator.take(ttl_s=5)
    local_world.clock.advance(6)
    assert (await local_world.operator.set_config(name="claims.ttl_s", value=60))["ok"]
    assert await local_world.states() == {"a": "ready"}
