async def test_reviewed_work_holds_its_dependents_and_its_paths_until_another_agent_endorses_it(world):
    ann, bob = world.agent("ann"), world.agent("bob")
    await world.add("a", review=True, paths=["src"])
    await world.add("b", after=["a"])
    waiting = await world.start_waiting(bob.wait(until="review", timeout_s=50))
    assert (await ann.end(await ann.take(), digest="built"))["state"] == "review"
    woken = await waiting
    assert (woken["reason"], woken["tasks"][0]["digest"]) == ("review_ready", "built")
    world.clock.advance(86_400)
    assert (await bob.claim_task())["drained"] is False
    assert (await bob.claim_paths(paths="src/a.py"))["blocked_by"][0]["agent"] == "ann"
    assert (await ann.wait(until="review", timeout_s=0))["reason"] == "deadline"
    assert (await ann.review(target="a", verdict="endorse"))["error"] == "forbidden"
    assert (await bob.join())["to_review"][0]["id"] == "a"
    assert [(await bob.review(target="a", verdict="endorse"))["status"] for _ in range(2)] == ["done", "done"]
    assert (await bob.claim_task())["prerequisites"][0]["digest"] == "built"
    assert (await bob.claim_paths(paths="src/a.py"))["ok"]
    assert (await world.operator.trust(of="ann"))["evidence"] == []


async def test_contested_work_is_ready_again_with_the_critique_for_the_next_holder(world):
    await world.operator.set_config(name="review.topics", value="api.**")
    await world.add("a", topic="api.auth", max_attempts=1, paths=["src"])
    await world.agent("ann").do()
    rita = await world.granted("rita", "reviewer")
    assert (await rita.review(target="a", verdict="contest", reason="no tests", evidence=["ci/42"]))[
        "status"
    ] == "ready"
    assert (await world.agent("bob").claim_task())["reviews"] == [
        {"agent": "rita", "verdict": "contest", "reason": "no tests", "evidence": ["ci/42"]}
    ]
    assert (await world.operator.trust(of="ann"))["wrong"] == 1


async def test_only_a_verdict_reopens_work_that_is_done(world):
    await world.add("a")
    await world.agent("ann").do()
    assert (await world.agent("bob").review(target="a", verdict="contest", reason="r"))["error"] == "conflict"
    assert (await world.operator.review(target="a", verdict="contest", reason="r"))["status"] == "ready"
    assert (await world.operator.review(target="nope", verdict="endorse"))["error"] == "not_found"


async def test_a_setting_demands_results_as_evidence(world):
    await world.operator.set_config(name="review.require_results", value=True)
    await world.add("a")
    ann = world.agent("ann")
    task = await ann.take()
    assert "evidence" in (await ann.end(task))["message"]
    await ann.update_state(uri="ci/log/42", digest="passed")
    for results in (["ci/log/never-written"], ["ci/log/42@2"], ["ci/log/42", "ci/log/43"]):
        assert (await ann.end(task, results=results))["error"] == "not_found"
    assert (await ann.end(task, results=["it works", "src/api/a.py"]))["error"] == "invalid"
    assert (await ann.end(task, results=["ci/log/42", "src/api/a.py"]))["state"] == "done"


async def test_with_the_policy_off_work_is_done_when_its_holder_says_so(world):
    await world.operator.set_config(name="policy.review", value=False)
    await world.add("a", review=True)
    await world.agent("ann").do()
    assert await world.states() == {"a": "done"}


async def test_a_verdict_on_a_task_also_settles_the_peers_review_of_it(world):
    await world.add("a", review=True)
    await world.agent("ann").do()
    await world.agent("bob").review(target="a", verdict="endorse")
    await world.operator.verdict(target="a", verdict="refute", reason="it does not build")
    assert [(await world.operator.trust(of=name))["wrong"] for name in ("ann", "bob")] == [1, 1]


async def test_each_judgement_is_journaled_under_the_policy_that_made_it(world):
    await world.add("a", review=True)
    await world.agent("ann").do()
    await world.lead.update_state(uri="t/note/a", digest="d")
    for target in ("a", "t/note/a"):
        await world.agent("bob").review(target=target, verdict="endorse")
    events = await world.events("task.reviewed", "task.done", "trust.voted")
    assert [event.by for event in events] == ["review", "review", "verdicts"]


async def test_only_the_operator_overturns_the_operators_verdict_on_a_task(world):
    await world.add("a", review=True)
    await world.agent("ann").do("a")
    await world.operator.verdict(target="a", verdict="verify")
    reviewer = await world.granted("rex", "reviewer")
    assert (await reviewer.review(target="a", verdict="contest", reason="no"))["error"] == "forbidden"
    assert (await world.operator.verdict(target="a", verdict="refute", reason="no"))["status"] == "ready"
    await world.agent("ann").do("a")
    await reviewer.status(id="a")
    assert (await reviewer.review(target="a", verdict="endorse"))["status"] == "done"


async def test_a_review_with_a_fence_lands_only_on_the_work_that_was_checked(world):
    ann, bob, cy = map(world.agent, ("ann", "bob", "cy"))
    await world.add("a", review=True)
    await ann.do(digest="first")
    seen = (await bob.wait(until="review", timeout_s=0))["fence"]
    assert (await bob.join())["to_review"] == [{"id": "a", "fence": seen, "agent": "ann", "title": "do a"}]
    assert (await cy.review(target="a", fence=seen, verdict="contest", reason="no"))["state"] == "ready"
    await ann.do(digest="second")
    for late in (
        bob.review(target="a", fence=seen, verdict="endorse"),
        cy.review(target="a", fence=seen, verdict="contest", reason="no"),
    ):
        assert ((reply := await late)["error"], reply["state"]) == ("conflict", "review")
    fence = (await bob.status(id="a"))["task"]["fence"]
    assert (await bob.review(target="a", fence=fence, verdict="endorse"))["state"] == "done"
    await ann.update_state(uri="t/note/a", digest="d")
    assert "uri@N" in (await bob.review(target="t/note/a", fence=fence, verdict="endorse"))["message"]


async def test_a_new_digest_under_an_old_fence_is_never_dropped_in_silence(world):
    ann = world.agent("ann")
    await world.add("a", review=True)
    task = await ann.take()
    assert [(await ann.end(task, digest="first")).get("warning") for _ in range(2)] == [None, None]
    for more in ({"digest": "fixed"}, {"digest": "first", "results": ["log.txt"]}):
        assert "first report stands" in (await ann.end(task, **more))["warning"]
    await world.agent("bob").review(target="a", verdict="contest", reason="no")
    assert (await ann.end(task, digest="first"))["state"] == "ready"
    refusal = await ann.end(task, digest="fixed")
    assert refusal["error"] == "stale_claim"
    assert "contested" in refusal["message"]
    assert (await ann.end(await ann.take(id="a"), digest="fixed"))["state"] == "review"


async def test_those_who_wait_are_told_that_a_review_is_in_the_way(world):
    ann, bob = world.agent("ann"), world.agent("bob")
    await world.add("a", review=True)
    await world.add("b", after=["a"])
    await ann.do()
    assert "review: a" in (await bob.claim_task())["message"]
    assert "review: a" not in (await ann.claim_task())["message"]
    await world.add("c", review=True)
    await ann.do()
    listed = (await world.lead.wait(ids=["b", "c"], timeout_s=0))["to_review"]
    assert listed == [{"id": name, "fence": (await world.task(name))["fence"]} for name in "ca"]
    await world.operator.set_config(name="policy.review", value=False)
    assert "review: a" not in (await bob.claim_task())["message"]


async def test_withdrawing_from_the_wrong_version_says_so(world):
    bob = world.agent("bob")
    await world.lead.update_state(uri="t/note/a", digest="one")
    await bob.review(target="t/note/a", verdict="contest", reason="no")
    await world.lead.update_state(uri="t/note/a", digest="two")
    assert "uri@N" in (await bob.review(target="t/note/a", verdict="withdraw"))["note"]
    assert "note" not in await bob.review(target="t/note/a@1", verdict="withdraw")
