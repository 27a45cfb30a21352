"""What needs the person, in a browser."""

import pytest

from tests.support.person import by_web, expect

pytestmark = pytest.mark.web


async def test_what_needs_the_operator_can_be_settled_where_it_is_shown(world, shop, person):
    await person.sign_in()
    await person.press("Reply")
    await person.send("Send", Message="Yes, use EUR.")
    await person.press("Resume")
    await person.send("Resume")
    await person.press("Reopen", person.region("Failed tasks"))
    await person.press("Approve")
    await person.send("Approve")
    await person.press("Refute")
    await person.send("Refute", Reason="The provider's docs say 3 days.")
    await expect(person.main).to_contain_text("Nothing needs you")
    kinds = ("mail.sent", "mail.marked", "thread.resumed", "task.reopened", "task.done", "trust.settled")
    assert {("operator", kind) for kind in kinds} <= set(await by_web(world))
    assert (await world.agent("db-1").read_mail())["messages"][-1]["body"] == "Yes, use EUR."
    assert (await world.operator.trust(of="api/finding/webhook-retries"))["status"] == "refuted"


async def test_a_question_is_shown_with_its_mail_and_answered_on_the_page(world, person):
    await world.add("a")
    ann = world.agent("ann")
    task = await ann.take()
    await ann.say(to=["operator"], body="SQLite or PostgreSQL?")
    await ann.end(task, "blocked")
    await person.sign_in()
    await expect(person.region("Questions")).to_contain_text("SQLite or PostgreSQL?")
    await person.press("Answer")
    await person.send("Answer", **{"What later holders are told": "SQLite."})
    await expect(person.main).to_contain_text("Nothing needs you")
    assert (await world.agent("bob").claim_task())["answers"][0]["answer"] == "SQLite."
