"""A task behind a closed gate neither starts nor is done, whatever a worker tries."""

import pytest

from tallyboard.board.extension_points import NEEDS
from tallyboard.kernel import ALL_TOPICS
from tallyboard.policies.tasks import readiness, releasing
from tests.support.batches import first_batch_only
from tests.support.landing import Lander, hand_in


async def needs(world):
    def found(ctx):
        return [n for provide in ctx.extensions(NEEDS) for n in provide(ctx, ALL_TOPICS) if n.kind == "gate"]

    return await world.kernel.read(found)


async def opened(world, *ids, **fields):
    await world.add(*ids, gates=["go"], **fields)
    await world.lead.open_gate(name="go")


async def test_a_task_waits_for_all_its_gates(world):
    await world.add("ship", gates=["legal", "ci"])
    ann = world.agent("ann")
    assert (await world.task("ship"))["why"] == "gate ci (closed), gate legal (closed)"
    assert (await ann.claim_task())["drained"] is True
    assert "gate ci (closed)" in (await ann.claim_task(id="ship"))["message"]
    await world.lead.open_gate(name="ci")
    assert (await world.task("ship"))["why"] == "gate legal (closed)"
    waiting = await world.start_waiting(ann.wait(until=["change"], ids=["ship"], timeout_s=50))
    reply = await world.operator.open_gate(name="legal", reason="Signed.")
    assert (reply["state"], reply["changed"], reply["tasks"]) == ("open", True, 1)
    assert (await waiting)["reason"] == "changed"
    assert await ann.do() == "ship"
    assert (await world.operator.open_gate(name="legal"))["changed"] is False
    assert len(await world.events("task.gate_opened")) == 2
    listed = [(row["by"], row.get("reason")) for row in (await ann.gates())["gates"]]
    assert listed == [("lead", None), ("operator", "Signed.")]


async def test_a_gate_holds_children_at_any_depth_also_under_a_cancelled_parent(world):
    await world.add("epic", gates=["go"])
    await world.add("part", parent="epic")
    await world.add("step", parent="part")
    await world.lead.edit_task(id="epic", state="cancelled")
    assert (await world.task("step"))["why"] == "gate go (closed)"
    assert (await world.lead.open_gate(name="go"))["tasks"] == 2
    assert (await world.task("step"))["state"] == "ready"
    await world.lead.close_gate(name="go")
    assert (await world.task("step"))["state"] == "blocked"


async def test_an_edit_of_gates_holds_and_frees_the_whole_family(world):
    await world.add("epic")
    await world.add("part", parent="epic")
    await world.lead.edit_task(id="epic", gates=["go"])
    assert (await world.task("part"))["state"] == "blocked"
    await world.lead.edit_task(id="epic", gates=[])
    assert (await world.task("part"))["state"] == "ready"
    assert (await world.lead.gates())["gates"] == []


async def test_a_gate_can_be_opened_ahead_and_a_misspelt_one_is_noticed(local_world):
    await local_world.add("a", gates=["approve"])
    assert "Did you mean 'approve'?" in (await local_world.lead.open_gate(name="aprove"))["note"]
    await local_world.add("b", gates=["aprove"])
    assert await local_world.states() == {"a": "blocked", "b": "ready"}


async def test_closing_tells_the_holder_and_defers_its_release(world):
    await opened(world, "ship")
    ann = world.agent("ann")
    task = await ann.take()
    await world.lead.close_gate(name="go")
    assert "ship now waits for gate go (closed)" in (await ann.unread_bodies())[0]
    reply = await ann.end(task)
    assert (reply["state"], reply["deferred"]) == ("blocked", True)
    assert "gate go (closed)" in reply["warning"]
    await world.lead.open_gate(name="go")
    assert (await ann.take())["attempt"] == 1


async def test_an_expired_claim_is_not_resumed_behind_a_closed_gate(local_world):
    await opened(local_world, "ship", max_attempts=1)
    ann = local_world.agent("ann")
    await ann.take(ttl_s=5)
    local_world.clock.advance(6)
    await local_world.lead.close_gate(name="go")
    assert [(await ann.claim_task(**how))["error"] for how in ({}, {"id": "ship"})] == ["none_ready"] * 2


async def test_closing_takes_work_out_of_review(local_world):
    await opened(local_world, "ship", review=True)
    await local_world.agent("ann").do()
    await local_world.lead.close_gate(name="go")
    assert not (await local_world.agent("bob").review(target="ship", verdict="endorse"))["ok"]
    assert await local_world.states() == {"ship": "blocked"}


async def test_closing_keeps_work_from_landing_unless_its_target_is_being_moved(local_world):
    await opened(local_world, "begun", "queued")
    begun, queued = [await hand_in(local_world.agent("ann"), name) for name in ("begun", "queued")]
    lander = await Lander.start(local_world.agent("lander"))
    await lander.begin(begun)
    await local_world.lead.close_gate(name="go")
    assert (await lander.finish())["ok"]
    assert not (await lander.begin(queued))["ok"]
    assert await local_world.states() == {"begun": "done", "queued": "blocked"}


async def test_a_tick_in_an_imported_plan_waits_for_the_gate(local_world):
    tasks = [{"id": "ship", "title": "Ship", "gates": ["go"], "state": "done"}]
    assert (await local_world.lead.import_tasks(plan="plan.md", tasks=tasks))["ok"]
    assert await local_world.states() == {"ship": "blocked"}
    await local_world.lead.open_gate(name="go")
    assert await local_world.states() == {"ship": "done"}


async def test_no_policy_can_make_a_task_done_behind_a_closed_gate(local_world, monkeypatch):
    await opened(local_world, "ship")
    ann = local_world.agent("ann")
    task = await ann.take()
    await local_world.lead.close_gate(name="go")
    monkeypatch.setattr(releasing, "waits_for_others", lambda *_: False)
    assert (await ann.end(task))["error"] == "conflict"


async def by_its_role(world):
    return await world.granted("ann")


async def by_holding_a_task(world):
    await world.add("other")
    await (ann := world.agent("ann")).take(id="other")
    return ann


async def by_having_done_a_task(world):
    await world.add("other")
    await (ann := world.agent("ann")).do("other")
    return ann


async def test_a_planner_stays_one_by_its_token_or_by_doing_only_its_own_tasks(world):
    await world.add("own", "other")
    pat = await world.granted("pat", "planner")
    await world.lead.do("own")
    await pat.do("other")
    await pat.add_tasks(tasks=[{"id": "pats", "title": "P"}])
    assert (await world.lead.finish_task(id="pats"))["ok"]
    assert (await world.lead.open_gate(name="go"))["changed"]
    assert (await pat.close_gate(name="go"))["changed"]


@pytest.mark.parametrize("worker", [by_its_role, by_holding_a_task, by_having_done_a_task])
async def test_a_worker_neither_moves_a_gate_nor_takes_its_own_task_from_behind_one(local_world, worker):
    ann = await worker(local_world)
    tasks = [{"id": "epic", "title": "E", "gates": ["go"]}, {"id": "part", "title": "P", "parent": "epic"}]
    assert (await ann.add_tasks(tasks=tasks))["ok"]
    for refused in (
        ann.open_gate(name="go"),
        ann.close_gate(name="go"),
        ann.edit_task(id="epic", gates=[]),
        ann.edit_task(id="epic", gates=["another"]),
        ann.edit_task(id="part", parent="*"),
    ):
        assert (await refused)["error"] == "forbidden"
    assert (await ann.edit_task(id="epic", gates=["go", "more"]))["ok"]
    await ann.edit_task(id="part", state="cancelled")
    assert (await ann.edit_task(id="part", state="open"))["state"] == "blocked"


async def test_a_planner_of_some_topics_sees_its_own_gates_and_moves_none(world):
    await world.add("api", topic="api", gates=["go"])
    await world.add("web", topic="web", gates=["go", "launch"])
    pat = await world.granted("pat", "planner", ["api"])
    assert (await pat.open_gate(name="go"))["error"] == "forbidden"
    (row,) = (await pat.gates())["gates"]
    assert (row["gate"], row["tasks"], row["holds"]) == ("go", 1, ["api"])
    assert (await pat.edit_task(id="api", gates=[]))["state"] == "ready"


async def test_a_planner_of_some_topics_moves_no_task_from_behind_anothers_gate(local_world):
    await local_world.add("launch", topic="ops", gates=["go"])
    await local_world.add("epic", topic="api", parent="launch")
    await local_world.add("part", topic="api", parent="epic")
    pat = await local_world.granted("pat", "planner", ["api"])
    assert (await pat.edit_task(id="part", gates=["go"]))["ok"]
    assert (await pat.edit_task(id="part", parent="*"))["error"] == "forbidden"
    assert (await pat.edit_task(id="part", gates=[]))["state"] == "blocked"
    assert (await local_world.lead.edit_task(id="part", parent="*"))["state"] == "ready"
    assert (await local_world.lead.edit_task(id="part", parent="epic"))["state"] == "blocked"


async def test_the_person_cannot_mark_a_task_done_behind_a_closed_gate(local_world):
    await local_world.add("ship", gates=["go"])
    assert "gate go (closed)" in (await local_world.operator.finish_task(id="ship"))["message"]


async def test_a_stale_pass_does_not_open_a_gate_that_was_closed_since(local_world):
    await opened(local_world, "ship")
    await local_world.lead.close_gate(name="go")
    assert (await local_world.lead.open_gate(name="go", if_seq=0))["error"] == "conflict"
    seq = (await local_world.lead.gates())["gates"][0]["seq"]
    assert (await local_world.lead.open_gate(name="go", if_seq=seq))["changed"]


async def test_many_tasks_are_checked_in_batches_and_none_is_handed_out_meanwhile(world, monkeypatch):
    monkeypatch.setattr(readiness, "_BATCH", 3)
    ids = [f"t{number}" for number in range(10)]
    await opened(world, *ids)
    commits = [event.cmd for event in await world.events("task.ready")]
    assert [commits.count(one) for one in sorted(set(commits))] == [3, 3, 3, 1]
    with first_batch_only():
        await world.lead.close_gate(name="go")
        assert len(await world.events("task.blocked")) < 10
        assert (await world.agent("ann").claim_task())["error"] == "none_ready"
        assert (await world.agent("ann").claim_task(id="t9"))["error"] == "none_ready"
    assert await world.states() == dict.fromkeys(ids, "blocked")


async def test_a_gate_needs_the_person_only_once_nothing_else_holds_its_work(world):
    await world.add("build")
    await world.add("release", after=["build"])
    await world.add("ship", parent="release", gates=["go"])
    assert await needs(world) == []
    assert "holds" not in (await world.lead.gates())["gates"][0]
    await world.agent("ann").do("build")
    (first,) = await needs(world)
    assert (first.id, first.command) == ("go", "tallyboard gate open go")
    assert "holds ship" in first.text
    await world.add("later", gates=["go"])
    assert [need.key for need in await needs(world)] == [first.key]
    await world.lead.open_gate(name="go")
    assert await needs(world) == []
    await world.lead.close_gate(name="go")
    (again,) = await needs(world)
    assert again.key != first.key


async def test_why_tells_of_a_tasks_gates_until_it_is_done(local_world):
    await local_world.add("epic", gates=["go"])
    await local_world.add("part", parent="epic")
    await local_world.operator.open_gate(name="go", reason="Signed.")
    await local_world.agent("ann").do("part")
    await local_world.lead.close_gate(name="go")

    async def told(target):
        story = (await local_world.operator.why(target=target))["story"]
        return [(row["what"], row.get("said")) for row in story if row["type"].startswith("task.gate")]

    assert await told("part") == [("opened the gate go", "Signed.")]
    assert await told("gate:go") == await told("epic") == [*await told("part"), ("closed the gate go", None)]


async def test_a_run_is_not_drained_while_its_work_waits_for_a_gate_that_it_polls(local_world):
    await local_world.add("merge", topic="ops", gates=["ci"])
    await local_world.add("announce", topic="web", after=["merge"])
    await local_world.add("deploy", topic="api", gates=["ci", "approve"])
    for topic, gates, drained in (
        ("web", ["ci"], False),
        ("web", [], True),
        ("api", ["ci"], True),
        ("docs", ["ci"], True),
    ):
        assert (await local_world.lead.drained(topic=topic, gates=gates))["drained"] is drained, topic
