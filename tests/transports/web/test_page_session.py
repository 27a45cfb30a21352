"""Signing in and out, and losing the server, in a browser."""

import re

import pytest

from tallyboard.transports.http.server import bind, serving
from tests.support import browser
from tests.support.clients import http
from tests.support.person import VIEWS, Person, expect
from tests.support.world import eventually

pytestmark = pytest.mark.web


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
