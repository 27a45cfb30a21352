"""Signing in and out, and losing the server, in a browser."""

import asyncio
import re

import pytest

from tallyboard.transports.http.server import bind, serving
from tallyboard.transports.web import sign_in
from tests.support import browser
from tests.support.clients import http
from tests.support.person import VIEWS, Person, expect

pytestmark = pytest.mark.web

# The page's long waits, at a fifth of their length.
IMPATIENT = """{
    const [set, limit] = [setTimeout, AbortSignal.timeout];
    setTimeout = (run, ms) => set(run, ms / 5);
    AbortSignal.timeout = ms => limit.call(AbortSignal, ms < 10000 ? ms / 5 : ms);
}"""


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
    await person.sign_out()
    await tab.page.reload()
    await expect(tab.page.get_by_label("Token")).to_be_visible()


async def test_a_sign_in_its_view_and_its_draft_outlast_a_restart(world, person):
    page = person.page
    async with serving(world.dispatcher, bind("127.0.0.1", 0)) as person.url:
        await person.sign_in()
        await person.visit("tasks?state=ready")
        await person.press("New task")
        await person.dialog.get_by_label("Title").fill("Half a thought")
    await expect(page.locator(".banner")).to_contain_text("The server does not answer")
    await person.press("Add task")
    await expect(person.dialog.get_by_role("alert")).to_contain_text("does not answer")
    async with serving(world.dispatcher, bind("127.0.0.1", int(person.url.rpartition(":")[2]))):
        await expect(page.locator(".slider .pulse")).to_have_text("Live")
        await person.send("Add task")
        await expect(person.main).to_contain_text("Half a thought")
        assert page.url.endswith("#/tasks?state=ready")


async def test_a_sign_in_that_ended_while_the_server_was_away_says_so(world, person):
    token = await world.token("eve", "auditor")
    async with serving(world.dispatcher, bind("127.0.0.1", 0)) as person.url:
        await person.sign_in(token)
    await expect(person.page.locator(".banner")).to_contain_text("The server does not answer")
    await world.operator.revoke(name="eve")
    async with serving(world.dispatcher, bind("127.0.0.1", int(person.url.rpartition(":")[2]))):
        await expect(person.page.get_by_role("alert")).to_contain_text("has been revoked")


async def test_a_frozen_server_is_not_called_live(world, person, monkeypatch):
    call, thawed = world.dispatcher.call, asyncio.Event()

    async def frozen(*arguments, **named):
        await thawed.wait()
        return await call(*arguments, **named)

    await person.page.add_init_script(IMPATIENT)
    await person.sign_in()
    monkeypatch.setattr(world.dispatcher, "call", frozen)
    await expect(person.page.locator(".slider .pulse")).to_have_text("Offline")
    await expect(person.page.locator(".banner")).to_contain_text("This is the board as it was at")
    thawed.set()
    await expect(person.page.locator(".slider .pulse")).to_have_text("Live")


async def test_a_draft_waits_for_its_writer_and_for_nobody_else(world, person):
    page = person.page
    ann, bob = await world.token("ann", "operator"), await world.token("bob", "operator")

    async def lapse_and_sign_in(token):
        world.clock.advance(sign_in.IDLE_S)
        await page.evaluate("dispatchEvent(new Event('hashchange'))")
        await page.get_by_label("Token").fill(token)
        await person.press("Sign in")

    await person.sign_in(ann)
    await person.visit("journal?open=event:1")
    await person.press("New task")
    await person.dialog.get_by_label("Title").fill("Private")
    await lapse_and_sign_in(ann)
    await expect(person.dialog.get_by_label("Title")).to_have_value("Private")
    await lapse_and_sign_in(bob)
    await expect(page.locator(".you b")).to_have_text("bob")
    await expect(page.locator("dialog, aside")).to_have_count(0)
    await person.press("New task")
    await expect(person.dialog.get_by_label("Title")).to_have_value("")


async def test_a_new_link_leads_back_to_the_view_and_a_used_one_says_who_is_signed_in(world, person):
    await person.sign_in()
    await person.visit("tasks?state=done")
    world.clock.advance(sign_in.IDLE_S)
    link = await browser.link(person.url)
    await person.page.goto(link)
    await person.loaded()
    assert person.page.url.endswith("#/tasks?state=done")
    await person.page.goto(link)
    await expect(person.page.get_by_role("alert")).to_contain_text(
        "has been used, or has expired. You are still signed in as operator."
    )
