import pytest


async def release(agent, outcome, digest="Which database?", task_id="a", **more):
    fence = (await agent.claim_task(id=task_id))["task"]["fence"]
    return await agent.release_task(id=task_id, fence=fence, outcome=outcome, digest=digest, **more)


async def needs(world):
    return [(need["kind"], need["id"]) for need in (await world.operator.needs())["needs"]]


@pytest.fixture
async def ann(world):
    await world.add("a")
    return world.agent("ann")


async def ask_by_mail(ann, to="operator"):
    fence = (await ann.claim_task(id="a"))["task"]["fence"]
    mail = await ann.say(to=[to], body="SQLite or PostgreSQL?")
    await ann.release_task(id="a", fence=fence, outcome="blocked", digest="Which database?")
    return mail


async def test_an_answer_reopens_the_task_and_reaches_every_later_holder(world, ann):
    await release(ann, "blocked")
    (need,) = (await world.operator.needs())["needs"]
    assert (need["text"], need["command"]) == ("ann asks: Which database?", "tallyboard task answer a ANSWER")
    for _ in range(2):
        assert (await world.lead.edit_task(id="a", note="SQLite."))["state"] == "ready"
    assert await needs(world) == []
    assert "SQLite." in str((await ann.why(target="a"))["story"])
    told = {"question": "Which database?", "by": "lead", "answer": "SQLite."}
    bob = world.agent("bob")
    assert (await bob.claim_task())["answers"] == [told]
    await world.add("part", parent="a")
    assert (await world.agent("cy").claim_task())["answers"] == [{"task": "a", **told}]
    await world.operator.edit_task(id="a", note="In WAL mode.")
    assert "has changed it" in (await bob.unread_bodies())[-1]
    assert (await bob.status(id="a"))["answers"] == [{"by": "operator", "answer": "In WAL mode."}, told]


async def test_a_note_reopens_a_failed_task_and_warns_on_a_done_one(world):
    await world.add("a", max_attempts=1)
    await release(world.agent("ann"), "failed")
    assert (await world.lead.edit_task(id="a", note="Use the mirror."))["state"] == "ready"
    await release(world.agent("ann"), "done")
    reply = await world.lead.edit_task(id="a", note="Thanks.")
    assert (reply["state"], "Nobody acts on the note" in reply["warning"]) == ("done", True)


async def test_nobody_answers_their_own_question(world, ann):
    await release(ann, "blocked")
    assert (await ann.edit_task(id="a", note="Go on."))["error"] == "forbidden"
    token = await world.token("team", "planner")
    wes = await world.granted("wes")
    await wes.add_tasks(tasks=[{"id": "own", "title": "Own"}, {"id": "b", "title": "B"}])
    await release(wes, "blocked", task_id="own")
    await release(world.agent("one", token), "blocked", task_id="b")
    assert (await wes.edit_task(id="own", note="Go on."))["error"] == "forbidden"
    assert (await world.agent("two", token).edit_task(id="b", note="Go on."))["error"] == "forbidden"
    assert set((await world.states()).values()) == {"blocked"}


@pytest.mark.parametrize("how", ["reply_to", "thread"])
async def test_a_reply_to_the_mail_that_asked_is_an_answer_and_is_erased_with_it(world, ann, how):
    mail = await ask_by_mail(ann)
    where = {how: mail["id" if how == "reply_to" else "thread"]}
    reply = await world.operator.say(body="The first.", **where)
    assert (reply["answered"], await world.states()) == ("a", {"a": "ready"})
    bob = world.agent("bob")
    assert (await bob.claim_task())["answers"] == [
        {"question": "Which database?\nSQLite or PostgreSQL?", "by": "operator", "answer": "The first."}
    ]
    await world.operator.say(body="No, the second.", **where)
    assert "has changed it" in (await bob.unread_bodies())[0]
    await world.operator.erase(seqs=[int(reply["id"][1:])], reason="wrong")
    assert [one["answer"] for one in (await bob.status(id="a"))["answers"]] == ["No, the second.", "[erased]"]


async def test_only_the_person_or_a_planner_answers_by_mail(world, ann):
    wes, pat = await world.granted("wes"), await world.granted("pat", "planner")
    other = await world.granted("far", "planner", ["docs"])
    peers = (world.agent("bob"), wes, other)
    for agent in (*peers, pat):
        await agent.join()
    mail = await ask_by_mail(ann, "*")
    for agent in (*peers, ann):
        reply = await agent.say(reply_to=mail["id"], body="Go on.")
        assert reply["ok"]
        assert "answered" not in reply
    assert await world.states() == {"a": "blocked"}
    for planner in (pat, world.lead):
        assert (await planner.say(reply_to=mail["id"], body="SQLite."))["answered"] == "a"


@pytest.mark.parametrize("is_read", [False, True])
async def test_a_reply_that_comes_before_the_release_answers_unless_it_was_read(world, ann, is_read):
    fence = (await ann.claim_task())["task"]["fence"]
    mail = await ann.say(to=["operator"], body="Which?")
    reply = await world.operator.say(reply_to=mail["id"], body="SQLite.")
    if is_read:
        await ann.ack_mail(ids=[reply["id"]])
    released = await ann.release_task(id="a", fence=fence, outcome="blocked", digest="Which?")
    assert released["state"] == ("blocked" if is_read else "ready")
    assert ("answers" in await world.lead.status(id="a")) != is_read


async def test_mail_about_other_work_answers_nothing(world, ann):
    await world.add("b")
    before = await ann.say(to=["operator"], body="Hello.")
    await release(ann, "blocked")
    after = await ann.say(to=["operator"], body="I have parked a. Which database?")
    await ann.claim_task(id="b")
    about_b = await ann.say(to=["operator"], body="Tabs or spaces?")
    for mail in (before, about_b):
        assert "answered" not in await world.operator.say(reply_to=mail["id"], body="Yes.")
    too_long = await world.operator.say(reply_to=after["id"], body="word " * 3000)
    assert (too_long["error"], (await world.task("a"))["state"]) == ("too_large", "blocked")
    assert (await world.operator.say(reply_to=after["id"], body="SQLite."))["answered"] == "a"


async def test_a_reply_to_an_old_question_frees_no_newer_one(world, ann):
    mail = await ask_by_mail(ann)
    await world.lead.edit_task(id="a", state="open")
    await release(world.agent("bob"), "blocked", "Which port?")
    await world.operator.say(reply_to=mail["id"], body="SQLite.")
    assert await needs(world) == [("question", "a")]


async def test_rejected_work_is_parked_and_an_answer_gives_it_a_new_start(world):
    await world.add("a", review=True)
    ann, bob = world.agent("ann"), world.agent("bob")

    async def reject(reviewer):
        await release(ann, "done", "Did it.")
        fence = (await world.task("a"))["fence"]
        assert (await reviewer.review(target="a", verdict="contest", reason="No tests.", fence=fence))["ok"]
        return (await world.task("a"))["state"]

    assert [await reject(one) for one in (bob, bob, world.operator, bob)] == ["ready"] * 3 + ["blocked"]
    assert "Rejected 3 times" in (await world.task("a"))["why"]
    assert await needs(world) == [("parked", "a")]
    await world.operator.edit_task(id="a", note="It needs none.")
    assert await reject(bob) == "ready"


async def test_returns_are_bounded_and_waits_apart_from_them(world, ann):
    await world.operator.set_config(name="tasks.max_waits", value=2)
    for more in ({}, {"interrupted": True}, {"delay_s": 0}, {"interrupted": True}):
        assert (await release(ann, "returned", **more))["state"] == "ready"
    reply = await release(ann, "returned")
    assert (reply["state"], "parked" in reply["warning"]) == ("blocked", True)
    await world.lead.edit_task(id="a", state="open")
    for expected in ([], [("parked", "a")]):
        await release(ann, "returned", delay_s=1)
        world.clock.advance(1)
        assert await needs(world) == expected


async def test_a_task_that_is_split_anew_at_every_attempt_is_parked(world, ann):
    await world.operator.set_config(name="tasks.max_waits", value=2)
    for part, expected in (("one", []), ("two", [("parked", "a")])):
        task = await ann.take(id="a")
        await world.add(part, parent="a")
        assert (await ann.end(task))["deferred"]
        await ann.do(part)
        assert await needs(world) == expected
    assert (await ann.claim_task())["drained"]


async def test_a_delayed_return_comes_back_to_the_same_agent(world, ann):
    assert (await release(ann, "blocked", delay_s=600))["error"] == "invalid"
    await release(ann, "returned", "CI is running.", delay_s=600)
    assert (await world.task("a"))["why"] == "retry in 600 s"
    assert (await ann.claim_task())["drained"] is False
    world.clock.advance(600)
    assert (await ann.claim_task())["task"]["attempt"] == 1
    await release(ann, "failed", delay_s=90)
    assert (await world.task("a"))["why"] == "retry in 90 s"


async def test_a_wait_ends_once_all_that_is_left_is_stuck(world, ann):
    await world.add("b", after=["a"])
    await world.add("c")
    await release(ann, "done", task_id="c")
    await ann.claim_task(id="a")
    lead = await world.start_waiting(world.lead.wait(ids=["b", "c"], timeout_s=50))
    idle = await world.start_waiting(world.agent("bob").wait(timeout_s=50))
    await release(ann, "blocked")
    reply = await lead
    assert (reply["reason"], reply["stuck"]) == ("stuck", [{"id": "b", "why": "after a (blocked)"}])
    assert [task["id"] for task in reply["tasks"]] == ["c"]
    reply = await idle
    assert (reply["reason"], reply["drained"]) == ("stuck", True)
    assert reply["stuck"][0]["why"].endswith("Which database?")
    patient = await world.lead.wait(ids=["b"], until=["finished", "change"], timeout_s=0)
    assert patient["reason"] == "deadline"
