import pytest


async def test_a_stale_release_leaves_the_new_claim_alone_and_its_digest_is_handed_on(world):
    await world.add("a")
    ann, bob = world.agent("ann"), world.agent("bob")
    old = await ann.take(ttl_s=10)
    world.clock.advance(10)
    new = await bob.take()
    assert new["fence"] > old["fence"]
    refusal = await ann.end(old, digest="it is on my branch")
    assert (refusal["error"], refusal["holder"], refusal["lost"]) == ("stale_claim", "bob", ["a"])
    reply = await bob.claim_task()
    assert reply["task"] == new | {"already_held": True}
    assert reply["attempts"] == [
        {
            "attempt": 1,
            "outcome": "expired, then reported done",
            "agent": "ann",
            "digest": "it is on my branch",
        }
    ]
    head = await world.head()
    await ann.end(old, digest="again")
    assert await world.head() == head


async def test_neither_another_agent_nor_an_old_fence_can_release(world):
    await world.add("a")
    ann = world.agent("ann")
    old = await ann.take(ttl_s=10)
    world.clock.advance(10)
    new = await ann.take()
    assert (await ann.end(old))["error"] == "stale_claim"
    assert (await world.agent("bob").end(new, digest="planted"))["error"] == "stale_claim"
    assert "planted" not in str(await world.lead.status(id="a"))
    assert (await ann.end(new))["state"] == "done"


@pytest.mark.parametrize(("after_ms", "state"), [(9_999, "done"), (10_000, "ready")])
async def test_finishing_as_the_claim_comes_due_is_done_or_expired_and_stays_so(world, after_ms, state):
    await world.add("a")
    ann = world.agent("ann")
    task = await ann.take(ttl_s=10)
    world.clock.now_ms += after_ms
    assert (await ann.end(task))["state"] == state
    world.clock.advance(3600)
    assert await world.states() == {"a": state}
    assert len(await world.events("task.done", "task.expired")) == 1


@pytest.mark.parametrize("outcome", ["done", "failed", "returned", "blocked"])
async def test_repeating_a_release_succeeds_and_writes_nothing(world, outcome):
    await world.add("a")
    ann = world.agent("ann")
    task = await ann.take()
    first = await ann.end(task, outcome)
    assert await ann.end(task, outcome) == first
    assert await world.head() == first["cursor"]
    assert (await ann.end(task, "failed" if outcome == "done" else "done"))["error"] == "stale_claim"


async def test_failures_back_off_and_the_last_leaves_the_task_failed_with_its_reasons(world):
    await world.add("a")
    ann = world.agent("ann")
    for number, pause_s in ((1, 5), (2, 10)):
        await ann.do(outcome="failed", digest=f"reason {number}")
        assert (await world.task("a"))["why"] == f"retry in {pause_s} s"
        world.clock.advance(pause_s)
    await ann.do(outcome="failed", digest="reason 3")
    reply = await world.lead.status(id="a")
    assert (reply["task"]["state"], reply["task"]["why"]) == ("failed", "3 of 3 attempts spent: reason 3")
    assert [attempt["digest"] for attempt in reply["attempts"]] == ["reason 3", "reason 2", "reason 1"]
    await world.lead.edit_task(id="a", state="open")
    assert (await ann.take())["attempt"] == 1


async def test_expiry_spends_attempts(world):
    await world.add("a")
    for number, name in enumerate(["ann", "bob", "cy"], 1):
        assert (await world.agent(name).take(ttl_s=1))["attempt"] == number
        world.clock.advance(1)
    assert (await world.task("a"))["why"] == "3 of 3 attempts spent: expired"


@pytest.mark.parametrize("by_id", [None, "a"])
async def test_after_a_night_asleep_on_the_last_attempt_the_holder_goes_on_at_no_cost(world, by_id):
    await world.add("a", max_attempts=1)
    ann = world.agent("ann")
    await ann.take()
    await world.add("urgent", priority=0)
    world.clock.advance(8 * 3600)
    assert (await world.task("a"))["state"] == "failed"
    assert (await world.agent("bob").claim_task(id="a"))["error"] == "none_ready"
    reply = await ann.claim_task(id=by_id)
    assert (reply["task"]["id"], reply["task"]["attempt"], "lost" in reply) == ("a", 1, False)
    assert (await ann.end(reply["task"]))["state"] == "done"


async def test_the_attempt_is_given_back_three_times_at_most(world):
    await world.add("a")
    attempts = []
    for _ in range(6):
        attempts.append((await world.agent("ann").take(ttl_s=1))["attempt"])
        world.clock.advance(1)
    assert attempts == [1, 1, 1, 1, 2, 3]
    assert await world.states() == {"a": "failed"}


@pytest.mark.parametrize("touch", ["claim", "edit"])
async def test_the_attempt_is_not_given_back_once_somebody_has_touched_the_task(world, touch):
    await world.add("a")
    await world.agent("ann").take(ttl_s=1)
    world.clock.advance(1)
    await (
        world.agent("bob").do(outcome="returned")
        if touch == "claim"
        else world.lead.edit_task(id="a", title="new")
    )
    assert (await world.agent("ann").take())["attempt"] == 2


async def test_blocked_parks_a_task_until_a_planner_reopens_it(world):
    ann = await world.granted("ann")
    await ann.add_tasks(tasks=[{"id": "a", "title": "deploy"}])
    await ann.do(outcome="blocked", digest="needs a password")
    world.clock.advance(86_400)
    assert (await world.task("a"))["why"] == "parked by ann until a planner answers: needs a password"
    assert (await ann.claim_task())["drained"] is True
    assert (await ann.edit_task(id="a", state="open"))["error"] == "forbidden"
    assert (await ann.edit_task(id="a", state="cancelled"))["error"] == "forbidden"
    await world.lead.edit_task(id="a", state="open")
    assert (await ann.take())["attempt"] == 1


async def test_a_long_digest_is_refused_with_its_count_and_the_claim_stays(world):
    await world.add("a")
    ann = world.agent("ann")
    task = await ann.take()
    refusal = await ann.end(task, digest="word" + " word" * 200)
    assert (refusal["error"], "201 tokens" in refusal["message"]) == ("too_large", True)
    assert (await ann.end(task, digest="word" + " word" * 199))["ok"]


async def test_a_former_holder_is_not_sent_to_claim_what_is_assigned_to_another(world):
    ann = world.agent("ann")
    await world.add("a")
    task = await ann.take()
    await world.lead.edit_task(id="a", state="open", assignee="bob")
    assert "assigned to bob" in (await ann.end(task))["message"]
