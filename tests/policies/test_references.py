import pytest

from tallyboard.policies.tasks import references

PROSE = "the password is hunter2"
LIKE_AN_ADDRESS = "docs/api/auth.md says hunter2"
GIVEN = [PROSE, "a/note/x", "https://ci.example/hunter2", "b/note/y", LIKE_AN_ADDRESS]
AFTERWARDS = ["[erased]", "a/note/x", "[erased]", "b/note/y", "[erased]"]


@pytest.fixture
async def ann(world):
    for uri in ("a/note/x", "b/note/y"):
        await world.lead.update_state(uri=uri, digest="d", body="c")
    return world.agent("ann")


async def erase(world, kind):
    return await world.operator.erase(seqs=[(await world.events(kind))[0].seq], reason="a leak")


async def everything(world):
    return str((await world.export(), await world.state(), await world.operator.why(target="t")))


async def test_inputs_that_are_no_addresses_keep_their_order_and_can_be_erased(world, ann):
    plan = [{"id": "t", "title": "T", "topic": "a", "inputs": GIVEN, "paths": ["src/"], "labels": ["ui"]}]

    async def inputs(agent=ann):
        return [one["uri"].removesuffix("@1") for one in (await agent.status(id="t"))["inputs"]]

    await world.lead.add_tasks(tasks=plan)
    assert await inputs() == GIVEN
    assert await inputs(await world.granted("bob", topics=["a"])) == [
        *GIVEN[:3],
        *[references.HIDDEN] * 2,
    ]
    assert PROSE in (await world.operator.why(target="t"))["story"][0]["what"]
    assert (await world.lead.add_tasks(tasks=plan))["ok"]
    other = await world.lead.add_tasks(tasks=[plan[0] | {"inputs": ["other", *GIVEN[1:]]}])
    assert other["error"] == "conflict"

    assert (await erase(world, "task.added"))["kept"] == {
        "actor": ["lead"],
        "id": ["t"],
        "inputs": ["a/note/x", "b/note/y"],
        "labels": ["ui"],
        "paths": ["src/"],
        "topic": ["a"],
    }
    assert "hunter2" not in await everything(world)
    assert await inputs() == AFTERWARDS
    assert (await world.lead.add_tasks(tasks=plan))["ok"]


@pytest.mark.parametrize(("outcome", "kind"), [("done", "task.done"), ("returned", "task.returned")])
async def test_results_that_are_no_addresses_can_be_erased(world, ann, outcome, kind):
    await world.lead.add_tasks(tasks=[{"id": "t", "title": "T", "topic": "a"}])
    fence = (await ann.claim_task(id="t"))["task"]["fence"]
    report = {"id": "t", "fence": fence, "outcome": outcome, "digest": "d", "results": GIVEN}

    async def results():
        return (await ann.status(id="t"))["attempts"][0]["results"]

    await ann.release_task(**report, git={"branch": "fix"})
    assert await results() == GIVEN
    assert "warning" not in await ann.release_task(**report)
    assert "warning" in await ann.release_task(**report | {"results": [*GIVEN, "more"]})

    kept = (await erase(world, kind))["kept"]
    assert (kept["results"], kept["git.branch"]) == (["a/note/x", "b/note/y"], ["fix"])
    assert "hunter2" not in await everything(world)
    assert await results() == AFTERWARDS
    assert "warning" not in await ann.release_task(**report)
    again = await erase(world, kind)
    assert (again["erased"], again["kept"]) == ([], kept)


async def test_erase_names_the_prose_that_an_older_release_put_in_an_events_data(world, ann, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(references, "_move_to_text", lambda event, *_: event)
        await world.lead.add_tasks(tasks=[{"id": "t", "title": "T", "inputs": [PROSE]}])
    assert (await erase(world, "task.added"))["kept"]["inputs"] == [PROSE]
    assert (await ann.status(id="t"))["inputs"] == [{"uri": PROSE}]


async def test_an_input_with_a_space_is_handed_over_once_its_entry_is_written(world, ann):
    await world.lead.add_tasks(tasks=[{"id": "t", "title": "T", "inputs": ["a/note/the plan"]}])
    await world.lead.update_state(uri="a/note/the plan", digest="d", body="c")
    await ann.claim_task(id="t")
    assert (await world.events("entry.handed_over"))[0].data["versions"] == [["a/note/the plan", 1]]
