import pytest

GOAL = "run/state/current"


@pytest.fixture
async def ann(world):
    await world.add("a", "b", "c")
    await world.lead.update_state(uri=GOAL, digest="Ship the parser.", body="No new dependencies.")
    await world.lead.update_state(uri="api/decision/db", digest="SQLite.", body="It needs no server.")
    return world.agent("ann")


def given(reply):
    return reply.get("goal"), [row["uri"] for row in reply.get("decisions", ())]


async def test_a_holder_gets_each_once_and_again_when_it_changes(world, ann):
    first = await ann.claim_task(id="a")
    assert given(first) == ("No new dependencies.", ["api/decision/db"])
    assert first["goal_entry"] == [{"uri": GOAL, "digest": "Ship the parser."}]
    assert given(await ann.claim_task(id="b")) == (None, [])
    await world.lead.update_state(uri=GOAL, body=" No network.", append=True)
    await world.lead.update_state(uri="api/decision/port", digest="8080.", body="")
    reply = await ann.release_task(
        id="a", fence=first["task"]["fence"], outcome="done", digest="ok", next=True
    )
    assert given(reply) == ("No new dependencies. No network.", ["api/decision/port"])
    assert given(await ann.claim_task(id="c")) == (None, [])


async def test_the_brief_and_the_author_are_not_paid_for_again(world, ann):
    await ann.join()
    assert given(await ann.claim_task()) == given(await world.lead.claim_task()) == (None, [])


async def test_a_goal_that_did_not_fit_is_offered_until_it_has_been_read(world, ann):
    await world.lead.update_state(uri=GOAL, digest="Long.", body="word " * 3000)
    await ann.join()
    assert "get_state" in (await ann.claim_task(id="a"))["goal_entry"][0]["message"]
    assert len((await ann.claim_task(id="b", budget_tokens=20_000))["goal"]) == 15_000
    assert "goal_entry" not in await ann.claim_task(id="c")
    # It has lost its context.
    await ann.join()
    assert "goal_entry" in await ann.status(id="c")
    await ann.get_state(uris=[GOAL], mode="full", budget_tokens=20_000)
    assert "goal_entry" not in await ann.status(id="c")


async def test_paging_skips_no_decision(world, ann):
    for number in range(3):
        await world.lead.update_state(uri=f"api/decision/{number}", digest="word " * 150, body="")
    reply, seen = await ann.claim_task(budget_tokens=450), set()
    assert "next_page" in reply
    while seen.update(given(reply)[1]) or "next_page" in reply:
        reply = await ann.status(id="a", page=reply["next_page"], budget_tokens=450)
    assert len(seen) == 4


async def test_a_grant_bounds_what_is_given(world, ann):
    await world.add("d", topic="docs")
    wes = await world.granted("wes", topics=["docs"])
    assert given(await wes.claim_task()) == (None, [])


async def test_logs_are_listed_only_when_asked_for(world, ann):
    await world.lead.update_state(uri="api/output/a-7", digest="Built the parser.", body="parser")
    listed = await ann.list_keys()
    assert (len(listed["entries"]), listed["not_shown"], (await ann.join())["entries"]) == (
        2,
        {"output": 1},
        2,
    )
    assert [row["uri"] for row in (await ann.list_keys(kind="output"))["entries"]] == ["api/output/a-7"]
