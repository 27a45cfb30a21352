import pytest


async def test_tasks_get_ids_and_may_refer_to_each_other_in_any_order(world):
    tasks = [{"title": "ship", "after": ["build"]}, {"id": "build", "title": "build"}, {"title": "docs"}]
    assert (await world.lead.add_tasks(tasks=tasks))["ids"] == ["t1", "build", "t2"]
    assert await world.states() == {"t1": "blocked", "build": "ready", "t2": "ready"}


async def test_a_made_up_id_never_takes_the_place_of_one_that_is_named(world):
    await world.add("t2")
    assert (await world.lead.add_tasks(tasks=[{"title": "x"}, {"id": "t3", "title": "y"}]))["ids"] == [
        "t4",
        "t3",
    ]
    reply = await world.lead.add_tasks(tasks=[{"title": "x"}, {"title": "y", "after": ["t5"]}])
    assert reply["error"] == "not_found"


async def test_adding_is_all_or_nothing(world):
    head = await world.head()
    reply = await world.lead.add_tasks(
        tasks=[{"title": "fine"}, {"id": "b", "title": "b", "after": ["nope"]}]
    )
    assert reply["error"] == "not_found"
    assert "'nope'" in reply["message"]
    assert await world.head() == head


async def test_adding_the_same_task_again_changes_nothing_even_after_an_edit(world):
    task = {"id": "a", "title": "a", "body": "x" * 20_000, "labels": ["q", "p"], "delay_s": 5, "topic": "api"}
    await world.lead.add_tasks(tasks=[task])
    await world.lead.edit_task(id="a", priority=0)
    world.clock.advance(1)
    head = await world.head()
    assert (await world.lead.add_tasks(tasks=[task, task]))["ids"] == ["a", "a"]
    assert await world.head() == head
    assert len(list(world.kernel.store.artifacts.older_than(-5))) == 1


async def test_adding_again_changes_nothing_when_a_policy_has_reacted_to_the_first_time(local_world):
    await local_world.add("a", topic="web")
    await local_world.operator.set_config(name="quotas.writes_per_minute", value=50)
    task = {"id": "b", "title": "b", "topic": "api", "after": ["a"]}
    await local_world.lead.add_tasks(tasks=[task])
    assert [e.type for e in await local_world.events()][-3:] == ["task.added", "quota.spent", "task.linked"]
    assert (await local_world.lead.add_tasks(tasks=[task]))["ids"] == ["b"]
    assert (await local_world.lead.add_tasks(tasks=[task | {"after": []}]))["error"] == "conflict"


@pytest.mark.parametrize(
    "change",
    [{"title": "other"}, {"body": "new"}, {"priority": 0}, {"topic": "x"}, {"labels": ["l"]}, {"delay_s": 1}],
)
async def test_the_same_id_with_other_content_is_refused_and_the_field_named(world, change):
    await world.add("a")
    reply = await world.lead.add_tasks(
        tasks=[{"id": "new", "title": "n"}, {"id": "a", "title": "do a", **change}]
    )
    assert reply["error"] == "conflict"
    assert f"another {next(iter(change))}." in reply["message"]
    assert await world.states() == {"a": "ready"}


async def test_two_different_tasks_with_one_id_are_refused(world):
    reply = await world.lead.add_tasks(tasks=[{"id": "a", "title": "one"}, {"id": "a", "title": "two"}])
    assert reply["error"] == "invalid"


@pytest.mark.parametrize(
    ("links", "members"),
    [
        ({"a": {"after": ["a"]}}, "a"),
        ({"a": {"parent": "a"}}, "a"),
        ({"a": {"after": ["b"]}, "b": {"after": ["c"]}, "c": {"after": ["a"]}}, "abc"),
        ({"a": {"parent": "b"}, "b": {"parent": "a"}}, "ab"),
        ({"p": {}, "c": {"parent": "p", "after": ["p"]}}, "pc"),
        ({"p": {"after": ["c"]}, "c": {"parent": "p"}}, "pc"),
        ({"g": {}, "p": {"parent": "g"}, "c": {"parent": "p", "after": ["g"]}}, "gpc"),
        ({"p": {"after": ["x"]}, "c": {"parent": "p"}, "x": {"after": ["c"]}}, "pcx"),
    ],
)
async def test_cycles_through_either_kind_of_edge_are_refused_and_shown(world, links, members):
    reply = await world.lead.add_tasks(
        tasks=[{"id": name, "title": name, **more} for name, more in links.items()]
    )
    assert reply["error"] == "invalid"
    assert set(reply["cycle"]) == set(members)
    assert reply["cycle"][0] == reply["cycle"][-1]
    assert " -> ".join(reply["cycle"]) in reply["message"]
    assert await world.states() == {}


async def test_a_cycle_through_existing_tasks_is_refused(world):
    await world.add("p")
    await world.add("next", after=["p"])
    reply = await world.lead.add_tasks(tasks=[{"id": "c", "title": "c", "parent": "p", "after": ["next"]}])
    assert reply["cycle"] == ["c", "next", "p", "c"]
    assert (await world.lead.edit_task(id="p", after=["next"]))["cycle"] == ["p", "next", "p"]
    assert await world.states() == {"p": "ready", "next": "blocked"}


async def test_a_long_cycle_is_shown_in_short(local_world):
    tasks = [{"id": f"n{n}", "title": "x", "after": [f"n{(n + 1) % 3000}"]} for n in range(3000)]
    reply = await local_world.lead.add_tasks(tasks=tasks)
    assert len(reply["cycle"]) < 30
    assert "(2976 more)" in reply["message"]


async def test_siblings_may_wait_for_each_other(world):
    await world.add("p")
    await world.add("a", parent="p")
    await world.add("b", parent="p", after=["a"])
    assert await world.states() == {"p": "blocked", "a": "ready", "b": "blocked"}


async def test_nesting_is_bounded(world):
    def chain(depth):
        return [{"id": f"n{n}", "title": "x", "parent": f"n{n - 1}" if n else None} for n in range(depth)]

    assert (await world.lead.add_tasks(tasks=chain(65)))["error"] == "too_large"
    assert (await world.lead.add_tasks(tasks=chain(64)))["ok"]


async def test_a_child_takes_its_parents_topic(world):
    await world.lead.add_tasks(
        tasks=[{"id": "c", "title": "c", "parent": "p"}, {"id": "p", "title": "p", "topic": "api"}]
    )
    await world.add("d", parent="c")
    assert [(await world.task(name))["topic"] for name in "cd"] == ["api", "api"]


async def test_an_edit_changes_only_what_it_names(world):
    await world.add("x")
    await world.add("a", body="why", labels=["old"], paths=["a.py"], assignee="ann", after=["x"])
    assert (await world.lead.edit_task(id="a", title="new", labels=["l"], assignee="*", after=[]))[
        "state"
    ] == "ready"
    task = await world.task("a")
    assert (task["title"], task["body"], task["labels"], task["paths"]) == ("new", "why", ["l"], ["a.py"])
    assert (await world.agent("bob").claim_task(labels=["old"]))["error"] == "none_ready"
    assert (await world.agent("bob").take(labels=["l"]))["id"] == "a"


async def test_an_edit_that_changes_nothing_writes_nothing(world):
    await world.add("a")
    head = await world.head()
    assert (await world.lead.edit_task(id="a", title="do a", priority=2, labels=[], state="open"))["ok"]
    assert (await world.lead.edit_task(id="a"))["error"] == "invalid"
    assert await world.head() == head


async def test_a_large_body_is_an_artifact_and_comes_back_exactly(world):
    body = "é line\r\n\x00" * 5000
    await world.add("a", body="short")
    await world.lead.edit_task(id="a", body=body)
    assert (await world.agent("ann").take())["body"] == body
    assert "artifact" in (await world.events("task.edited"))[0].data


async def test_a_done_task_cannot_be_cancelled_but_can_be_reopened(world):
    await world.add("a")
    await world.add("b", after=["a"])
    await world.agent("ann").do("a")
    assert (await world.lead.edit_task(id="a", state="cancelled"))["error"] == "conflict"
    await world.lead.edit_task(id="a", state="open")
    assert await world.states() == {"a": "ready", "b": "blocked"}


@pytest.mark.parametrize(("state", "after"), [("open", "ready"), ("cancelled", "cancelled")])
async def test_a_planner_takes_a_claim_away_at_no_cost(world, state, after):
    await world.add("a")
    ann = world.agent("ann")
    task = await ann.take()
    assert (await world.lead.edit_task(id="a", state=state))["state"] == after
    assert (await ann.status())["lost"] == ["a"]
    assert (await ann.end(task))["error"] == "stale_claim"
    assert (await world.task("a"))["attempts_spent"] == 0


async def test_a_child_of_a_finished_task_is_added_with_a_warning(world):
    await world.add("epic", "open")
    await world.agent("ann").do("epic")
    assert "warning" not in await world.lead.add_tasks(tasks=[{"title": "x", "parent": "open"}])
    late = {"id": "late", "title": "x", "parent": "epic"}
    for _ in range(2):
        assert (await world.lead.add_tasks(tasks=[late], key="k"))["warning"].endswith("reopened: epic.")
    await world.agent("ann").do("late")
    assert "warning" not in await world.lead.add_tasks(tasks=[late])


async def test_a_task_is_taken_back_only_from_the_holder_that_was_meant(world):
    await world.add("a")
    await world.agent("dave").claim_task()
    assert (await world.operator.take_back_task(id="a", holder="carol"))["holder"] == "dave"
    assert (await world.operator.take_back_task(id="a", holder="dave"))["state"] == "ready"
