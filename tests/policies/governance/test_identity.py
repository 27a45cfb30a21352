"""A new name gains a token nothing."""

import pytest


@pytest.fixture
async def twins(world):
    token = await world.token("team")
    return world.agent("one", token), world.agent("two", token)


async def test_a_token_never_approves_its_own_work(world, twins):
    one, two = twins
    await world.add("a", review=True)
    await one.do()
    assert (await two.review(target="a", verdict="endorse"))["error"] == "forbidden"
    assert (await two.wait(until="review", timeout_s=0))["reason"] == "deadline"
    assert (await (await world.granted("other")).review(target="a", verdict="endorse"))["state"] == "done"


async def test_an_operators_token_does_not_approve_what_it_did_as_the_operator(world):
    token = await world.token("admin", "operator")
    person, helper = world.agent(token=token, operator=True), world.agent("helper", token)
    await world.add("a", review=True)
    await person.do("a")
    await person.update_state(uri="t/note/a", digest="d")
    for target in ("a", "t/note/a"):
        assert (await helper.review(target=target, verdict="endorse"))["error"] == "forbidden"


async def test_the_mail_rate_binds_the_grant(world, twins):
    await world.operator.set_config(name="mail.per_hour", value=2)
    other = await world.granted("other")
    replies = [await agent.say(to="operator", body="hello") for agent in (*twins, *twins, other)]
    assert [reply.get("error") for reply in replies] == [None, None, "paused", "paused", None]
    world.clock.advance(3600)
    assert (await twins[1].say(to="operator", body="hello"))["ok"]


@pytest.mark.parametrize(
    ("setting", "call"),
    [
        ("tasks", lambda agent: agent.claim_task()),
        ("paths", lambda agent: agent.claim_paths(paths=agent.name)),
        ("writes_per_minute", lambda agent: agent.update_state(uri=f"t/note/{agent.name}", digest="d")),
    ],
)
async def test_quotas_bind_the_grant(world, twins, setting, call):
    await world.add("a", "b", "c")
    await world.operator.set_config(name=f"quotas.{setting}", value=1)
    replies = [await call(agent) for agent in (*twins, await world.granted("other"))]
    assert [reply.get("error") for reply in replies] == [None, "paused", None]


async def test_paths_that_one_name_waits_for_count_against_the_others(world, twins):
    one, two = twins
    await world.operator.set_config(name="quotas.paths", value=1)
    await world.lead.claim_paths(paths="a")
    waiting = await world.start_waiting(one.claim_paths(paths="a", wait_s=50))
    assert (await two.claim_paths(paths="b"))["error"] == "paused"
    await world.lead.release_paths(paths="a")
    assert (await waiting)["ok"]


async def test_why_says_when_author_and_reviewer_shared_a_process(world):
    shared = world.agent()
    await world.add("a", "b", review=True)
    await shared.update_state(uri="t/note/a", digest="d", agent="ann")
    for name in "ab":
        await shared.end(await shared.take(id=name, agent="ann"), agent="ann")
    for target in ("a", "t/note/a"):
        await shared.review(target=target, verdict="endorse", agent="bob")
    await world.agent("cy").review(target="b", verdict="endorse")
    told = [await world.operator.text("why", target=target) for target in ("a", "t/note/a", "b")]
    assert ["same process as its author" in story for story in told] == [True, True, False]
