import asyncio
import random

from tallyboard.kernel import Topics


async def test_the_most_urgent_goes_first_and_then_the_oldest(world):
    await world.add("z", "y")
    await world.add("late", priority=4)
    await world.add("urgent", priority=0)
    await world.add("promoted")
    await world.lead.edit_task(id="promoted", priority=1)
    ann = world.agent("ann")
    assert [await ann.do() for _ in range(5)] == ["urgent", "promoted", "z", "y", "late"]


async def test_of_many_who_claim_one_task_one_wins_and_the_others_learn_who(world):
    await world.add("a")
    processes = [world.dispatcher, await world.process(), await world.process()]
    agents = [world.agent(f"w{n}", process=processes[n % 3]) for n in range(30)]
    replies = await asyncio.gather(*(agent.claim_task(id="a") for agent in agents))
    (winner,) = [agent.name for agent, reply in zip(agents, replies, strict=True) if reply["ok"]]
    assert {(r["error"], r["holder"], r["expires_in_s"]) for r in replies if not r["ok"]} == {
        ("held", winner, 1800)
    }


async def test_a_retry_gets_the_same_task_back(world):
    await world.add("a", "b")
    ann = world.agent("ann")
    first = await ann.take()
    assert await ann.take() == first | {"already_held": True}
    assert await world.states() == {"a": "claimed", "b": "ready"}


async def test_an_assigned_task_goes_only_to_that_agent(world):
    await world.add("a", assignee="ann")
    bob = world.agent("bob")
    refusal = await bob.claim_task()
    assert (refusal["error"], refusal["counts"], refusal["drained"]) == ("none_ready", {"ready": 1}, True)
    assert (await bob.claim_task(id="a"))["error"] == "forbidden"
    assert (await world.agent("ann").take())["id"] == "a"


async def test_filters_give_exactly_the_matching_tasks_in_order(world):
    chance = random.Random(1)
    tasks = [
        {
            "id": f"n{n}",
            "title": "x",
            "priority": chance.randint(0, 4),
            "topic": chance.choice(["a", "a.b", "a.b.c", "ab", "c"]),
            "labels": chance.sample("pqr", chance.randint(0, 3)),
            "assignee": chance.choice([None, None, "ann", "bob"]),
        }
        for n in range(60)
    ]
    await world.lead.add_tasks(tasks=tasks)
    left = sorted(tasks, key=lambda task: task["priority"])
    ann = world.agent("ann")
    for _ in range(70):
        topic, labels = (
            chance.choice(["a", "a.*", "a.**", "*", "**"]),
            chance.sample("pqr", chance.randint(0, 2)),
        )
        matching = [
            task
            for task in left
            if Topics.parse([topic]).covers(task["topic"])
            and {*labels} <= {*task["labels"]}
            and task["assignee"] != "bob"
        ]
        reply = await ann.claim_task(topic=topic, labels=labels)
        assert reply.get("task", {}).get("id") == (matching[0]["id"] if matching else None)
        if matching:
            left.remove(matching[0])
            await ann.end(reply["task"])


async def test_a_progress_note_reaches_the_next_holder(world):
    await world.add("a", body="the details")
    ann = world.agent("ann")
    await ann.take(ttl_s=60)
    renewed = await ann.take(id="a", progress="half done")
    assert "body" not in renewed
    world.clock.advance(60)
    reply = await world.agent("bob").claim_task()
    assert (reply["task"]["progress"], reply["task"]["body"], reply["task"]["attempt"]) == (
        "half done",
        "the details",
        2,
    )
    assert reply["attempts"] == [{"attempt": 1, "outcome": "expired", "agent": "ann"}]


async def test_a_progress_note_never_lands_on_another_task(world):
    await world.add("a")
    assert (await world.agent("ann").claim_task(progress="about something else"))["error"] == "stale_claim"
    assert await world.states() == {"a": "ready"}


async def test_the_hand_over_shows_what_prerequisites_did_and_where(world):
    await world.add("a")
    await world.add("p", after=["a"])
    await world.add("c", parent="p")
    ann = world.agent("ann")
    task = await ann.take(git={"worktree": "/w/ann", "branch": "ann/a", "commit": "1" * 40})
    await ann.end(
        task,
        digest="added\tthe\nparser",
        results=["src/p.py"],
        git={"worktree": "/w/ann", "branch": "ann/a", "commit": "2" * 40},
    )
    text = await world.agent("bob").text("claim_task")
    assert text.splitlines()[1:] == [
        "<bb:body prerequisites>",
        "id\tstate\tagent\tdigest\tresults\tbranch\tcommit",
        "a\tdone\tann\tadded\\tthe\\nparser\tsrc/p.py\tann/a\t222222222222",
        "</bb:body>",
        *("<bb:body parent_title>", "do p", "</bb:body>"),
    ]


async def test_claiming_a_task_that_is_not_ready_says_why(world):
    await world.add("a")
    await world.add("b", after=["a"])
    ann = world.agent("ann")
    reply = await ann.claim_task(id="b")
    assert (reply["error"], reply["drained"]) == ("none_ready", False)
    assert "after a (ready)" in reply["message"]
    await ann.do("a")
    assert (await ann.claim_task(id="a"))["state"] == "done"
    assert (await ann.claim_task(id="nope"))["error"] == "not_found"


async def test_drained_means_that_nothing_more_can_come(world):
    async def drained(**filters):
        return (await world.agent("idle").claim_task(**filters))["drained"]

    assert await drained()
    await world.add("api", "other", topic="api", max_attempts=1)
    await world.add("web", topic="web", after=["api"])
    ann = world.agent("ann")
    task = await ann.take()
    assert not await drained(topic="web")
    assert await drained(topic="docs")
    assert await drained(labels=["gpu"])
    await ann.end(task, "failed")
    assert await drained(topic="web")


async def test_a_returned_task_is_passed_over_by_that_agent_only_and_not_for_ever(world):
    await world.add("a", "b")
    ann = world.agent("ann")
    await ann.do(outcome="returned", digest="not my field")
    assert await ann.do(outcome="returned") == "b"
    refusal = await ann.claim_task()
    assert (refusal["drained"], "You returned a, b" in refusal["message"]) == (False, True)
    reply = await world.agent("bob").claim_task()
    assert (reply["task"]["id"], reply["task"]["attempt"]) == ("a", 1)
    assert reply["attempts"][0]["digest"] == "not my field"
    world.clock.advance(300)
    assert await ann.do() == "b"


async def test_finishing_another_task_ends_the_skip(world):
    await world.add("a", "b")
    ann = world.agent("ann")
    await ann.do(outcome="returned")
    assert [await ann.do(), await ann.do()] == ["b", "a"]


async def test_with_several_tasks_held_a_progress_note_needs_its_id(world):
    await world.add("a", "b")
    ann = world.agent("ann")
    await ann.take(id="a")
    await ann.take(id="b")
    assert "You hold a, b" in (await ann.claim_task(progress="which?"))["message"]
    assert await world.events("task.progressed") == []


async def test_a_retry_with_a_key_does_not_pass_an_ended_claim_off_as_live(world):
    await world.add("a")
    ann = world.agent("ann")
    first = await ann.take(key="k")
    await world.lead.edit_task(id="a", state="open")
    again = await ann.claim_task(key="k")
    assert (again["task"], again["lost"]) == (first | {"expires_in_s": 0}, ["a"])


async def test_a_bare_renewal_moves_the_deadline_and_never_takes_a_task(world, clock):
    await world.add("a")
    ann = world.agent("ann")
    task = await ann.take(ttl_s=60)
    clock.advance(10)
    assert (await ann.renew_task(id="a", ttl_s=600))["fence"] == task["fence"]
    assert (await world.task("a"))["expires_in_s"] == 600
    assert (await world.agent("bob").renew_task(id="a"))["held"] is False
    await ann.end(task, "returned")
    assert (await ann.renew_task(id="a"))["held"] is False
    assert await world.states() == {"a": "ready"}
