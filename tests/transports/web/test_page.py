"""The page, in Chromium, against a real server."""

import asyncio
import os
import re
import sqlite3
from contextlib import closing

import pytest
from playwright.async_api import expect

from docs import sample_board
from tallyboard.transports.http.server import bind, serving
from tests.support import browser
from tests.support.clients import http
from tests.support.landing import BASE, Lander, hand_in
from tests.support.world import eventually

pytestmark = pytest.mark.web

VIEWS = ("home", "tasks", "graph", "agents", "timeline", "paths", "entries", "threads", "journal")
ACTIONS = re.compile(
    "^(New task|Send.*|Write to .*|Reply|Mark handled|Resume|End|Reopen|Cancel task|Approve|Verify|Refute"
    "|Force release)$"
)
GO = """hash => new Promise(done => {
    addEventListener("hashchange", () => done());
    const before = location.href;
    location.hash = hash;
    if (location.href === before) done();
})"""
NO_POLLING = "{const set = setTimeout; setTimeout = (run, ms) => ms > 6000 ? 0 : set(run, ms)}"
MARKUP = '<img src=x onerror="document.title=1"><script>document.title=1</script>'

# It only ends a test that has failed.
expect.set_options(timeout=30_000)


class Person:
    def __init__(self, page, url):
        self.page = page
        self.url = url
        self.main = page.locator("main")
        self.detail = page.get_by_role("complementary")
        self.dialog = page.get_by_role("dialog")

    async def sign_in(self, token=None):
        await self.page.goto(await browser.link(self.url, token))
        await self.loaded()

    async def visit(self, route):
        await self.page.evaluate(GO, f"#/{route}")
        await self.loaded()

    async def loaded(self):
        await expect(self.page.locator(".stage")).to_have_attribute("aria-busy", "false")

    async def press(self, name, within=None):
        await (within or self.page).get_by_role("button", name=name, exact=True).click()

    async def send(self, verb, **fields):
        for label, value in fields.items():
            await self.dialog.get_by_role("textbox", name=label, exact=True).fill(value)
        await self.press(verb, self.dialog)
        await expect(self.dialog).to_have_count(0)

    def region(self, name):
        return self.page.get_by_role("region", name=name, exact=True)

    async def stop_polling(self):
        """What changes after this has come through the wake stream."""
        await self.page.add_init_script(NO_POLLING)


@pytest.fixture
async def person(url):
    """No test may cause a script error, a breach of the content policy or a request to another host."""
    if browser.program() is None:
        (pytest.fail if os.environ.get("TALLYBOARD_TEST_NO_SKIP") else pytest.skip)(
            "Chromium is not installed"
        )
    faults = []
    async with browser.chromium() as chromium:
        context = await chromium.new_context(viewport={"width": 1360, "height": 780}, locale="en-GB")
        page = await context.new_page()
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("request", lambda sent: sent.url.startswith("http://127.0.0.1:") or faults.append(sent.url))
        page.on("console", lambda said: "Content Security" in said.text and faults.append(said.text))
        yield Person(page, url)
    assert faults == []


@pytest.fixture
async def shop(world):
    await sample_board.play(world)
    (paused,) = (one["thread"] for one in (await world.operator.attention())["needs"] if "thread" in one)
    return {
        "tasks?open=task:webhooks": "Signatures are checked",
        "entries?open=entry:api/finding/webhook-retries": "ops/decision/replay-window@1",
        f"threads?open=thread:{paused['thread']}": "We still disagree",
        "paths?open=path:api/webhooks.py": "api-1 claimed api/webhooks.py",
    }


async def by_web(world):
    return [(event.actor, event.type) for event in await world.events() if event.via == "web"]


async def test_every_view_shows_the_board_and_looking_writes_nothing(world, shop, person):
    waiting = await world.start_waiting(
        world.agent("docs-1").claim_paths(paths=["api/webhooks.py"], wait_s=50)
    )
    await person.sign_in()
    await expect(person.page).to_have_title("(5) test · Tallyboard")
    shown = {
        "paths": "1. api/webhooks.py",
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


async def test_an_auditor_sees_it_all_and_has_no_actions(world, shop, person):
    await person.sign_in(await world.token("eve", "auditor"))
    await expect(person.region("Mail")).to_contain_text("May I default")
    for route in ("home", "agents", *shop):
        await person.visit(route)
        await expect(person.page.locator("body")).to_contain_text(shop.get(route, "api-1"))
        await person.page.keyboard.press("n")
        await expect(person.page.get_by_role("button", name=ACTIONS)).to_have_count(0)
        await expect(person.page.locator("select, textarea, dialog")).to_have_count(0)


async def test_a_token_signs_in_sees_only_its_topics_and_is_signed_out_when_revoked(world, shop, person):
    page, token = person.page, await world.token("guest", "reader", ["web"])
    await person.stop_polling()
    await page.goto(f"{person.url}/web/enter?code=used")
    await expect(page.get_by_role("alert")).to_contain_text("has been used, or has expired")
    for wrong, why in (("tbk_wrong", "not one of this board's"), ("größe", "not a token")):
        await page.get_by_label("Token").fill(wrong)
        await person.press("Sign in")
        await expect(page.get_by_role("alert")).to_contain_text(why)
    await page.get_by_label("Token").fill(token)
    await person.press("Sign in")
    await expect(person.main).to_contain_text("Add the wallet buttons")
    assert await page.evaluate("document.cookie") == ""
    for view in VIEWS:
        await person.visit(view)
        await expect(page.get_by_role("alert")).to_have_count(0)
        await expect(person.main).not_to_contain_text(re.compile("Backfill|currenc|declined|deduplicate"))
    await world.operator.revoke(name="guest")
    await expect(page.get_by_role("heading", name="Sign in to Tallyboard")).to_be_visible()


async def test_a_sign_in_lasts_across_reloads_and_tabs_and_its_cookie_is_no_use_elsewhere(world, person):
    await person.sign_in()
    assert person.page.url == f"{person.url}/"
    await person.page.reload()
    await person.loaded()
    tab = Person(await person.page.context.new_page(), person.url)
    await tab.stop_polling()
    await tab.page.goto(f"{person.url}/#/tasks")
    await tab.loaded()
    await world.operator.add_tasks(tasks=[{"title": "Seen in the second tab"}])
    await expect(tab.main).to_contain_text("Seen in the second tab")

    async with serving(world.dispatcher, bind("127.0.0.1", 0)) as neighbour, http(person.url) as replay:
        sent = await (await tab.page.goto(neighbour)).request.all_headers()
        assert await tab.page.evaluate("localStorage.length") == 0
        headers = {"Cookie": sent["cookie"], "Origin": person.url}
        assert (await replay.post("/v1/tools/overview", headers=headers)).status_code == 401
        await tab.page.goto(await browser.link(person.url))
    await tab.loaded()
    # The first tab goes on under the second's new sign-in, and signs both out.
    await person.visit("tasks")
    await person.press("Sign out")
    await expect(person.page.get_by_label("Token")).to_be_visible()
    await tab.page.reload()
    await expect(tab.page.get_by_label("Token")).to_be_visible()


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


async def test_a_slow_look_at_the_past_says_so_and_can_be_left(world, shop, person, monkeypatch):
    page, read, may_answer = person.page, world.dispatcher.past.read, asyncio.Event()

    async def slowly(*arguments):
        await may_answer.wait()
        return await read(*arguments)

    monkeypatch.setattr(world.dispatcher.past, "read", slowly)
    await person.sign_in()
    await person.visit("entries?q=tax")
    await page.get_by_role("slider").fill("2")
    await expect(page.locator(".where")).to_contain_text("Reading the journal")
    await expect(person.main.locator(".content")).to_have_css("opacity", "0.45")
    await person.press("Back to live")
    await page.keyboard.press("2")
    await expect(person.region("In review")).to_contain_text("Round tax per line")
    await expect(page.get_by_role("alert")).to_have_count(0)
    may_answer.set()
    await person.visit("entries?q=tax&at=2")
    await expect(person.main).to_contain_text("No entry matches")


async def test_the_slider_shows_the_past_without_actions(world, shop, person):
    page = person.page
    claimed = next(event.seq for event in await world.events("task.claimed") if event.data["id"] == "tax")
    await person.sign_in()
    await person.visit("tasks?open=task:tax")
    track = await page.get_by_role("slider").bounding_box()
    await page.mouse.move(track["x"] + track["width"] - 7, track["y"] + 10)
    await page.mouse.down()
    await page.mouse.move(track["x"] - 20, track["y"] + 10, steps=20)
    await page.mouse.up()
    await expect(page.locator(".where")).to_contain_text("Event 1 of")
    await expect(person.main).to_contain_text("No tasks yet")
    await page.get_by_role("slider").fill(str(claimed))
    await expect(person.region("Claimed")).to_contain_text("Round tax per line")
    await expect(person.detail).not_to_contain_text("Rounds half to even")
    await expect(page.get_by_role("button", name=ACTIONS)).to_have_count(0)
    await page.keyboard.press("[")
    await expect(person.region("Ready")).to_contain_text("Round tax per line")
    for key in "134567892":
        await page.keyboard.press(key)
        await expect(page.locator(".views a").nth(int(key) - 1)).to_have_attribute("aria-current", "page")
        await person.loaded()
        await expect(page.get_by_role("alert")).to_have_count(0)
        await expect(page.locator(".where")).to_contain_text(f"Event {claimed - 1} of")
    for when, region, text in (
        ("50m ago", "Claimed", "payment_intents"),
        ("soon", None, "not a position or a time"),
    ):
        await person.press("Back to live")
        await expect(person.region("In review")).to_contain_text("Round tax per line")
        await page.get_by_label("Go to a time").fill(when)
        await page.keyboard.press("Enter")
        await expect(person.region(region) if region else page.get_by_role("alert")).to_contain_text(text)
    await expect(page.locator("footer.slider")).to_contain_text("No such moment")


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


async def test_provenance_leads_both_ways_between_entries_with_spaces_in_their_names(world, person):
    await world.lead.update_state(uri="t/note/first idea", digest="The source")
    await world.lead.update_state(uri="t/note/a plan", digest="The heir", sources=["t/note/first idea"])
    await person.sign_in()
    await person.visit("entries?open=entry:t/note/a+plan")
    for address, digest in (("t/note/first idea@1", "The source"), ("t/note/a plan@1", "The heir")):
        await person.detail.get_by_role("link", name=address, exact=True).first.click()
        await expect(person.detail.get_by_role("heading", name=digest)).to_be_visible()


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


async def test_it_fits_a_narrow_window_and_follows_the_theme(shop, person):
    page = person.page
    await page.set_viewport_size({"width": 360, "height": 700})
    await person.sign_in()
    overflowing = (
        "nodes => nodes.filter(node => node.scrollWidth > node.clientWidth).map(node => node.className)"
    )
    for route in (*VIEWS, *shop):
        await person.visit(route)
        parts = "html, .sidebar, .slider, .tabs" + ", .content" * (route != "graph")
        assert await page.locator(parts).evaluate_all(overflowing) == [], route
    light, dark, stage = "rgb(255, 255, 255)", "rgb(24, 25, 30)", page.locator(".stage")
    await expect(stage).to_have_css("background-color", light)
    await page.emulate_media(color_scheme="dark")
    await expect(stage).to_have_css("background-color", dark)
    await person.press("Theme: auto")
    await page.reload()
    await expect(stage).to_have_css("background-color", light)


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


async def test_the_journal_gives_each_event_its_sentence_with_links(world, person):
    await world.add("added")
    await world.agent("ann").claim_paths(paths=["<b>.py", "b c.py"])
    await world.operator.set_config(name="tasks.backoff_s", value=3)
    await person.sign_in()
    await person.visit("journal")
    for words in ("lead added added", "ann claimed <b>.py, b c.py", "operator set tasks.backoff_s to 3"):
        await expect(person.main).to_contain_text(words)
    await expect(person.main.locator("td a.code")).to_have_text(["<b>.py", "b c.py", "added", "added"])


async def test_a_damaged_journal_is_shown_as_damaged(world, person, tmp_path):
    await world.add("a")
    await person.sign_in()
    await person.visit("journal")
    await expect(person.main).to_contain_text("Verified")
    with closing(sqlite3.connect(next(tmp_path.glob("board/*.db")), isolation_level=None)) as db:
        db.execute("UPDATE texts SET text = '{}' WHERE seq = 3")
    await person.press("Verify again")
    await expect(person.main).to_contain_text("DamagedEvent 3: its text does not match")


async def test_a_stopped_server_is_reported_and_a_draft_survives_signing_in_again(world, person):
    page, token = person.page, await world.token("boss", "operator")
    async with serving(world.dispatcher, bind("127.0.0.1", 0)) as person.url:
        await person.sign_in()
        await person.press("New task")
        await person.dialog.get_by_label("Title").fill("Half a thought")
    await expect(page.locator(".banner")).to_contain_text("The server does not answer")
    await person.press("Add task")
    await expect(person.dialog.get_by_role("alert")).to_contain_text("does not answer")
    async with serving(world.dispatcher, bind("127.0.0.1", int(person.url.rpartition(":")[2]))):
        await person.press("Add task")
        await page.get_by_label("Token").fill(token)
        await person.press("Sign in")
        await person.send("Add task")
        await eventually(world.states)
        assert (await world.task("t1"))["title"] == "Half a thought"
        await person.press("Sign out")
        await expect(page.get_by_label("Token")).to_be_visible()


async def test_a_board_that_has_lost_events_says_so_on_every_view(world, person):
    async def loss():
        return "This board has lost events."

    world.dispatcher.loss = loss
    await person.sign_in()
    await person.visit("journal")
    await expect(person.page.locator(".banner")).to_have_text("This board has lost events.")


async def test_landing_shows_in_every_view_and_a_stopped_queue_needs_the_person(world, person):
    await world.add("idle", "rejected", "waiting")
    await world.add("next", after=["idle", "waiting"])
    ann, lander = world.agent("ann"), await Lander.start(world.agent("lander"))
    await hand_in(ann, "idle", at=BASE)
    await lander.fail(await hand_in(ann, "rejected"), "check", detail=MARKUP)
    await hand_in(ann, "waiting")
    await lander.agent.stop_landing(**lander.lease, why="target_red", detail=MARKUP)
    await person.sign_in()
    await expect(person.page).to_have_title("(1) test · Tallyboard")
    for text in ("Landing on tallyboard/landed is stopped", "(target red), with 1 task(s) waiting", MARKUP):
        await expect(person.region("Merge queue")).to_contain_text(text)
    await person.page.locator(".flow").get_by_role("link", name="Landing").click()
    await expect(person.region("Landing")).to_contain_text("do waiting")
    await person.visit("tasks?open=task:rejected")
    await expect(person.region("Done")).to_contain_text("changed nothing")
    await expect(person.detail).to_contain_text(MARKUP)
    await person.visit("graph")
    await expect(person.main.locator('.node[data-tone="landing"]')).to_contain_text("do waiting")
    await expect(person.main.locator('.node[data-tone="done"]')).to_contain_text("unchanged")
    await person.visit("timeline")
    await expect(person.main.locator('.bar[data-tone="landing"]')).to_have_count(1)
    await person.visit("graph?open=task:waiting")
    await person.press("Reopen", person.detail)
    await person.send("Reopen")
    assert (await world.task("waiting"))["state"] == "ready"
