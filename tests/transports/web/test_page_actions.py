"""Every action names the state that it expects, and happens once."""

import pytest

from tallyboard.kernel import limits
from tests.support import browser
from tests.support.person import by_web, expect

pytestmark = pytest.mark.web

NO_WAKES = """{const real = fetch;
    window.fetch = (url, ...rest) => url.includes("/wake") ? new Promise(() => {}) : real(url, ...rest)}"""
LOSE_FIRST_REPLY = """{const real = fetch; let sent = 0;
    window.fetch = async (url, ...rest) => {
        const reply = await real(url, ...rest);
        if (url.includes("add_tasks") && !sent++) throw new TypeError("lost");
        return reply;
    }}"""


async def failed(world, *ids):
    for task_id in ids:
        await world.lead.add_tasks(tasks=[{"id": task_id, "title": task_id, "max_attempts": 1}])
        ann = world.agent("ann")
        await ann.end(await ann.take(id=task_id), outcome="failed")


async def test_a_stale_reopen_leaves_the_task_with_the_agent_that_has_claimed_it(world, person):
    await failed(world, "a")
    await person.page.add_init_script(NO_WAKES)
    await person.stop_polling()
    await person.sign_in()
    await world.lead.edit_task(id="a", state="open")
    await world.agent("bob").take()
    await person.press("Reopen")
    await expect(person.page.locator(".notice")).to_contain_text("a is claimed by bob now, not failed.")
    assert (await world.task("a"))["holder"] == "bob"


async def test_a_click_reaches_the_row_that_was_pressed_though_the_board_changes(world, person):
    await failed(world, "a", "b")
    page = person.page
    await person.sign_in_and_stop_time()
    await person.main.get_by_role("listitem").filter(has_text="a · ").get_by_text("Reopen").hover()
    await page.mouse.down()
    await world.lead.edit_task(id="b", state="cancelled")
    await page.evaluate("import('/static/loading.js').then(({load}) => load())")
    await page.mouse.up()
    await expect(page.locator(".notice")).to_have_text("a is ready.")


async def test_a_click_does_not_reach_the_row_that_slid_under_the_pointer(world, person):
    await failed(world, "a", "b")
    page = person.page
    await person.sign_in_and_stop_time()
    buttons = person.main.get_by_role("button", name="Reopen")
    box = await buttons.first.bounding_box()
    spot = box["x"] + 9, box["y"] + 9
    await page.mouse.click(*spot)
    await expect(buttons).to_have_count(1)
    assert await buttons.bounding_box() == box
    await page.mouse.click(*spot)
    await page.clock.resume()
    await person.visit("home")
    await expect(buttons).to_be_enabled()
    # The second half of a slow double click.
    await buttons.hover()
    await page.mouse.down(click_count=2)
    await page.mouse.up(click_count=2)
    await person.visit("tasks")
    assert sorted((await world.states()).values()) == ["failed", "ready"]


@pytest.mark.skipif(browser.NAME == "firefox", reason="Playwright cannot relay its requests")
async def test_an_action_whose_reply_was_lost_is_not_done_again(world, person):
    await person.page.add_init_script(LOSE_FIRST_REPLY)
    await person.sign_in()
    await person.press("New task")
    await person.dialog.get_by_label("Title").fill("Once")
    await person.press("Add task")
    await expect(person.dialog.get_by_role("alert")).to_be_visible()
    await person.send("Add task")
    assert (await by_web(world)).count(("operator", "task.added")) == 1


async def test_a_picker_completes_ids_by_title_with_the_keyboard_and_the_mouse(world, person):
    await world.lead.add_tasks(tasks=[{"title": "Write the schema"}, {"title": "Bill monthly"}])
    await world.agent("annabel").take()
    await person.sign_in()
    await person.press("New task")
    after = person.dialog.get_by_label("After", exact=True)
    options = person.dialog.get_by_role("listbox").get_by_role("option")
    await after.fill("month")
    await expect(options).to_have_text(["t2Bill monthly (ready)"])
    await after.press("ArrowDown")
    await after.press("Enter")
    await after.press("ArrowDown")
    await expect(options).to_have_text(["t1Write the schema (claimed)"])
    await options.click()
    await expect(after).to_have_value("t2, t1, ")
    await person.dialog.get_by_label("Assignee").fill("bel")
    await options.click()
    await person.dialog.get_by_label("Topic").click()
    await expect(options).to_have_text(["general"])
    await person.page.keyboard.press("Escape")
    await person.send("Add task", Title="Send invoices")
    shown = await world.lead.status(id="t3")
    assert shown["task"]["assignee"] == "annabel"
    assert [one["id"] for one in shown["prerequisites"]] == ["t1", "t2"]


async def test_cancel_reopen_and_force_release_say_whom_and_what_they_affect(world, person):
    await world.add("base")
    await world.add("held", after=["base"], assignee="ann")
    await world.add("later", after=["held"])
    await world.add("part", parent="later")
    await world.agent("bob").do("base")
    await world.agent("ann").take(id="held")
    await person.keep_notices()
    await person.sign_in()
    await person.visit("tasks?open=task:base")
    await person.press("Reopen")
    await expect(person.dialog).to_contain_text("the holder is told:helddo heldann")
    await person.press("Close")
    await person.visit("tasks?open=task:held")
    await person.press("Cancel task")
    await expect(person.dialog).to_contain_text("ann loses the claim.")
    await expect(person.dialog.locator("li .code")).to_have_text(["later", "part"])
    await person.press("Close")
    await person.press("Force release")
    await person.send("Force release")
    await expect(person.page.locator(".notice")).to_contain_text("no longer assigned to ann")
    assert (await world.agent("bob").claim_task())["task"]["id"] == "held"


async def test_every_field_is_edited_and_an_edit_that_came_first_is_not_overwritten_unseen(world, person):
    long = "A line of the plan.\n" * 1000
    await world.add("first", "whole")
    await world.add("a", body=long, labels=["old"], inputs=["the talk, part 2"])
    await person.sign_in()
    await person.visit("tasks?open=task:a")
    field = person.dialog.get_by_label
    await person.press("Edit")
    await expect(field("Details")).to_have_value(long)
    await field("Labels").fill("x, y")
    await world.lead.edit_task(id="a", labels=["theirs"])
    await person.press("Save")
    await expect(person.dialog.get_by_role("alert")).to_contain_text("a was edited after you looked")
    await person.press("Close")
    await person.press("Edit")
    await expect(person.dialog).to_contain_text("since you typed this, to: theirs")
    await field("After", exact=True).fill("frist")
    await person.press("Save")
    await expect(person.dialog.get_by_role("alert")).to_contain_text("After: There is no task 'frist'.")
    await field("Priority").select_option("1")
    await field("Attempts").fill("7")
    await field("Delay in minutes").fill(str(limits.DELAY_MAX_S // 60 + 1))
    assert await field("Delay in minutes").evaluate("node => node.validity.rangeOverflow")
    await expect(field("Delay in minutes")).to_have_attribute("max", str(limits.DELAY_MAX_S // 60))
    await field("Delay in minutes").fill("2")
    await field("Done only after").check()
    typed = {"Title": "New", "After": "first", "Part of": "whole", "Assignee": "ann", "Gates": "ci"}
    await person.send("Save", **typed, Paths="a,b.py\nsrc/", Inputs="the talk, part 2\nthe spec")
    saved = await world.operator.task_fields(id="a")
    assert saved | {"cursor": None} == {
        "ok": True,
        "cursor": None,
        "id": "a",
        "state": "blocked",
        "title": "New",
        "body": long,
        "priority": 1,
        "after": ["first"],
        "parent": "whole",
        "assignee": "ann",
        "labels": ["x", "y"],
        "paths": ["a,b.py", "src/"],
        "inputs": ["the talk, part 2", "the spec"],
        "gates": ["ci"],
        "review": True,
        "max_attempts": 7,
        "delay_s": 120,
    }
    await person.press("Edit")
    await field("Delay in minutes").fill("")
    await person.send("Save", **dict.fromkeys(("Details", "After", "Part of", "Assignee", "Gates"), ""))
    assert (await world.agent("bob").claim_task(id="a"))["ok"]
    await expect(person.detail).to_contain_text("Holderbob")
    await person.press("Add a note")
    await person.send("Add a note", **{"What its holders are told": "Use EUR."})
    await expect(person.detail).to_contain_text("Answers and notesoperatorUse EUR.")
    await person.press("Mark done")
    await person.send("Mark done")
    assert (await world.task("a"))["state"] == "done"


async def test_an_edit_does_not_reach_a_task_that_was_finished_meanwhile(world, person):
    await world.add("a")
    ann = world.agent("ann")
    held = await ann.take()
    await person.sign_in()
    await person.visit("tasks?open=task:a")
    await person.press("Edit")
    await person.dialog.get_by_label("Details").fill("Use EUR.")
    await ann.end(held)
    await person.press("Save")
    await expect(person.dialog.get_by_role("alert")).to_contain_text("a is done now, not claimed.")


async def test_an_author_is_offered_nothing_that_needs_a_planner(world, person):
    token = (await world.operator.grant(name="eve", role="worker"))["token"]
    await person.sign_in(token)
    await person.press("New task")
    await person.send("Add task", Title="Mine")
    await world.agent("ann").do("t1", "blocked", "Why?")
    await person.visit("tasks?open=task:t1")
    await expect(person.detail.locator(".buttons").first.get_by_role("button")).to_have_text(["Edit"])


async def test_a_verdict_does_not_undo_one_that_came_first(world, person):
    await world.add("a", review=True)
    await world.agent("ann").do("a")
    await person.sign_in()
    await person.visit("tasks?open=task:a")
    await person.press("Send back")
    await person.dialog.get_by_label("Reason").fill("No tests.")
    await world.agent("bob").review(target="a", verdict="endorse")
    await person.press("Send back", person.dialog)
    await expect(person.dialog.get_by_role("alert")).to_contain_text("a is done now, not in review.")
