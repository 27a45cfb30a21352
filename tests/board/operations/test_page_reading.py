"""The reads behind the panels of an entry and a thread, and what their actions expect."""

import pytest

from tallyboard.board.operations.page import entry

SENT = {"verify": "endorse", "refute": "contest", "withdraw_verdict": "withdraw", "withdraw_vote": "withdraw"}


@pytest.mark.parametrize("lines", [[0], [10], [12], [13], [3] * 30, [9, 1, 25, 2, 2, 9], [45]])
async def test_the_parts_of_a_body_make_up_the_whole(world, monkeypatch, lines):
    monkeypatch.setattr(entry, "_PART_CHARS", 10)
    monkeypatch.setattr(entry, "_LINE_CHARS", 3)
    body = "".join("é" * size + "\n" for size in lines) + "."
    await world.lead.update_state(uri="t/note/a", digest="a", body=body[:5])
    await world.lead.update_state(uri="t/note/a", body=body[5:] or ".", append=True)
    whole = (await world.lead.get_state(uris="t/note/a", mode="full"))["entries"][0]["body"]
    count = (await world.lead.show_entry(uri="t/note/a"))["parts"]
    parts = [(await world.lead.show_entry(uri="t/note/a", part=n))["entry"]["body"] for n in range(count)]
    assert ("".join(parts), all(parts)) == (whole, True)


async def test_the_choices_on_an_entry_are_exactly_the_verdicts_that_change_something(world):
    ann, rae = await world.granted("ann"), await world.granted("rae", "reviewer")
    bob, rex = await world.granted("bob"), await world.granted("rex", "reviewer")
    people = (ann, bob, rae, rex, world.operator)
    for author, uri in ((ann, "t/note/a"), (rae, "t/note/r")):
        await author.update_state(uri=uri, digest="a")
        for verdict in ("withdraw", "endorse", "endorse", "withdraw", "contest", "contest", "endorse"):
            for one in people:
                offered = {SENT.get(choice, choice) for choice in (await one.show_entry(uri=uri))["choices"]}
                before = len(await world.events("trust.voted", "trust.settled"))
                await one.review(target=uri, verdict=verdict, reason="r")
                changed = len(await world.events("trust.voted", "trust.settled")) > before
                assert changed == (verdict in offered), (uri, verdict, people.index(one))
    assert (await (await world.granted("eve", "auditor")).show_entry(uri="t/note/a"))["choices"] == []


async def test_the_panels_show_a_narrow_grant_nothing_beyond_its_topics_and_mail(world):
    ann, bob = await world.granted("ann", topics=["api"]), world.agent("bob")
    await ann.join()
    await world.agent("secret-agent").join()
    await bob.update_state(uri="hr/note/secret", digest="secret")
    await bob.update_state(uri="api/note/a", digest="a")
    for rel in ("derived_from", "contradicts"):
        await bob.link_state(src="api/note/a", rel=rel, dst="hr/note/secret")
    await bob.link_state(src="hr/note/secret", rel="supersedes", dst="api/note/a")
    await world.operator.verdict(target="hr/note/secret", verdict="refute", reason="secret")
    hidden = await bob.say(to=["operator"], subject="secret", body="secret")
    sent = await bob.say(thread=hidden["thread"], to=["ann"], bcc=["secret-agent"], body="for ann")
    await world.agent("secret-agent").say(reply_to=sent["id"], body="secret")
    for name, given in (
        ("show_entry", {"uri": "api/note/a"}),
        ("browse_thread", {"thread": sent["thread"]}),
    ):
        assert "secret" in str(await getattr(world.operator, name)(**given)), name
        reply = await getattr(ann, name)(**given)
        assert (reply["ok"], "secret" in str(reply)) == (True, False), name
    assert "secret" not in str(await ann.reply_form(id=sent["id"]))
    assert (await ann.reply_form(id=hidden["id"]))["error"] == "not_found"


async def test_search_covers_the_hidden_entries_on_request_now_and_in_the_past(world):
    for name in "ab":
        await world.lead.update_state(uri=f"t/note/{name}", digest="About the cache")
    await world.operator.verdict(target="t/note/b", verdict="refute", reason="Wrong")
    for when in ({}, {"at": (await world.operator.overview())["seq"]}):
        for hidden, uri in ((False, "t/note/a"), (True, "t/note/b")):
            found = await world.operator.search_keys(q="cache", hidden=hidden, **when)
            assert [one["uri"] for one in found["entries"]] == [uri]
    assert (await world.lead.search_keys(q="cache", hidden=True, only="tasks"))["error"] == "invalid"


async def test_a_message_acknowledges_others_only_if_it_is_sent(world):
    ann = world.agent("ann")
    sent = await ann.say(to=["operator"], body="Which?", need_ack=True, close=True)
    assert (await world.operator.say(thread=sent["thread"], body="This", ack=sent["id"]))[
        "error"
    ] == "conflict"
    assert await world.operator.unread_bodies() == ["Which?"]
    await world.operator.say(to=["ann"], body="This", ack=sent["id"])
    assert await world.operator.unread_bodies() == []


async def test_a_thread_is_ended_only_in_the_state_that_was_expected(world):
    thread = (await world.agent("ann").say(to=["operator"], body="Hello"))["thread"]
    refusal = await world.operator.close_thread(thread=thread, if_state="paused")
    assert (refusal["error"], refusal["state"]) == ("conflict", "active")
    assert (await world.operator.close_thread(thread=thread, if_state="active"))["state"] == "closed"
