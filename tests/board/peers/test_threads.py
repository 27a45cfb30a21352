"""A governed thread across two boards."""

import pytest

from tallyboard.board.workspace.worklog import missing

pytestmark = pytest.mark.slow


async def opened(pair, turns=2, **more):
    """Confirmed by both. Gives its id on each board."""
    first = await pair.ann.say(to=["bob@away"], charter="Pick a cache", turns=turns, body="Redis?", **more)
    await pair.settle()
    (got,) = await pair.away.mail("bob")
    assert (got["charter"], got["turns"], got["state"]) == ("Pick a cache", turns, "pending")
    assert "pending until bob@away" in (await pair.ann.say(thread=first["thread"], body="Well?"))["message"]
    await pair.bob.say(reply_to=got["id"], body="A dict.")
    await pair.settle()
    return first["thread"], got["thread"]


async def both(pair, ours, theirs):
    """The state on each board, once both are seen to have the same worklog."""
    await pair.settle()
    shown = await pair.home.thread(ours), await pair.away.thread(theirs)
    here, there = ([(one["at"], one["body"]) for one in missing(side["messages"], ())] for side in shown)
    assert here == there
    assert await pair.home.events("mail.bounced") == await pair.away.events("mail.bounced") == []
    return tuple(side["state"] for side in shown)


async def test_last_turns_that_cross_both_arrive_and_pause_both_boards(pair):
    ours, theirs = await opened(pair, cc=["operator", "operator@away"])
    assert await both(pair, ours, theirs) == ("active", "active")
    await pair.ann.say(thread=ours, body="Redis!", need_ack=True)
    await pair.bob.say(thread=theirs, body="A dict!", need_ack=True)
    assert await both(pair, ours, theirs) == ("paused", "paused")
    assert (await pair.ann.say(thread=ours, body="More."))["error"] == "conflict"


async def test_a_message_arrives_that_crosses_a_pause(pair):
    ours, theirs = await opened(pair, turns=3)
    for _ in range(2):
        await pair.ann.say(thread=ours, body="Redis!")
    assert (await pair.ann.say(thread=ours, body="Too many."))["error"] == "paused"
    await pair.bob.say(thread=theirs, body="Still in time.")
    assert await both(pair, ours, theirs) == ("paused", "paused")
    assert (await pair.bob.say(thread=theirs, body="Too late."))["error"] == "paused"


async def test_messages_arrive_that_cross_a_close(pair):
    ours, theirs = await opened(pair)
    await pair.ann.say(thread=ours, body="Done.", close=True)
    await pair.bob.say(thread=theirs, body="One more thing.")
    await pair.bob.say(thread=theirs, body="Done too.", close=True)
    assert await both(pair, ours, theirs) == ("closed", "closed")


async def test_either_participants_operator_closes_it_on_both(pair):
    ours, theirs = await opened(pair)
    await pair.away.operator.close_thread(thread=theirs)
    assert await both(pair, ours, theirs) == ("closed", "closed")


async def test_each_operator_gives_turns_only_to_its_own_agents(pair):
    ours, theirs = await opened(pair, turns=1)
    assert (await pair.home.operator.resume_thread(thread=ours))["not_resumed"] == ["bob@away"]
    assert await both(pair, ours, theirs) == ("active", "paused")
    (need,) = (one for one in (await pair.away.operator.needs())["needs"] if one["kind"] == "mail")
    assert f"home has resumed thread {theirs}, which is still paused here" in need["text"]
    assert (await pair.bob.say(thread=theirs, body="Me too?"))["error"] == "paused"
    await pair.ann.say(thread=ours, body="Once more.")
    await pair.away.operator.resume_thread(thread=theirs)
    assert (await pair.bob.say(thread=theirs, body="And I."))["ok"]
    assert await both(pair, ours, theirs) == ("paused", "paused")


@pytest.mark.parametrize("skew_s", [600, -600])
async def test_an_answer_follows_its_question_whatever_the_clocks_say(pair, clock, skew_s):
    async def at_bobs(*bodies):
        clock.advance(skew_s)
        await pair.away.sync()
        thread = (await pair.away.mail("bob"))[0]["thread"]
        for body in bodies:
            await pair.bob.say(thread=thread, body=body)
        await pair.away.sync()
        clock.advance(1 - skew_s)
        return thread

    ours = (await pair.ann.say(to=["bob@away"], charter="Count", body="1"))["thread"]
    for theirs_said, ours_said in ("23", "45"):
        await pair.home.sync()
        theirs = await at_bobs(theirs_said)
        await pair.home.sync()
        await pair.ann.say(thread=ours, body=ours_said)
    await both(pair, ours, theirs)
    assert [one["body"] for one in missing((await pair.away.thread(theirs))["messages"], ())] == [*"12345"]


async def test_a_board_that_ignores_the_turns_is_bounced(pair, monkeypatch):
    _, theirs = await opened(pair, turns=1)
    with monkeypatch.context() as lawless:
        lawless.setattr("tallyboard.policies.threads._require_turn", lambda *_: None)
        await pair.bob.say(thread=theirs, body="And another thing.")
    await pair.settle()
    assert await pair.home.bodies("ann") == ["A dict."]
    assert "had your turns" in (await pair.away.bodies("bob"))[0]


async def test_a_charter_bounces_whole(pair):
    first = await pair.ann.say(to=["amy", "bob@away", "zed@away"], charter="A", body="Lacks one.")
    await pair.amy.say(thread=first["thread"], body="Already on its way.")
    await pair.home.operator.say(to=["ann", "bob@away"], charter="A", turns=26, body="Too long.")
    await pair.settle()
    assert await pair.away.bodies("bob") == []
    assert "zed@away has not joined there. Nobody" in str(await pair.home.bodies("ann"))
    assert (await pair.home.thread(first["thread"]))["state"] == "closed"
    assert "most turns" in (await pair.home.bodies("operator"))[-1]


@pytest.mark.parametrize(
    "copied",
    [{"bcc": ["bob@away"]}, {"bcc": ["bob@away"], "charter": "A"}, {"cc": ["operator@away"], "charter": "A"}],
)
async def test_another_operator_cannot_close_a_thread_that_was_only_copied_there(pair, copied):
    ours = (await pair.ann.say(to=["amy"], body="Ours.", **copied))["thread"]
    await pair.settle()
    (theirs,) = (await pair.away.operator.threads())["threads"]
    assert (await pair.away.operator.close_thread(thread=theirs["thread"]))["ok"]
    await pair.settle()
    assert (await pair.amy.say(thread=ours, body="Still open."))["ok"]
    assert "no participant" in (await pair.away.bodies("operator"))[-1]


async def test_a_star_stands_for_the_same_participants_on_both_boards(pair):
    first = await pair.ann.say(to=["*"], cc=["bob@away"], charter="A", body="All of us.")
    await pair.settle()
    (got,) = await pair.away.mail("bob")
    assert (await pair.home.thread(first["thread"]))["waiting_for"] == ["amy", "bob@away"]
    assert (await pair.away.thread(got["thread"]))["waiting_for"] == ["amy@home", "bob"]


async def test_a_thread_without_a_charter_pauses_by_the_receivers_limit(pair):
    await pair.away.operator.set_config(name="threads.pause_after", value=2)
    first = await pair.ann.say(to=["bob@away"], body="One.")
    await pair.ann.say(thread=first["thread"], to=["amy"], body="Join in.")
    await pair.amy.say(thread=first["thread"], to=["bob@away"], body="Two.")
    await pair.home.operator.say(thread=first["thread"], to=["bob@away"], body="Three.")
    await pair.settle()
    assert await pair.away.bodies("bob") == ["One.", "Two."]
    assert "paused there" in (await pair.home.bodies("operator"))[0]


@pytest.mark.parametrize("by_reply", [True, False])
async def test_an_operator_who_steps_in_gets_the_other_boards_answer_but_no_talk(pair, by_reply):
    async def ann_says(body):
        last = (await pair.home.thread(ours))["messages"][-1]["id"]
        await pair.ann.say(body=body, **{"reply_to": last} if by_reply else {"thread": ours})
        await pair.settle()

    ours, theirs = await opened(pair, turns=5)
    await pair.away.operator.say(thread=theirs, body="What do you want?")
    await pair.settle()
    await ann_says("An answer.")
    await pair.bob.say(reply_to=(await pair.away.mail("bob"))[-1]["id"], body="Talk.")
    await pair.settle()
    await ann_says("More talk.")
    assert await pair.away.bodies("operator") == ["An answer."]
    assert (await pair.away.bodies("bob"))[-1] == "More talk."
    assert await both(pair, ours, theirs) == ("active", "active")


async def test_a_thread_with_nobody_left_to_tell_can_be_resumed_and_closed(pair):
    operator = pair.home.operator
    await operator.set_config(name="threads.pause_after", value=1)
    await pair.bob.say(to=["operator@home"], body="Hello.")
    await pair.settle()
    await operator.remove_peer(name="away")
    (paused,) = (await operator.threads())["threads"]
    assert (await operator.resume_thread(thread=paused["thread"]))["state"] == "active"
    assert (await operator.close_thread(thread=paused["thread"]))["state"] == "closed"
