import asyncio
import json

import pytest

URI = "api.auth/note/plan"


async def body_of(caller, uri):
    return (await caller.get_state(uris=uri, mode="full"))["entries"][0]["body"]


async def test_every_version_stays_readable_under_any_spelling(world):
    ann = world.agent("ann")
    for number, uri in enumerate([URI, f"bb://test/{URI}", f"bb://board/{URI}"], 1):
        reply = await ann.update_state(uri=uri, digest=f"d{number}", body=f"b{number}")
        assert (reply["uri"], reply["version"]) == (URI, number)
    assert [await body_of(ann, uri) for uri in (f"{URI}@1", f"bb://test/{URI}@2", URI)] == ["b1", "b2", "b3"]
    assert (await ann.get_state(uris=f"{URI}@1", mode="full"))["entries"][0]["latest"] == 3
    assert "versions 1 to 3" in (await ann.get_state(uris=f"{URI}@4"))["message"]
    assert (await ann.get_state(uris=f"bb://another/{URI}"))["error"] == "not_found"
    assert (await ann.update_state(uri=f"{URI}@3", digest="x"))["error"] == "invalid"
    assert [one["digest"] for one in (await ann.history(uri=URI))["versions"]] == ["d3", "d2", "d1"]


@pytest.mark.parametrize(
    "uri", ["認証.設計/メモ/権限の計画", "हिन्दी/नोट/योजना", "a/file/src/my file (1).py", "a/b/me@host"]
)
async def test_names_may_be_in_any_script(world, uri):
    await world.lead.update_state(uri=uri, digest="d", body="b")
    assert await body_of(world.lead, uri) == "b"


async def test_all_unicode_spellings_of_a_name_are_one_entry(local_world):
    await local_world.lead.update_state(uri="a/note/caf\u00e9", digest="d")
    assert (await local_world.lead.update_state(uri="a/note/cafe\u0301", digest="d"))["version"] == 2


@pytest.mark.parametrize(
    "uri",
    [
        "plan",
        "a/plan",
        "a//b",
        "a b/note/x",
        "a/no te/x",
        "a/note/x@0",
        "a/note/x@1@2",
        "a/note/x\ny",
        "a.*/note/x",
    ],
)
async def test_a_bad_address_is_refused(local_world, uri):
    assert (await local_world.lead.update_state(uri=uri, digest="d"))["error"] == "invalid"


async def test_of_two_writes_against_one_version_the_second_conflicts(world):
    await world.lead.update_state(uri=URI, digest="d", expect_version=0)
    writers = [world.agent("ann"), world.agent("bob", process=await world.process())]
    replies = await asyncio.gather(
        *(w.update_state(uri=URI, digest=w.name, expect_version=1) for w in writers)
    )
    assert sorted((reply.get("error", "ok"), reply["version"]) for reply in replies) == [
        ("conflict", 2),
        ("ok", 2),
    ]
    assert (await world.lead.update_state(uri=URI, digest="d", expect_version=0))["version"] == 2
    assert (await world.lead.update_state(uri="a/b/new", digest="d", expect_version=1))["version"] == 0


async def test_appends_all_survive_store_only_their_addition_and_keep_the_digest(world):
    await world.lead.update_state(uri=URI, digest="first", body="start\n")
    await asyncio.gather(
        *(world.agent(name).update_state(uri=URI, append=True, body="more\n") for name in "ab")
    )
    (entry,) = (await world.lead.get_state(uris=URI, mode="full"))["entries"]
    assert (entry["body"], entry["digest"], entry["version"], entry["tokens"]) == (
        "start\nmore\nmore\n",
        "first",
        3,
        6,
    )
    assert (await world.events("entry.written"))[-1].text == {"body": "more\n"}
    await world.lead.update_state(uri=URI, append=True, digest="better")
    (entry,) = (await world.lead.get_state(uris=URI, mode="full"))["entries"]
    assert (entry["body"], entry["digest"]) == ("start\nmore\nmore\n", "better")
    assert await body_of(world.lead, f"{URI}@2") == "start\nmore\n"


async def test_appending_to_a_missing_entry_touches_no_other(world):
    await world.lead.update_state(uri="a/note/plan-b", digest="d", body="b")
    head = await world.head()
    assert (await world.lead.update_state(uri="a/note/plan-c", append=True, body="c"))["error"] == "not_found"
    assert await world.head() == head
    assert "'a/note/plan-b'" in (await world.lead.get_state(uris="a/note/plan-c"))["message"]


async def test_what_another_agent_wrote_is_never_overwritten_unseen(world):
    ann, bob = world.agent("ann"), world.agent("bob")
    await ann.update_state(uri=URI, digest="d", body="mine")
    refusal = await bob.update_state(uri=URI, digest="d", body="theirs")
    assert (refusal["error"], refusal["version"], "ann" in refusal["message"]) == ("conflict", 1, True)
    await bob.update_state(uri=URI, append=True, body="+bob")
    await ann.update_state(uri=URI, append=True, body="+ann")
    assert (await ann.update_state(uri=URI, digest="d", body="again"))["error"] == "conflict"
    assert (await ann.update_state(uri=URI, digest="d", body="again", expect_version=3))["ok"]
    assert (await ann.update_state(uri=URI, digest="d", body="and again"))["ok"]


async def test_a_digest_is_required_and_bounded(world):
    assert "digest is required" in (await world.lead.update_state(uri=URI, body="b" * 20_000))["message"]
    assert "201 tokens" in (await world.lead.update_state(uri=URI, digest="word" + " word" * 200))["message"]
    assert list(world.kernel.store.artifacts.older_than(-5)) == []


async def test_a_retried_append_is_made_once(world):
    await world.lead.update_state(uri=URI, digest="d")
    for _ in range(2):
        assert (await world.lead.update_state(uri=URI, append=True, body="x", key="k"))["version"] == 2


async def test_an_object_is_stored_as_json_and_a_string_is_never_parsed(local_world):
    lead = local_world.lead
    await lead.update_state(uri="a/b/object", digest="d", body={"z": [1.5, None], "a": "é"})
    await lead.update_state(uri="a/b/text", digest="d", body='{ "z":  1 }')
    assert json.loads(await body_of(lead, "a/b/object")) == {"z": [1.5, None], "a": "é"}
    assert await body_of(lead, "a/b/text") == '{ "z":  1 }'


async def test_links_are_between_versions_and_show_on_both_entries(world):
    lead = world.lead
    for name in ("old", "spec", "spec"):
        await lead.update_state(uri=f"a/note/{name}", digest="d")
    sources = ["a/note/spec", "https://example.com/x/y", "src/api/a.py"]
    assert (await lead.update_state(uri="b/note/new", digest="d", sources=sources))["not_entries"] == [
        "src/api/a.py"
    ]
    await lead.update_state(uri="b/note/new", append=True, body="more")
    reply = await lead.link_state(src="b/note/new", rel="supersedes", dst=["a/note/old", "a/note/spec@1"])
    assert (reply["src"], reply["dst"]) == ("b/note/new@2", ["a/note/old@1", "a/note/spec@1"])
    assert (await lead.link_state(src="b/note/new", rel="supersedes", dst="a/note/old"))["cursor"] == reply[
        "cursor"
    ]
    new, spec = (await lead.get_state(uris=["b/note/new", "a/note/spec"], mode="full"))["entries"]
    assert new["links"] == [
        "derived_from a/note/spec@2",
        "supersedes a/note/old@1",
        "supersedes a/note/spec@1",
    ]
    assert new["sources"] == sources[1:]
    assert spec["linked_from"] == ["b/note/new@1 derived_from"]
    await lead.update_state(uri="b/note/new", digest="rewritten")
    assert "links" not in (await lead.get_state(uris="b/note/new", mode="full"))["entries"][0]


async def test_a_link_to_nothing_or_to_itself_writes_nothing(world):
    await world.lead.update_state(uri=URI, digest="d")
    await world.lead.update_state(uri="a/b/c", digest="d")
    head = await world.head()
    assert (await world.lead.link_state(src=URI, rel="cites", dst=["a/b/c", "a/b/d"]))["error"] == "not_found"
    assert (await world.lead.link_state(src=URI, rel="cites", dst=URI))["error"] == "invalid"
    assert (await world.lead.update_state(uri=URI, digest="d", sources="bb://test/a/b/d"))[
        "error"
    ] == "not_found"
    assert await world.head() == head


async def test_a_claim_hands_over_the_digests_of_inputs_and_records_their_versions(world):
    await world.lead.update_state(uri=URI, digest="first", body="one two three")
    await world.add("a", inputs=[f"bb://test/{URI}", "api/note/later", "README.md"])
    ann = world.agent("ann")
    claim = await ann.claim_task()
    assert claim["inputs"] == [
        {"uri": URI, "version": 1, "tokens": 3, "trust": 50, "status": "unverified", "digest": "first"},
        {"uri": "api/note/later", "error": "not_found"},
        {"uri": "README.md"},
    ]
    await ann.claim_task()
    await world.lead.update_state(uri=URI, digest="second")
    assert (await ann.claim_task())["inputs"][0]["digest"] == "second"
    recorded = [
        (event.data["fence"], event.data["versions"]) for event in await world.events("entry.handed_over")
    ]
    assert recorded == [(claim["task"]["fence"], [[URI, 1]]), (claim["task"]["fence"], [[URI, 2]])]


async def test_nothing_of_another_topic_shows_by_any_road(world):
    lead, secret = world.lead, "hr/decision/secret-plan"
    ann = await world.granted("ann", "planner", ["web.**"])
    cursor = await world.head()
    await lead.update_state(uri=secret, digest="secret layoffs", body="secret")
    await lead.update_state(uri="run/state/current", digest="secret goal", body="secret")
    await lead.update_state(uri="web/note/page", digest="layoffs page", body="x", sources=[secret])
    await lead.link_state(src=secret, rel="refines", dst="web/note/page")
    await world.add("secret-task", topic="hr")
    tasks = [
        {
            "id": "a",
            "title": "a",
            "topic": "web",
            "inputs": [secret, "hr/note/secret-later"],
            "after": ["secret-task"],
        },
        {"id": "b", "title": "b", "topic": "web", "after": ["a"], "inputs": [secret, "web/note/page"]},
    ]
    await lead.add_tasks(tasks=tasks)
    assert (await lead.add_tasks(tasks=tasks))["ok"]
    await lead.edit_task(id="b", after=["a", "secret-task"], priority=1)
    await lead.do("secret-task")
    await lead.end(await lead.take(id="a"), results=[secret, "src/web/page.py"])
    replies = {
        "join": await ann.join(),
        "list": await ann.list_keys(mode="table"),
        "search": await ann.search_keys(q="secret layoffs"),
        "full": await ann.get_state(uris="web/note/page", mode="full"),
        "near": (await ann.get_state(uris="web/decision/plan"))["message"],
        "status": await ann.status(id="a"),
        "claim": await ann.claim_task(),
        "wait": await ann.wait(until="change", cursor=cursor),
        "events": await ann.events(),
    }
    assert "secret" not in str(replies)
    assert (replies["join"]["entries"], replies["search"]["found"], "omitted" in replies["list"]) == (
        1,
        1,
        False,
    )
    assert replies["claim"]["prerequisites"][0]["results"] == ["(outside your topics)", "src/web/page.py"]
    assert (await lead.status(id="b"))["prerequisites"][0]["results"] == [secret, "src/web/page.py"]
    for uri in (secret, "hr/decision/absent"):
        for reply in (
            await ann.get_state(uris=uri),
            await ann.update_state(uri=uri, digest="d"),
            await ann.update_state(uri=uri, source_path="absent.txt"),
            await ann.link_state(src="web/note/page", rel="cites", dst=uri),
            await ann.history(uri=uri),
        ):
            assert reply["error"] == "forbidden"
