"""What the page reads of review and landing."""

from tests.support.landing import TARGET, Lander, hand_in


def ids(reply):
    return [row["id"] for row in reply["rows"]]


async def test_the_lists_of_landing_are_paged_and_keep_to_the_readers_topics(world):
    await world.operator.config(name="tasks.backoff_s", value=0)
    await world.add("a", "b", "bad", "again", "first", "second", topic="api")
    await world.add("hidden", topic="ops")
    ann, lander = world.agent("ann"), await Lander.start(world.agent("lander"))
    checks = [{"command": "make", "result": "flaky", "log": "ops/output/check-1"}]
    await lander.land(*[await hand_in(ann, name) for name in ("a", "hidden", "b")], checks=checks)
    for name in ("bad", "again"):
        await lander.fail(await hand_in(ann, name), files=["x.py"])
    for name in ("first", "again", "second"):
        await hand_in(ann, name)
    reader = await world.granted("reader", "reader", ["api"])
    landed = await reader.browse_landings(of="landed", limit=1)
    assert (ids(landed), landed["counts"]) == (["b"], {"waiting": 3, "landed": 2, "failed": 1})
    assert landed["rows"][0]["checks"] == [{"command": "make", "result": "flaky", "seconds": 0}]
    assert ids(await reader.browse_landings(of="failed")) == ["bad"]
    later = (await reader.browse_landings(offset=1))["rows"]
    assert [(row["id"], row["place"]) for row in later] == [("again", 2), ("second", 3)]
    (earlier,) = (await reader.task_evidence(id="again"))["earlier"]
    assert (earlier["failure"], earlier["files"]) == (f"it conflicts with {TARGET} in x.py", ["x.py"])
    assert (await reader.task_evidence(id="hidden"))["error"] == "not_found"


async def test_a_red_target_offers_one_fix_at_a_time(world):
    async def target():
        return (await world.operator.browse_landings())["targets"][0]

    await world.add("a", topic="api", labels=["py"])
    await hand_in(world.agent("ann"), "a")
    lander = await Lander.start(world.agent("lander"))
    await lander.agent.stop_landing(**lander.lease, why="push_refused")
    assert "fix_id" not in await target()
    await lander.agent.stop_landing(**lander.lease, why="target_red")
    assert [(await target())[f"fix_{name}"] for name in ("id", "topic", "labels")] == [
        "fix-landing-1",
        "api",
        ["py"],
    ]
    await world.add("fix-landing-1")
    assert (await target())["fix_task"] == "fix-landing-1"
    await world.operator.edit_task(id="fix-landing-1", state="cancelled")
    assert (await target())["fix_id"] == "fix-landing-2"
