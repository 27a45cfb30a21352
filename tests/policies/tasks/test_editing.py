import pytest

from tests.policies.tasks.test_questions import release


async def test_a_child_inherits_what_it_does_not_name(world):
    await world.add("top", labels=["py"], priority=0, body="The whole.")
    tasks = [
        {"id": "leaf", "title": "Leaf", "parent": "part"},
        {"id": "part", "title": "Part", "parent": "top", "priority": 1},
        {"id": "own", "title": "Own", "parent": "top", "labels": ["js"]},
    ]
    await world.lead.add_tasks(tasks=tasks)
    rows = {row["id"]: (row["priority"], row["labels"]) for row in (await world.lead.status())["tasks"]}
    assert rows == {"top": (0, ["py"]), "part": (1, ["py"]), "leaf": (1, ["py"]), "own": (0, ["js"])}
    await world.lead.edit_task(id="top", labels=["go"], priority=4)
    assert (await world.lead.add_tasks(tasks=tasks))["ok"]
    task = (await world.agent("ann").claim_task(labels=["js"]))["task"]
    assert (task["parent_title"], task["parent_body"]) == ("do top", "The whole.")


async def test_a_hidden_parent_stays_hidden_and_keeps_its_child(world):
    await world.add("top", topic="secret", body="Hush.")
    await world.lead.edit_task(id="top", note="Hush.")
    await world.add("a", topic="api", parent="top")
    pat = await world.granted("pat", "planner", ["api"])
    assert "Hush" not in str(claim := await pat.claim_task())
    assert "parent_title" not in claim["task"]
    assert (await pat.edit_task(id="a", parent="*"))["error"] == "forbidden"


async def test_a_new_parent_changes_what_all_concerned_wait_for(world):
    await world.add("first", "old")
    await world.add("new", after=["first"])
    await world.add("a", parent="old")
    await world.add("leaf", parent="a")
    await world.lead.edit_task(id="a", parent="new")
    assert [name for name, state in (await world.states()).items() if state == "ready"] == ["first", "old"]
    await world.lead.edit_task(id="a", parent="*")
    await release(world.lead, "done", task_id="first")
    assert {name for name, state in (await world.states()).items() if state == "ready"} == {
        "old",
        "new",
        "leaf",
    }


@pytest.mark.parametrize("parent", ["a", "leaf", "later", "before_leaf"])
async def test_a_new_parent_may_close_no_cycle(world, parent):
    await world.add("a", "before_leaf")
    await world.add("leaf", parent="a", after=["before_leaf"])
    await world.add("later", after=["a"])
    head = await world.head()
    reply = await world.lead.edit_task(id="a", parent=parent, title="Changed")
    assert (reply["error"], parent in reply["cycle"], await world.head()) == ("invalid", True, head)


async def test_a_moved_tree_keeps_to_the_depth(world):
    for stem in "xy":
        chain = [
            {"id": f"{stem}{n}", "title": "t", "parent": f"{stem}{n - 1}" if n else None} for n in range(33)
        ]
        await world.lead.add_tasks(tasks=chain)
    assert (await world.lead.edit_task(id="y0", parent="x31"))["error"] == "too_large"
    assert (await world.lead.edit_task(id="y0", parent="x30"))["ok"]


async def test_what_a_worker_may_not_change_in_its_own_task(world):
    await world.add("theirs")
    wes = await world.granted("wes")
    await wes.add_tasks(tasks=[{"id": "a", "title": "A", "review": True, "delay_s": 60, "gates": ["ci"]}])
    for change in ({"parent": "theirs"}, {"review": False}, {"delay_s": 0}, {"gates": []}, {"note": "Hi."}):
        assert (await wes.edit_task(id="a", **change))["error"] == "forbidden", change
    reply = await world.lead.edit_task(id="a", review=False, delay_s=0, gates=[], topic="general")
    assert reply["state"] == "ready"
    assert (await release(wes, "done"))["state"] == "done"
    assert "cannot leave the topic" in (await world.lead.edit_task(id="a", topic="api"))["message"]


async def test_inputs_are_replaced_but_for_those_that_the_editor_cannot_see(world):
    await world.add("a", topic="api", inputs=["old notes", "secret/note/x", "api/note/old"])
    pat = await world.granted("pat", "planner", ["api"])

    async def inputs():
        return [row["uri"] for row in (await world.lead.status(id="a")).get("inputs", ())]

    await pat.edit_task(id="a", inputs=["the new notes", "api/note/new"])
    assert await inputs() == ["the new notes", "api/note/new", "secret/note/x"]
    assert "secret" not in str(await pat.events())
    for given in (["only prose"], []):
        await world.lead.edit_task(id="a", inputs=given)
        assert await inputs() == given


async def test_attempts_and_delay(world):
    await world.add("a", max_attempts=1)
    await release(world.agent("ann"), "failed")
    assert (await world.lead.edit_task(id="a", delay_s=5))["error"] == "conflict"
    assert (await world.lead.edit_task(id="a", max_attempts=2, delay_s=60))["state"] == "blocked"
    assert (await world.lead.edit_task(id="a", max_attempts=1))["error"] == "invalid"
    world.clock.advance(60)
    assert (await world.agent("bob").claim_task())["task"]["attempt"] == 2


@pytest.mark.parametrize("outcome", [None, "blocked", "failed"])
async def test_a_task_that_is_called_done_hands_on_the_persons_digest(world, outcome):
    await world.add("a", max_attempts=1, paths=["x.py"], review=True)
    await world.add("b", after=["a"])
    ann = world.agent("ann")
    await (release(ann, outcome) if outcome else ann.claim_task())
    assert (await world.operator.finish_task(id="b"))["error"] == "conflict"
    assert (await world.lead.finish_task(id="a"))["error"] == "forbidden"
    for _ in range(2):
        assert (await world.operator.finish_task(id="a", digest="By hand."))["state"] == "done"
    (before,) = (await world.agent("bob").claim_task())["prerequisites"]
    assert before == {"id": "a", "state": "done", "agent": "operator", "digest": "By hand."}
    assert (await world.lead.status(view="paths"))["paths"] == []


async def test_neither_a_gate_nor_unlanded_work_is_passed_over(world):
    await world.add("gated", gates=["ci"])
    assert "gate ci" in (await world.operator.finish_task(id="gated", without_landing=True))["message"]
    await world.add("a")
    ann = world.agent("ann")
    fence = (await ann.claim_task())["task"]["fence"]
    started = await ann.start_branch(id="a", fence=fence, target="main", branch="task/a", base="0" * 40)
    assert started["ok"], started
    assert "task/a has not landed on main" in (await world.operator.finish_task(id="a"))["message"]
    assert (await world.lead.finish_task(id="a", without_landing=True))["error"] == "forbidden"
    assert (await world.task("a"))["holder"] == "ann"
    await world.operator.finish_task(id="a", without_landing=True)
    task = await world.task("a")
    assert task["state"] == "done"
    assert not {"landed", "unchanged"} & set(task)


async def test_status_filters_by_label_and_pages(world):
    await world.add(*(f"py{n}" for n in range(12)), labels=["py", "api"])
    await world.add("js", labels=["js", "api"])
    first = await world.lead.status(labels=["api", "py"], budget_tokens=150)
    rest = await world.lead.status(labels=["api", "py"], page=first["next_page"])
    assert (first["counts"], first["omitted"], "omitted" in rest) == (
        {"ready": 12},
        len(rest["tasks"]),
        False,
    )
    assert [row["id"] for row in first["tasks"] + rest["tasks"]] == [f"py{n}" for n in range(12)]
