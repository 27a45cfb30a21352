"""Spend, gates, schedules and the report, in a browser."""

import pytest

from tests.support.landing import Lander, hand_in
from tests.support.person import expect

pytestmark = pytest.mark.web


@pytest.fixture
async def night(world):
    """One task lands for $3, one fails with no usage reported, and one uses a model that has no price."""
    await world.add("landed", "odd", "later", topic="api")
    await world.add("broken", topic="hr", max_attempts=1)
    ann, bob = world.agent("ann"), world.agent("bob")
    handed = await hand_in(ann, "landed")
    usage = {"model": "big", "input_tokens": 1000, "cost_usd": 3}
    await ann.report_usage(models=[usage], task="landed", fence=handed["fence"])
    await (await Lander.start(world.agent("lander"))).land(handed)
    before = (await world.events())[-1].seq
    world.clock.advance(2 * 3600)
    await bob.do("broken", "failed", "no compiler")
    held = await ann.take(id="odd")
    await ann.report_usage(models=[{"model": "home-made", "input_tokens": 500}])
    await ann.end(held)
    return before


def rows(region):
    return region.locator("tbody tr")


async def test_spend_is_charted_and_what_is_unknown_is_never_zero(night, person):
    await person.sign_in()
    await person.visit("spend")
    chart = person.main.get_by_role("img", name="Cost for each hour, at least $3.00 in all")
    await expect(chart.locator("rect.known")).to_have_count(1)
    await expect(chart.locator("rect.unknown")).to_have_count(1)
    await person.main.get_by_text("Show as a table").click()
    hours = rows(person.region("Cost for each hour"))
    assert [await hours.nth(n).locator("td").all_inner_texts() for n in range(3)] == [
        ["unknown", "at least 500"],
        ["no usage", "no usage"],
        ["$3.00", "1,000"],
    ]
    await expect(rows(person.region("By agent"))).to_have_text(["annat least $3.00", "bobunknown"])
    await expect(rows(person.region("By model"))).to_contain_text(["big$3.00", "home-madeunknown"])
    await expect(person.main).not_to_contain_text("$0.00")
    await person.visit("spend?unit=tokens&by=task")
    await expect(rows(person.region("By task"))).to_contain_text(["1,000", "500", "unknown"])
    await person.visit(f"spend?at={night}")
    await expect(rows(person.region("By agent"))).to_have_text(["ann$3.00"])
    await expect(person.main.get_by_role("button")).to_have_count(0)


async def test_a_budget_is_set_raised_and_removed(world, night, person):
    await person.sign_in()
    await person.visit("spend?period=week")
    await person.press("Set a budget")
    await person.send("Set budget", Limit="3")
    await expect(person.main.get_by_role("img")).to_contain_text("Today's budget: $3.00")
    assert (await world.agent("ann").claim_task(id="later"))["error"] == "paused"
    await person.press("Raise")
    await world.operator.set_budget(limit=2)
    await person.dialog.get_by_role("textbox").fill("10")
    await person.press("Raise", person.dialog)
    await expect(person.dialog.get_by_role("alert")).to_contain_text("now has the limit 2")
    await person.press("Close", person.dialog)
    await expect(person.region("Budgets")).to_contain_text("of $2.00")
    await person.press("Raise")
    await person.send("Raise")
    assert (await world.agent("ann").claim_task(id="later"))["ok"]
    await person.press("Set a price")
    await person.send("Set price", Input="1", Output="5")
    await expect(person.region("Budgets")).not_to_contain_text("home-made")
    await person.press("Remove")
    await person.send("Remove")
    await expect(person.region("Budgets")).to_contain_text("No budget is set")


async def test_a_gate_is_added_opened_closed_and_removed(world, person):
    await world.add("a", "b")
    await person.sign_in()
    await person.visit("schedules")
    await person.press("Add a gate")
    for label, text in (("Name", "ship"), ("Tasks", "a, b")):
        await person.dialog.get_by_role("combobox", name=label).fill(text)
    await person.page.keyboard.press("Control+Enter")
    await expect(person.region("Gates")).to_contain_text("2 tasks behind it")
    await person.press("Open gate")
    await person.send("Open gate", Reason="Staging looks good.")
    await world.agent("ann").take(id="a")
    await person.visit("schedules?open=gate:ship")
    await expect(person.detail).to_contain_text("Staging looks good.")
    await person.press("Close gate", person.detail)
    await expect(person.dialog).to_contain_text("1 claimed")
    await person.send("Close gate")
    assert (await world.task("b"))["state"] == "blocked"
    await person.press("Remove", person.detail)
    await person.send("Remove")
    assert (await world.task("b"))["state"] == "ready"


async def test_a_schedule_is_added_takes_its_turn_and_is_removed(world, person):
    await person.sign_in()
    await person.visit("schedules")
    await person.press("Add a schedule")
    await person.send(
        "Add schedule", Name="triage", Every="2", Details="All of them.", **{"Title of each task": "Triage"}
    )
    await person.press("Add a schedule")
    await person.send(
        "Add schedule", Name="deps", **{"Or by cron": "0 6 1 1 *", "Title of each task": "Update"}
    )
    world.clock.advance(2 * 3600)
    await person.visit("schedules?open=schedule:triage")
    await expect(person.region("Schedules")).to_contain_text("Its last task, triage-1: ready")
    await expect(person.detail).to_contain_text("All of them.")
    await person.press("Remove", person.detail)
    await person.send("Remove")
    assert [one["schedule"] for one in (await world.operator.schedules())["schedules"]] == ["deps"]


async def test_a_schedule_is_edited_and_keeps_its_other_fields_and_its_turn(world, person):
    await world.add("setup")
    task = {"title": "Triage", "topic": "ops", "after": ["setup"], "inputs": ["a.md"], "review": True}
    added = await world.operator.add_schedule(name="triage", every_s=5400, task=task)
    world.clock.advance(600)
    await person.sign_in()
    await person.visit("schedules")
    await person.press("Edit")
    await person.send("Save", Attempts="5", **{"Title of each task": "Sort"})
    (one,) = (await world.operator.browse_schedules(name="triage"))["schedules"]
    assert (one["title"], one["topic"], one["next_at"]) == ("Sort", "ops", added["next_at"])
    kept = {name: task[name] for name in ("after", "inputs", "review")}
    assert one["fields"] == kept | {"priority": 2, "max_attempts": 5}


async def test_the_report_says_what_landed_what_failed_and_what_it_cost(world, night, person):
    await person.sign_in()
    await person.visit("report")
    await expect(person.region("Landed")).to_contain_text("on tallyboard/landed, 1 file. $3.00")
    await expect(person.region("Failed")).to_contain_text("no compiler")
    await expect(person.region("Failed")).to_contain_text("cost unknown")
    await expect(rows(person.region("Cost by agent"))).to_have_text(["annat least $3.00", "bobunknown"])
    await person.visit(f"report?at={night}")
    await expect(person.region("Landed")).to_be_visible()
    await expect(person.region("Failed")).to_have_count(0)


async def test_a_long_report_is_read_to_its_end(world, person):
    await world.lead.add_tasks(tasks=[{"id": f"t{n}", "title": "ᚠ" * 190} for n in range(45)])
    for number in range(45):
        await world.agent("ann").do(f"t{number}")
    assert "next_page" in await world.operator.report(budget_tokens=20_000)
    await person.sign_in()
    await person.visit("report")
    await person.main.get_by_role("link", name="Show 35 more").click()
    await expect(person.region("Done").get_by_role("listitem")).to_have_count(45)


async def test_a_reader_sees_only_its_topics_and_is_offered_nothing(world, night, person):
    await world.operator.set_budget(topic="api", limit=50)
    await world.operator.edit_gate(name="ship", add=["later"])
    await world.operator.add_schedule(name="payroll", every_s=9999, task={"title": "Pay", "topic": "hr"})
    await person.sign_in((await world.operator.grant(name="eve", role="reader", topics=["api"]))["token"])
    for view, shown in (("spend", "of $50.00"), ("schedules", "ship"), ("report", "do landed")):
        await person.visit(view)
        await expect(person.main).to_contain_text(shown)
        text = await person.main.inner_text()
        assert not any(word in text for word in ("broken", "payroll", "bob"))
        assert set(await person.main.get_by_role("button").all_inner_texts()) <= {"Refresh"}
