import asyncio
import json
import random
from collections import Counter

import pytest

from tallyboard.board.importers import formats, normalize
from tallyboard.board.workspace.locate import Place
from tallyboard.policies.tasks import parking, planning
from tests.support.batches import between_parts, first_batch_only


def task(name, **fields):
    return {"id": name, "title": f"do {name}", **fields}


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr("tallyboard.policies.tasks.imports.adding.TASKS_PER_BATCH", 3)
    monkeypatch.setattr("tallyboard.policies.tasks.imports.finishing.RELEASED_PER_BATCH", 3)
    monkeypatch.setattr("tallyboard.policies.tasks.imports.finishing.EVENTS_PER_BATCH", 6)


async def cut_short(world, parts=2, **arguments):
    """The caller goes away after so many batches."""
    left = iter(range(parts - 1))

    async def stop():
        if next(left, None) is None:
            raise asyncio.CancelledError

    with between_parts(stop), pytest.raises(asyncio.CancelledError):
        await world.lead.import_tasks(**arguments)


async def test_a_small_plan_arrives_in_one_command_with_its_finished_and_parked_tasks(world):
    await world.agent("ann").claim_paths(paths=["a.py"])
    tasks = [
        task("next", after=["done"]),
        task("done", state="done", paths=["a.py"], review=True, assignee="bob", delay_s=60),
        task("open"),
        task("whole"),
        task("part", state="cancelled", parent="whole"),
        task("later", state="parked"),
    ]
    reply = await world.lead.import_tasks(plan="p", tasks=tasks)
    assert (reply["added"], reply["skipped"], reply["notes"]) == (6, 0, [])
    assert await world.states() == {
        "next": "ready",
        "done": "done",
        "open": "ready",
        "whole": "ready",
        "part": "cancelled",
        "later": "blocked",
    }
    assert len({event.cmd for event in await world.events() if event.type.startswith("task.")}) == 1
    assert (await world.task("done"))["paths"] == ["a.py"]
    assert [row["agent"] for row in (await world.lead.status(view="paths"))["paths"]] == ["ann"]
    assert (await world.lead.edit_task(id="later", state="open"))["state"] == "ready"


async def test_a_second_import_writes_nothing_after_work_edits_and_erasing(world):
    tasks = [task("1"), task("2", after=["1"]), task("i-0", place="here")]
    await world.lead.import_tasks(plan="p", tasks=tasks)
    await world.agent("ann").do("1")
    await world.lead.edit_task(id="2", title="other", after=[])
    added = await world.events("task.added")
    assert (await world.operator.erase(seqs=[added[2].seq], reason="private"))["ok"]
    head = await world.head()
    reply = await world.lead.import_tasks(plan="p", tasks=tasks)
    assert (reply["added"], reply["skipped"], reply["notes"], await world.head()) == (0, 3, [], head)


async def test_it_needs_a_planner_and_links_to_nothing_outside_the_grant(world):
    await world.add("secret", topic="ops")
    tasks = [task("a", after=["secret"])]
    assert (await (await world.granted("w")).import_tasks(plan="p", tasks=tasks))["error"] == "forbidden"
    planner = await world.granted("p", "planner", ["web"])
    reply = await planner.import_tasks(plan="p", tasks=tasks)
    assert [note["kind"] for note in reply["notes"]] == ["missing"]
    assert (await world.states())["a"] == "blocked"
    assert (await planner.import_tasks(plan="p", tasks=[*tasks, task("secret")]))["ids"] == ["a", "secret~2"]


async def test_a_refusal_leaves_nothing_behind(local_world):
    tasks = [task("ok", state="done"), task("a", after=["b"]), task("b", after=["a"])]
    assert "cycle" in await local_world.lead.import_tasks(plan="p", tasks=tasks)
    assert await local_world.states() == {}
    reply = await local_world.lead.import_tasks(plan="p", tasks=[task("a"), task("b", priority=7)])
    assert reply["message"].startswith("tasks[1].priority")


@pytest.mark.slow
async def test_the_board_accepts_any_tangle_once_it_is_normalized(local_world):
    for seed in range(40):
        draw = random.Random(seed)
        names = [f"s{seed}-{n}" for n in range(9)]
        records = [
            task(draw.choice(names), after=draw.sample(names, draw.randrange(3)), state=state)
            | ({"parent": draw.choice(names)} if draw.random() < 0.5 else {})
            | {"body": str(number)}
            for number, state in enumerate(draw.choices(["open", "done", "blocked", "cancelled"], k=10))
        ]
        tasks = normalize.to_tasks(formats.read(json.dumps(records).encode(), "a.json"), Place.here())
        reply = await local_world.lead.import_tasks(plan=f"p{seed}", tasks=tasks)
        assert reply.get("added") == 10, (seed, reply)
    local_world.verify()


async def test_the_importers_instant_of_holding_a_task_is_no_work_on_the_timeline(world):
    await world.lead.import_tasks(
        plan="p", tasks=[task("a", state="done"), task("b", state="parked"), task("c")]
    )
    await world.lead.edit_task(id="b", state="open")
    await world.agent("ann").do("c")
    assert [(span["agent"], span["id"]) for span in (await world.lead.timeline())["spans"]] == [("ann", "c")]


async def test_an_assignee_who_has_not_joined_is_named_since_nobody_else_can_claim_the_task(world):
    await world.agent("ann").join()
    tasks = [task("a", assignee="ann"), task("b", assignee="octo"), task("c", assignee="old", state="done")]
    (note,) = (await world.lead.import_tasks(plan="p", tasks=tasks))["notes"]
    assert "have not joined: octo." in note["message"]
    assert (await world.lead.import_tasks(plan="p", tasks=tasks))["notes"] == []
    await world.lead.edit_task(id="b", assignee="*")
    assert await world.agent("ann").do("b") == "b"


@pytest.mark.parametrize(
    "tasks",
    [
        [task("built", state="done", after=["fix"]), task("fix")],
        [task("built", state="done"), task("fix", parent="built")],
        [task("all", after=["fix"]), task("built", state="done", parent="all"), task("fix")],
        [task("built", state="done", after=["mid"]), task("mid", state="done", after=["fix"]), task("fix")],
    ],
    ids=["after", "child", "ancestor", "chain"],
)
async def test_a_task_that_is_done_in_the_plan_waits_for_its_prerequisites_and_is_not_done_again(
    world, tasks
):
    tasks = [task("deploy", after=["built"]), *tasks]
    reply = await world.lead.import_tasks(plan="p", tasks=tasks)
    assert reply["states"]["waiting"] == len(reply["notes"]) == sum("state" in one for one in tasks)
    assert [name for name, state in (await world.states()).items() if state != "blocked"] == ["fix"]
    assert "done in its plan" in await world.lead.text("status", id="built")
    assert (await world.lead.import_tasks(plan="p", tasks=tasks))["notes"] == []
    await world.agent("ann").do("fix")
    states = await world.states()
    assert (states["built"], states["deploy"]) == ("done", "ready")
    assert [row["agent"] for row in (await world.operator.report())["agents"]] == ["ann"]


async def test_a_done_task_does_not_wait_for_a_cancelled_one(world):
    tasks = [task("a", state="cancelled"), task("b", state="done", after=["a"]), task("c", after=["b"])]
    assert [n["kind"] for n in (await world.lead.import_tasks(plan="p", tasks=tasks))["notes"]] == [
        "cancelled"
    ]
    assert await world.states() == {"a": "cancelled", "b": "done", "c": "ready"}
    assert (await world.lead.import_tasks(plan="p", tasks=tasks))["notes"] == []


async def test_a_waiting_done_task_becomes_work_once_it_is_cancelled_and_reopened(world):
    await world.lead.import_tasks(plan="p", tasks=[task("a"), task("b", state="done", after=["a"])])
    for state in ("cancelled", "open"):
        await world.lead.edit_task(id="b", state=state)
    assert [await world.agent("ann").do() for _ in "ab"] == ["a", "b"]


async def test_nobody_claims_a_done_task_while_a_long_chain_of_them_is_being_finished(world, small_batches):
    chain = [task(f"d{n}", state="done", after=[f"d{n - 1}"], paths=["a.py"]) for n in range(1, 13)]
    await world.lead.import_tasks(plan="p", tasks=[task("d0"), *chain, task("last", after=["d12"])])
    await world.agent("cy").claim_paths(paths=["a.py"])
    with first_batch_only():
        await world.agent("ann").do("d0")
        replies = [await world.agent("bob").claim_task() for _ in range(8)]
    assert not replies[0]["ok"]
    assert {reply["task"]["id"] for reply in replies if reply["ok"]} == {"last"}
    assert (await world.task("d12"))["paths"] == ["a.py"]


async def test_others_work_between_the_batches_and_get_nothing_of_the_import(world, small_batches):
    await world.add("old")
    ann, replies = world.agent("ann"), []
    held = await ann.take()
    tasks = [task("next", after=["old"]), *(task(f"n{n}") for n in range(8))]

    async def work():
        await ann.end(held)
        replies.extend([await ann.claim_task(), await ann.claim_task(id="next")])

    with between_parts(work):
        assert (await world.lead.import_tasks(plan="p", tasks=tasks))["added"] == 9
    assert len(replies) >= 6
    assert {(reply["error"], reply["drained"]) for reply in replies} == {("none_ready", False)}
    assert len(await world.events("task.ready")) == 10
    assert [await ann.do() for _ in tasks] == [one["id"] for one in tasks]


async def test_an_import_that_was_cut_short_shows_and_is_finished_by_importing_again(world, small_batches):
    tasks = [task(f"n{n}") for n in range(9)]
    await cut_short(world, plan="plan.md", tasks=tasks)
    await world.restart()
    assert (await world.lead.status())["health"] == {"import_unfinished": 6}
    assert "import of 'plan.md' is unfinished" in await world.agent("ann").text("claim_task", id="n0")
    await world.lead.import_tasks(plan="plan.md", tasks=[task("other")])
    assert Counter((await world.states()).values()) == {"blocked": 6, "ready": 1}
    reply = await world.lead.import_tasks(plan="renamed.md", tasks=[*tasks, task("other")])
    assert (reply["added"], reply["existing"], reply["notes"][-1]["kind"]) == (3, 7, "resumed")
    assert (set((await world.states()).values()), "health" in await world.lead.status()) == ({"ready"}, False)


async def test_any_later_call_goes_on_letting_a_whole_import_go(world, small_batches):
    with first_batch_only():
        await world.lead.import_tasks(plan="p", tasks=[task(f"n{n}") for n in range(12)])
    assert len(await world.events("task.ready")) < 6
    await world.restart()
    assert [(await world.lead.status())["counts"]["ready"] for _ in range(4)][-1] == 12


async def test_an_unfinished_import_is_cancelled_only_by_a_planner_who_sees_all_of_it(world, small_batches):
    tasks = [task(f"n{n}", topic="web" if n else "ops") for n in range(9)]
    await cut_short(world, plan="p", tasks=tasks)
    narrow = await world.granted("pat", "planner", ["web"])
    assert (await narrow.cancel_import(plan="p"))["error"] == "not_found"
    await narrow.import_tasks(plan="p", tasks=tasks[1:6])
    assert "These are: 'p'" in (await world.lead.cancel_import(plan="q"))["message"]
    assert (await world.lead.cancel_import(plan="p"))["cancelled"] == 6
    assert set((await world.states()).values()) == {"cancelled"}


async def test_a_refusal_part_way_says_so_and_keeps_the_bodies_that_were_stored(world, small_batches):
    body = "long " * 3000
    tasks = [task("first", body=body), *(task(f"n{n}") for n in range(6))]
    with between_parts(lambda: world.add("n5", priority=0)):
        reply = await world.lead.import_tasks(plan="p", tasks=tasks)
    assert (reply["error"], "stopped part way" in reply["message"]) == ("conflict", True)
    await world.lead.import_tasks(plan="p", tasks=tasks)
    assert body.strip() in await world.agent("ann").text("claim_task", id="first", budget_tokens=20_000)


async def test_a_large_plan_with_a_cycle_through_the_board_adds_nothing(world, small_batches):
    await world.add("whole")
    await world.add("later", after=["whole"])
    tasks = [*(task(f"n{n}") for n in range(6)), task("part", parent="whole", after=["later"])]
    assert {*(await world.lead.import_tasks(plan="p", tasks=tasks))["cycle"]} == {"whole", "later", "part"}
    assert len(await world.states()) == 2


async def test_a_retry_of_a_large_import_gets_the_first_reply(world, small_batches):
    given = {"plan": "p", "tasks": [task(f"n{n}") for n in range(7)], "key": "k"}
    assert [(await world.lead.import_tasks(**given))["added"] for _ in range(2)] == [7, 7]


@pytest.mark.parametrize("seed", range(6))
async def test_a_plan_comes_to_the_same_board_whole_or_in_batches_and_as_its_summary_says(
    local_world, monkeypatch, seed
):
    draw, boards = random.Random(seed), []
    names = [f"n{n}" for n in range(14)]
    records = [
        task(name, after=draw.sample(names, draw.randrange(2)))
        | {"state": draw.choice(["open", "done", "done", "done", "parked", "cancelled"])}
        | ({"parent": draw.choice(names)} if draw.random() < 0.4 else {})
        for name in names
    ]
    for prefix in ("a-", "b-"):
        plan = formats.read(json.dumps(records).encode(), "a.json")
        given = {"plan": prefix, "tasks": normalize.to_tasks(plan, Place.here(), prefix=prefix)}
        foretold = (await local_world.lead.import_tasks(**given, dry_run=True))["states"]
        if boards:
            await cut_short(local_world, **given)
        await local_world.lead.import_tasks(**given)
        states = await local_world.states()
        boards.append([states[prefix + name] for name in names])
        assert boards[-1].count("done") == foretold.get("done", 0)
        monkeypatch.setattr("tallyboard.policies.tasks.imports.adding.TASKS_PER_BATCH", 3)
    assert boards[0] == boards[1]
    local_world.verify()


async def test_workers_do_not_wait_for_ever_for_an_import_that_was_killed(world, small_batches):
    ann, tasks = world.agent("ann"), [task(f"n{n}") for n in range(9)]
    await cut_short(world, plan="plan.md", tasks=tasks)
    assert not (await ann.claim_task())["drained"]
    world.clock.advance(120)
    assert (await ann.claim_task())["drained"]
    await world.add("elsewhere", topic="ops")
    assert (await ann.claim_task(topic="general"))["drained"]
    assert "plan.md" in await ann.text("wait", until="finished", topic="general", timeout_s=0)
    await world.lead.import_tasks(plan="plan.md", tasks=tasks)
    assert await ann.do("n0") == "n0"


async def test_a_plans_name_stands_only_in_text_that_can_be_erased(world):
    tasks = [task("a"), task("b", state="done")]
    await world.lead.import_tasks(plan="merger/a.json", source="buyout", tasks=tasks)
    reply = await world.lead.import_tasks(plan="copy.json", tasks=tasks, key="k")
    assert "'merger/a.json'" in reply["notes"][0]["message"]
    await world.lead.note_export(plan="merger/b.yaml", seq=2**40)
    await world.operator.erase(
        seqs=[event.seq for event in await world.events("task.added")], reason="private"
    )
    kept = repr([(event.data, event.text) for event in await world.events()])
    assert ("merger" in kept, "buyout" in kept) == (False, False)
    assert (await world.lead.import_tasks(plan="merger/a.json", source="buyout", tasks=tasks))["added"] == 0


async def test_a_ticked_task_that_a_rule_parks_as_it_becomes_ready_stays_parked(local_world, monkeypatch):
    def recheck_and_park(ctx, added, recheck=planning.recheck_added):
        yield from recheck(ctx, added)
        yield from parking.park(ctx, "a", "A plug-in says so.")

    monkeypatch.setattr(planning, "recheck_added", recheck_and_park)
    assert (await local_world.lead.import_tasks(plan="p", tasks=[task("a", state="done")]))["ok"]
    assert "A plug-in says so." in await local_world.lead.text("status", id="a")
