import pytest

HOUR_S = 3600


async def claimed(world, ttl_s):
    await world.add("a")
    return await world.agent("ann").take(ttl_s=ttl_s)


async def is_held(world):
    return (await world.task("a"))["state"] == "claimed"


async def test_a_clock_set_back_revives_no_claim(world):
    task = await claimed(world, 60)
    world.clock.advance(61)
    assert not await is_held(world)
    world.clock.advance(-HOUR_S)
    await world.restart()
    assert not await is_held(world)
    assert (await world.agent("ann").end(task))["error"] == "stale_claim"


@pytest.mark.parametrize("restart", [False, True])
async def test_a_clock_set_back_freezes_no_deadline(world, restart):
    await claimed(world, 60)
    world.clock.advance(-HOUR_S)
    if restart:
        await world.restart()
    assert await is_held(world)
    world.clock.advance(59.999)
    assert await is_held(world)
    world.clock.advance(0.001)
    assert not await is_held(world)
    assert [event.data for event in await world.events("clock.set_back")] == [{"by_ms": HOUR_S * 1000}]


async def test_time_that_only_a_read_has_seen_is_not_given_back(world):
    await claimed(world, 60)
    world.clock.advance(50)
    assert await is_held(world)
    world.clock.advance(-30)
    assert await is_held(world)
    world.clock.advance(10)
    assert not await is_held(world)


async def test_a_second_process_does_not_record_the_same_step_back_again(world):
    other = world.agent(process=await world.process())
    await world.add("a")
    await other.status()
    world.clock.advance(-HOUR_S)
    await world.operator.status()
    await other.status()
    assert len(await world.events("clock.set_back")) == 1


async def test_sleep_counts_even_with_no_process_running(world):
    await claimed(world, 2 * HOUR_S)
    world.clock.advance(8 * HOUR_S)
    await world.restart()
    assert not await is_held(world)
    assert (await world.events("task.expired"))[0].board_ms == 8 * HOUR_S * 1000


async def test_board_time_is_the_sum_of_the_steps_forward(world):
    for number, step_s in enumerate([5, -100, 7, -1, -1, 200, 0]):
        world.clock.advance(step_s)
        await world.add(f"n{number}")
    assert [event.board_ms // 1000 for event in await world.events("task.added")] == [
        5,
        5,
        12,
        12,
        12,
        212,
        212,
    ]


async def test_a_clock_set_back_does_not_lengthen_a_grant(world):
    ann = await world.granted("ann", ttl_s=60)
    world.clock.advance(-HOUR_S)
    await world.add("a")
    world.clock.advance(59)
    assert (await ann.status())["ok"]
    world.clock.advance(1)
    assert "expired" in (await ann.status())["message"]


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("status", {}),
        ("claim_task", {}),
        ("events", {}),
        ("update_state", {"uri": "a/fact/x", "digest": "d", "body": "b"}),
    ],
)
async def test_a_clock_set_back_revives_no_token_that_was_refused_once(world, tool, arguments):
    token = await world.token("ann", ttl_s=60)
    world.clock.advance(61)
    assert "expired" in (await getattr(world.agent("ann", token), tool)(**arguments))["message"]
    world.clock.advance(-30)
    await world.restart()
    assert "expired" in (await world.agent("ann", token).status())["message"]
    assert (await world.operator.grants())["grants"][0]["state"] == "expired"
