import json

import pytest

from tests.policies.tasks.test_importing import small_batches, task  # noqa: F401
from tests.support.batches import between_parts
from tests.support.landing import Lander, hand_in


async def update(world, *tasks, plan="p", **options):
    reply = await world.lead.import_tasks(plan=plan, tasks=[*tasks], update=True, **options)
    assert reply["ok"], reply
    return [(tasks[note["task"]]["id"] if "task" in note else None, note["kind"]) for note in reply["notes"]]


async def test_only_what_the_file_alone_has_changed_is_brought(world):
    await update(world, task("a"), task("b"))
    await world.lead.edit_task(id="a", title="ours", labels=["x"])
    edited = task("a", title="theirs", priority=0, body="long " * 3000), task("b", after=["a"])
    head = await world.head()
    foretold = await update(world, *edited, dry_run=True)
    assert await world.head() == head
    assert await update(world, *edited) == foretold == [("a", "updated"), ("a", "conflict"), ("b", "updated")]
    now = await world.task("a")
    assert (now["title"], now["labels"], now["priority"]) == ("ours", ["x"], 0)
    assert (await world.states())["b"] == "blocked"
    head = await world.head()
    assert (await update(world, *edited), await world.head()) == ([("a", "conflict")], head)
    # Once they agree, the file leads again.
    for title in ("ours", "newer"):
        await update(world, edited[0] | {"title": title}, edited[1])
    await world.lead.edit_task(id="a", priority=3)
    assert await update(world, edited[0] | {"title": "newer"}) == [(None, "absent")]
    now = await world.task("a")
    assert (now["title"], now["priority"]) == ("newer", 3)


async def test_a_tick_waits_for_prerequisites_and_gates(world):
    tasks = [task("a"), task("b", after=["a"]), task("c", gates=["ci"]), task("d"), task("e", after=["d"])]
    await update(world, *tasks)
    notes = await update(world, *(one | {"state": "done"} if one["id"] in "bcd" else one for one in tasks))
    assert [name for name, kind in notes if kind == "waiting"] == ["b", "c"]
    assert [*(await world.states()).items()].count(("d", "done")) == 1
    assert {name for name, state in (await world.states()).items() if state == "ready"} == {"a", "e"}
    await world.agent("ann").do("a")
    await world.lead.open_gate(name="ci")
    assert {name for name, state in (await world.states()).items() if state != "done"} == {"e"}


async def test_a_tick_does_not_finish_work_that_is_held_in_review_or_reopened(world):
    tasks = [task("held"), task("checked", review=True), task("undone")]
    await update(world, *tasks)
    ann = world.agent("ann")
    await ann.do("checked"), await ann.do("undone"), await ann.take(id="held")
    await world.lead.edit_task(id="undone", state="open")
    before = await world.states()
    notes = await update(world, *(one | {"state": "done"} for one in tasks))
    assert (notes, await world.states()) == (
        [("held", "busy"), ("checked", "busy"), ("undone", "conflict")],
        before,
    )


async def test_every_state_can_become_every_other(local_world):
    states = {"open": "ready", "parked": "blocked", "done": "done", "cancelled": "cancelled"}
    pairs = {f"{old}-{new}": (old, new) for old in states for new in states}
    for turn in (0, 1, 0):
        await update(local_world, *(task(name, state=pair[turn]) for name, pair in pairs.items()))
        assert await local_world.states() == {name: states[pair[turn]] for name, pair in pairs.items()}


async def test_a_tick_that_waits_can_be_taken_off_together_with_its_prerequisite(local_world):
    states = {"open": "ready", "parked": "blocked", "cancelled": "cancelled"}
    await update(local_world, task("a"), *(task(name, after=["a"], state="done") for name in states))
    await update(local_world, task("a"), *(task(name, after=[], state=name) for name in states))
    assert await local_world.states() == states | {"a": "ready"}


async def test_an_unresolved_dependency_parks_a_task_and_its_parts_until_an_update_finds_it(world):
    tasks = task("a", after=["fix-7"]), task("part", parent="a")
    assert await update(world, *tasks) == [("a", "missing"), ("part", "missing")]
    assert "'fix-7'" in await world.lead.text("status", id="a")
    assert not (await world.agent("ann").claim_task())["ok"]
    await world.add("FIX-007")
    await update(world, *tasks)
    assert [await world.agent("ann").do() for _ in range(3)] == ["FIX-007", "part", "a"]


async def test_links_may_be_turned_round_but_close_no_cycle_through_the_board(world):
    await update(world, task("a"), task("b", after=["a"]))
    await update(world, task("a", after=["b"]), task("b"))
    await world.add("c", after=["a"])
    tasks = [task("a", after=["b"]), task("b", after=["c"])]
    assert "cycle" in await world.lead.import_tasks(plan="p", tasks=tasks, update=True, dry_run=True)
    assert await world.states() == {"a": "blocked", "b": "ready", "c": "blocked"}


async def test_erased_text_does_not_come_back(world):
    await update(world, task("a", body="private"))
    await world.operator.erase(seqs=[(await world.events("task.added"))[0].seq], reason="private")
    await update(world, task("a", body="private", priority=0))
    assert "private" not in await world.lead.text("status", id="a")
    assert (await world.task("a"))["priority"] == 0


async def test_a_file_that_says_less_than_the_board_takes_nothing_away(world):
    await world.lead.add_tasks(tasks=[task("a", labels=["x"], body="Mine", gates=["ci"])])
    for priority in (1, 0):
        await update(world, task("a", priority=priority))
    now = await world.task("a")
    assert (now["labels"], now["gates"], now["priority"]) == (["x"], ["ci"], 0)
    assert "Mine" in await world.lead.text("status", id="a")


@pytest.mark.usefixtures("small_batches")
async def test_between_batches_no_tick_frees_a_task_early_and_the_boards_edits_win(world):
    await update(world, task("a"), task("b", after=["a"]), task("c"), task("z"))
    seen = []

    async def meanwhile():
        seen.append((await world.states())["b"])
        await world.lead.edit_task(id="z", title="ours")

    with between_parts(meanwhile):
        notes = await update(
            world, task("a", state="done"), task("b", after=["a", "c"]), task("c"), task("z", title="y")
        )
    assert (len(seen) > 2, set(seen)) == (True, {"blocked"})
    assert notes == [("a", "updated"), ("b", "updated"), ("z", "conflict")]
    assert (await world.states())["a"] == "done"


async def test_every_field_but_the_topic_follows_the_file_there_and_back(world):
    plain = task("a", topic="web", max_attempts=3)
    full = plain | {
        "title": "new",
        "body": "b",
        "priority": 0,
        "parent": "p",
        "after": ["q"],
        "gates": ["ci"],
    }
    full |= {"assignee": "lead", "labels": ["x"], "paths": ["a.py"], "inputs": ["see this"], "review": True}
    full |= {"max_attempts": 9, "delay_s": 60}
    await world.lead.join()
    for given in (plain, full, plain):
        world.clock.advance(100)
        await update(world, given, task("p"), task("q"))
        assert await update(world, given, task("p"), task("q")) == []
        exported = json.loads((await world.lead.export_plan())["lines"].splitlines()[0])["task"]
        assert {"max_attempts": 3} | exported == given
    assert await update(world, plain | {"topic": "ops"}, task("p"), task("q")) == [("a", "fixed")]


async def test_a_tick_does_not_finish_work_that_has_yet_to_land_or_did_not(world):
    await update(world, task("a"), task("b", after=["a"]))
    lander = await Lander.start(world.agent("lee"))
    await hand_in(world.agent("ann"), "a")
    ticked = task("a", state="done"), task("b", after=["a"])
    assert (await update(world, *ticked), await world.states()) == (
        [("a", "busy")],
        {"a": "landing", "b": "blocked"},
    )
    await world.lead.edit_task(id="a", state="open")
    assert (await update(world, *ticked), await world.states()) == (
        [("a", "conflict")],
        {"a": "ready", "b": "blocked"},
    )
    await lander.land(await hand_in(world.agent("ann"), "a"))
    assert (await update(world, *ticked), await world.states()) == ([], {"a": "done", "b": "ready"})


@pytest.mark.parametrize("dry_run", [True, False])
async def test_the_summary_counts_what_an_open_gate_lets_through(world, dry_run):
    await world.lead.open_gate(name="ci")
    tasks = [task("a", gates=["ci"]), task("b", gates=["ci"], state="done"), task("c", gates=["shut"])]
    reply = await world.lead.import_tasks(plan="p", tasks=tasks, dry_run=dry_run)
    assert (reply["ready"], reply["states"], reply["notes"]) == (1, {"open": 2, "done": 1}, [])
