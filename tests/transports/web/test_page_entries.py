"""Entries, in a browser."""

import pytest

from tests.support.person import expect

pytestmark = pytest.mark.web


async def test_provenance_leads_both_ways_between_entries_with_spaces_in_their_names(world, person):
    await world.lead.update_state(uri="t/note/first idea", digest="The source")
    await world.lead.update_state(uri="t/note/a plan", digest="The heir", sources=["t/note/first idea"])
    await person.sign_in()
    await person.visit("entries?open=entry:t/note/a+plan")
    for address, digest in (("t/note/first idea@1", "The source"), ("t/note/a plan@1", "The heir")):
        await person.detail.get_by_role("link", name=address, exact=True).first.click()
        await expect(person.detail.get_by_role("heading", name=digest)).to_be_visible()


def part(person, heading):
    return person.detail.locator("section", has=person.page.get_by_role("heading", name=heading, exact=True))


async def test_each_version_rests_on_its_own_sources_and_names_all_that_are_doubted(world, person):
    sources = [f"t/note/source-{n}" for n in range(6)]
    for uri in sources:
        await world.lead.update_state(uri=uri, digest=uri)
    await world.lead.update_state(uri="t/note/plan", digest="First", sources=sources[:1])
    await world.lead.update_state(uri="t/note/plan", digest="Second", sources=sources[1:])
    for uri in sources[1:]:
        await world.agent("ann").review(target=uri, verdict="contest", reason="Wrong")
    await person.sign_in()
    await person.visit("entries?open=entry:t/note/plan")
    await expect(person.detail.locator("dl").get_by_role("link")).to_have_text(
        [f"{u}@1" for u in sources[1:]]
    )
    await person.detail.get_by_role("link", name="Version 1").click()
    await expect(part(person, "Rests on").get_by_role("link")).to_have_text([f"{sources[0]}@1"])


async def test_a_search_keeps_to_its_tab_and_says_how_many_it_found(world, person):
    for n in range(23):
        await world.lead.update_state(uri=f"t/note/{n}", digest="About the cache")
    await world.lead.update_state(uri="t/output/run", digest="The cache was cold")
    await world.operator.verdict(target="t/note/7", verdict="refute", reason="Wrong")
    await person.sign_in()
    await person.visit("entries?q=cache")
    await expect(person.main.get_by_role("status")).to_have_text("22 entries found.")
    await person.main.get_by_role("link", name="Last").click()
    await expect(person.main.get_by_role("navigation", name="Pages")).to_contain_text("21–22 of 22")
    for tab, uri in (("Refuted, superseded, archived", "t/note/7"), ("Logs", "t/output/run")):
        await person.main.get_by_role("link", name=tab).click()
        await expect(person.main.locator("tbody a")).to_have_text([uri])
        await expect(person.main.get_by_role("status")).to_have_text("1 entry found.")


async def test_a_vote_shows_its_evidence_and_can_be_withdrawn(world, person):
    await world.lead.update_state(uri="t/note/claim", digest="It is fast")
    await world.lead.update_state(uri="t/note/timing", digest="It took a minute")
    await person.sign_in(await world.token("ann"))
    await person.visit("entries?open=entry:t/note/claim")
    buttons = person.detail.locator("[data-action]")
    await expect(buttons).to_have_text(["Endorse", "Contest"])
    await person.press("Contest")
    await person.dialog.get_by_label("Reason").fill("It is slow")
    await person.dialog.get_by_label("Evidence").fill("t/note/nothing")
    await person.press("Contest", person.dialog)
    await expect(person.dialog.get_by_role("alert")).to_contain_text("no evidence. Check the address. If it")
    await person.send("Contest", Evidence="t/note/timing, bench/run.py:12")
    votes = part(person, "Votes and verdict")
    await expect(votes).to_contain_text("bench/run.py:12")
    await expect(votes.get_by_role("link")).to_have_text(["t/note/timing@1"])
    await expect(buttons).to_have_text(["Endorse", "Withdraw vote"])
    await person.press("Withdraw vote")
    await person.send("Withdraw vote")
    await expect(votes).to_have_count(0)
    assert (await world.lead.get_state(uris=["t/note/claim"]))["entries"][0]["status"] == "unverified"


async def test_nobody_is_offered_to_verify_their_own_entry_or_overrules_a_verdict_unseen(world, person):
    await world.operator.update_state(uri="t/note/own", digest="Mine")
    await world.lead.update_state(uri="t/note/other", digest="Theirs")
    await person.sign_in()
    await person.visit("entries?open=entry:t/note/own")
    buttons = person.detail.locator("[data-action]")
    await expect(buttons).to_have_text(["Contest"])
    await person.visit("entries?open=entry:t/note/other")
    await person.press("Verify")
    await (await world.granted("rae", "reviewer")).verdict(
        target="t/note/other", verdict="refute", reason="No"
    )
    await person.press("Verify", person.dialog)
    await expect(person.dialog.get_by_role("alert")).to_contain_text("is refuted now")
    await person.press("Close", person.dialog)
    await expect(buttons).to_have_text(["Verify", "Withdraw verdict"])


async def test_every_version_and_every_part_of_a_long_body_can_be_reached(world, person):
    for n in range(1, 80):
        await world.lead.update_state(uri="t/note/long", digest=f"Draft {n}")
    await world.lead.update_state(
        uri="t/note/long",
        digest="The heading",
        body="".join(f"line {n:05} {'x' * 88}\n" for n in range(1200)),
    )
    await person.sign_in()
    await person.visit("entries?open=entry:t/note/long")
    for turn, line in (("Last", "line 01199"), ("Previous", "line 00700"), ("First", "line 00000")):
        await part(person, "Body").get_by_role("link", name=turn).first.click()
        await expect(part(person, "Body")).to_contain_text(line)
        await expect(person.detail.get_by_role("heading", name="The heading")).to_be_visible()
    await person.detail.get_by_role("link", name="Oldest").click()
    await person.detail.get_by_role("link", name="Version 1", exact=True).click()
    await expect(person.detail.get_by_role("heading", name="Draft 1", exact=True)).to_be_visible()
    await expect(part(person, "Versions")).to_contain_text("10–1 of 80")
