"""Mail between two real boards, through one folder."""

import pytest

from tallyboard.kernel import limits
from tests.support.peers import Side, paired

TOKEN = "ghp_" + "a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8"

slow = pytest.mark.slow


async def test_mail_and_its_reply_and_acknowledgement_cross(new_location, clock, tmp_path):
    async with paired(new_location, clock, tmp_path / "shared") as pair:
        sent = await pair.ann.say(
            to=["bob@away"], cc=["amy", "bea@away"], subject="Hi", body="é?", need_ack=True
        )
        assert [(one["id"], one["to"]) for one in await pair.home.owed()] == [
            (sent["id"], ["bob@away", "bea@away"])
        ]
        clock.advance(90)
        await pair.settle()
        (got,) = await pair.away.mail("bob")
        assert (got["from"], got["to"], got["cc"]) == ("ann@home", ["bob"], ["amy@home", "bea"])
        assert (got["subject"], got["body"], got["need_ack"], got["age_s"]) == ("Hi", "é?", True, 90)
        await pair.bob.say(reply_to=got["id"], body="Yes.")
        await pair.bea.ack_mail(ids=[got["id"]])
        await pair.settle()
        mine = await pair.ann.read_mail()
        assert mine["unacknowledged"] == {sent["id"]: ["amy"]}
        (reply,) = mine["messages"]
        assert (reply["from"], reply["reply_to"], reply["thread"]) == ("bob@away", sent["id"], sent["thread"])
        assert await pair.home.bodies("amy") == ["é?", "Yes."]
        assert await pair.home.owed() == await pair.away.owed() == []
        assert [path.name for path in pair.folder.glob("*/*")] == ["receipt.txt"] * 2


@slow
async def test_a_blind_copy_stays_blind_on_both_boards(pair):
    sent = await pair.ann.say(to=["bob@away"], bcc=["amy", "bea@away"], body="For all.")
    await pair.home.sync()
    assert b"amy" not in pair.in_folder()
    await pair.settle()
    (seen,), (copy,) = (await pair.bob.read_mail())["messages"], (await pair.bea.read_mail())["messages"]
    assert "bcc" not in seen
    await pair.bea.say(reply_to=copy["id"], body="Psst.")
    await pair.bob.say(thread=seen["thread"], body="Aloud.")
    await pair.settle()
    await pair.ann.say(thread=sent["thread"], body="Again.")
    await pair.settle()
    assert await pair.home.bodies("ann") == ["Psst.", "Aloud."]
    assert await pair.home.bodies("amy") == ["For all."]
    assert await pair.away.bodies("bea") == []
    assert await pair.away.bodies("bob") == ["For all.", "Again."]
    for stranger, hidden in ((pair.bob, "bea"), (pair.amy, "bea")):
        told = await stranger.events()
        assert hidden not in str([one for one in told["events"] if one["type"] != "agent.joined"])


async def test_an_unknown_recipient_bounces_and_the_others_get_it(pair):
    some = await pair.ann.say(to=["bob@away", "bbo@away"], body="One.", need_ack=True)
    none = await pair.ann.say(to=["zed@away"], body="Two.")
    await pair.ann.say(to=["bob@away"], body="Three.")
    await pair.settle()
    assert await pair.away.bodies("bob") == ["One.", "Three."]
    assert await pair.home.bodies("ann") == [
        f"away bounced {some['id']}: bbo@away has not joined there. Its other recipients have it.",
        f"away bounced {none['id']}: zed@away has not joined there. Nobody there has it.",
    ]
    assert await pair.home.owed() == await pair.away.owed() == []
    assert (await pair.ann.read_mail())["unacknowledged"] == {some["id"]: ["bob@away"]}
    await pair.ann.say(thread=some["thread"], body="To all.")
    await pair.ann.say(reply_to=some["id"], body="To all again.")
    await pair.ann.say(thread=some["thread"], to=["bbo@away"], body="It may have joined by now.")
    assert [one["to"] for one in await pair.home.owed()] == [["bob@away"], ["bob@away"], ["bbo@away"]]


async def test_agents_are_told_of_the_current_peers(pair):
    for name in ("bob", "bob@awya"):
        assert "are AGENT@away." in (await pair.ann.say(to=[name], body="Hello."))["message"]
    assert "AGENT@away" in await pair.ann.text("status", view="agents")
    await pair.home.operator.remove_peer(name="away")
    assert "peers" not in await pair.ann.status(view="agents")


@slow
@pytest.mark.parametrize("padding", ["", "word " * 5000], ids=["short", "long"])
async def test_the_receiver_scans_for_credentials_and_keeps_none(pair, padding):
    await pair.home.operator.set_policy(name="secrets", on=False)
    await pair.ann.say(to=["bob@away"], body=f"{padding}{TOKEN}")
    await pair.ann.say(to=["bob@away"], body=f"{padding}Fine.")
    await pair.settle()
    (got,) = await pair.away.mail("bob")
    assert got["body"] == f"{padding}Fine."
    assert "scan for credentials" in (await pair.home.bodies("ann"))[0]
    assert TOKEN.encode() not in await pair.away.export() + pair.in_folder()


async def test_a_rate_binds_the_peer_as_a_whole_and_only_delays(pair, clock):
    await pair.away.operator.set_config(name="mail.per_hour", value=2)
    for author in (pair.ann, pair.amy, pair.home.operator):
        await author.say(to=["bob@away"], body="Hello.")
    await pair.home.sync()
    (outcome,) = await pair.away.sync()
    assert (outcome.received, "mail.per_hour" in outcome.trouble) == (2, True)
    clock.advance(3600)
    assert [need["kind"] for need in (await pair.home.operator.needs())["needs"]] == ["peer"]
    await pair.settle()
    assert [one["from"] for one in await pair.away.mail("bob")] == ["ann@home", "amy@home", "operator@home"]


async def test_envelopes_that_bounce_have_a_rate_too(pair, monkeypatch):
    monkeypatch.setattr(limits, "ENVELOPES_AN_HOUR", 2)
    for _ in range(3):
        await pair.ann.say(to=["nobody@away"], body="Hello.")
    await pair.home.sync()
    assert (await pair.away.sync())[0].received == 2


async def test_a_star_never_crosses(pair):
    await pair.ann.say(to=["*"], body="Here only.")
    await pair.ann.say(to=["*"], cc=["bob@away"], body="And bob.")
    assert (await pair.ann.say(to=["*@away"], body="All."))["error"] == "invalid"
    await pair.settle()
    assert (await pair.away.bodies("bob"), await pair.away.bodies("bea")) == (["And bob."], [])


@slow
async def test_a_thread_spans_one_peer_and_nothing_is_relayed(pair, local_location, clock):
    async with Side(local_location(), clock) as third:
        await pair.away.befriend("third", third.key, pair.folder)
        for others in ({"to": ["ann@home", "cy@third"]}, {"to": ["ann@home"], "bcc": ["cy@third"]}):
            assert "one other board" in (await pair.bob.say(**others, body="Both."))["message"]
        private = await pair.bob.say(to=["ann@home"], body="One.")
        assert (await pair.bob.say(thread=private["thread"], to=["cy@third"], body="Two."))[
            "error"
        ] == "invalid"
        await pair.ann.say(to=["cy@third@away"], body="Pass it on.")
        await pair.settle()
        assert await pair.away.owed() == []
        assert "has not joined there" in (await pair.home.bodies("ann"))[-1]


async def test_no_local_agent_passes_for_a_peers(pair):
    await pair.ann.say(to=["bob@away"], body="Private.")
    for _ in range(2):
        for reply in (await pair.home.agent("bob@away").read_mail(), await pair.home.agent("x@away").join()):
            assert reply["message"].startswith("The name ") and reply["error"] == "forbidden"  # noqa: PT018
        await pair.home.operator.remove_peer(name="away")
    assert (await pair.home.agent("cy@desk").join())["ok"]
    assert "cy@desk" in (await pair.home.operator.add_peer(name="desk", public_key=pair.home.key))["message"]


@slow
async def test_another_operator_answers_no_question(pair):
    await pair.home.add("port")
    task = await pair.ann.take(id="port")
    await pair.ann.say(to=["operator@away"], body="Which port?")
    await pair.ann.end(task, "blocked", "Which port?")
    await pair.settle()
    (asked,) = await pair.away.mail("operator")
    await pair.away.operator.say(reply_to=asked["id"], body="8080.")
    await pair.settle()
    assert await pair.home.bodies("ann") == ["8080."]
    assert await pair.home.events("task.answered") == await pair.away.events("task.added") == []


@slow
async def test_removing_shuts_the_door_and_adding_again_repeats_nothing(pair):
    first = await pair.bob.say(to=["ann@home", "amy@home"], body="One.")
    await pair.settle()
    (got,) = await pair.home.mail("ann")
    await pair.bob.say(to=["ann@home"], body="Two.")
    await pair.ann.say(to=["bob@away"], body="Never sent.")
    assert (await pair.home.operator.remove_peer(name="away"))["unsent"] == 1
    await pair.settle()
    assert not [*pair.lane(pair.home, pair.away).iterdir()]
    assert "no longer a peer" in (await pair.ann.say(to=["bob@away"], body="Hm."))["message"]
    assert (await pair.ann.say(thread=got["thread"], body="Just us."))["ok"]
    assert [one["from"] for one in await pair.home.mail("ann")] == ["bob@away", "board"]

    renamed = await pair.home.operator.add_peer(name="other", public_key=pair.away.key)
    assert "knows that key as away" in renamed["message"]
    await pair.home.befriend("away", pair.away.key, pair.folder)
    await pair.ann.say(reply_to=got["id"], body="Back.")
    await pair.settle()
    assert (await pair.home.bodies("ann"))[1:] == ["Two."]
    assert [(one["body"], one["thread"]) for one in await pair.away.mail("bob")] == [
        ("Back.", first["thread"])
    ]


@slow
async def test_a_new_key_under_an_old_name_is_sent_none_of_the_old_mail(pair, local_location, clock):
    await pair.ann.say(to=["operator@away"], body="Old.")
    await pair.bob.say(to=["ann@home"], body="From the old.")
    await pair.settle()
    async with Side(local_location(), clock) as new:
        assert (await pair.home.operator.add_peer(name="away", public_key=new.key))["error"] == "conflict"
        await pair.home.operator.remove_peer(name="away")
        await pair.home.befriend("away", new.key, pair.folder)
        await new.befriend("home", pair.home.key, pair.folder)
        await pair.ann.say(to=["operator@away"], body="New.")
        await new.operator.say(to=["ann@home"], body="From the new.")
        pair.away = new
        await pair.settle()
        assert await new.bodies("operator") == ["New."]
        assert await pair.home.bodies("ann") == ["From the old.", "From the new."]
        assert await new.owed() == await pair.home.owed() == []


async def test_erased_text_leaves_the_folder_with_its_copies_and_is_not_sent(pair):
    sent = await pair.ann.say(to=["bob@away"], subject="regret", body="regret")
    await pair.home.sync()
    (file,) = pair.lane(pair.home, pair.away).glob("0*")
    file.with_name("copy (conflicted).txt").write_bytes(file.read_bytes()[:-1])
    await pair.home.operator.erase(seqs=[int(sent["id"][1:])], reason="A slip.")
    await pair.home.sync()
    assert b"regret" not in pair.in_folder()
    await pair.settle()
    assert await pair.away.bodies("bob") == ["[erased]"]


@slow
async def test_an_idle_sync_writes_nothing(pair, clock):
    async def everything():
        files = {path: path.stat().st_ino for path in pair.folder.rglob("*")}
        return files, await pair.home.head(), await pair.away.head()

    await pair.ann.say(to=["bob@away"], body="Hello.")
    await pair.settle()
    before = await everything()
    clock.advance(100)
    await pair.settle()
    assert await everything() == before


@slow
async def test_why_tells_of_a_peer_and_a_thread_to_those_who_may_know(pair):
    sent = await pair.ann.say(to=["zed@away"], body="Hello.")
    await pair.settle()
    story = (await pair.home.operator.why(target="peer:away"))["story"]
    assert [one["what"].partition(", after")[0] for one in story] == [
        "added the peer away",
        f"queued {sent['id']} for away, as envelope 1",
        "signed for the envelopes up to 1",
        f"bounced {sent['id']}: it has no zed@away",
        "sent envelope 1",
    ]
    assert len((await pair.ann.why(target=f"thread:{sent['thread']}"))["story"]) == 3
    assert not (await pair.amy.why(target="peer:away")).get("story")


async def test_only_the_operator_adds_peers_within_the_limits(pair, monkeypatch):
    add, key = pair.home.operator.add_peer, pair.home.key
    assert (await pair.ann.add_peer(name="x", public_key=key))["error"] == "forbidden"
    assert (await add(name="a@b", public_key=key))["error"] == "invalid"
    assert (await add(name="x" * 33, public_key=key))["error"] == "too_large"
    assert (await add(name="x", public_key=key[:-1] + "ab"[key[-1] == "a"]))["error"] == "invalid"
    monkeypatch.setattr(limits, "PEERS", 1)
    assert (await add(name="x", public_key=key))["error"] == "too_large"


async def test_a_board_without_peers_asks_nothing_of_their_tables(local_world, monkeypatch):
    monkeypatch.delattr("tallyboard.projections.peers.queries.every")
    await local_world.agent("bob").join()
    opened = await local_world.lead.say(to=["bob"], bcc=["operator"], charter="A", turns=1, body="One.")
    assert (await local_world.agent("bob").say(reply_to=opened["id"], body="Two."))["state"] == "paused"
    assert (await local_world.operator.resume_thread(thread=opened["thread"]))["ok"]
