import pytest


async def warning(caller, **fields):
    reply = await caller.add_tasks(tasks=[{"title": "x", **fields}])
    assert reply["ok"], reply
    return reply.get("warning")


async def test_an_input_that_names_no_entry_is_kept_with_a_warning(world):
    lead = world.lead
    await lead.update_state(uri="api/decision/tokens", digest="Use tokens.")
    assert "Did you mean 'api/decision/tokens'?" in await warning(lead, id="a", inputs=["api/decision/token"])
    assert (await lead.status(id="a"))["inputs"][0]["uri"] == "api/decision/token"
    assert "no version 2" in await warning(lead, inputs=["api/decision/tokens@2"])
    sound = ["api/decision/tokens", "api/decision/tokens@1", "README.md", "https://example.org/a/b"]
    assert await warning(lead, inputs=sound) is None
    many = await warning(lead, inputs=[f"api/note/{number}" for number in range(200)])
    assert many.count("There is no entry") == 3
    assert many.endswith("There are more such inputs.")


async def test_no_warning_tells_what_exists_outside_the_callers_topics(world):
    await world.lead.update_state(uri="ops/note/there", digest="Secret.")
    ann = await world.granted("ann", topics=["api"])
    for name in ("there", "their", "there@2"):
        assert await warning(ann, inputs=[f"ops/note/{name}"]) is None


@pytest.mark.parametrize(
    ("assignee", "meant"),
    [
        ("reveiwer", "reviewer"),
        ("BOB", "bob"),
        ("worker1", "worker-1"),
        ("reviewer", None),
        ("worker-2", None),
        ("quentin", None),
        ("*", None),
    ],
)
async def test_an_assignee_that_is_a_near_miss_gets_a_warning(local_world, assignee, meant):
    for name in ("reviewer", "bob", "worker-1"):
        await local_world.agent(name).join()
    await local_world.add("a")
    edited = await local_world.lead.edit_task(id="a", assignee=assignee)
    for told in (await warning(local_world.lead, assignee=assignee), edited.get("warning")):
        assert told.endswith(f"Did you mean '{meant}'?") if meant else told is None


async def test_a_prerequisite_that_comes_too_late_gets_a_warning(world):
    await world.add("build", "fix")
    await world.agent("ann").do("build")
    assert "done already" in (await world.lead.edit_task(id="build", after=["fix"]))["warning"]
    assert "warning" not in await world.lead.edit_task(id="build", after=["fix"], state="open")
