import random

import pytest

from tallyboard.policies.tasks import readiness


async def test_a_task_waits_for_all_that_it_comes_after(world):
    await world.add("a", "b")
    await world.add("c", after=["a", "b"])
    ann = world.agent("ann")
    await ann.do("a")
    assert (await world.task("c"))["why"] == "after b (ready)"
    await ann.do("b")
    assert (await world.task("c"))["state"] == "ready"


async def test_descendants_wait_for_what_their_ancestors_come_after(world):
    await world.add("design")
    await world.add("epic", after=["design"])
    await world.add("story", parent="epic")
    await world.add("step", parent="story")
    assert (await world.task("step"))["why"] == "after design (ready)"
    ann = world.agent("ann")
    assert [await ann.do() for _ in range(4)] == ["design", "step", "story", "epic"]


async def test_a_parent_waits_until_its_children_are_done_or_cancelled(world):
    await world.add("p")
    await world.add("a", "b", parent="p")
    await world.agent("ann").do("a")
    assert (await world.task("p"))["why"] == "child b (ready)"
    await world.lead.edit_task(id="b", state="cancelled")
    assert (await world.task("p"))["state"] == "ready"
    await world.lead.edit_task(id="b", state="open")
    assert (await world.task("p"))["state"] == "blocked"


@pytest.mark.parametrize("end", ["failed", "cancelled"])
async def test_a_failed_or_cancelled_prerequisite_keeps_it_blocked_and_status_says_so(world, end):
    await world.add("a", max_attempts=1)
    await world.add("b", after=["a"])
    ann = world.agent("ann")
    await (ann.do("a", "failed") if end == "failed" else world.lead.edit_task(id="a", state="cancelled"))
    assert (await world.lead.status(state="blocked"))["tasks"][0]["why"] == f"after a ({end})"
    assert (await ann.claim_task())["drained"] is True
    await world.lead.edit_task(id="a", state="open")
    assert [await ann.do(), await ann.do()] == ["a", "b"]


async def test_a_delay_holds_a_task_until_it_has_passed(world):
    await world.add("a", delay_s=60)
    world.clock.advance(59)
    assert (await world.task("a"))["why"] == "starts in 1 s"
    assert (await world.agent("ann").claim_task())["drained"] is False
    world.clock.advance(1)
    assert (await world.task("a"))["state"] == "ready"


async def test_a_holder_splits_its_task_and_gets_it_back_after_the_children(world):
    await world.add("p")
    ann = await world.granted("ann")
    task = await ann.take()
    await ann.add_tasks(tasks=[{"id": "c", "title": "part", "parent": "p"}])
    assert (await ann.end(task, "returned"))["state"] == "blocked"
    await ann.do("c", digest="part is done")
    assert (await ann.claim_task())["children"][0]["digest"] == "part is done"


@pytest.mark.parametrize("seed", range(6))
async def test_readiness_always_equals_its_definition(local_world, seed, monkeypatch):
    if seed % 2:
        monkeypatch.setattr(readiness, "_BATCH", 1)
    world, chance = local_world, random.Random(seed)
    plan, ann = {}, world.agent("ann")

    def is_ready(name, states):
        line = [name]
        while plan[line[-1]].get("parent"):
            line.append(plan[line[-1]]["parent"])
        children = [child for child in plan if plan[child].get("parent") == name]
        return all(states[a] == "done" for t in line for a in plan[t]["after"]) and all(
            states[child] in ("done", "cancelled") for child in children
        )

    for step in range(120):
        known = list(plan)
        some = chance.sample(known, min(len(known), chance.randint(0, 2)))
        action = chance.choice(["add", "add", "do", "do", "after", "cancelled", "open"]) if known else "add"
        if action == "add":
            links = {"after": some, "parent": chance.choice([None, *known[-3:]])}
            if (await world.lead.add_tasks(tasks=[{"id": f"n{step}", "title": "x", **links}]))["ok"]:
                plan[f"n{step}"] = links
        elif action == "do":
            if (claim := await ann.claim_task())["ok"]:
                await ann.end(claim["task"])
        elif action == "after":
            if (await world.lead.edit_task(id=(name := chance.choice(known)), after=some))["ok"]:
                plan[name]["after"] = some
        else:
            await world.lead.edit_task(id=chance.choice(known), state=action)
        states = await world.states()
        for name, state in states.items():
            if state in ("ready", "blocked"):
                assert (state == "ready") == is_ready(name, states), (step, name)
    # No cycle got in, so all that is left can be worked off.
    for name in plan:
        await world.lead.edit_task(id=name, state="open")
    assert sorted([await ann.do() for _ in plan]) == sorted(plan)
    world.verify()
