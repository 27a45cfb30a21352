import asyncio
from dataclasses import replace
from pathlib import Path

import pytest

from tallyboard.board.plugin import COMPLETION
from tallyboard.board.wiring import catalog
from tallyboard.kernel import Policy, Refusal, schema
from tests.support.rig import Rig, installed, raising, tally

SCHEMA = {
    "type": "object",
    "required": ["items"],
    "properties": {"items": {"items": {"type": "number", "minimum": 0.5}}},
}


def in_files(world, text):
    return [
        file.name
        for file in Path(world.location).rglob("*")
        if file.is_file() and text.encode() in file.read_bytes()
    ]


async def tried(world, name):
    return (await world.operator.try_policy(name=name))["refused"]


async def test_a_schema_outside_the_grant_is_not_told_of_whatever_the_body(world, tmp_path):
    await world.operator.set_schema(topic="api.**", kind="result", json_schema=SCHEMA)
    outsider = await world.granted("ann", "worker", ["web"])
    (tmp_path / "bad.json").write_text("words")
    for content in ({"body": "words"}, {"body": "words " * 6000}, {"source_path": "bad.json"}):
        refusal = await outsider.update_state(uri="api/result/a", digest="d", **content)
        assert refusal["error"] == "forbidden", refusal


async def test_a_schema_is_enforced_on_any_body_with_the_failing_path_named(world, tmp_path):
    lead = world.lead
    await world.operator.set_schema(topic="api.**", kind="result", json_schema=SCHEMA)
    (tmp_path / "bad.json").write_text('{"items":[1,0]}', encoding="utf-16")
    for content, fault in (
        ({"body": {"items": [1, "x"]}}, "$.items[1]"),
        ({"body": {"items": [1] * 6000 + [0]}}, "$.items[6000]"),
        ({"source_path": "bad.json"}, "$.items[1]"),
        ({"body": "words"}, "JSON"),
    ):
        refusal = await lead.update_state(uri="api.v1/result/a", digest="d", **content)
        assert (refusal["error"], fault in refusal["message"]) == ("invalid", True), refusal
    assert list(world.kernel.store.artifacts.older_than(-5)) == []
    assert (await lead.update_state(uri="api/result/a", digest="d", body={"items": [1]}))["ok"]
    assert (await lead.update_state(uri="api/result/a", append=True, body="x"))["error"] == "invalid"
    assert (await lead.update_state(uri="web/result/a", digest="d", body="words"))["ok"]
    remote = {"$ref": "http://127.0.0.1:9/schema.json"}
    assert (await world.operator.set_schema(topic="a", kind="b", json_schema=remote))["error"] == "invalid"
    await world.operator.set_schema(topic="api.**", kind="result")
    assert (await lead.update_state(uri="api/result/a", digest="d", body="words"))["ok"]


async def test_a_credential_is_refused_in_any_text_or_file_and_never_repeated_or_stored(
    local_world, tmp_path
):
    world, lead = local_world, local_world.lead
    await world.add("a")
    task, secret = await lead.take(), await world.token("x")
    await lead.update_state(uri="t/n/a", digest="d")
    (tmp_path / "run.log").write_text(f"fine\nAuthorization: Bearer {secret}\n", encoding="utf-16")
    for reply in (
        await lead.update_state(uri="t/n/b", digest="d", body=f"key={secret}"),
        await lead.update_state(uri="t/n/b", digest="d", body=f"{'x ' * 9000}{secret}"),
        await lead.update_state(uri="t/n/b", source_path="run.log"),
        await lead.update_state(uri=f"t/n/{secret}", digest="d"),
        await lead.add_tasks(tasks=[{"title": "x", "labels": [secret]}]),
        await lead.add_tasks(tasks=[{"title": "x", "body": f"{'x ' * 9000}{secret}"}]),
        await lead.add_tasks(tasks=[{"title": "x", "topic": secret}]),
        await world.operator.set_config(name="files.allowed", value=[f"/{secret}"]),
        await world.operator.set_config(name="quotas.topic_claims", value={secret: 1}),
        await world.operator.set_schema(topic="t", kind="n", json_schema={"const": secret}),
        await lead.claim_task(progress=secret),
        await lead.end(task, digest=secret),
        await lead.say(to="operator", body=secret),
        await lead.claim_paths(paths="a", reason=secret),
        await lead.review(target="t/n/a", verdict="contest", reason=secret),
        await world.operator.erase(uris="t/n/a", reason=secret),
    ):
        assert (reply["error"], "Tallyboard" in reply["message"], secret[4:] in str(reply)) == (
            "invalid",
            True,
            False,
        )
    assert (await lead.add_tasks(tasks=[{"title": "x"}], key=secret))["ok"]
    assert (in_files(world, secret), list(world.kernel.store.artifacts.older_than(-5))) == ([], [])


async def test_an_erased_entry_is_in_no_file_of_the_board_and_a_replay_is_still_equal(local_world, tmp_path):
    world, lead, word = local_world, local_world.lead, "zqxjkvbwsecret"
    (tmp_path / "f.txt").write_text(word)
    for content in (
        {"body": word},
        {"body": f"{word} " * 2000},
        {"source_path": "f.txt"},
        {"body": word, "append": True, "key": "k"},
    ):
        await lead.update_state(uri="t/decision/leak", digest=word, sources=[f"see {word}"], **content)
    await world.agent("bob").update_state(uri="t/n/derived", digest="d", sources=["t/decision/leak"])
    await world.agent("cy").review(target="t/decision/leak", verdict="contest", reason="leak")
    await world.add("a", inputs=["t/decision/leak"])
    await lead.take()
    assert in_files(world, word)
    assert (await world.operator.erase(uris="t/decision/leak", reason="leak"))["ok"]
    assert in_files(world, word[1:]) == []
    assert (await lead.join())["decisions"][0]["digest"] == "[erased]"
    world.verify()


async def test_quotas_on_claims_are_off_until_set(world):
    ann, operator = world.agent("ann"), world.operator
    await world.add("d1", "d2", topic="deploy", priority=0)
    await world.add("a", "b")
    await ann.claim_paths(paths=["x", "y"])
    for name, value in (("tasks", 2), ("paths", 3), ("topic_claims", {"deploy.**": 1})):
        await operator.set_config(name=f"quotas.{name}", value=value)
    assert [(await ann.claim_paths(paths=paths)).get("error") for paths in (["y", "z"], ["w"])] == [
        None,
        "paused",
    ]
    first = await ann.take()
    assert (await ann.claim_task(id="d2"))["error"] == "paused"
    assert [(await ann.claim_task(id=name)).get("error") for name in "ab"] == [None, "paused"]
    assert await world.agent("bob").do() == "b"
    waiting = await world.start_waiting(world.agent("bob").claim_task(wait_s=50))
    await ann.end(first)
    assert (await waiting)["task"]["id"] == "d2"


async def test_the_write_rate_counts_calls_and_never_stops_an_agent_giving_work_back(world):
    ann = world.agent("ann")
    await world.operator.set_config(name="quotas.writes_per_minute", value=2)
    assert (await ann.add_tasks(tasks=[{"title": "x", "paths": ["p"]}] * 5))["ok"]
    task = await ann.take()
    world.clock.advance(59)
    assert (await ann.update_state(uri="t/n/a", digest="d"))["retry_in_s"] == 1
    assert ((await ann.end(task))["ok"], (await world.lead.update_state(uri="t/n/b", digest="d"))["ok"]) == (
        True,
        True,
    )
    world.clock.advance(1)
    assert (await ann.update_state(uri="t/n/a", digest="d"))["ok"]


async def test_the_write_rate_also_stops_cancelling_reopening_and_judging(world):
    lead, reviewer = world.lead, await world.granted("rev", "reviewer")
    await world.add("open", "gone", "sent", review=True)
    await lead.edit_task(id="gone", state="cancelled")
    await world.agent("ann").do("sent")
    await world.operator.set_config(name="quotas.writes_per_minute", value=1)
    for agent in (lead, reviewer):
        assert (await agent.update_state(uri=f"t/n/{agent.name}", digest="d"))["ok"]
    replies = [
        await lead.edit_task(id="open", state="cancelled"),
        await lead.edit_task(id="gone", state="open"),
        await lead.review(target="sent", verdict="endorse"),
        await reviewer.review(target="t/n/lead", verdict="endorse"),
    ]
    assert [reply.get("error") for reply in replies] == ["paused"] * 4


async def test_a_guard_is_tried_on_the_past_under_todays_settings_and_changes_nothing(world):
    await world.operator.set_config(name="policy.secrets", value=False)
    secret = await world.token("x")
    for name, body in (("fine", '{"items":[1]}'), ("short", secret), ("long", f"{'x ' * 9000}{secret}")):
        await world.lead.update_state(uri=f"api/result/{name}", digest="d", body=body)
    await world.operator.set_schema(topic="api", kind="result", json_schema=SCHEMA)
    before = await world.state()
    for name in ("secrets", "schemas"):
        found = await tried(world, name)
        assert [one["about"] for one in found] == ["entry:api/result/short", "entry:api/result/long"]
        assert secret not in str(found)
    assert (await tried(world, "quotas"), await world.state()) == ([], before)
    assert "'secrets'" in (await world.operator.try_policy(name="secret"))["message"]


async def test_a_policy_that_can_refuse_nothing_is_not_tried(tmp_path, clock):
    async with Rig(str(tmp_path / "board"), clock, installed(tally())) as rig:
        assert "no guard" in (await rig.operator.try_policy(name="tally"))["message"]


async def test_a_journal_replays_to_the_same_board_with_every_policy_replaced_by_one_that_raises(world):
    ann, bob, operator = world.agent("ann"), world.agent("bob"), world.operator
    await operator.set_config(name="curation.lifetimes_s", value={"log": 10})
    await operator.set_config(name="quotas.writes_per_minute", value=100)
    await ann.update_state(uri="t/note/a", digest="d")
    await ann.update_state(uri="t/log/b", digest="d", sources=["t/note/a"])
    await world.add("a", review=True, inputs=["t/note/a"], paths=["src"])
    await ann.do()
    await bob.claim_paths(paths="src", wait_s=0.001)
    await asyncio.gather(
        bob.review(target="a", verdict="endorse"),
        operator.review(target="t/note/a", verdict="contest", reason="r"),
    )
    await bob.say(thread=(await ann.say(to="bob", charter="c", turns=1, body="x"))["thread"], body="y")
    world.clock.advance(100)
    await operator.curate()
    before, code, bug = await world.state(), catalog(), raising(ZeroDivisionError())

    def broken(policy):
        hooks = dict.fromkeys(("guard", "next_deadline", "due", "on_call", "on_refusal"), bug)
        return replace(policy, react=dict.fromkeys(policy.react, bug), provides=(), **hooks)

    optional = {name: lambda load=load: broken(load()) for name, load in code.optional.items()}
    with world.kernel.store.writing(10, bulk=True) as db:
        schema.rebuild(db, replace(code, required=list(map(broken, code.required)), optional=optional))
    assert await world.state() == before
    assert all(word in before for word in (b'"archived":true', b'"refuted"', b'"paused"', b'"reviews"'))


async def test_a_trial_covers_objections_to_claims(world):
    await world.add("a", "b", topic="deploy")
    for name in ("ann", "bob"):
        await world.agent(name).take()
    reply = await world.operator.try_policy(name="quotas", settings={"quotas.topic_claims": {"deploy": 1}})
    assert [(one["actor"], one["about"]) for one in reply["refused"]] == [("bob", "task:b")]


async def test_a_trial_covers_checks_of_completion(tmp_path, clock):
    def needs_results(ctx, task, release):
        if not release.results:
            raise Refusal("invalid", f"{task.id} has only: {release.digest}")
        return False

    code = installed(Policy("proof", provides=[COMPLETION.provide(needs_results)]))
    async with Rig(str(tmp_path / "board"), clock, code) as rig:
        await rig.add("a", "b", "c")
        await rig.add("d", review=True)
        ann = rig.agent("ann")
        await ann.do("a", digest="trust me")
        await ann.end(await ann.take(id="b"), results=["out.txt"])
        await ann.do("c", "failed")
        await ann.do("d", digest="see for yourself")
        assert (await rig.operator.verdict(target="d", verdict="verify"))["ok"]
        refused = (await rig.operator.try_policy(name="proof"))["refused"]
    assert [one["why"] for one in refused] == ["a has only: trust me", "d has only: see for yourself"]


@pytest.mark.parametrize("recorded", [0, 100])
async def test_a_trial_covers_reactions_so_a_write_rate_can_be_tried(world, recorded):
    await world.operator.set_config(name="quotas.writes_per_minute", value=recorded)
    await world.add("a", "b", "c")
    for name in ("second", "third"):
        await world.lead.update_state(uri=f"t/n/{name}", digest="d")
    await world.agent("ann").update_state(uri="t/n/others", digest="d", sources=["t/n/third"])
    await world.agent("bob").review(target="t/n/third", verdict="contest", reason="r")
    world.clock.advance(60)
    await world.lead.update_state(uri="t/n/later", digest="d")
    before = await world.state()
    reply = await world.operator.try_policy(name="quotas", settings={"quotas.writes_per_minute": 2})
    assert [(one["about"], "2 writes a minute" in one["why"]) for one in reply["refused"]] == [
        ("entry:t/n/third", True)
    ]
    assert (await tried(world, "doubt"), await world.state()) == ([], before)
