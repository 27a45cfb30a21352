import json
import random

import pytest

from tallyboard.board.files.locate import Place
from tallyboard.board.plans import mending, reading


def task(name, **fields):
    return {"id": name, "title": f"do {name}", **fields}


async def test_finished_and_parked_tasks_arrive_so_whatever_they_wait_for(world):
    await world.agent("ann").claim_paths(paths=["a.py"])
    tasks = [
        task("next", after=["done"]),
        task("done", state="done", after=["open"], paths=["a.py"], review=True, assignee="bob", delay_s=60),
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
    tasks = [task("a", after=["secret"]), task("secret")]
    assert (await (await world.granted("w")).import_tasks(plan="p", tasks=tasks))["error"] == "forbidden"
    planner = await world.granted("p", "planner", ["web"])
    reply = await planner.import_tasks(plan="p", tasks=tasks)
    assert [note["kind"] for note in reply["notes"]] == ["missing", "taken"]
    assert (await world.states())["a"] == "ready"


async def test_a_refusal_leaves_nothing_behind(local_world):
    tasks = [task("ok", state="done"), task("a", after=["b"]), task("b", after=["a"])]
    assert "cycle" in await local_world.lead.import_tasks(plan="p", tasks=tasks)
    assert await local_world.states() == {}
    reply = await local_world.lead.import_tasks(plan="p", tasks=[task("a"), task("b", priority=7)])
    assert reply["message"].startswith("tasks[1].priority")


@pytest.mark.slow
async def test_the_board_accepts_any_tangle_once_it_is_mended(local_world):
    for seed in range(40):
        draw = random.Random(seed)
        names = [f"s{seed}-{n}" for n in range(9)]
        records = [
            task(draw.choice(names), after=draw.sample(names, draw.randrange(3)), state=state)
            | ({"parent": draw.choice(names)} if draw.random() < 0.5 else {})
            | {"body": str(number)}
            for number, state in enumerate(draw.choices(["open", "done", "blocked", "cancelled"], k=10))
        ]
        tasks = mending.mend(reading.read(json.dumps(records).encode(), "a.json"), Place.here())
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
