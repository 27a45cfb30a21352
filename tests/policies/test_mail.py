import json

import pytest

from tests.board.render.test_budget import exact_count


@pytest.fixture
async def team(world):
    agents = [world.agent(name) for name in ("ann", "bob", "carol", "dee")]
    for agent in agents:
        await agent.join()
    return agents


async def test_mail_stays_until_it_is_marked_however_often_it_is_fetched(world, team):
    ann, bob, carol, _ = team
    sent = await ann.say(to="bob", subject="s", body="hello", key="k")
    assert (await ann.say(to="bob", subject="s", body="hello", key="k"))["id"] == sent["id"]
    await bob.wait(timeout_s=0)
    await world.operator.inbox(of="bob")
    await world.operator.read_mail(thread=sent["thread"])
    text = await bob.text("read_mail")
    assert ((await bob.status())["mail"], await bob.unread_bodies(), await carol.unread_bodies()) == (
        1,
        ["hello"],
        [],
    )
    assert (await bob.join())["messages"] == [{"id": sent["id"], "from": "ann", "subject": "s"}]
    tool, _, arguments = text.splitlines()[-1].partition(" ")
    assert "mail" not in await getattr(bob, tool)(**json.loads(arguments))
    assert await bob.unread_bodies() == []


async def test_read_and_acknowledged_are_separate_for_each_recipient_and_the_author_sees_who_owes(
    world, team
):
    ann, bob, carol, dee = team
    sent = await ann.say(to="bob", cc="carol", bcc="dee", body="agree?", need_ack=True)
    assert "mail" not in await bob.ack_mail(ids=sent["id"], mark="read")
    assert await bob.unread_bodies() == ["agree?"]
    assert (await ann.read_mail())["unacknowledged"] == {sent["id"]: ["bob", "carol", "dee"]}
    await carol.say(reply_to=sent["id"], to="ann", body="yes")
    first = await dee.ack_mail(ids=sent["id"])
    assert await dee.ack_mail(ids=sent["id"]) == first
    assert (await ann.read_mail(thread=sent["thread"]))["messages"][0]["unacknowledged"] == ["bob"]
    assert (await ann.ack_mail(ids=sent["id"]))["error"] == "invalid"


async def test_star_reaches_every_agent_and_operator_the_person(world, team):
    await team[0].say(to="*", body="all")
    await team[0].say(to="operator", body="help")
    assert [await agent.unread_bodies() for agent in (*team, world.operator)] == [
        [],
        ["all"],
        ["all"],
        ["all"],
        ["help"],
    ]


async def test_a_mistyped_name_is_refused_with_the_nearest(world, team):
    await world.agent("reviewer").join()
    refusal = await team[0].say(to=["bob", "reveiwer"], body="x")
    assert (refusal["error"], "'reviewer'" in refusal["message"], await team[1].unread_bodies()) == (
        "not_found",
        True,
        [],
    )
    assert (await team[0].say(body="to nobody"))["error"] == "invalid"


async def test_an_outsider_cannot_learn_of_a_message_by_any_road(world, team):
    ann, _, _, dee = team
    cursor = await world.head()
    sent = await ann.say(to="bob", subject="secret", body="secret")
    for tool, arguments in (
        ("read_mail", {"thread": sent["thread"]}),
        ("ack_mail", {"ids": sent["id"]}),
        ("say", {"reply_to": sent["id"], "body": "x"}),
        ("say", {"thread": sent["thread"], "to": "ann", "body": "x"}),
    ):
        assert (await getattr(dee, tool)(**arguments))["error"] == "not_found"
    assert (await dee.inbox(of="bob"))["error"] == (await dee.threads())["error"] == "forbidden"
    assert (await dee.wait(until=["mail", "change"], cursor=cursor, timeout_s=0))["reason"] == "deadline"
    assert (await dee.events(after=cursor))["events"] == (await dee.search_keys(q="secret"))["entries"] == []


async def test_bcc_stays_hidden_whoever_replies(world, team):
    ann, bob, carol, _ = team
    await world.operator.set_config(name="threads.pause_after", value=7)
    cursor = await world.head()
    sent = await ann.say(to="bob", bcc="carol", body="one", need_ack=True)
    assert (await carol.read_mail())["messages"][0]["bcc"] == ["carol"]
    aside = await carol.say(reply_to=sent["id"], body="private")
    await ann.say(reply_to=aside["id"], body="private too")
    await ann.say(thread=sent["thread"], body="two")
    await bob.say(reply_to=sent["id"], body="three")
    await bob.say(thread=sent["thread"], body="four")
    assert (await carol.say(thread=sent["thread"], body="x", close=True))["error"] == "forbidden"
    assert (await carol.say(thread=sent["thread"], body="private again"))["state"] == "paused"
    await world.operator.resume_thread(thread=sent["thread"])
    seen = [
        await bob.read_mail(),
        await bob.join(),
        await bob.events(after=cursor),
        await bob.wait(until="change", cursor=cursor),
        thread := await bob.read_mail(thread=sent["thread"]),
    ]
    assert ("carol" in str(seen), "private" in str(seen)) == (False, False)
    assert [message["body"] for message in thread["messages"]] == [
        "one",
        "two",
        "three",
        "four",
        "Resumed. Go on.",
    ]
    assert await carol.unread_bodies() == ["private too"]


async def test_wait_returns_at_once_for_unread_mail_or_with_a_cursor_only_for_later_mail(world, team):
    ann, bob, *_ = team
    await ann.say(to="bob", body="early")
    first = await bob.wait(timeout_s=50)
    assert (first["reason"], first["messages"][0]["body"]) == ("mail_arrived", "early")
    later = await world.start_waiting(bob.wait(until="mail", cursor=first["cursor"], timeout_s=50))
    await ann.say(to="carol", body="not for bob")
    await ann.say(to="carol", bcc="bob", body="late")
    assert [message["body"] for message in (await later)["messages"]] == ["late"]


async def test_long_mail_is_paged_and_only_what_was_shown_to_its_end_is_offered_for_acknowledging(
    world, team
):
    ann, bob, *_ = team
    bodies = {
        (await ann.say(to="bob", body=body))["id"]: body for body in ("short", "long 語 " * 2000, *"abcdefgh")
    }
    found, page = {}, None
    while page or not found:
        assert exact_count(await bob.text("read_mail", page=page, budget_tokens=400)) <= 400
        reply = await bob.read_mail(page=page, budget_tokens=400)
        for message in reply["messages"]:
            found[message["id"]] = found.get(message["id"], "") + message["body"]
        whole = [
            message["id"] for message in reply["messages"] if found[message["id"]] == bodies[message["id"]]
        ]
        assert reply.get("ack_mail", {"ids": []})["ids"] == whole
        if whole:
            await bob.ack_mail(**reply["ack_mail"])
        page = reply.get("next_page")
    assert (found, await bob.unread_bodies()) == (bodies, [])


async def test_a_governed_thread_is_pending_then_active_then_paused_until_the_operator_resumes_it(
    world, team
):
    ann, bob, carol, dee = team
    opened = await ann.say(
        to=["bob", "carol"], charter="Pick a cache; not the schema", turns=2, body="Redis?"
    )
    say = {"thread": opened["thread"], "body": "x"}
    assert opened["state"] == (await bob.say(**say))["state"] == "pending"
    assert "until carol" in (await ann.say(**say))["message"]
    assert (await carol.say(**say))["turns_left"] == 1
    await ann.say(**say, cc="dee")
    assert (await dee.say(**say))["error"] == "forbidden"
    await bob.say(**say)
    assert (await carol.say(**say))["state"] == "paused"
    assert (await ann.say(**say))["error"] == "paused"
    assert (await world.lead.resume_thread(thread=opened["thread"]))["error"] == "forbidden"
    await world.operator.say(**say)
    assert (await ann.say(**say))["error"] == "paused"
    await world.operator.resume_thread(thread=opened["thread"])
    assert (await ann.read_mail(thread=opened["thread"]))["turns_left"] == {"ann": 2, "bob": 2, "carol": 2}
    assert (await bob.say(**say, close=True))["state"] == "closed"
    for reply in (
        await ann.say(**say),
        await world.operator.say(**say),
        await world.operator.resume_thread(thread=opened["thread"]),
    ):
        assert (reply["error"], reply["state"]) == ("conflict", "closed")


async def test_one_who_goes_past_its_turns_pauses_the_thread_for_a_person_to_see(world, team):
    ann, bob, *_ = team
    say = {"thread": (await ann.say(to="bob", charter="c", turns=2, body="x"))["thread"], "body": "x"}
    for agent in (bob, ann):
        await agent.say(**say)
    assert (await ann.say(**say))["error"] == "paused"
    assert [(one["state"], one["messages"]) for one in (await world.operator.threads())["threads"]] == [
        ("paused", 3)
    ]
    assert (await world.operator.close_thread(thread=say["thread"]))["state"] == "closed"


async def test_nobody_posts_past_a_message_that_needs_its_acknowledgement_and_off_topic_shows(world, team):
    ann, bob, *_ = team
    opened = await ann.say(to="bob", charter="c", body="x", need_ack=True)
    refusal = await bob.say(thread=opened["thread"], body="ignoring it")
    assert (refusal["error"], refusal["unacknowledged"]) == ("conflict", [opened["id"]])
    assert (await bob.say(reply_to=opened["id"], body="y", off_topic="the build is down"))["ok"]
    assert (await ann.read_mail())["messages"][0]["off_topic"] == "the build is down"


@pytest.mark.parametrize("arguments", [{"to": "operator", "charter": "c"}, {"to": "bob", "turns": 2}])
async def test_a_governed_thread_needs_a_charter_and_another_agent(world, team, arguments):
    assert (await team[0].say(body="x", **arguments))["error"] == "invalid"


async def test_nine_agents_who_answer_each_other_all_night_are_paused_until_a_person_resumes(world):
    nine = [world.agent(f"a{n}") for n in range(9)]
    for agent in nine:
        await agent.join()
    say = {"thread": (await nine[0].say(to="*", body="x"))["thread"], "body": "agreed"}

    async def chatter(count):
        world.clock.advance(3600)
        return sum([(await nine[n % 9].say(**say))["ok"] for n in range(count)])

    assert await chatter(10) == 10
    await world.operator.say(**say)
    assert [await chatter(55), await chatter(5)] == [50, 0]
    await world.operator.resume_thread(thread=say["thread"])
    assert await chatter(5) == 5


async def test_an_operator_who_steps_in_gets_each_answer_and_question_but_no_talk(world, team):
    ann, bob, *_ = team
    thread = (await ann.say(to="bob", body="Redis?"))["thread"]
    await world.operator.say(thread=thread, body="What does each of you want?")
    for agent, body in ((ann, "ann's answer"), (bob, "bob's answer"), (ann, "talk")):
        await agent.say(thread=thread, body=body)
    asked = await ann.say(thread=thread, to=["operator", "bob"], body="a question")
    await bob.say(reply_to=asked["id"], body="talk")
    await ann.say(thread=thread, body="talk")
    assert await world.operator.unread_bodies() == ["ann's answer", "bob's answer", "a question"]


async def test_new_threads_do_not_evade_an_agents_rate_limit(world, team):
    ann, bob, *_ = team
    await world.operator.set_config(name="mail.per_hour", value=3)
    for _ in range(3):
        assert (await ann.say(to="bob", body="x"))["ok"]
        world.clock.advance(600)
    refusal = await ann.say(to="carol", body="x")
    assert (refusal["error"], refusal["retry_in_s"], (await bob.say(to="ann", body="x"))["ok"]) == (
        "paused",
        1800,
        True,
    )
    world.clock.advance(1800)
    assert [(await ann.say(to="bob", body="x"))["ok"] for _ in range(2)] == [True, False]


@pytest.mark.parametrize(
    ("who", "more"),
    [("operator", {}), ("ann", {"cc": "operator"}), ("ann", {"cc": "bob"}), ("ann", {"close": True})],
)
async def test_answering_a_bcc_recipient_never_brings_it_into_the_open(world, team, who, more):
    ann, bob, carol, _ = team
    sent = await ann.say(to="bob", bcc=["carol", "operator"], body="one")
    aside = await carol.say(reply_to=sent["id"], body="private")
    await (ann if who == "ann" else world.operator).say(reply_to=aside["id"], body="answer", **more)
    await world.operator.close_thread(thread=sent["thread"])
    assert "carol" not in str(await bob.read_mail(thread=sent["thread"]))
    assert "answer" in await carol.unread_bodies()
    assert ("Closed." in await bob.unread_bodies()) == ("close" not in more)


async def test_a_word_to_the_thread_reaches_all_in_it_whoever_spoke_last_and_so_does_its_end(world, team):
    ann, bob, carol, _ = team
    thread = (await ann.say(to=["bob", "carol"], body="one"))["thread"]
    await ann.say(thread=thread, to="bob", body="two")
    await world.operator.say(thread=thread, body="all stop")
    await bob.say(thread=thread, to="ann", body="the end", close=True)
    assert await carol.unread_bodies() == ["one", "all stop", "the end"]


async def test_an_agent_cannot_give_itself_endless_turns_and_the_operator_sees_a_pause(world, team):
    ann, bob, *_ = team
    assert "at most 25" in (await ann.say(to="bob", charter="c", turns=1000, body="x"))["message"]
    await bob.say(thread=(await ann.say(to="bob", charter="c", turns=1, body="x"))["thread"], body="y")
    assert ((await world.operator.status())["health"], "health" in await ann.status()) == (
        {"paused_threads": 1},
        False,
    )


async def test_a_grant_that_is_called_like_anothers_agent_learns_nothing_of_that_agent(world):
    bob = world.agent("bob")
    await world.add("a")
    await bob.take()
    await world.agent("ann").say(to="bob", body="for bob alone", need_ack=True)
    news = await world.agent(token=await world.token("bob", "reader")).news()
    assert [news[name] for name in ("unread", "messages", "tasks", "to_acknowledge")] == [0, [], [], []]
    assert (await bob.news())["unread"] == 1


async def test_mail_to_a_grant_that_only_reads_is_refused_with_the_reason(world):
    await (await world.granted("screen", "reader")).join()
    assert "screen only reads" in (await world.lead.say(to="screen", body="hello"))["message"]


async def test_the_default_turns_keep_to_the_setting(world):
    await world.operator.set_config(name="threads.max_turns", value=3)
    await world.agent("bob").join()
    assert (await world.agent("ann").say(to="bob", charter="c", body="b"))["ok"]
    assert (await world.events("mail.sent"))[0].data["turns"] == 3
