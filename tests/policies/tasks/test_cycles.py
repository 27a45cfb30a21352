import random
from graphlib import CycleError, TopologicalSorter

import pytest

from tallyboard.policies.tasks import cycles
from tallyboard.projections.tasks import queries


def has_cycle(plan):
    order = TopologicalSorter()
    for name, links in plan.items():
        order.add((name, "finish"), (name, "start"))
        order.add((name, "start"), *((other, "finish") for other in links["after"]))
        if parent := links["parent"]:
            order.add((name, "start"), (parent, "start"))
            order.add((parent, "finish"), (name, "finish"))
    try:
        order.prepare()
    except CycleError:
        return True
    return False


@pytest.mark.parametrize("steps", [-9, 0, 3, 500])
async def test_every_way_of_looking_refuses_exactly_the_cycles(local_world, monkeypatch, steps):
    monkeypatch.setattr(cycles, "_SHORT_WALK_STEPS", steps)
    lead, chance, plan, refused = local_world.lead, random.Random(steps), {}, 0
    for step in range(120):
        is_edit = plan and chance.random() < 0.4
        names = [chance.choice([*plan])] if is_edit else [f"n{step}-{n}" for n in range(chance.randint(1, 2))]
        near = [*plan][-5:] + names
        change = {
            name: {
                "after": chance.sample(near, chance.randint(0, 1)),
                "parent": plan[name]["parent"] if is_edit else chance.choice([None, *near]),
            }
            for name in names
        }
        if is_edit:
            reply = await lead.edit_task(id=names[0], after=change[names[0]]["after"])
        else:
            reply = await lead.add_tasks(tasks=[{"id": n, "title": "x", **change[n]} for n in names])
        assert ("cycle" in reply) == has_cycle(plan | change), (step, reply)
        refused += "cycle" in reply
        plan |= change if reply["ok"] else {}
    assert 10 < refused < 110


async def test_a_change_beside_a_long_chain_does_not_walk_it(local_world, monkeypatch):
    world, asked, needed_by = local_world, [], queries.needed_by
    monkeypatch.setattr(cycles, "_SHORT_WALK_STEPS", 10)
    await world.add("t0", "fix")
    await world.lead.add_tasks(
        tasks=[{"id": f"t{n}", "title": "x", "after": [f"t{n - 1}"]} for n in range(1, 200)]
    )
    monkeypatch.setattr(queries, "needed_by", lambda view, name: asked.append(name) or needed_by(view, name))
    monkeypatch.delattr(queries, "all_edges")
    await world.add("top", parent="t0")
    await world.add("first", parent="t100")
    await world.add("second", parent="t100", after=["first"])
    await world.add("third", parent="t100", after=["fix"])
    assert (await world.lead.edit_task(id="t0", after=["fix"]))["ok"]
    assert len(asked) < 20


async def test_a_cycle_that_is_long_in_both_directions_is_refused(world, monkeypatch):
    monkeypatch.setattr(cycles, "_SHORT_WALK_STEPS", 0)
    await world.add("a")
    for before, name in zip("abc", "bcd", strict=True):
        await world.add(name, after=[before])
    assert (await world.lead.edit_task(id="a", after=["d"]))["cycle"] == [*"adcba"]
