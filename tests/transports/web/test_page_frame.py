"""What all views share, in a browser."""

import pytest

from tests.support import browser
from tests.support.person import ACTIONS, MARKUP, VIEWS, by_web, expect

pytestmark = pytest.mark.web


async def test_every_view_shows_the_board_and_looking_writes_nothing(world, shop, person):
    waiting = await world.start_waiting(
        world.agent("docs-1").claim_paths(paths=["api/webhooks.py"], wait_s=50)
    )
    await person.sign_in()
    await expect(person.page).to_have_title("(5) test · Tallyboard")
    shown = {
        "paths": "Place 1, behind api-1",
        "home": "May I default the missing currencies",
        "tasks": "after tax (review)",
        "graph": "Roll out to 5% of sessions",
        "agents": "Signatures are checked",
        "timeline": "Add the payment_intents table",
        "entries": "contested",
        "entries?q=idempotency": "api/decision/idempotency@1",
        "threads": "Who retries a declined card?",
        "journal": "Verified",
    }
    for route, text in shown.items():
        await person.visit(route)
        await expect(person.main).to_contain_text(text)
    for route, text in shop.items():
        await person.visit(route)
        await expect(person.detail).to_contain_text(text)
    await person.visit("entries?open=entry:ops/decision/replay-window")
    await expect(person.detail).to_contain_text("source api/finding/webhook-retries@1 is contested−10")
    assert await by_web(world) == []
    waiting.cancel()


async def test_an_auditor_sees_it_all_and_has_no_actions(world, shop, person):
    await person.sign_in(await world.token("eve", "auditor"))
    await expect(person.region("Mail")).to_contain_text("May I default")
    for route in ("home", "agents", *shop):
        await person.visit(route)
        await expect(person.page.locator("body")).to_contain_text(shop.get(route, "api-1"))
        await person.page.keyboard.press("n")
        await expect(person.page.get_by_role("button", name=ACTIONS)).to_have_count(0)
        await expect(person.page.locator("select, textarea, dialog")).to_have_count(0)


async def test_live_updates_keep_scroll_focus_selection_and_half_typed_text(world, person):
    await world.add(*(f"a{n}" for n in range(80)))
    ann, page = world.agent("ann"), person.page
    thread = (await ann.say(to=["operator"], body="Which one?"))["thread"]
    await person.stop_polling()
    await person.sign_in()
    await person.visit(f"tasks?state=ready&open=thread:{thread}")
    content, box = page.locator("main .content"), person.detail.get_by_role("textbox")
    await content.evaluate("node => node.scrollTop = 900")
    await box.fill("The second, because")
    await box.evaluate("node => node.setSelectionRange(4, 10)")
    row = person.main.get_by_role("link", name="do a35", exact=True)
    top = (await row.bounding_box())["y"]
    await world.add("first", priority=0)
    await ann.say(thread=thread, body="Or the third?")
    await expect(person.main).to_contain_text("do first")
    await expect(person.detail).to_contain_text("Or the third?")
    assert abs((await row.bounding_box())["y"] - top) < 2
    await page.keyboard.type("first")
    await expect(box).to_have_value("The first, because")
    # A row keeps the focus as it moves, and a draft outlives its form.
    await row.focus()
    await world.lead.edit_task(id="a35", priority=0)
    await expect(person.main.locator("tbody tr").first).to_contain_text("do a35")
    await expect(row).to_be_focused()
    await page.keyboard.press("Escape")
    await expect(person.detail).to_have_count(0)
    await page.go_back()
    await expect(box).to_have_value("The first, because")
    await box.press("Control+Enter")
    await expect(box).to_have_value("")
    assert (await ann.read_mail())["messages"][0]["body"] == "The first, because"


async def test_what_agents_write_stays_text_everywhere(world, person):
    ann, name = world.agent("ann"), '<b>"x"&y#z?'
    await world.lead.add_tasks(
        tasks=[
            {"id": name, "title": MARKUP, "body": MARKUP, "labels": ["<i>"], "inputs": ["javascript:a/b/c"]},
            {"id": "__proto__", "title": MARKUP, "after": [name]},
        ]
    )
    await ann.take(id=name)
    await ann.claim_task(id=name, progress=MARKUP)
    await ann.claim_paths(paths=["<u>.py"], reason=MARKUP)
    await ann.update_state(uri="api/note/a", body=MARKUP, digest=MARKUP, sources=[MARKUP])
    thread = (await ann.say(to=["operator"], subject=MARKUP, body=MARKUP))["thread"]
    await person.sign_in()
    details = (f"home?open={one}" for one in ("entry:api/note/a", f"thread:{thread}", "path:<u>.py"))
    for route in (*VIEWS, *details):
        await person.visit(route)
        await expect(person.detail if "open" in route else person.main).to_contain_text(MARKUP)
        await expect(person.page.locator(".stage :is(img, script, u, a:not([href^='#/']))")).to_have_count(0)
    await person.visit("tasks")
    await person.region("Claimed").get_by_role("link").click()
    await expect(person.detail.locator("pre").first).to_have_text(MARKUP)
    await expect(person.page.locator(".stage :is(img, script, a:not([href^='#/']))")).to_have_count(0)


async def test_it_works_by_keyboard_alone(world, person):
    await world.add("a", "b", "c")
    await person.sign_in()
    page, keys = person.page, person.page.keyboard
    await keys.press("2")
    await expect(person.region("Ready")).to_be_visible()
    for key in ("j", "j", "j", "k", "Enter"):
        await keys.press(key)
    await expect(person.detail.get_by_role("heading", name="do b")).to_be_visible()
    await keys.press("Escape")
    await expect(person.detail).to_have_count(0)
    await keys.press("n")
    await keys.type("join 2 lists")
    await keys.press("Enter")
    await expect(person.region("Ready")).to_contain_text("join 2 lists")
    await expect(page.get_by_role("link", name="do b")).to_be_focused()
    await keys.type("/lists")
    await expect(person.main.locator("tbody tr")).to_have_count(1)
    await keys.press("Escape")
    await keys.press("?")
    await expect(person.dialog).to_contain_text("Next row")


async def test_it_fits_a_narrow_window_with_its_views_in_a_menu(shop, person):
    page = person.page
    await page.set_viewport_size({"width": 360, "height": 700})
    await person.sign_in()
    overflowing = (
        "nodes => nodes.filter(node => node.scrollWidth > node.clientWidth).map(node => node.className)"
    )
    for route in (*await person.views(), *shop, "journal?at=100&open=event:90"):
        await person.visit(route)
        parts = "html, .sidebar, .slider, .tabs" + ", .content" * (route != "graph")
        assert await page.locator(parts).evaluate_all(overflowing) == [], route
    await person.press("Menu")
    await page.get_by_role("navigation", name="Views").get_by_role("link", name="Agents").click()
    await expect(page.get_by_role("heading", name="Agents", level=1)).to_be_visible()
    await expect(page.get_by_role("navigation", name="Views")).to_be_hidden()


@pytest.mark.skipif(browser.NAME == "firefox", reason="Its colour scheme cannot be set from outside")
async def test_it_follows_the_systems_theme_until_one_is_chosen(person):
    page = person.page
    await person.sign_in()
    light, dark, stage = "rgb(255, 255, 255)", "rgb(24, 25, 30)", page.locator(".stage")
    await expect(stage).to_have_css("background-color", light)
    await page.emulate_media(color_scheme="dark")
    await expect(stage).to_have_css("background-color", dark)
    await person.press("Theme: auto")
    await page.reload()
    await expect(stage).to_have_css("background-color", light)


async def test_the_focus_follows_what_is_opened_and_comes_back(world, person):
    await world.add("a", "b", "c")
    await person.sign_in()
    await person.visit("tasks")
    keys, row = person.page.keyboard, person.main.get_by_role("link", name="do b")
    for where, key in ((person.detail, "Escape"), (person.detail.get_by_label("Close the detail"), "Enter")):
        await row.press("Enter")
        await expect(person.detail).to_be_focused()
        await where.press(key)
        await expect(row).to_be_focused()
    await row.press("Enter")
    await expect(person.detail).to_be_focused()
    await keys.press("j")
    await expect(person.main.get_by_role("link", name="do c")).to_be_focused()
    await person.page.get_by_role("button", name="Skip to the view").press("Enter")
    await expect(person.main).to_be_focused()
