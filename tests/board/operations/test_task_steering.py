"""Steering a task as it was seen, and knowing beforehand what that affects."""

import pytest

from tallyboard.board.operations.page import completion


def ids(rows):
    return [row["id"] for row in rows]


async def effects(caller, task_id, state):
    found = (await caller.task_effects(id=task_id, state=state))["effects"]
    return {one["text"].split()[0]: ids(one["tasks"]) for one in found}


@pytest.mark.parametrize(
    ("operation", "given"), [("edit_task", {"state": "open"}), ("take_back_task", {}), ("finish_task", {})]
)
async def test_a_later_claim_by_the_same_agent_is_not_the_one_that_was_seen(world, operation, given):
    await world.add("a")
    ann, steer = world.agent("ann"), getattr(world.operator, operation)
    await ann.take()
    seen = await world.head()
    await world.operator.take_back_task(id="a")
    await ann.take()
    refused = await steer(id="a", if_state="claimed", unchanged_since=seen, **given)
    assert "a was claimed after you looked" in refused["message"]
    assert (await steer(id="a", if_state="failed", **given))["error"] == "conflict"
    seen = await world.head()
    await ann.take(id="a", progress="Half")
    assert (await steer(id="a", if_state="claimed", unchanged_since=seen, **given))["ok"]


async def test_a_task_that_is_taken_back_is_anyones_unless_it_is_meant_for_another(world):
    await world.add("freed", "kept", "moved", "reopened", assignee="ann")
    for name in ("freed", "kept", "moved", "reopened"):
        await world.agent("ann").take(id=name)
    await world.lead.edit_task(id="moved", assignee="cy")
    replies = [
        await world.lead.take_back_task(id="freed"),
        await world.lead.take_back_task(id="kept", keep_assignee=True),
        await world.lead.take_back_task(id="moved"),
        await world.lead.edit_task(id="reopened", state="open"),
    ]
    assert [reply["warning"] for reply in replies] == [
        "freed is no longer assigned to ann, so anyone can claim it.",
        "kept is assigned to ann, so nobody else can claim it.",
        "moved is assigned to cy, so nobody else can claim it.",
        "reopened is assigned to ann, so nobody else can claim it.",
    ]
    assert (await world.agent("bob").claim_task())["task"]["id"] == "freed"


async def test_cancelling_strands_what_waits_for_it_but_not_the_siblings_of_those(world):
    await world.add("whole", "own-parent")
    await world.add("a", parent="own-parent")
    await world.add("own-part", parent="a")
    await world.add("b", after=["a"], parent="whole")
    await world.add("sibling", parent="whole")
    await world.add("part", parent="b")
    await world.add("last", after=["whole"])
    assert await effects(world.lead, "a", "cancelled") == {
        "Stuck": ["whole", "b", "part", "last"],
        "Unfinished": ["own-part"],
        "Its": ["own-parent"],
    }


async def test_reopening_does_what_was_foretold(world):
    await world.add("a")
    await world.add("ready", "held", "done", after=["a"])
    await world.add("judged", after=["a"], review=True)
    ann = world.agent("ann")
    for name in ("a", "done", "judged"):
        await ann.do(name)
    await ann.take(id="held")
    assert await effects(world.lead, "a", "open") == {
        "It": [],
        "Still": ["held"],
        "Taken": ["judged"],
        "Blocked": ["ready"],
        "Done": ["done"],
    }
    await world.lead.edit_task(id="a", state="open")
    states = {"a": "ready", "held": "claimed", "judged": "blocked", "ready": "blocked", "done": "done"}
    assert await world.states() == states


async def test_nothing_outside_the_callers_topics_is_named_or_counted(world):
    await world.add("secret-1", topic="hr", labels=["secret"], gates=["secret"])
    await world.agent("bob").update_state(uri="hr/note/secret", body="x", digest="x")
    await world.add("open", topic="api", parent="secret-1", labels=["ui"], inputs=["hr/note/secret"])
    await world.add("secret-2", topic="hr", after=["open"])
    await world.add("secret-3", topic="hr")
    await world.lead.edit_task(id="secret-1", after=["secret-3"])
    ann = await world.granted("ann", topics=["api"])
    asked = [(name, {"id": "open"}) for name in ("task_standing", "task_fields", "task_graph")]
    asked += [
        ("task_effects", {"id": "open", "state": "cancelled"}),
        ("browse_tasks", {"held_up_by": "open"}),
    ]
    asked += [("complete", {"kind": kind}) for kind in ("task", "label", "gate", "entry")]
    for name, given in asked:
        assert "secret" in str(await getattr(world.operator, name)(**given)), name
        reply = await getattr(ann, name)(**given)
        assert (reply["ok"], "secret" in str(reply)) == (True, False), name
    assert (await ann.task_standing(id="open"))["holds_up_total"] == 0
    assert (await ann.complete(kind="topic"))["choices"] == [{"value": "api"}]
    assert ids((await ann.browse_tasks(held_up_by="open"))["groups"]) == []
    assert (await ann.complete(kind="task", q="OP"))["total"] == 1


async def test_completion_finds_an_old_task_by_its_id_and_owns_up_to_unread_titles(world, monkeypatch):
    monkeypatch.setattr(completion, "_READ", 2)
    await world.add("old", "b", "c")
    found = await world.lead.complete(kind="task", q="ol")
    assert (found["choices"], found["partial"]) == ([{"value": "old", "hint": "do old (ready)"}], True)
    assert (await world.lead.complete(kind="task", q="%"))["choices"] == []
