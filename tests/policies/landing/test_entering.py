import pytest

from tests.support.landing import BASE, TARGET, Lander, commit, hand_in, on_branch


async def test_a_task_keeps_its_paths_until_it_has_landed_even_from_its_own_worker(world):
    ann = world.agent("ann")
    await world.add("a", paths=["src"], review=True)
    await world.add("b", paths=["src/b.py"])
    a = await hand_in(ann, "a")
    assert (await ann.claim_task())["error"] == "none_ready"
    await world.agent("bob").review(target="a", verdict="endorse")
    for agent in (ann, world.agent("bob")):
        assert (await agent.claim_task(id="b"))["error"] == "held"
    waiting = await world.start_waiting(ann.claim_task(wait_s=50))
    await (await Lander.start(world.agent("lee"))).land(a)
    assert (await waiting)["task"]["id"] == "b"


async def test_a_review_approves_one_exact_commit(world):
    ann, bob = world.agent("ann"), world.agent("bob")
    await world.add("a", review=True)
    a = await hand_in(ann, "a")
    assert (await bob.landing_queue())["waiting"] == []
    later = await ann.end(a, git=a["git"] | {"commit": commit("later")})
    assert later["state"] == "review"
    assert "first report stands" in later["warning"]
    assert (await bob.status(id="a"))["task"]["commit"] == a["commit"][:12]
    reviewed = await bob.review(target="a", verdict="endorse")
    assert (reviewed["state"], reviewed["commit"]) == ("landing", a["commit"])
    assert (await bob.landing_queue())["waiting"][0]["commit"] == a["commit"]
    assert (await world.agent("eve").review(target="a", verdict="contest", reason="r"))["error"] == "conflict"


async def test_the_queue_is_in_the_order_in_which_work_became_fit_to_land(world):
    await world.add("a", review=True, priority=0)
    await world.add("b")
    for name in "ab":
        await hand_in(world.agent("ann"), name)
    await world.agent("bob").review(target="a", verdict="endorse")
    await world.operator.edit_task(id="b", title="Renamed")
    assert [row["id"] for row in (await world.operator.landing_queue())["waiting"]] == ["b", "a"]


async def test_a_repeated_release_changes_nothing(world):
    ann = world.agent("ann")
    await world.add("a")
    a = await hand_in(ann, "a")

    async def repeated(**git):
        before = await world.head()
        reply = await ann.end(a, git=a["git"] | git)
        assert await world.head() == before
        return reply["state"], reply.get("warning")

    assert "first report stands" in (await repeated(commit=commit("later")))[1]
    assert await repeated() == ("landing", None)
    await (await Lander.start(world.agent("lee"))).land(a)
    assert await repeated() == ("done", None)


async def test_a_parent_that_adds_nothing_to_its_landed_children_is_done_at_once_and_marked(world):
    ann = world.agent("ann")
    await world.add("parent")
    await world.add("child", parent="parent")
    await world.add("next", after=["parent"])
    child = await hand_in(ann, "child")
    assert (await world.states())["parent"] == "blocked"
    await (await Lander.start(world.agent("lee"))).land(child)
    assert (await ann.status(id="parent"))["children"][0]["landed"] == commit("merge child")[:12]
    assert (await hand_in(ann, "parent", at=BASE))["state"] == "done"
    await world.operator.edit_task(id="parent", labels=["kept"])
    assert [row["id"] for row in (await ann.status())["tasks"] if row.get("unchanged")] == ["parent"]
    assert (await ann.claim_task())["prerequisites"][0]["unchanged"] is True


async def test_work_whose_merge_changes_no_file_is_marked(world):
    await world.add("a")
    await (await Lander.start(world.agent("lee"))).land(await hand_in(world.agent("ann"), "a"), files=[])
    task = (await world.operator.status(id="a"))["task"]
    assert task["unchanged"] is True
    assert "landed" not in task


@pytest.mark.parametrize("git", [{"host": "h"}, {"commit": "abc123"}, {"commit": BASE, "branch": "main"}])
async def test_a_release_that_does_not_name_the_branchs_commit_is_refused(world, git):
    ann = world.agent("ann")
    await world.add("a")
    assert (await ann.end(await on_branch(ann, "a"), git=git))["error"] == "invalid"
    assert await world.states() == {"a": "claimed"}


async def test_only_the_holder_starts_a_branch_and_only_for_its_own_attempt(world):
    ann, bob = world.agent("ann"), world.agent("bob")
    await world.add("a")
    a = await on_branch(ann, "a")
    where = {"id": "a", "fence": a["fence"], "target": TARGET, "branch": "b", "base": BASE}
    assert (await bob.start_branch(**where))["error"] == "stale_claim"
    for bad in ({"target": "--force"}, {"branch": "a..b"}, {"branch": "a b"}, {"base": "HEAD"}):
        assert (await ann.start_branch(**where | bad))["error"] == "invalid"
    await ann.end(a, outcome="returned")
    assert (await bob.end(await bob.take(), git={"commit": commit("x")}))["state"] == "done"


async def test_a_setting_sends_any_release_with_a_commit_to_the_queue(world):
    ann = world.agent("ann")
    assert (await world.operator.set_config(name="tasks.land_into", value="-x"))["error"] == "invalid"
    await world.operator.set_config(name="tasks.land_into", value="main")
    await world.add("code")
    await world.add("research")
    assert (await ann.end(await ann.take(), git={"commit": commit("x"), "branch": "f"}))["state"] == "landing"
    assert (await ann.end(await ann.take(), git={"unchanged": True}))["state"] == "done"
    (row,) = (await ann.landing_queue(target="main"))["waiting"]
    assert (row["id"], row["branch"], row["commit"]) == ("code", "f", commit("x"))
