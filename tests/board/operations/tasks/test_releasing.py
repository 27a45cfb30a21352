"""One call for each task: `release_task` with `body` and `next`."""

from tallyboard.kernel import limits


async def body_of(world, uri):
    return (await world.lead.get_state(uris=[uri], mode="full"))["entries"][0]["body"]


async def test_a_task_costs_one_call_and_one_commit(world):
    await world.add("a")
    await world.add("b", after=["a"], inputs=["general/result/a"])
    ann = world.agent("ann")
    reply = await ann.end(await ann.take(), digest="Parsed.", body="All the details.", next=True)
    assert (reply["state"], reply["result"], reply["task"]["id"]) == ("done", "general/result/a@1", "b")
    assert reply["prerequisites"][0]["results"] == ["general/result/a@1"]
    assert reply["inputs"][0]["digest"] == "Parsed."
    assert await body_of(world, reply["result"]) == "All the details."
    written, done, claimed = (await world.events("entry.written", "task.done", "task.claimed"))[1:]
    assert written.cmd == done.cmd == claimed.cmd

    last = await ann.end(reply["task"], next=True)
    assert (last["drained"], "task" in last) == (True, False)
    assert "All done" in last["next"]


async def test_the_next_task_is_chosen_as_the_last_was(world):
    await world.add("py1", labels=["py"], topic="api")
    await world.add("js", topic="api")
    await world.add("elsewhere", labels=["py"])
    await world.add("py2", "py3", labels=["py"], topic="api")
    ann = world.agent("ann")
    task = await ann.take(labels=["py"], topic="api", ttl_s=77)
    for expected in ("py2", "py3"):
        task = (await ann.end(task, next=True))["task"]
        assert (task["id"], task["expires_in_s"]) == (expected, 77)
    assert "for others" in (await ann.end(task, next=True))["next"]


async def test_a_repeat_stores_nothing_and_takes_no_further_task(world):
    await world.add("a", "b", "c")
    ann = world.agent("ann")
    a = await ann.take()
    first = await ann.end(a, body="details", next=True)
    again = await ann.end(a, body="details", next=True)
    assert (again["result"], again["task"]) == (first["result"], first["task"] | {"already_held": True})
    assert "warning" not in again
    assert "first report stands" in (await ann.end(a, body="other details"))["warning"]

    await ann.end(first["task"])
    assert "task" not in await ann.end(a, body="details", next=True)
    assert await world.states() == {"a": "done", "b": "done", "c": "ready"}
    assert len(await world.events("entry.written")) == 1


async def test_the_release_stands_when_the_next_claim_is_refused(world):
    await world.add("a", "b")
    await world.operator.set_config(name="quotas.writes_per_minute", value=1)
    ann = world.agent("ann")
    reply = await ann.end(await ann.take(), next=True)
    assert (reply["state"], reply["next"]) == ("done", "No task was claimed. Call claim_task.")
    assert await world.states() == {"a": "done", "b": "ready"}


async def test_a_refused_release_stores_and_claims_nothing(world):
    await world.add("a", "b")
    a = await world.agent("ann").take()
    assert (await world.agent("bob").end(a, body="mine", next=True))["error"] == "stale_claim"
    assert await world.events("entry.written") == []
    assert await world.states() == {"a": "claimed", "b": "ready"}


async def test_each_attempt_keeps_its_body_and_a_late_one_stands_apart(world):
    await world.add("a")
    ann, bob, cat = map(world.agent, ("ann", "bob", "cat"))
    lost = await ann.take(ttl_s=10)
    world.clock.advance(11)
    await bob.end(await bob.take(), "returned", body="bob's")
    await cat.end(await cat.take(), body="cat's")
    assert (await ann.end(lost, body="ann's", next=True))["error"] == "stale_claim"
    uris = ("general/result/a@1", "general/result/a", f"general/result/a-late-{lost['fence']}")
    assert [await body_of(world, uri) for uri in uris] == ["bob's", "cat's", "ann's"]


async def test_any_id_and_any_size_of_body_will_do(world):
    ids = ("pkg@2", "x" * limits.NAME_CHARS, "a/b c")
    await world.add(*ids)
    ann, body = world.agent("ann"), "line\n" * limits.TEXT_BODY_BYTES
    for name in ids:
        task = await ann.take(id=name)
        reply = await ann.end(task, body=body)
        assert (await world.lead.get_state(uris=[reply["result"]]))["entries"][0]["tokens"] > 10_000
        assert "warning" not in await ann.end(task, body=body)


async def test_a_body_is_the_evidence_that_a_board_may_require(world):
    await world.operator.set_config(name="review.require_results", value=True)
    await world.add("a")
    ann = world.agent("ann")
    assert (await ann.end(await ann.take(), body={"passed": 12}))["state"] == "done"


async def test_a_command_under_the_runner_gets_no_next_task(world):
    await world.add("a", "b")
    runner = world.agent("slot")
    runner.session.via = "work"
    reply = await world.agent("slot").end(await runner.take(), next=True)
    assert (reply["state"], reply["next"]) == ("done", "The runner gives out the tasks: stop.")
    assert (await world.states())["b"] == "ready"


async def test_none_ready_tells_done_from_stuck_and_from_not_yet(world):
    async def told(**arguments):
        return (await world.agent("bob").claim_task(**arguments))["message"]

    assert "There are no tasks" in await told()
    await world.add("a")
    ann = world.agent("ann")
    task = await ann.take()
    assert "wait_s" in await told()
    waiting = await world.start_waiting(told(wait_s=50))
    world.dispatcher.waiting.end()
    assert "wait_s" not in await waiting
    await ann.end(task, "blocked")
    assert "stuck until a planner acts" in await told()
    await world.lead.edit_task(id="a", state="open")
    await ann.do("a")
    assert "All done" in await told()
