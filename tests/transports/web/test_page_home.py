"""What needs the person, in a browser."""

import pytest

from tallyboard.board.plugin import NEEDS, Need
from tallyboard.kernel import Action, Context
from tallyboard.projections import gates
from tests.support.landing import hand_in
from tests.support.person import MARKUP, by_web, expect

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


async def headings(person):
    return await person.main.locator(".needs h2").all_text_contents()


async def test_a_cancelled_task_that_the_rest_wait_for_needs_the_person(world, person):
    await world.add("first")
    await world.add("a", "b", after=["first"])
    await world.lead.edit_task(id="first", state="cancelled")
    await person.sign_in()
    await expect(person.region("Holding others up")).to_contain_text("a, b cannot go on without first")
    await expect(person.main).not_to_contain_text("Nothing needs you")


async def test_nothing_stands_above_what_is_more_urgent_and_each_has_its_action(world, person):
    await world.add("a", topic="api")
    await world.add("b", topic="web")
    await world.add("ship", gates=["approve"])
    await world.add("merged")
    ann = world.agent("ann")
    await hand_in(ann, "merged")
    for task, cost in (("a", 2), ("b", 9)):
        await ann.report_usage(models=[{"model": "m", "cost_usd": cost}], task=task)
    for number in range(7):
        await ann.say(to=["operator"], body=f"Question {number}")
    await world.operator.set_budget(topic="api", limit=2)
    await world.operator.set_budget(topic="web", limit=10)
    await person.sign_in()
    assert await headings(person) == [
        "Landing",
        "Budgets",
        "Mail",
        "Closed gates",
        "Budgets, less urgent",
    ]
    await expect(person.main.get_by_role("link", name="See why")).to_have_attribute("href", "#/landing")
    await person.press("Raise", person.region("Budgets"))
    await person.send("Raise", **{"Limit in US dollars": "$20"})
    await expect(person.region("Spend")).to_contain_text("$2.00 of $20.00")
    await person.press("Open gate")
    await person.send("Open gate")
    assert (await world.task("ship"))["state"] == "ready"
    await person.main.get_by_role("link", name="Show 2 more").click()
    await expect(person.region("Mail").get_by_role("listitem")).to_have_count(7)


async def test_a_budget_that_holds_work_back_before_it_is_spent_says_so(world, person):
    await world.add("a", "b", "c")
    ann = world.agent("ann")
    held = await ann.take(id="a")
    await ann.report_usage(models=[{"model": "m", "cost_usd": 9}])
    await ann.end(held)
    await world.operator.set_budget(limit=10)
    await person.sign_in()
    await expect(person.region("Budgets")).not_to_contain_text("no other task starts")
    await ann.take(id="b")
    await expect(person.region("Budgets")).to_contain_text("no other task starts")


def _audits(ctx, topics):
    if not gates.get(ctx.view, "audited").is_open:
        opening = Action("Sign off", "open_gate", {"name": "audited"})
        yield Need("audit", "q3", "q3", 1, MARKUP, "tallyboard gate open audited", 0, opening)
    # A built-in kind, about something else.
    yield Need("paused", "the line", "line", 1, "It has stopped.", "line start", 3)


async def test_a_plug_ins_needs_are_shown_with_their_button_or_command(world, person, monkeypatch):
    extensions = Context.extensions
    monkeypatch.setattr(
        Context, "extensions", lambda ctx, point: [*extensions(ctx, point), *[_audits] * (point is NEEDS)]
    )
    await person.sign_in((await world.operator.grant(name="eve", role="reader"))["token"])
    await expect(person.region("Audit")).to_contain_text(MARKUP)
    await expect(person.main.get_by_role("button", name="Sign off")).to_have_count(0)
    await person.sign_out()
    await person.sign_in()
    await expect(person.main.get_by_text("line start")).to_be_visible()
    await person.press("Sign off")
    await expect(person.region("Audit")).to_have_count(0)


async def test_after_resume_the_agents_messages_are_not_the_operators_mail(world, shop, person):
    await person.sign_in()
    await person.press("Resume")
    await person.send("Resume")
    last = (await world.events("mail.sent"))[-1].data
    await world.agent("api-1").say(reply_to=last["id"], body="Then the server it is.")
    await world.agent("web-2").say(thread=last["thread"], body="Agreed.")
    await world.agent("qa-1").say(to=["operator"], body="Which browser?")
    await expect(person.region("Mail")).to_contain_text("Which browser?")
    await expect(person.region("Mail").get_by_role("listitem")).to_have_count(2)
