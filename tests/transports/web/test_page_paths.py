"""Path claims and their queue, in a browser."""

import pytest

from tests.support.person import expect

pytestmark = pytest.mark.web


async def test_the_queue_shows_the_places_that_the_agents_were_told(world, person):
    await world.agent("ann").claim_paths(paths=["a", "b"])
    wants = {"bob": "a", "cy": "b", "dee": "b"}
    told = [(await world.agent(one).claim_paths(paths=wants[one], wait_s=0.001))["place"] for one in wants]
    assert told == [1, 1, 2]
    await person.sign_in()
    await person.visit("paths?open=path:b")
    places = ["Place 1, behind ann", "Place 1, behind ann", "Place 2, behind cy"]
    await expect(person.region("Queue").get_by_text("Place")).to_have_text(places)
    await expect(person.detail.get_by_text("Place")).to_have_text(places[1:])


async def test_force_release_spares_a_claim_that_was_made_after_the_person_looked(world, person):
    ann = world.agent("ann")
    await ann.claim_paths(paths="a")
    await person.sign_in()
    await person.visit("paths")
    await person.press("Force release")
    await ann.release_paths()
    await ann.claim_paths(paths="a", reason="Other work")
    await person.press("Force release", person.dialog)
    await expect(person.dialog.get_by_role("alert")).to_contain_text("ann has claimed a since you looked.")
    assert len((await ann.status(view="paths"))["paths"]) == 1


async def test_the_rest_of_an_agents_paths_are_listed_without_anothers(world, person):
    await world.agent("ann").claim_paths(paths=["a", "b", "c"])
    await world.agent("bob").claim_paths(paths="d")
    await person.sign_in()
    await person.visit("agents")
    await person.main.get_by_role("link", name="and 1 more").click()
    await expect(person.region("Claims").get_by_role("link")).to_have_text(["a", "b", "c"])
    await person.main.get_by_role("link", name="Show all claims").click()
    await expect(person.region("Claims").get_by_role("link")).to_have_count(4)


async def test_a_long_list_is_counted_and_paged_both_ways_by_keyboard_on_a_phone(world, person):
    for n in range(12):
        paths = [f"src/{n}/module_{number}.py" for number in range(50)]
        await world.agent(f"work-505ab-{n}").claim_paths(paths=paths, reason="Renaming the old charge API")
    await person.page.set_viewport_size({"width": 390, "height": 780})
    await person.sign_in()
    await person.visit("paths")
    holder, count = person.main.locator("td").nth(1), person.region("Claims").locator(".count")
    assert await holder.evaluate("node => node.scrollWidth <= node.clientWidth")
    starts = []
    for turn in ("Next", "Next", "Previous"):
        before = await count.inner_text()
        await person.main.get_by_role("link", name=turn).press("Enter")
        await expect(count).not_to_have_text(before)
        await person.loaded()
        await expect(count).to_contain_text("of 600")
        await expect(person.main.locator(".content")).to_be_focused()
        starts.append(await person.main.locator("td").first.inner_text())
    assert starts[0] == starts[2] != starts[1]
