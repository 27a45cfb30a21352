import asyncio
from pathlib import Path

import pytest

from tallyboard.board.wiring import catalog
from tallyboard.kernel import schema

PLAN = [{"title": "one"}]


async def test_a_key_gives_the_first_outcome_also_after_a_restart_and_a_rebuild(world):
    first = await world.lead.add_tasks(tasks=PLAN, key="k")
    assert await world.lead.add_tasks(tasks=PLAN, key="k") == first
    await world.restart()
    assert await world.lead.add_tasks(tasks=PLAN, key="k") == first
    with world.kernel.store.writing(10) as db:
        schema.rebuild(db, catalog())
    assert await world.lead.add_tasks(tasks=PLAN, key="k") == first
    assert await world.head() == first["cursor"]


@pytest.mark.parametrize(
    "content", [{"body": "words " * 6000}, {"source_path": "a.txt"}], ids=["body", "file"]
)
async def test_a_retry_gets_the_first_outcome_although_its_body_would_now_be_refused(world, content):
    await world.lead.update_state(uri="t/note/a", digest="d", body="An earlier one.")
    Path("a.txt").write_text("words")
    write = {"uri": "t/note/a", "digest": "d", "key": "k", **content}
    first = await world.lead.update_state(**write)
    await world.operator.set_schema(topic="t", kind="note", json_schema={"type": "object"})
    Path("a.txt").unlink()
    assert await world.lead.update_state(**write) == first | {"cursor": await world.head()}
    assert not (await world.lead.update_state(**write | {"key": "new"}))["ok"]
    assert "other arguments" in (await world.lead.update_state(**write | {"digest": "e"}))["message"]


async def test_retries_that_race_in_one_group_and_across_processes_do_the_work_once(world):
    twin = world.agent("lead", process=await world.process())
    replies = await asyncio.gather(*(lead.add_tasks(tasks=PLAN, key="k") for lead in [world.lead, twin] * 3))
    assert [reply["ids"] for reply in replies] == [["t1"]] * 6


async def test_a_key_with_other_arguments_or_another_tool_is_refused(world):
    head = (await world.lead.add_tasks(tasks=PLAN, key="k"))["cursor"]
    for call in (world.lead.add_tasks(tasks=[{"title": "two"}], key="k"), world.lead.claim_task(key="k")):
        reply = await call
        assert reply["error"] == "invalid"
        assert "was used for add_tasks" in reply["message"]
    assert await world.head() == head


async def test_a_refusal_uses_up_no_key(world):
    ann = world.agent("ann")
    assert (await ann.claim_task(key="k"))["error"] == "none_ready"
    await world.add("a")
    assert (await ann.take(key="k"))["id"] == "a"


async def test_each_agent_has_keys_of_its_own_and_sees_no_other_receipts(world):
    ann = world.agent("ann")
    assert (await world.lead.add_tasks(tasks=PLAN, key="k"))["ids"] == ["t1"]
    assert (await ann.add_tasks(tasks=PLAN, key="k"))["ids"] == ["t2"]
    assert [event["actor"] for event in (await ann.events(types=["receipt.*"]))["events"]] == ["ann"]
