import pytest

CALLS = {
    "status": {},
    "claim_task": {"id": "a"},
    "add_tasks": {"tasks": [{"title": "x"}]},
    "edit_task": {"id": "a", "priority": 1},
    "grants": {},
    "grant": {"name": "more", "role": "operator"},
    "set_config": {"name": "claims.ttl_s", "value": 60},
    "erase": {"seqs": [3], "reason": "x"},
}
WORK = {"status", "claim_task", "add_tasks"}


@pytest.mark.parametrize(
    ("role", "allowed"),
    [
        ("reader", {"status"}),
        ("worker", WORK),
        ("reviewer", WORK),
        ("planner", WORK | {"edit_task"}),
        (None, WORK | {"edit_task"}),
        ("auditor", {"status", "grants"}),
        ("operator", set(CALLS)),
    ],
)
async def test_each_role_may_do_its_part_and_no_more(world, role, allowed):
    await world.add("a")
    caller = await world.granted("ann", role) if role else world.agent("ann")
    results = {
        tool: (await getattr(caller, tool)(**arguments)).get("error") for tool, arguments in CALLS.items()
    }
    assert results == {tool: None if tool in allowed else "forbidden" for tool in CALLS}


async def test_a_worker_edits_its_own_tasks_but_takes_no_claim_away(world):
    ann = await world.granted("ann")
    await world.add("theirs")
    await ann.add_tasks(tasks=[{"id": "a", "title": "mine"}])
    assert (await ann.edit_task(id="a", priority=0))["ok"]
    assert (await ann.add_tasks(tasks=[{"title": "x", "parent": "theirs"}]))["error"] == "forbidden"
    await world.agent("bob").take(id="a")
    for state in ("open", "cancelled"):
        assert (await ann.edit_task(id="a", state=state))["error"] == "forbidden"


async def test_nothing_outside_a_grants_topics_shows_by_any_road(world):
    await world.add("secret-task", topic="hr")
    await world.add("page", topic="web.ui", after=["secret-task"])
    await world.agent("hr").take()
    ann = await world.granted("ann", "planner", ["web.**"])
    replies = [
        await ann.join(),
        await ann.status(),
        await ann.status(id="page"),
        await ann.status(view="agents"),
        await ann.status(since="0.000000000000"),
        await ann.status(topic="**"),
        await ann.claim_task(),
        await ann.claim_task(id="page"),
        await ann.wait(ids=["page"], timeout_s=0),
        await ann.wait(until="change", cursor="0.000000000000"),
    ]
    assert "secret-task" not in str(replies)
    assert replies[1]["counts"] == {"blocked": 1}
    assert {event.get("topic") for event in (await ann.events())["events"]} == {None, "web.ui"}
    for tool, more in (("status", {}), ("claim_task", {}), ("edit_task", {"priority": 0})):
        hidden = await getattr(ann, tool)(id="secret-task", **more)
        absent = await getattr(ann, tool)(id="absent-task", **more)
        assert hidden == absent | {"message": absent["message"].replace("absent", "secret")}
    await ann.edit_task(id="page", after=[])
    assert (await world.task("page"))["state"] == "blocked"


@pytest.mark.parametrize("topic", ["hr", "nothing.here", "webs"])
async def test_naming_a_topic_outside_the_grant_is_forbidden_whatever_is_there(world, topic):
    await world.add("a", topic="hr")
    ann = await world.granted("ann", topics=["web.**"])
    for reply in (
        await ann.status(topic=topic),
        await ann.claim_task(topic=topic),
        await ann.wait(topic=topic),
        await ann.events(topic=topic),
        await ann.add_tasks(tasks=[{"title": "x", "topic": topic}]),
    ):
        assert reply["error"] == "forbidden"


async def test_a_grant_for_one_topic_is_the_default_for_its_tasks(world):
    ann = await world.granted("ann", topics=["web.**"])
    await ann.add_tasks(tasks=[{"id": "a", "title": "x"}])
    assert (await world.task("a"))["topic"] == "web"
    bob = await world.granted("bob", topics=["web", "api"])
    assert (await bob.add_tasks(tasks=[{"title": "x"}]))["error"] == "invalid"


async def test_a_token_stops_when_it_is_revoked_replaced_or_expires(world):
    elsewhere = await world.process()
    tokens = [await world.token("a"), await world.token("b"), await world.token("c", ttl_s=60)]
    callers = [world.agent(token=token, process=elsewhere) for token in tokens]
    assert [(await caller.join())["agent"] for caller in callers] == ["a", "b", "c"]
    await world.operator.revoke(name="a")
    await world.token("b")
    world.clock.advance(60)
    await world.operator.status()
    head = await world.head()
    for caller, why in zip(callers, ("revoked", "replaced", "expired"), strict=True):
        for reply in (await caller.status(), await caller.claim_task()):
            assert (reply["error"], why in reply["message"]) == ("forbidden", True)
    assert await world.head() == head
    exported = (await world.export()).decode()
    assert not any(token in exported for token in tokens)


async def test_a_name_belongs_to_the_grant_that_first_used_it_even_with_a_new_token(world):
    await world.add("a")
    task = await world.agent("ann", await world.token("team")).take(ttl_s=10)
    world.clock.advance(6)
    for impostor in (world.agent("ann", await world.token("other")), world.agent("ann")):
        assert (await impostor.end(task))["error"] == "forbidden"
        assert (await impostor.status())["error"] == "forbidden"
    assert (await world.task("a"))["expires_in_s"] == 4
    assert (await world.agent("ann", await world.token("team")).end(task))["ok"]


@pytest.mark.parametrize("name", ["operator", "Operator", "board"])
async def test_no_tool_call_takes_a_reserved_name(local_world, name):
    assert (await local_world.agent(name).join())["error"] == "forbidden"
    assert (await local_world.operator.grant(name=name, role="worker"))["error"] == "forbidden"


async def test_refusals_for_an_auditor_are_journaled_once_a_minute(world):
    await world.add("a")
    task = await world.agent("ann").take()
    bob = await world.granted("bob", topics=["general"])
    for _ in range(2):
        for _ in range(3):
            await bob.claim_task(id="a")
            await bob.end(task)
            await bob.status(topic="hr")
            await bob.claim_task()
        world.clock.advance(60)
    recorded = [(e.actor, e.data["error"], e.about) for e in await world.events("call.refused")]
    assert (
        recorded
        == [("bob", "held", "task:a"), ("bob", "stale_claim", "task:a"), ("bob", "forbidden", None)] * 2
    )


@pytest.mark.parametrize(
    ("is_revoked", "change"),
    [
        (True, "state = 'valid'"),
        (False, "role = 'operator'"),
        (False, "topics = '[\"**\"]'"),
        (False, "deadline_ms = deadline_ms + 1024"),
        (False, "name = 'bob'"),
        (False, "seq = 1"),
    ],
)
async def test_a_grant_that_differs_from_the_journal_lets_nobody_in(world, is_revoked, change):
    ann = await world.granted("ann", topics=["api.**"], ttl_s=60)
    assert (await ann.status())["ok"]
    if is_revoked:
        await world.operator.revoke(name="ann")
    with world.kernel.store.writing(10) as db:
        db.run(f"UPDATE grants SET {change}")
    assert (await ann.status())["error"] == (await ann.claim_task())["error"] == "damaged"
    world.kernel.rebuild()
    assert (await ann.status())["ok"] is not is_revoked
