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


@pytest.mark.timeout(600)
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
