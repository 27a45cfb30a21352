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
