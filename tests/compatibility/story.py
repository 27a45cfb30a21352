"""What the kept boards hold. It must cause every type of event, so a new type gets a scene here."""

import os
from pathlib import Path
from unittest import mock

from tallyboard.board.peers import envelopes, exchange
from tallyboard.board.peers.settings import Route
from tallyboard.board.peers.sync import Syncer
from tallyboard.board.workspace.locate import NOWHERE, Upload
from tests.support.landing import BASE, Lander, hand_in
from tests.support.peers import Side
from tests.support.rig import stall

LARGE_URI = "api/log/build"
LARGE_BODY = "".join(f"line {number} of the build: café 权限 🙂\r\n" for number in range(400))
ERASED_WORD = "regrettable"
# Made with a key, so that a later version can be seen to honour the retry.
PLAN = {
    "key": "plan",
    "tasks": [
        {
            "id": "schema",
            "title": 'Add the "café" table 权限',
            "topic": "db",
            "paths": ["db/"],
            "priority": 1,
        },
        {"id": "api", "title": "Write the API", "topic": "api", "after": ["schema"], "inputs": [LARGE_URI]},
        {"id": "epic", "title": "Ship it", "body": "line\r\n\u2028\x7f", "labels": ["big"]},
        {"id": "part", "title": "Review me", "parent": "epic", "review": True},
        {"id": "flaky", "title": "Fail twice", "max_attempts": 2},
        {"id": "later", "title": "Not yet", "delay_s": 30, "assignee": "bob"},
        {"id": "slow", "title": "Outlast a claim"},
        {"id": "stuck", "title": "Need a planner"},
        {"id": "dropped", "title": f"A {ERASED_WORD} title", "body": f"{ERASED_WORD} " * 1000},
    ],
}
# Erasing a task of the plan takes that call's fingerprint along. This one keeps its own.
NOTE = {"key": "note", "uri": "api/note/keyed", "digest": "Written once.", "body": "é", "expect_version": 0}
RELEASE = {"key": "slow", "id": "slow", "outcome": "done", "digest": "ok"}


async def done(call):
    reply = await call
    assert reply["ok"], reply
    return reply


async def play(world):
    """Gives the token of the grant `ci`, which is left working."""
    token = await world.token("ci", topics=["api.**"])
    for scene in (
        _access,
        _entries,
        _tasks,
        _steering,
        _gates,
        _schedules,
        _spend,
        _landing,
        _expiry,
        _paths,
        _mail,
        _peers,
        _trust,
        _curation,
        _erasure,
        _plug_in,
        _unfinished,
    ):
        await scene(world)
    return token


async def _access(world):
    visitor = await world.granted("visitor", "reader", ["docs"], ttl_s=3600)
    assert (await visitor.add_tasks(tasks=[{"title": "Not allowed"}]))["error"] == "forbidden"
    await done(world.operator.revoke(name="visitor"))
    await done(world.operator.set_config(name="quotas.writes_per_minute", value=100))
    await done(world.lead.say(to=["operator"], body="Counted against the quota."))
    await done(world.operator.set_config(name="quotas.writes_per_minute"))
    await done(world.operator.set_schema(topic="api", kind="port", json_schema={"type": "integer"}))
    await done(world.operator.set_policy(name="secrets", on=False))
    await done(world.operator.set_policy(name="secrets", on=True))
    world.clock.advance(-120)
    await done(world.lead.join())


async def _entries(world):
    write = world.agent("ann").update_state
    await done(write(uri=LARGE_URI, digest="The build's log.", body=LARGE_BODY))
    await done(write(uri="api/finding/slow", digest="Login is slow.", body="One. "))
    await done(write(uri="api/finding/slow", body="Two.", append=True))
    await done(write(uri="api/port/main", digest="The port.", body="8080"))
    Path("people.csv").write_bytes("name;city\r\nZoë;Köln\r\n".encode("cp1252"))
    # Uploaded, since a file that the board reads itself is journaled with its whole path.
    with open("people.csv", "rb") as file:
        remote = world.agent("ann", place=NOWHERE._replace(upload=Upload(file.name, file.fileno())))
        await done(remote.update_state(uri="db/table/people", source_path=file.name))
    bob = world.agent("bob")
    await done(bob.update_state(uri="api/decision/cache", digest="Cache it.", sources=["api/finding/slow"]))
    await done(bob.link_state(src="api/decision/cache", rel="cites", dst=[LARGE_URI]))


async def _tasks(world):
    lead, ann, bob = world.lead, world.agent("ann"), world.agent("bob")
    await done(lead.add_tasks(**PLAN))
    git = {"worktree": "work", "branch": "main", "commit": "0" * 40, "host": "here"}
    schema = await ann.take(id="schema", git=git)
    await ann.take(id="schema", progress="Half of it.", ttl_s=600)
    await done(ann.end(schema, digest="Table added.", results=["db/table/people"]))
    await done(lead.edit_task(id="api", title="Write the whole API", after=["stuck"]))
    await ann.do("stuck", "returned", "Not for me.")
    await bob.do("stuck", "blocked", "Which database?")
    await done(lead.edit_task(id="stuck", state="open"))
    await bob.do("stuck")
    await ann.do("part")
    await done(bob.review(target="part", verdict="contest", reason="No tests."))
    world.clock.advance(60)
    await ann.do("part")
    await world.operator.status(id="part")
    await done(world.operator.verdict(target="part", verdict="verify"))
    for _ in range(2):
        await bob.do("flaky", "failed", "It crashed.")
        world.clock.advance(60)
    await done(lead.edit_task(id="dropped", state="cancelled"))
    await world.add("early", "fix")
    await world.add("fan-1", "fan-2", after=["fix"])
    early = await ann.take(id="early")
    await done(lead.edit_task(id="early", after=["fix"]))
    await done(ann.end(early, digest="Built without the fix."))
    with mock.patch("tallyboard.policies.tasks.readiness._BATCH", 2):
        await bob.do("fix")
    imported = [{"id": "old", "title": "Done long ago", "state": "done"}]
    await done(lead.import_tasks(plan="plan.md", tasks=imported))
    await done(lead.import_tasks(plan="plan.md", tasks=[imported[0] | {"priority": 1}], update=True))
    large = [{"id": f"step-{number}", "title": "A step", "state": "done"} for number in range(2)]
    with mock.patch("tallyboard.policies.tasks.imports.adding.TASKS_PER_BATCH", 1):
        await done(lead.import_tasks(plan="large.md", tasks=large))


async def _steering(world):
    lead, ann = world.lead, world.agent("ann")
    await world.add("asked", "looping", "by-hand")
    asked = await ann.take(id="asked")
    mail = await done(ann.say(to=["operator"], body="Which port?"))
    await done(ann.end(asked, "blocked", "Which port?"))
    await done(world.operator.say(reply_to=mail["id"], body="8080."))
    for _ in range(3):
        await ann.do("looping", "returned", "Not for me.")
    await done(lead.edit_task(id="looping", note="It is yours.", review=True, max_attempts=5, delay_s=60))
    await done(lead.edit_task(id="looping", parent="asked", inputs=["the notes", "db/table/people"]))
    await done(world.operator.finish_task(id="by-hand", digest="Signed it."))


async def _gates(world):
    await world.add("gated", "gated-too", gates=["approve"])
    with mock.patch("tallyboard.policies.tasks.readiness._BATCH", 1):
        await done(world.operator.open_gate(name="approve", reason="Signed."))
    await done(world.operator.close_gate(name="approve"))


async def _spend(world):
    await world.add("metered", topic="spend")
    ann = world.agent("ann")
    task = await ann.take(id="metered")
    await done(world.operator.set_config(name="quotas.prices", value={"m": {"input": 2.5, "output": 10}}))
    await done(world.operator.set_config(name="quotas.topic_usd", value={"spend": 1}))
    used = {"model": "m", "input_tokens": 300_000, "output_tokens": 10_000}
    await done(ann.report_usage(source="run", models=[used], partial=True))
    await done(ann.report_usage(source="run", models=[used | {"cost_usd": 1.25}, {"cache_read_tokens": 9}]))
    await done(ann.end(task))


async def _schedules(world):
    await done(world.lead.add_schedule(name="sync", every_s=1, task={"title": "Sync", "gates": ["approve"]}))
    for _ in range(2):
        world.clock.advance(1)
        await done(world.lead.schedules())
    seq = (await world.events("task.schedule_added"))[-1].seq
    await done(world.lead.add_schedule(name="sync", every_s=9, task={"title": "Sync"}, replace_seq=seq))
    await done(world.lead.remove_schedule(name="sync"))
    await done(
        world.lead.add_schedule(name="yearly", cron="@yearly", tz="Asia/Tokyo", task={"title": "Tidy"})
    )


async def _landing(world):
    ann, lander = world.agent("ann"), await Lander.start(world.agent("lander"))
    await world.add("code", "no-code", paths=["lib"])
    await done(lander.fail(await hand_in(ann, "code"), files=["lib/café.py"], detail="Both changed it."))
    code = await hand_in(ann, "code")
    await done(lander.agent.stop_landing(**lander.lease, why="target_red", detail="make test fails."))
    await done(lander.agent.resume_landing(**lander.lease))
    await done(lander.begin(code))
    await done(lander.finish(landed=False))
    checks = [{"command": "make test", "result": "flaky", "seconds": 1.5, "log": LARGE_URI}]
    await done(lander.land(code, files=["lib/café.py", "README.md"], checks=checks))
    await hand_in(ann, "no-code", at=BASE)
    await done(lander.agent.release_landing(**lander.lease))


async def _expiry(world):
    ann, bob = world.agent("ann"), world.agent("bob")
    lost = await ann.take(id="slow", ttl_s=10)
    await stall(world.kernel, 8)
    await world.token("brief", ttl_s=5)
    world.clock.advance(11)
    held = await bob.take(id="slow")
    assert (await ann.end(lost, digest="Too late."))["error"] == "stale_claim"
    await done(bob.release_task(**RELEASE, fence=held["fence"]))


async def _paths(world):
    ann, bob = world.agent("ann"), world.agent("bob")
    await done(ann.claim_paths(paths=["src/", "@deploy"], reason="Renaming."))
    waiting = await world.start_waiting(bob.claim_paths(paths=["src/a.py"], wait_s=50, ttl_s=10))
    await done(ann.release_paths())
    await done(waiting)
    assert (await ann.claim_paths(paths=["src/a.py"], wait_s=0.01))["error"] == "held"
    await done(ann.release_paths())
    world.clock.advance(61)
    await done(bob.release_paths())


async def _mail(world):
    ann, bob = world.agent("ann"), world.agent("bob")
    message = await done(world.lead.say(to=["ann"], bcc=["bob"], subject="Hi", body="Read.", need_ack=True))
    await done(ann.ack_mail(ids=[message["id"]]))
    opened = await done(ann.say(to=["bob"], charter="Which cache?", turns=1, body="I say none."))
    await done(bob.say(reply_to=opened["id"], body="I say a small one."))
    await done(world.operator.resume_thread(thread=opened["thread"], body="Once more."))
    await done(world.operator.close_thread(thread=opened["thread"]))


async def _peers(world):
    homes = dict.fromkeys(("XDG_CONFIG_HOME", "XDG_STATE_HOME"), os.path.abspath("home"))
    (folder := Path("shared").absolute()).mkdir()
    with mock.patch.dict(os.environ, homes, TALLYBOARD_BACKUPS="off"):
        async with Side(os.path.abspath("other"), world.clock) as other:
            board = (await world.operator.peers())["board"]
            ours = Syncer(world.kernel, board)
            await done(world.operator.add_peer(name="away", public_key=other.key))
            await ours.reroute("away", Route(other.key, str(folder)))
            await other.befriend("home", envelopes.public_key(exchange.signer(board, make=True)), folder)
            await done(world.lead.say(to=["nobody@away"], body="It bounces."))
            opened = await done(other.lead.say(to=["lead@home"], charter="Which port?", body="80."))
            await done(other.operator.resume_thread(thread=opened["thread"]))
            for side in (ours, other, ours):
                await side.sync()
            await done(world.operator.remove_peer(name="away"))


async def _trust(world):
    with mock.patch("tallyboard.policies.governance.doubt.STEPS_PER_BATCH", 1):
        await done(world.lead.review(target="api/finding/slow@2", verdict="contest", reason="Not for me."))
    await done(world.operator.verdict(target="api/finding/slow@2", verdict="verify"))
    await done(world.operator.verdict(target="api/port/main", verdict="refute", reason="It is 443."))


async def _curation(world):
    await done(world.agent("ann").update_state(uri="api/log/old", digest="An old log."))
    await done(world.operator.pin(uri="db/table/people"))
    await done(world.operator.set_config(name="curation.lifetimes_s", value={"log": 60}))
    world.clock.advance(61)
    await done(world.operator.curate())


async def _erasure(world):
    await done(world.lead.update_state(uri="api/note/oops", digest=f"A {ERASED_WORD} note."))
    (dropped,) = (event for event in await world.events("task.added") if event.data["id"] == "dropped")
    await done(world.operator.erase(seqs=[dropped.seq], uris=["api/note/oops"], reason="A mistake."))


async def _plug_in(world):
    await done(world.operator.set_policy(name="tally", on=True))
    await done(world.lead.mark(word="kept"))
    await done(world.operator.set_policy(name="tally", on=False))


async def _unfinished(world):
    await done(world.lead.update_state(**NOTE))
    await world.agent("ann").take(id="api", ttl_s=86400)
    await done(world.agent("bob").claim_paths(paths=["docs/"], shared=True, ttl_s=86400))
    await done(world.lead.say(to=["bob"], body="Still unread.", need_ack=True))
