async def test_each_process_makes_up_its_own_name_and_keeps_it(world):
    await world.add("a", "b")
    one, two = world.agent(), world.agent()
    claims = [await one.claim_task(), await two.claim_task()]
    assert claims[0]["agent"] != claims[1]["agent"]
    assert (await one.end(claims[0]["task"]))["ok"]
    assert [event.actor for event in await world.events("task.done")] == [claims[0]["agent"]]


async def test_a_forgotten_name_is_the_one_in_use(world):
    await world.add("a")
    connection = world.agent(default_name="from-the-environment")
    task = await connection.take(agent="ann")
    world.clock.advance(60)
    assert (await connection.end(task))["ok"]


async def test_with_no_name_in_use_the_environment_goes_before_the_grant(world):
    token = await world.token("team")
    assert (await world.agent(token=token, default_name="ann").join())["agent"] == "ann"
    assert (await world.agent(token=token).join())["agent"] == "team"


async def test_with_several_names_in_use_nothing_is_guessed(world):
    await world.add("a")
    connection = world.agent()
    await connection.join()
    await connection.join(agent="helper")
    refusal = await connection.claim_task()
    assert (refusal["error"], refusal["agents"]) == ("invalid", [connection.session.generated_name, "helper"])
    assert (await connection.status())["ok"]
    assert await world.states() == {"a": "ready"}


async def test_a_name_stays_in_use_while_it_holds_a_claim_and_not_for_ever_otherwise(world):
    await world.add("a")
    connection = world.agent()
    await connection.join(agent="gone")
    await connection.take(agent="busy", ttl_s=86_400)
    world.clock.advance(3 * 3600)
    await connection.join(agent="lead")
    assert (await connection.join())["agents"] == ["busy", "lead"]


async def test_the_names_of_a_token_outlive_the_server(world):
    await world.add("a")
    token = await world.token("team")
    task = await world.agent("ann", token, spans_processes=True).take()
    await world.restart()
    assert (await world.agent(token=token, spans_processes=True).end(task))["ok"]


async def test_agents_shows_who_is_active_and_what_they_hold(world):
    await world.add("a")
    await world.restart()
    world.clock.advance(600)
    await world.agent("ann").take()
    assert (await world.operator.status(view="agents"))["agents"] == [
        {"agent": "ann", "state": "active", "seen_s": 0, "holds": ["a"], "expires_in_s": 1800},
        {"agent": "lead", "state": "idle", "seen_s": 600},
    ]
