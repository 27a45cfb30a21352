"""A task is never done ahead of its prerequisites."""

import pytest

from tallyboard.policies.tasks import readiness


async def its_own_after(world):
    await world.lead.edit_task(id="build", after=["base", "fix"])
    return "fix"


async def an_ancestors_after(world):
    await world.lead.edit_task(id="epic", after=["fix"])
    return "fix"


async def a_reopened_prerequisite(world):
    await world.lead.edit_task(id="base", state="open")
    return "base"


async def a_refuted_prerequisite(world):
    await world.operator.verdict(target="base", verdict="refute", reason="It is wrong.")
    return "base"


async def a_new_child(world):
    await world.add("part", parent="build")
    return "part"


async def a_reopened_child(world):
    await world.lead.edit_task(id="dropped", state="open")
    return "dropped"


@pytest.fixture(
    params=[
        its_own_after,
        an_ancestors_after,
        a_reopened_prerequisite,
        a_refuted_prerequisite,
        a_new_child,
        a_reopened_child,
    ]
)
def hold_back(request):
    return request.param


async def claim_build(world, **fields):
    await world.add("base", "fix", "epic")
    await world.add("build", parent="epic", after=["base"], max_attempts=1, paths=["src/"], **fields)
    await world.add("dropped", parent="build")
    await world.add("deploy", after=["build"])
    await world.lead.edit_task(id="dropped", state="cancelled")
    await world.agent("bob").do("base")
    ann = world.agent("ann")
    return ann, await ann.take(id="build")


async def is_offered_again_after(world, ann, awaited):
    states = await world.states()
    assert (states["build"], states["deploy"]) == ("blocked", "blocked")
    assert (await world.lead.status(view="paths"))["paths"] == []
    await world.agent("bob").do(awaited)
    claim = await ann.claim_task(id="build")
    (kept,) = claim["attempts"]
    assert claim["task"]["attempt"] == 1
    assert kept["outcome"] == "done, but ahead of its prerequisites"
    assert (kept["digest"], kept["results"]) == ("Built.", ["out.tar"])
    return claim["task"]


async def test_a_release_ahead_of_a_prerequisite_keeps_its_report_and_waits(world, hold_back):
    ann, task = await claim_build(world)
    awaited = await hold_back(world)
    (body,) = await ann.unread_bodies()
    assert f"build now waits for {awaited}," in body
    reply = await ann.end(task, digest="Built.", results=["out.tar"])
    assert (reply["state"], reply["deferred"]) == ("blocked", True)
    assert f"{awaited} (ready)" in reply["warning"]
    assert (await ann.end(await is_offered_again_after(world, ann, awaited)))["state"] == "done"
    assert (await world.task("deploy"))["state"] == "ready"


async def test_work_in_review_goes_back_when_it_gains_a_prerequisite(world, hold_back):
    ann, task = await claim_build(world, review=True)
    await ann.end(task, digest="Built.", results=["out.tar"])
    awaited = await hold_back(world)
    (body,) = await ann.unread_bodies()
    assert f"build now waits for {awaited}, so it has left review" in body
    assert (await world.agent("cy").review(target="build", verdict="endorse"))["error"] == "conflict"
    assert (await ann.end(await is_offered_again_after(world, ann, awaited)))["state"] == "review"


async def test_work_that_an_earlier_release_left_in_review_is_not_endorsed_to_done(world, monkeypatch):
    ann, task = await claim_build(world, review=True)
    await ann.end(task, digest="Built.", results=["out.tar"])
    with monkeypatch.context() as patches:
        patches.setattr(readiness, "waits_for_others", lambda *_: False)
        await its_own_after(world)
    assert (await world.agent("cy").review(target="build", verdict="endorse"))["state"] == "blocked"
    await is_offered_again_after(world, ann, "fix")


async def test_a_holder_that_waits_for_the_prerequisite_finishes_as_usual(world, hold_back):
    ann, task = await claim_build(world)
    await world.agent("bob").do(await hold_back(world))
    reply = await ann.end(task)
    assert reply["state"] == "done"
    assert "deferred" not in reply


async def test_a_deferred_release_can_be_repeated_but_not_changed(world):
    ann, task = await claim_build(world)
    await its_own_after(world)
    first = await ann.end(task)
    assert await ann.end(task) == first
    assert (await ann.end(task, digest="Another."))["error"] == "stale_claim"
    assert len(await world.events("task.deferred")) == 1


async def test_the_holder_does_not_learn_of_a_prerequisite_outside_its_topics(world):
    await world.add("build", topic="api")
    await world.add("secret", topic="ops")
    ann = await world.granted("ann", topics=["api"])
    task = await ann.take()
    await world.lead.edit_task(id="build", after=["secret"])
    for told in (*await ann.unread_bodies(), (await ann.end(task))["warning"]):
        assert "a task outside your topics" in told
        assert "secret" not in told
