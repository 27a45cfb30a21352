"""The past, in a browser."""

import asyncio
import re

import pytest

from tests.support.person import ACTIONS, VIEWS, expect

pytestmark = pytest.mark.web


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
    await person.keep_notices()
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
    for key, view in zip("134567892", (VIEWS[0], *VIEWS[2:9], VIEWS[1]), strict=True):
        await page.keyboard.press(key)
        await expect(page.locator(f".views a[href^='#/{view}']")).to_have_attribute("aria-current", "page")
        await person.loaded()
        await expect(page.get_by_role("alert")).to_have_count(0)
        await expect(page.locator(".where")).to_contain_text(f"Event {claimed - 1} of")
    await person.press("Back to live")
    await go_to(person, "50m ago")
    await expect(person.region("Claimed")).to_contain_text("payment_intents")
    await go_to(person, "soon")
    await expect(page.get_by_role("status")).to_contain_text("not a position or a time")
    await expect(page.get_by_label("Go to a time")).to_have_value("soon")
    await go_to(person, "1 Jan 2001")
    await expect(page.locator("footer.slider")).to_contain_text("No such moment")


async def go_to(person, typed):
    await person.page.get_by_label("Go to a time").fill(typed)
    await person.page.keyboard.press("Enter")


async def test_a_typed_moment_stands_after_quick_steps(world, person):
    await world.add("a", "b", "c")
    await person.sign_in_and_stop_time()
    await person.page.keyboard.type("[[")
    await go_to(person, "1")
    await person.page.clock.run_for(1000)
    assert await person.page.evaluate("location.hash") == "#/home?at=1"


@pytest.mark.parametrize("zone", ["Asia/Kolkata"])
async def test_a_time_copied_from_the_page_names_that_moment_and_the_past_does_not_drift(world, person):
    page = person.page
    await world.add("a")
    for name in ("ann", "bob"):
        world.clock.advance(600)
        held = await world.agent(name).take(ttl_s=3600)
        world.clock.advance(600)
        await world.agent(name).end(held, "returned")
    first = (await world.events("task.claimed"))[0].seq
    await person.sign_in()
    await person.visit("journal")
    shown = person.main.get_by_role("row").filter(has_text="ann claimed").locator("time")
    for typed in (await shown.inner_text(), await shown.get_attribute("title"), "30m ago"):
        await person.visit("tasks?at=1")
        await go_to(person, typed)
        await expect(person.region("Claimed")).to_contain_text("ann")
    await expect(page.locator(".where")).to_contain_text("UTC+5:30")
    typed = page.url
    await person.visit("tasks?at=30m+ago")
    await expect(page).to_have_url(typed)
    world.clock.advance(1200)
    await page.reload()
    await expect(page.locator(".where")).to_contain_text(re.compile(f"Event ({first}|{first + 1}) of"))
    await expect(person.region("Claimed")).to_contain_text("ann")


@pytest.mark.parametrize("zone", ["America/New_York"])
async def test_times_are_read_as_people_type_them(person):
    await person.sign_in()
    read = """async typed => {
        const {fixedMoment} = await import("/static/typed_time.js");
        const now = Date.parse("2027-01-15T15:00:00Z");
        return typed.map(one => { try { return fixedMoment(one, now) } catch { return null } });
    }"""
    meant = {
        "9:05": "2027-01-15T14:05:00Z",
        "14:05": "2027-01-14T19:05:00Z",
        "2:05 PM": "2027-01-14T19:05:00Z",
        "14:05Z": "2027-01-15T14:05:00Z",
        "yesterday 08:00:30": "2027-01-14T13:00:30Z",
        "1h 30m ago": "2027-01-15T13:30:00Z",
        "2 days": "2027-01-13T15:00:00Z",
        "4 Jul, 12:00": "2026-07-04T16:00:00Z",
        "Jan 3, 2027": "2027-01-03T05:00:00Z",
        "1 Nov 2026, 01:30:00 UTC-5": "2026-11-01T06:30:00Z",
        "2027-01-10 08:00": "2027-01-10T13:00:00Z",
        "2027-01-10T08:00:00.250+01:00": "2027-01-10T07:00:00.250Z",
        "Event 1,204": "1204",
        **dict.fromkeys(("25:00", "31 Feb", "3 Foo", "5 months ago", "9:05 EST", "99999999999w", "utc", " ")),
    }
    assert dict(zip(meant, await person.page.evaluate(read, list(meant)), strict=True)) == meant


async def test_a_moment_that_cannot_be_shown_does_not_borrow_the_presents_counts(world, person):
    await world.add("a")
    await person.sign_in()
    await person.visit("tasks?at=999999")
    await expect(person.main.get_by_role("alert")).to_contain_text("past this journal's end")
    await expect(person.main.locator(".count")).to_have_count(0)
