"""Mail and threads, in a browser."""

import pytest

from tests.support import browser
from tests.support.person import expect

pytestmark = pytest.mark.web

LOSE_ONE_REPLY = """{const real = fetch;
    let lost = 0;
    window.fetch = async (url, ...rest) => {
        const response = await real(url, ...rest);
        if (url.endsWith("/say") && !lost++) throw new TypeError("lost");
        return response;
    }}"""


@pytest.fixture
async def team(world):
    agents = [world.agent(name) for name in ("ann", "bob")]
    for agent in agents:
        await agent.join()
    return agents


async def opened(person, sent):
    await person.sign_in()
    await person.visit(f"threads?open=thread:{sent['thread']}")


async def test_a_reply_quotes_the_whole_question_and_goes_to_others_only_on_request(team, person):
    ann, bob = team
    await ann.say(to=["operator", "bob"], body="Some background. " * 900 + "So which is it?")
    await person.sign_in()
    await person.press("Reply")
    await expect(person.dialog).to_contain_text("So which is it?")
    await person.send("Send", Message="For ann")
    await ann.say(to=["operator", "bob"], body="And now?")
    await expect(person.main).to_contain_text("And now?")
    await person.press("Reply")
    await person.dialog.get_by_role("checkbox", name="Also send it to bob").check()
    await person.send("Send", Message="For both")
    assert await ann.unread_bodies() == ["For ann", "For both"]
    assert (await bob.read_mail(budget_tokens=20_000))["messages"][-2]["body"] == "And now?"
    assert (await bob.status())["mail"] == 3


async def test_a_reply_in_a_governed_thread_says_who_else_gets_it(team, person):
    await opened(person, await team[0].say(to=["bob"], charter="Pick a cache", body="Redis?"))
    await person.press("Reply")
    await expect(person.dialog).to_contain_text("It also goes to bob")
    await expect(person.dialog.get_by_role("checkbox")).to_have_count(0)


async def test_an_answer_in_the_panel_acknowledges_the_question_and_the_panel_shows_who_has(
    world, team, person
):
    ann, bob = team
    sent = await ann.say(to=["operator", "bob"], subject="Cache", body="Redis?", need_ack=True)
    await bob.say(thread=sent["thread"], to=["ann"], subject="A second thought", body="Or a dict")
    await opened(person, sent)
    await expect(person.detail.get_by_role("heading")).to_have_text(["Cache", "A second thought"])
    await expect(person.detail).to_contain_text(
        "Your message goes to ann, bob. It marks 1 message as handled."
    )
    await person.detail.get_by_role("textbox").fill("Redis.")
    await person.press("Send", person.detail)
    first = person.detail.get_by_role("article").first
    await expect(first.get_by_text("acknowledged by")).to_have_text(
        ["Acknowledged by operator", "Not yet acknowledged by bob"]
    )
    assert await world.operator.unread_bodies() == []


async def test_drafts_outlive_a_thread_that_an_agent_closes(world, team, person):
    ann, _ = team
    sent = await ann.say(to=["operator"], subject="Cache", body="Redis?")
    await opened(person, sent)
    await person.detail.get_by_role("textbox").fill("Wait, I have more to say")
    await person.press("Reply", person.detail)
    await person.dialog.get_by_role("textbox").fill("A second draft")
    await ann.say(thread=sent["thread"], body="Never mind", close=True)
    await person.press("Send", person.dialog)
    await person.press("Show the thread", person.dialog)
    drafts = person.detail.get_by_role("textbox", name="Your draft")
    await expect(drafts.last).to_have_value("A second draft")
    await person.detail.get_by_role("button", name="Discard").last.click()
    await expect(drafts).to_have_value("Wait, I have more to say")
    await person.press("Send in a new thread")
    await expect(drafts).to_have_count(0)
    (got,) = (await ann.read_mail())["messages"]
    assert (got["subject"], got["body"]) == ("Cache", "Wait, I have more to say")


async def test_no_answer_is_offered_that_could_only_be_refused(world, team, person):
    ann, _ = team
    await ann.say(to=["operator"], body="Goodbye", close=True)
    await world.operator.update_state(uri="t/note/a", digest="Mine")
    await ann.review(target="t/note/a", verdict="contest", reason="Wrong")
    threads = [one["thread"] for one in (await world.operator.read_mail())["messages"]]
    await person.sign_in()
    await expect(person.main.get_by_role("button", name="Mark handled")).to_have_count(2)
    await expect(person.main.get_by_role("button", name="Reply")).to_have_count(0)
    for thread in threads:
        await person.visit(f"threads?open=thread:{thread}")
        await expect(person.detail.locator("[data-action]")).to_have_text(["Mark handled"])


async def test_a_long_thread_opens_at_its_end_and_leads_to_every_message(world, team, person):
    sent = await team[0].say(to=["operator"], subject="The heading", body="Long. " * 3000 + "The question")
    for n in range(2, 121):
        await world.operator.say(thread=sent["thread"], body=f"Message {n}.")
    await opened(person, sent)
    await expect(person.detail.get_by_role("article").last).to_contain_text("Message 120.")
    for turn, where in (("Earlier", "21–70"), ("Latest", "71–120"), ("1 message on other pages", "1–50")):
        await person.detail.get_by_role("link", name=turn).first.click()
        await expect(person.detail.get_by_role("navigation").first).to_contain_text(f"{where} of 120")
        await expect(person.detail.get_by_role("heading", name="The heading")).to_be_visible()
    await person.press("Show this long message")
    await expect(person.detail).to_contain_text("The question")


async def test_after_resume_the_agents_talk_is_not_the_persons_mail(world, team, person):
    ann, bob = team
    sent = await ann.say(to=["bob"], charter="Pick a cache", turns=2, body="Redis?")
    for agent in (bob, ann, bob):
        await agent.say(thread=sent["thread"], body="Again")
    await opened(person, sent)
    await person.press("Resume", person.detail)
    await person.send("Resume")
    last = (await ann.read_mail())["messages"][-1]
    for agent in (ann, bob):
        last = await agent.say(reply_to=last["id"], body="Once more")
    await ann.say(thread=sent["thread"], body="And again")
    await ann.say(to=["operator"], body="A real question")
    assert await world.operator.unread_bodies() == ["A real question"]


@pytest.mark.skipif(browser.NAME == "firefox", reason="Playwright cannot relay its requests")
async def test_an_answer_whose_reply_was_lost_is_sent_once(team, person):
    await person.page.add_init_script(LOSE_ONE_REPLY)
    await opened(person, await team[0].say(to=["operator"], body="Redis?"))
    await person.detail.get_by_role("textbox").fill("Yes")
    await person.press("Send", person.detail)
    await expect(person.detail).to_contain_text("Acknowledged by operator")
    await expect(person.detail.get_by_role("alert")).to_be_visible()
    await person.press("Send", person.detail)
    await expect(person.detail.get_by_role("textbox")).to_have_value("")
    assert await team[0].unread_bodies() == ["Yes"]


async def test_a_participant_without_a_turn_and_a_look_at_the_past_get_no_form(world, team, person):
    token = await world.token("cy")
    sent = await world.agent(token=token).say(to=["ann"], charter="Pick a cache", body="Redis?")
    seq = (await world.operator.overview())["seq"]
    await person.sign_in(token)
    await person.visit(f"threads?open=thread:{sent['thread']}")
    await expect(person.detail).to_contain_text("You can write again once everyone has written.")
    await team[0].say(thread=sent["thread"], body="A dict")
    await expect(person.detail.get_by_role("textbox")).to_be_visible()
    await person.visit(f"threads?at={seq}&open=thread:{sent['thread']}")
    await expect(person.detail.get_by_role("article")).to_have_count(1)
    await expect(person.detail.locator("[data-action]")).to_have_count(0)
