import pytest

from tests.support.landing import BASE, TARGET, Lander, commit, hand_in, on_branch


async def test_a_dependent_waits_until_its_prerequisite_has_landed(world):
    ann, bob = world.agent("ann"), world.agent("bob")
    await world.add("a")
    await world.add("b", after=["a"])
    a = await hand_in(ann, "a")
    assert (await bob.claim_task())["drained"] is False
    lander = await Lander.start(world.agent("lee"))
    (waiting,) = (await lander.agent.landing_queue())["waiting"]
    assert (waiting["commit"], waiting["base"], waiting["agent"]) == (a["commit"], BASE, "ann")
    assert (await lander.begin(a))["ok"]
    assert await world.states() == {"a": "landing", "b": "blocked"}
    assert (await lander.finish())["landed"] == ["a"]
    (prerequisite,) = (await bob.claim_task())["prerequisites"]
    assert (prerequisite["state"], prerequisite["landed"]) == ("done", commit("merge a")[:12])


@pytest.mark.parametrize("landed", [True, False])
async def test_the_next_lander_ends_the_landing_of_a_dead_one_exactly_once(world, landed):
    start = await world.head()
    await world.add("a", "b")
    tasks = [await hand_in(world.agent("ann"), name) for name in "ab"]
    dead = await Lander.start(world.agent("dead"))
    assert [(await dead.begin(*tasks))["ok"] for _ in range(2)] == [True, True]
    assert (await world.agent("lee").claim_landing(target=TARGET))["error"] == "held"
    world.clock.advance(61)
    assert (await world.agent("bob").claim_task())["error"] == "none_ready"
    lander = await Lander.start(world.agent("lee"))
    (target,) = (await lander.agent.landing_queue())["targets"]
    assert (target["open_base"], target["open_commit"]) == (BASE, commit("tip"))
    assert target["open_tasks"] == ["a", "b"]
    assert (await lander.begin(tasks[0], to="other"))["error"] == "conflict"
    assert (await lander.fail(tasks[0]))["error"] == "conflict"
    assert (await dead.finish(not landed))["error"] == "stale_claim"
    for _ in range(2):
        assert (await lander.finish(landed))["landed"] == (["a", "b"] if landed else [])
    assert set((await world.states()).values()) == {"done" if landed else "landing"}
    if not landed:
        assert (await lander.finish())["error"] == "conflict"
        assert (await lander.land(*tasks, to="other"))["landed"] == ["a", "b"]
    queue = await lander.agent.landing_queue(since=start)
    assert ([row["id"] for row in queue["landed"]], queue["waiting"]) == (["a", "b"], [])


async def test_tasks_that_conflicted_in_one_file_are_retried_one_at_a_time(world):
    ann, bob, cy = map(world.agent, ("ann", "bob", "cy"))
    await world.add("a", "b", "c")
    lander = await Lander.start(world.agent("lee"))
    for name, file in {"a": "app.py", "b": "app.py", "c": "other.py"}.items():
        assert (await lander.fail(await hand_in(ann, name), files=[file]))["state"] == "ready"
    a = await on_branch(ann, "a")
    assert "b waits until a has landed" in (await bob.claim_task(id="b"))["message"]
    assert (await bob.claim_task())["task"]["id"] == "c"
    assert (await ann.end(a, git={"branch": "task/a", "commit": commit("mended")}))["state"] == "landing"
    assert (await cy.claim_task())["drained"] is False
    await lander.land(a)
    assert (await cy.claim_task())["task"]["id"] == "b"


TAKING_BACK = {
    "cancelled": lambda op: op.edit_task(id="a", state="cancelled"),
    "taken away": lambda op: op.edit_task(id="a", state="open"),
    "refuted": lambda op: op.verdict(target="a", verdict="refute", reason="wrong"),
    "given a prerequisite": lambda op: op.edit_task(id="a", after=["other"]),
    "given a child": lambda op: op.add_tasks(tasks=[{"title": "more", "parent": "a"}]),
}


@pytest.mark.parametrize("how", TAKING_BACK)
async def test_a_task_that_is_taken_back_does_not_land_and_one_that_is_landing_cannot_be(world, how):
    await world.add("a")
    await world.add("other")
    a, lander = await hand_in(world.agent("ann"), "a"), await Lander.start(world.agent("lee"))
    await lander.begin(a)
    refused = await TAKING_BACK[how](world.operator)
    assert refused["error"] == "conflict"
    assert "tallyboard land" in refused["message"]
    await lander.finish(landed=False)
    assert (await TAKING_BACK[how](world.operator))["ok"]
    assert (await lander.begin(a))["tasks"] == ["a"]
    assert (await lander.fail(a))["error"] == "conflict"
    assert (await lander.agent.landing_queue())["waiting"] == []
    assert (await world.task("a"))["attempts_spent"] == 0


async def test_older_work_does_not_land_for_a_task_that_waits_again(world):
    await world.add("a")
    old, lander = await hand_in(world.agent("ann"), "a"), await Lander.start(world.agent("lee"))
    await world.operator.edit_task(id="a", state="open")
    new = await hand_in(world.agent("ann"), "a")
    assert (await lander.begin(old))["error"] == "conflict"
    assert (await lander.land(new))["landed"] == ["a"]


@pytest.mark.parametrize(("landed", "state"), [(True, "done"), (False, "blocked")])
async def test_a_prerequisite_that_is_reopened_during_a_landing_waits_for_its_outcome(world, landed, state):
    await world.add("first")
    await world.add("a", after=["first"])
    await world.agent("ann").do()
    a, lander = await hand_in(world.agent("ann"), "a"), await Lander.start(world.agent("lee"))
    await lander.begin(a)
    await world.operator.edit_task(id="first", state="open")
    await lander.finish(landed)
    assert await world.states() == {"first": "ready", "a": state}


async def test_a_conflict_spends_one_attempt_and_the_next_holder_is_told_where(world):
    ann = world.agent("ann")
    await world.add("a", max_attempts=2, paths=["src"])
    a, lander = await hand_in(ann, "a"), await Lander.start(world.agent("lee"))
    assert [(await lander.fail(a, files=["src/x.py"]))["state"] for _ in range(2)] == ["ready", "ready"]
    assert (await ann.end(a, git=a["git"]))["state"] == "ready"
    assert "did not land" in (await ann.end(a, digest="other", git=a["git"]))["message"]
    claim = await world.agent("bob").claim_task()
    (told,) = claim["not_landed"]
    assert (told["files"], told["branch"], told["commit"]) == (["src/x.py"], "task/a", a["commit"][:12])
    assert (claim["task"]["attempt"], claim["attempts"][0]["outcome"]) == (2, "done, but did not land")
    again = await hand_in(world.agent("bob"), "a")
    assert "not_landed" not in await ann.status(id="a")
    assert (await lander.fail(again, files=["src/y.py"]))["state"] == "failed"
    assert (await world.task("a"))["why"] == f"2 of 2 attempts spent: it conflicts with {TARGET} in src/y.py"


@pytest.mark.parametrize("budget", [500, 2000])
@pytest.mark.parametrize("line", ["test_it FAILED", "失敗しました 0x9f3a"])
async def test_the_end_of_a_failed_check_reaches_the_next_holder_within_the_budget(world, budget, line):
    await world.add("a", body="Do it.")
    a, lander = await hand_in(world.agent("ann"), "a"), await Lander.start(world.agent("lee"))
    checks = [
        {"command": "lint", "result": "passed"},
        {"command": "test", "result": "failed", "log": "c/log/a"},
    ]
    await lander.fail(a, "check", checks=checks, detail=f"{line}\n" * 5000 + "1 failed")
    claim = await world.agent("bob").claim_task(budget_tokens=budget)
    (told,) = claim["not_landed"]
    assert (told["check"], told["log"]) == ("test", "c/log/a")
    assert told["output"].endswith(f"{line}\n1 failed")
    assert "next_page" not in claim


async def test_a_credential_in_a_checks_output_is_withheld_and_does_not_jam_the_queue(world):
    await world.add("a")
    a, lander = await hand_in(world.agent("ann"), "a"), await Lander.start(world.agent("lee"))
    token = "ghp_" + "a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8"
    assert (await lander.fail(a, "check", detail=f"using {token}\n1 failed"))["state"] == "ready"
    output = (await world.agent("bob").claim_task())["not_landed"][0]["output"]
    assert "withheld" in output
    assert token not in output


async def test_a_lander_learns_and_changes_nothing_outside_its_topics(world):
    start = await world.head()
    await world.add("mine", topic="api")
    await world.add("hush", topic="secret")
    mine, hush = [await hand_in(world.agent("ann"), name) for name in ("mine", "hush")]
    narrow = await world.granted("nat", "worker", topics=["api"])
    lander = await Lander.start(narrow)
    assert (await lander.begin(hush))["error"] == "conflict"
    assert (await lander.fail(hush))["error"] == "not_found"
    assert (await world.task("hush"))["why"].startswith("no lander for its topic")
    await narrow.release_landing(**lander.lease)
    wide = await Lander.start(world.agent("lee"))
    await wide.begin(mine, hush)
    await wide.agent.release_landing(**wide.lease)
    seen = [await narrow.claim_landing(target=TARGET), await narrow.landing_queue()]
    assert seen[0]["error"] == "held"
    await (await Lander.start(wide.agent)).finish()
    seen += [await lander.finish(), await narrow.landing_queue(since=start), await narrow.status()]
    seen.append(await narrow.events())
    assert all(reply["ok"] for reply in seen[1:])
    assert "mine" in str(seen[3])
    assert "hush" not in str(seen)
    assert "secret" not in str(seen)


async def test_status_says_when_the_queue_needs_somebody(world):
    op = world.operator
    await world.add("a")
    await hand_in(world.agent("ann"), "a")
    assert (await op.status())["health"] == {"no_lander": 1}
    assert (await world.task("a"))["why"] == "no lander; run `tallyboard land` with your checks"
    lander = await Lander.start(world.agent("lee"))
    stop = {"why": "target_red", "detail": "make test\nfails"}
    await lander.agent.stop_landing(**lander.lease, **stop)
    status = await op.status()
    await lander.agent.stop_landing(**lander.lease, **stop)
    assert await op.status() == status
    assert status["health"] == {"landing_stopped": 1}
    assert "(target_red: make test fails)" in status["tasks"][0]["why"]
    await lander.agent.resume_landing(**lander.lease)
    assert "health" not in await op.status()
    world.clock.advance(61)
    assert (await op.status())["health"] == {"no_lander": 1}
    assert (await lander.agent.stop_landing(**lander.lease, **stop))["error"] == "stale_claim"


async def test_a_lander_can_wait_for_work(world):
    await world.add("a")
    waiting = await world.start_waiting(world.agent("lee").landing_queue(wait_s=50))
    await hand_in(world.agent("ann"), "a")
    assert (await waiting)["waiting"][0]["id"] == "a"


async def test_a_retry_is_told_the_branch_of_an_attempt_that_crashed(world):
    await world.add("a")
    await on_branch(world.agent("ann"), "a")
    assert "earlier_branch" not in await world.task("a")
    world.clock.advance(3600)
    assert (await world.agent("bob").take())["earlier_branch"] == "task/a"
