"""Tasks, their graph, the timeline and agents, in a browser."""

import pytest

from tests.support.person import VIEWS, by_web, expect

pytestmark = pytest.mark.web


async def test_the_operator_steers_tasks_paths_entries_and_mail(world, person):
    ann = world.agent("ann")
    await ann.claim_paths(paths=["src/"])
    await ann.update_state(uri="api/note/a", body="one", digest="one")
    await person.sign_in()
    await person.press("New task")
    await person.dialog.get_by_label("Title").fill("Fix the build")
    await person.dialog.get_by_label("After", exact=True).fill("nothing")
    await person.press("Add task")
    await expect(person.dialog.get_by_role("alert")).to_contain_text("nothing")
    await person.send("Add task", After="", Labels="ci, urgent")
    assert (await world.task("t1"))["labels"] == ["ci", "urgent"]
    await ann.take()
    await person.visit("tasks?open=task:t1")
    await person.detail.get_by_label("Priority").select_option("0")
    await expect(person.detail).to_contain_text("operator changed priority to 0")
    for verb, state in (("Force release", "ready"), ("Cancel task", "cancelled")):
        await person.press(verb)
        await person.send(verb)
        assert await world.states() == {"t1": state}
        await expect(person.detail).to_contain_text(f"State{state}")
    await person.visit("paths")
    await person.press("Force release")
    await person.send("Force release")
    await expect(person.main).to_contain_text("No path is claimed")
    # A verdict is on the version that was read, whatever has been written since.
    await person.visit("entries?open=entry:api/note/a")
    await person.press("Verify")
    await ann.update_state(uri="api/note/a", body="two", digest="two", expect_version=1)
    await person.send("Verify")
    versions = (await ann.history(uri="api/note/a"))["versions"]
    assert [version["status"] for version in versions] == ["unverified", "verified"]
    await person.press("Send mail")
    await person.send("Send", To="ann", Message="Thank you.")
    assert (await ann.read_mail())["messages"][0]["from"] == "operator"
    assert {actor for actor, _ in await by_web(world)} == {"operator"}


async def test_time_left_follows_renewals_and_expiry(world, person):
    await world.add("a")
    await world.agent("ann").take(ttl_s=630)
    await person.page.clock.install()
    await person.sign_in()
    await expect(person.main).to_contain_text("10m left")
    await world.agent("ann").take(id="a", ttl_s=1250)
    await person.page.clock.fast_forward(11_000)
    await expect(person.main).to_contain_text("20m left")
    world.clock.advance(1250)
    await expect(person.main).to_contain_text("Nobody holds a task")


async def test_ten_thousand_tasks_are_paged_filtered_and_drawn_in_pieces(world, person):
    for first in (0, 5000):
        tasks = [
            {"id": f"n{n}", "title": f"Convert module {n}", "after": [f"n{n // 3}"] * (n > 0)}
            for n in range(first, first + 5000)
        ]
        assert (await world.lead.add_tasks(tasks=tasks))["ok"]
    page = person.page
    await person.sign_in()
    for view in VIEWS:
        await person.visit(view)
        assert await page.locator("*").count() < 3000, view
    await expect(person.main).to_contain_text("Verified")
    await person.visit("tasks")
    await page.get_by_role("link", name="Show all 9,999").click()
    await page.get_by_role("link", name="Last").click()
    await expect(person.main).to_contain_text("9,901–9,999 of 9,999")
    await expect(person.main).to_contain_text("Convert module 9999")
    await page.get_by_label("Filter tasks").fill("module 7777")
    await expect(person.main.locator("tbody tr")).to_have_count(1)
    await page.get_by_role("link", name="Convert module 7777").click()
    await page.get_by_role("link", name="Show in graph").click()
    await expect(page.locator(".node")).to_have_count(10)
    await expect(page.locator(".node.current")).to_be_in_viewport()
    lefts = await page.locator(".node").evaluate_all("nodes => nodes.map(node => node.offsetLeft)")
    assert lefts == sorted(set(lefts))


async def test_the_graph_and_the_panel_follow_what_a_part_inherits_also_on_a_phone(world, person):
    await world.add("schema", "other")
    await world.add("billing", after=["schema"])
    await world.add("pdf", parent="billing")
    page = person.page
    await person.sign_in()
    for centre in ("pdf", "schema"):
        await person.visit("graph")
        await page.get_by_label("Around a task").fill(centre[:2])
        await page.get_by_role("option", name=centre).click()
        await expect(page.locator(".node.centre .code")).to_have_text(centre)
        await expect(page.locator(".node .code")).to_have_text(["schema", "pdf", "billing"])
    await page.set_viewport_size({"width": 390, "height": 780})
    await person.visit("tasks")
    reason = person.main.get_by_text("after schema (ready), child pdf (blocked)")
    await expect(reason).to_be_in_viewport(ratio=1)
    await person.visit("tasks?open=task:schema")
    holds_up = person.detail.locator("section", has_text="Holds up")
    await expect(holds_up.get_by_role("link")).to_have_text(["billing", "pdf"])
    await page.get_by_role("link", name="Show in graph").click()
    await page.locator(".node.centre a").click()
    await expect(person.detail).to_contain_text("Holds up")
    await page.locator(".node.current a").click(trial=True)


async def test_the_timeline_and_the_panel_say_what_came_of_each_claim(world, person):
    await world.add("taken", "cancelled", "returned", "reopened")
    await world.add("back", "approved", "waiting", review=True)
    for name in ("taken", "cancelled"):
        await world.agent(name).take(id=name)
    await world.agent("returned").do("returned", "returned")
    for name in ("back", "approved", "waiting", "reopened"):
        await world.agent(name).do(name)
    await world.operator.take_back_task(id="taken")
    await world.operator.edit_task(id="cancelled", state="cancelled")
    await world.operator.edit_task(id="reopened", state="open")
    await world.operator.review(target="back", verdict="contest", reason="No tests.")
    await world.operator.review(target="approved", verdict="endorse")
    await person.sign_in()
    await person.visit("timeline")
    said = await person.page.locator(".bar").evaluate_all("bars => bars.map(bar => bar.title)")
    assert {one.split()[0]: one.split(": ")[1].split(", 0s")[0] for one in said} == {
        "taken": "taken away",
        "cancelled": "cancelled",
        "returned": "given up",
        "reopened": "handed in, then reopened",
        "back": "sent back",
        "approved": "done",
        "waiting": "in review",
    }
    await expect(person.page.locator(".bar[data-tone=done]")).to_have_count(1)
    await person.visit("timeline?open=task:approved")
    await expect(person.detail).to_contain_text("Reviewapproved by operator")
    await person.visit("timeline?open=task:back")
    await expect(person.detail).to_contain_text("done, but sent back")
    await expect(person.detail.locator(".badge[data-tone=done]")).to_have_count(0)


async def test_agents_are_named_whole_with_every_hold_its_own_time_and_their_own_progress(world, person):
    name, ids = "work-505ab-12", [f"n{n}" for n in range(10)]
    await world.add(*ids)
    await world.agent("ann").take(id="n0", progress="Half of it")
    await world.operator.take_back_task(id="n0")
    for number, task_id in enumerate(ids):
        await world.agent(name).take(id=task_id, ttl_s=1230 + 60 * number, progress="Mine" * (number == 1))
    await person.sign_in()
    for view in ("timeline", "tasks", "agents"):
        await person.visit(view)
        shown = person.main.locator("td, .lane > b").filter(has_text=name, visible=True).last
        assert await shown.evaluate("node => node.scrollWidth <= node.clientWidth"), view
    await expect(person.main.locator(".hold", has_text="n7")).to_contain_text("27m left")
    await expect(person.main).to_contain_text("Mine")
    await expect(person.main).not_to_contain_text("Half of it")
    await person.main.get_by_role("link", name="Show all 10").click()
    await expect(person.main.locator("tbody tr")).to_have_count(10)
    await person.visit("tasks?open=task:n0")
    await expect(person.detail).to_contain_text("From ann, an earlier holder")


async def test_an_agent_at_work_in_another_topic_is_not_said_to_hold_nothing(world, person):
    await world.add("a", topic="api")
    await world.agent("ann").take(id="a")
    await person.sign_in(await world.token("rae", "reader", ["web"]))
    await person.visit("agents")
    await expect(person.main.locator("tr", has_text="ann")).to_contain_text("Nothing in your topics")


async def test_parked_tasks_have_a_list_of_their_own(world, person):
    await world.add("first")
    await world.add(*(f"b{n}" for n in range(12)), after=["first"])
    await world.add("asks")
    await world.agent("ann").do("asks", "blocked", "Which currency?")
    await person.sign_in()
    await person.visit("tasks")
    await person.main.get_by_role("link", name="Parked 1").click()
    await expect(person.region("Parked").locator("tbody tr")).to_contain_text(["Which currency?"])
