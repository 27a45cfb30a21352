"""The journal, in a browser."""

import sqlite3
from contextlib import closing

import pytest

from tests.support.person import expect

pytestmark = pytest.mark.web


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


async def test_a_board_that_has_lost_events_says_so_on_every_view(world, person):
    async def loss():
        return "This board has lost events."

    world.dispatcher.loss = loss
    await person.sign_in()
    await person.visit("journal")
    await expect(person.page.locator(".banner")).to_have_text("This board has lost events.")
