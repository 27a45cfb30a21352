"""The past, in a browser."""

import asyncio

import pytest

from tests.support.person import ACTIONS, expect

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
