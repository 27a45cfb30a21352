from pathlib import Path

import pytest

from tallyboard.kernel import Refusal, schema
from tallyboard.projections.search import tasks
from tests.support.world import eventually


async def search(caller, q, **more):
    return [task["id"] for task in (await caller.search_keys(q=q, **more)).get("tasks", [])]


async def add(world, task_id, title, **fields):
    reply = await world.lead.add_tasks(tasks=[{"id": task_id, "title": title, **fields}])
    return int(reply["cursor"].partition(".")[0])


async def seq_with(world, word):
    return [event.seq for event in await world.events() if word in str(event.text)]


async def test_an_agent_learns_that_something_was_tried(world):
    await add(world, "slow", "Speed up the report", body="It takes a minute.\nSee POL-358 for profiles.")
    await add(world, "other", "Translate the footer")
    await world.lead.do("slow", "failed", "Caching the totals in Redis gave stale sums")
    world.clock.advance(3600)
    await world.lead.do("slow", "done", "Added an index")
    reply = await world.agent("bob").search_keys(q="cache redis")
    hit = {"id": "slow", "state": "done", "title": "Speed up the report"}
    assert (reply["found"], reply["found_tasks"], reply["entries"], "partial" in reply) == (0, 1, [], False)
    assert reply["tasks"] == [
        hit | {"outcome": "failed", "digest": "Caching the totals in Redis gave stale sums"}
    ]
    assert (await world.lead.search_keys(q="pol-358"))["tasks"] == [
        hit | {"outcome": "done", "digest": "Added an index", "snippet": "See POL-358 for profiles."}
    ]
    assert [await search(world.lead, q) for q in ("reports", "other", "nothing")] == [["slow"], ["other"], []]


async def test_only_what_a_task_says_now_is_found_also_after_a_rebuild(world):
    await add(world, "a", "alpha", body="bravo")
    before = await world.head()
    assert await search(world.lead, "alpha bravo") == ["a"]
    await world.lead.edit_task(id="a", title="charlie")
    assert [await search(world.lead, q) for q in ("alpha", "bravo")] == [[], ["a"]]
    await world.lead.edit_task(id="a", body="filler " * 3000 + "delta")
    words = ("alpha", "bravo", "charlie", "delta")
    for _ in range(2):
        assert [word for word in words if await search(world.lead, word)] == ["charlie", "delta"]
        with world.kernel.store.writing(10, bulk=True) as db:
            schema.rebuild(db, world.kernel.rules.catalog)
    assert [word for word in words if await search(world.lead, word, at=before)] == ["alpha", "bravo"]


async def test_a_grant_finds_and_counts_only_the_tasks_of_its_topics(world, monkeypatch):
    await add(world, "page", "shared word", topic="web")
    await add(world, "pay", "shared salary", topic="hr")
    ann = await world.granted("ann", topics=["web"])

    def refuse(store):
        raise Refusal("unavailable", "As if the board were read-only.")

    with monkeypatch.context() as patch:
        patch.setattr(tasks, "step", refuse)
        assert (await ann.search_keys(q="shared"))["unsearched"] == 1
    for when in ({}, {"at": await world.head()}):
        reply = await ann.search_keys(q="shared", **when)
        assert (reply["found_tasks"], "unsearched" in reply) == (1, False)
        assert await search(ann, "salary", **when) == []
    assert await search(world.lead, "shared", topic="hr") == ["pay"]


@pytest.mark.parametrize("budget_tokens", [2000, 150])
async def test_pages_show_each_entry_and_task_once(local_world, budget_tokens):
    lead = local_world.lead
    await local_world.add(*(f"t{number}" for number in range(17)), body="shared")
    for number in range(12):
        await lead.update_state(uri=f"t/k/n{number}", digest="shared")
    pages = [await lead.search_keys(q="shared", budget_tokens=budget_tokens)]
    while page := pages[-1].get("next_page"):
        pages.append(await lead.search_keys(q="shared", budget_tokens=budget_tokens, page=page))
    names = [
        row.get("id") or row["uri"] for one in pages for row in one.get("entries", []) + one.get("tasks", [])
    ]
    assert len(names) == len(set(names)) == 29
    if budget_tokens == 2000:
        assert [(len(one["entries"]), len(one["tasks"])) for one in pages] == [(10, 5), (2, 5), (0, 7)]
        assert pages[0]["omitted"] == 14
    assert "tasks" not in await lead.search_keys(q="shared", only="entries")
    assert len(await search(lead, "shared", only="tasks")) == 10


async def test_erased_text_leaves_the_index_and_the_rest_of_the_task_stays(world):
    await add(world, "a", "alpha", body="zqxjkvbw first")
    await add(world, "b", "bravo")
    await world.lead.do("b", "done", "the key is zqxjkvbw")
    assert sorted(await search(world.lead, "zqxjkvbw")) == ["a", "b"]
    await world.lead.edit_task(id="a", title="charlie")
    assert (await world.operator.erase(seqs=await seq_with(world, "zqxjkvbw"), reason="leak"))["ok"]
    files = [file for file in Path(world.location).rglob("*") if file.is_file()]
    assert not any(b"qxjkvbw" in file.read_bytes() for file in files)
    words = ("zqxjkvbw", "erased", "charlie", "bravo")
    assert [await search(world.lead, q) for q in words] == [[], [], ["a"], ["b"]]


async def test_text_that_is_erased_while_it_is_being_indexed_stays_out(local_world, monkeypatch):
    world, store = local_world, local_world.kernel.store
    await add(world, "a", "zqxjkvbw")
    with store.reading() as view:
        mark = tasks.changes.mark(view, "tasks")
    await world.operator.erase(seqs=await seq_with(world, "zqxjkvbw"), reason="leak")
    with store.writing(10) as db:
        assert not tasks.changes.advance(db, mark, 5)


async def test_a_search_indexes_a_bounded_number_and_a_server_the_rest(local_world, monkeypatch):
    monkeypatch.setattr(tasks, "_STEP_TASKS", 1)
    await local_world.add(*(f"t{number}" for number in range(25)), body="shared")
    reply = await local_world.lead.search_keys(q="shared")
    assert (reply["found_tasks"], reply["unsearched"]) == (20, 5)
    local_world.dispatcher.start_upkeep()
    await eventually(lambda: local_world.kernel.read(lambda ctx: not tasks.is_behind(ctx.view, ctx.head.seq)))
    assert (await local_world.lead.search_keys(q="shared"))["found_tasks"] == 25


async def test_a_missing_id_suggests_the_nearest_that_the_caller_may_see(world):
    await world.add("T007", "FixLogin", "api-client", topic="web")
    ann = await world.granted("ann", topics=["web"])

    async def hint(caller, task_id):
        return (await caller.status(id=task_id))["message"].partition("Did you mean '")[2].partition("'")[0]

    asked = ("t007", "t7", "fixlogin", "api-clients", "payroll")
    hints = ["T007", "T007", "FixLogin", "api-client", ""]
    assert [await hint(ann, one) for one in asked] == hints
    await world.add("t007", "api-clients", "Payroll", topic="hr")
    assert [await hint(ann, one) for one in asked] == hints
    assert await hint(world.lead, "payroll") == "Payroll"
