"""Three MCP clients, each with a `tallyboard mcp` process of its own, work and talk on one board."""

import asyncio
import json

import pytest

from tests.support.clients import over_stdio
from tests.support.world import eventually


async def queued(world, call, agent):
    """Start a call, and return its future once the agent is last in the queue."""
    future = asyncio.ensure_future(call)

    async def is_last():
        queue = (await world.operator.status(view="paths")).get("queue")
        return future.done() or (queue and queue[-1]["agent"] == agent)

    await eventually(is_last)
    assert not future.done(), future.result()
    return future


async def share_files(world, ann, bob, cy):
    await ann.claim_paths(paths=["src/"], reason="renaming", ttl_s=600)
    refusal = await bob.claim_paths(paths=["./src//a.py", "docs/"])
    (blocker,) = refusal["blocked_by"]
    assert {
        "agent": "ann",
        "path": "src/",
        "reason": "renaming",
        "expires_in_s": 600,
    }.items() <= blocker.items()
    assert (await cy.claim_paths(paths=["docs/"]))["ok"]

    bobs = await queued(world, bob.claim_paths(paths=["src/a.py"], wait_s=50), "bob")
    cys = await queued(world, cy.claim_paths(paths=["src/a.py"], wait_s=50), "cy")
    assert (await ann.claim_paths(paths=["docs/x.md"], wait_s=50))["cycle"] == ["ann", "cy", "ann"]

    await ann.release_paths()
    assert [one["agent"] for one in (await ann.claim_paths(paths=["src"]))["blocked_by"]] == ["bob", "cy"]
    assert "confirm" in await bobs
    assert (await bob.claim_paths(paths=["src/a.py"]))["expires_in_s"] == 300
    await bob.release_paths()
    assert (await cys)["ok"]
    assert (await cy.release_paths())["released"] == 2


async def take_work_that_does_not_collide(ann, bob, cy):
    plan = {"api": "src/api/**", "auth": "src/api/auth.py", "web": "src/web/"}
    await ann.add_tasks(tasks=[{"id": name, "title": name, "paths": [path]} for name, path in plan.items()])
    api = (await ann.claim_task())["task"]
    assert (api["id"], (await bob.claim_task())["task"]["id"]) == ("api", "web")
    assert (await cy.claim_task())["error"] == "none_ready"
    assert (await cy.claim_paths(paths=["src/api/x.py"]))["blocked_by"][0]["reason"] == "task api: api"
    await ann.release_task(id="api", fence=api["fence"], outcome="done", digest="ok")
    assert (await cy.claim_task())["task"]["id"] == "auth"


async def write_to_each_other(ann, bob, cy):
    cursor = (await bob.status())["cursor"]
    waiting = asyncio.ensure_future(bob.text("wait", until=["mail"], cursor=cursor, timeout_s=50))
    sent = await ann.say(to=["bob"], bcc=["cy"], body="May I merge?", need_ack=True)
    seen = await waiting
    assert json.loads(seen.splitlines()[0])["reason"] == "mail_arrived"
    assert "May I merge?" in seen

    await cy.say(reply_to=sent["id"], body="Mind the migration.")
    assert (await ann.read_mail())["unacknowledged"] == {sent["id"]: ["bob"]}
    seen += await bob.text("read_mail", thread=sent["thread"])
    seen += await bob.text("wait", until=["change"], cursor=cursor)
    assert ("cy" in seen, "migration" in seen) == (False, False)

    for model in (bob, ann):
        tool, _, arguments = (await model.text("read_mail")).splitlines()[-1].partition(" ")
        assert (tool, (await model.status())["mail"]) == ("ack_mail", 1)
        assert await model.ack_mail(**json.loads(arguments)) == {"ok": True}
    assert "unacknowledged" not in await ann.read_mail()


async def discuss(command, ann, bob, cy):
    opened = await ann.say(to=["bob", "cy"], charter="Pick a cache", turns=2, body="Redis?", need_ack=True)
    say = {"thread": opened["thread"], "body": "Perhaps."}
    assert (await bob.say(**say))["unacknowledged"] == [opened["id"]]
    assert opened["state"] == (await bob.say(reply_to=opened["id"], body="In."))["state"] == "pending"
    assert (await cy.say(reply_to=opened["id"], body="In."))["turns_left"] == 1
    assert (await ann.read_mail(thread=opened["thread"]))["state"] == "active"
    assert [(await model.say(**say)).get("state") for model in (ann, bob, cy)] == [None, None, "paused"]
    assert (await ann.say(**say))["error"] == "paused"

    cursor = (await ann.status())["cursor"]
    waiting = asyncio.ensure_future(ann.text("wait", until=["mail"], cursor=cursor, timeout_s=50))
    await command("thread", "resume", opened["thread"], "-m", "Decide now.")
    assert "Decide now." in await waiting
    assert (await ann.say(**say, close=True))["state"] == "closed"
    assert (await bob.say(**say))["error"] == "conflict"


@pytest.mark.slow
async def test_three_clients_claim_paths_write_mail_and_discuss_and_the_export_replays(world, bare_cli):
    async def command(*words, board=world.location):
        return await asyncio.to_thread(bare_cli, *words, "--board", board)

    async with (
        over_stdio(world, TALLYBOARD_AGENT="ann") as ann,
        over_stdio(world, "--tools", "worker", TALLYBOARD_AGENT="bob") as bob,
        over_stdio(world, "--tools", "worker", mode="legacy", TALLYBOARD_AGENT="cy") as cy,
    ):
        for model in (ann, bob, cy):
            await model.join()
        await share_files(world, ann, bob, cy)
        await take_work_that_does_not_collide(ann, bob, cy)
        await write_to_each_other(ann, bob, cy)
        await discuss(command, ann, bob, cy)

    await command("export", "--out", "journal.jsonl")
    await asyncio.to_thread(bare_cli, "replay", "journal.jsonl", "--into", "copy")
    state = await command("state")
    assert all(words in state for words in ("src/api/auth.py", "Mind the migration.", '"closed"'))
    assert await command("state", board="copy") == state
    world.verify()
