import pytest

from tests.policies.paths.test_claiming import holders


@pytest.fixture
def ann(world):
    return world.agent("ann")


@pytest.fixture
def bob(world):
    return world.agent("bob")


async def queue(agent, paths="src/"):
    return await agent.claim_paths(paths=paths, wait_s=0.001)


async def use_up_passes(ann, bob):
    await ann.claim_paths(paths="src/0/")
    for number in (1, 2, 3):
        # Asking again keeps the place, and with it the count.
        assert (await queue(bob))["place"] == 1
        assert (await ann.claim_paths(paths=f"src/{number}"))["ok"]


async def test_a_holder_passes_a_waiter_three_times_and_is_then_told_to_release(world, ann, bob):
    await use_up_passes(ann, bob)
    for wait_s in (0, 50):
        refusal = await ann.claim_paths(paths="src/4", wait_s=wait_s)
        assert (refusal["error"], refusal["cycle"]) == ("held", ["ann", "bob", "ann"])
        assert "turns ahead of bob" in refusal["message"]
        assert "release_paths" in refusal["options"][0]
    await ann.release_paths()
    assert await holders(world) == {("src/", "bob")}


async def test_what_takes_nothing_more_from_the_waiter_is_no_passing(world, ann, bob):
    await world.add("t", paths=["src/t/"])
    await ann.take()
    await use_up_passes(ann, bob)
    assert (await ann.claim_paths(paths="src/1", ttl_s=99, reason="longer"))["ok"]
    assert (await ann.claim_paths(paths=["src/0/inner", "src/t/inner", "docs/"]))["ok"]
    assert (await ann.claim_paths(paths="src/2", shared=True))["ok"]
    assert (await ann.claim_paths(paths="src/2"))["error"] == "held"


async def test_tasks_pass_no_more_often_than_claims_do(world, ann, bob):
    for number in range(5):
        await world.add(f"t{number}", paths=[f"src/t{number}"])
    await ann.claim_paths(paths="src/0")
    await queue(bob)
    assert [await ann.do() for _ in range(3)] == ["t0", "t1", "t2"]
    assert "Call release_paths" in (await ann.claim_task())["message"]
    assert (await ann.claim_task(id="t3", wait_s=50))["cycle"] == ["ann", "bob", "ann"]
    await world.add("elsewhere", paths=["docs/"])
    assert await ann.do() == "elsewhere"


async def test_a_worker_whose_paths_only_wait_for_a_review_queues_behind_the_waiter(world, ann, bob):
    await world.operator.set_config(name="paths.passes", value=0)
    await world.add("t", paths=["src/a"], review=True)
    await ann.do()
    await queue(bob)
    refusal = await queue(ann, "src/a")
    assert (refusal["place"], "cycle" in refusal) == (2, False)
    assert await holders(world) == {("src/a", "ann")}
    await world.lead.edit_task(id="t", state="cancelled")
    assert await holders(world) == {("src/", "bob")}


async def test_a_holder_that_queued_in_time_is_served_so_that_neither_stalls(world, ann, bob):
    cy = world.agent("cy")
    await ann.claim_paths(paths="src/0")
    await cy.claim_paths(paths="src/cy")
    await queue(bob)
    assert "cycle" not in await queue(ann, "src/cy")
    for number in (1, 2, 3):
        assert (await ann.claim_paths(paths=f"src/{number}"))["ok"]
    assert "cycle" not in await queue(bob)
    await cy.release_paths()
    assert ("src/cy", "ann") in await holders(world)


async def test_each_holder_has_passes_of_its_own_and_a_new_wait_starts_afresh(world, ann, bob):
    cy = world.agent("cy")
    await cy.claim_paths(paths="src/cy")
    await use_up_passes(ann, bob)
    assert (await cy.claim_paths(paths="src/more"))["ok"]
    await queue(bob, ["src/", "docs/"])
    assert (await ann.claim_paths(paths="src/4"))["ok"]
