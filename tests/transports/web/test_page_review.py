"""Review and landing, in a browser."""

import pytest

from tests.support.landing import BASE, Lander, hand_in
from tests.support.person import MARKUP, expect

pytestmark = pytest.mark.web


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
