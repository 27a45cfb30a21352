"""The journal, in a browser."""

import asyncio
import re
import sqlite3
from contextlib import closing

import pytest

from tallyboard.board.operations.page import journal
from tests.support.clients import http
from tests.support.person import expect

pytestmark = pytest.mark.web

CHANGE = "UPDATE journal SET body = CAST(body AS TEXT) || ' ' WHERE seq = {}"


async def test_the_journal_gives_each_event_its_sentence_with_links(world, person):
    await world.add("added")
    await world.agent("ann").claim_paths(paths=["<b>.py", "b c.py"])
    await world.operator.set_config(name="tasks.backoff_s", value=3)
    await person.sign_in()
    await person.visit("journal")
    for words in ("lead added added", "ann claimed <b>.py, b c.py", "operator set tasks.backoff_s to 3"):
        await expect(person.main).to_contain_text(words)
    await expect(person.main.locator("td a.code")).to_have_text(["<b>.py", "b c.py", "added", "added"])


@pytest.fixture
def tamper(world, tmp_path):
    def run(*statements):
        with closing(sqlite3.connect(next(tmp_path.glob("board/*.db")), isolation_level=None)) as db:
            for (name,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'trigger'").fetchall():
                db.execute(f"DROP TRIGGER {name}")
            for statement in statements:
                db.execute(statement)

    return run


async def verified(person):
    await person.sign_in()
    await person.visit("journal?types=mail.*")
    standing = person.main.locator(".verification")
    await expect(standing).to_contain_text("Verified")
    return standing


@pytest.mark.parametrize("noticed_by", ["the button", "a new visitor", "another view"])
async def test_damage_behind_a_finished_pass_is_never_shown_as_verified(world, person, tamper, noticed_by):
    await world.add("a")
    for n in range(110):
        await world.lead.say(to=["operator"], body=f"note {n}")
    standing = await verified(person)
    tamper("UPDATE texts SET text = '{}' WHERE seq = 3")
    if noticed_by == "the button":
        await person.press("Verify again")
    elif noticed_by == "a new visitor":
        await person.page.reload()
    else:
        await person.visit("journal?types=mail.*&open=event:3")
    await expect(standing).to_contain_text("DamagedEvent 3: its text does not match")


async def test_a_list_that_meets_damage_turns_the_verification_red(world, person, tamper):
    await world.add("a")
    standing = await verified(person)
    tamper(CHANGE.format(3))
    await person.visit("journal")
    await expect(person.main.get_by_role("alert")).to_contain_text("Event 3 does not match its hash")
    assert "Damaged" in await standing.inner_text()


async def test_a_cut_stays_found_until_it_is_accepted(world, person, tamper, bare_cli):
    await world.agent("ann").join()
    await world.agent("bob").join()
    standing = await verified(person)
    tamper("DELETE FROM journal WHERE seq = (SELECT max(seq) FROM journal)")
    await person.visit("journal")
    await expect(standing).to_contain_text("removed or replaced")
    await person.press("Verify again")
    await expect(standing).to_contain_text("DamagedThis board has lost events")
    await asyncio.to_thread(bare_cli, "verify", "--accept", "--board", world.location)
    await person.press("Verify again")
    await expect(standing).to_contain_text("Verified")


async def test_damage_to_the_newest_event_is_called_damage(world, person, tamper):
    await world.add("a")
    page, token = person.page, await world.token("eve", "auditor")
    standing = await verified(person)
    tamper(CHANGE.format("(SELECT max(seq) FROM journal)"))
    await page.evaluate("location.hash = '#/journal'")
    await expect(page.locator(".slider .pulse")).to_have_text("Damaged")
    await expect(standing).to_contain_text("Damaged")
    # As behind a proxy that adds the token.
    for headers in ({}, {"Authorization": f"Bearer {token}"}):
        await page.set_extra_http_headers(headers)
        await page.reload()
        await expect(page.get_by_role("heading", name="The board is damaged")).to_be_visible()
        await expect(page.get_by_role("alert")).to_contain_text("does not match its hash")


async def test_verifying_goes_from_step_to_step_without_waiting(world, person, monkeypatch):
    monkeypatch.setattr(journal, "STEP_EVENTS", 2)
    await world.add("a", "b", "c", "d")
    await person.stop_polling()
    await verified(person)


async def test_an_event_opens_whole_with_its_grant_and_hash_for_those_who_audit(world, person):
    token = await world.token("maker", "planner")
    async with http(person.url, token) as web:
        await web.post("/v1/tools/add_tasks", json={"tasks": [{"title": "a", "body": "x " * 900 + "END"}]})
    (added,) = await world.events("task.added")
    await person.sign_in()
    await person.visit("journal")
    await person.main.get_by_role("link", name=str(added.seq), exact=True).click()
    for text in ("x END", "Grantmaker", added.hash.hex(), '"prev"'):
        await expect(person.detail).to_contain_text(text)
    await person.sign_in(await world.token("guest", "reader"))
    await person.visit(f"journal?open=event:{added.seq}")
    await expect(person.detail).to_contain_text("x END")
    await expect(person.detail).not_to_contain_text(re.compile(f"{added.hash.hex()}|nonce"))


async def test_a_board_that_has_lost_events_says_so_on_every_view(world, person):
    async def loss():
        return "This board has lost events. Run `tallyboard verify`."

    world.dispatcher.loss = loss
    await person.sign_in()
    await person.visit("journal")
    await expect(person.page.locator(".banner")).to_have_text(
        "This board has lost events. Run tallyboard verify."
    )
