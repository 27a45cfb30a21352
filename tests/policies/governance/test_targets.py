"""Votes, verdicts, sources and evidence land on what the caller named or has read."""

import pytest

from tallyboard.kernel import limits
from tests.support.landing import Lander, hand_in

X, BUILT = "a/fact/x", "a/decision/d"


async def write(world, uri=X, **more):
    reply = await world.lead.update_state(uri=uri, **{"digest": "a limit"} | more)
    assert reply["ok"], reply


async def resubmit(world):
    fence = (await world.task("a"))["fence"]
    assert (await world.agent("cy").review(target="a", fence=fence, verdict="contest", reason="no"))["ok"]
    await world.agent("ann").do("a", digest="second")


async def test_a_vote_or_verdict_never_lands_on_a_version_that_was_not_read(world):
    bob = world.agent("bob")
    await write(world)
    await bob.get_state(uris=X)
    await write(world)
    for refusal in (
        await bob.review(target=X, verdict="endorse"),
        await bob.review(target=X, verdict="contest", reason="r"),
        await world.operator.verdict(target=X, verdict="verify"),
        await world.operator.verdict(target=X, verdict="withdraw"),
    ):
        assert (refusal["error"], refusal["version"]) == ("conflict", 2)
    assert not await world.events("trust.voted", "trust.settled")
    assert (await world.operator.verdict(target=f"{X}@1", verdict="verify"))["version"] == 1
    await bob.get_state(uris=X)
    assert (await bob.review(target=X, verdict="endorse"))["version"] == 2


@pytest.mark.parametrize(
    ("tool", "arguments", "counts"),
    [
        ("get_state", {"uris": X, "mode": "full"}, True),
        ("search_keys", {"q": "limit"}, True),
        ("list_keys", {}, True),
        ("claim_task", {}, True),
        ("get_state", {"uris": X, "mode": "ref"}, False),
        ("list_keys", {"mode": "ref"}, False),
        ("get_state", {"uris": f"{X}@1"}, False),
        ("get_state", {"uris": ["a/log/long", X], "mode": "full", "budget_tokens": 100}, False),
        ("get_state", {"uris": X, "agent": "helper"}, False),
    ],
)
async def test_only_what_a_reply_has_shown_to_that_agent_counts_as_read(world, tool, arguments, counts):
    bob = world.agent("bob")
    await write(world, "a/log/long", body="word " * 500)
    await write(world)
    await write(world)
    await world.add("a", inputs=[X])
    assert (await bob.text(tool, **arguments)).startswith('{"ok":true')
    assert (await bob.review(target=X, verdict="endorse"))["ok"] is counts


async def test_a_review_never_lands_on_a_submission_that_was_not_read(world):
    bob, dan = world.agent("bob"), world.agent("dan")
    await world.add("a", review=True)
    await world.agent("ann").do(digest="first")
    await bob.status(id="a")
    await resubmit(world)
    # The brief names the task, and shows nothing of the work.
    await bob.join()
    for reviewer in (bob, dan):
        assert (await reviewer.review(target="a", verdict="endorse"))["error"] == "conflict"
    fence = (await dan.wait(until="review", timeout_s=0))["fence"]
    reply = await dan.review(target="a", verdict="endorse")
    assert (reply["state"], reply["fence"]) == ("done", fence)
    rita = await world.granted("rita", "reviewer")
    assert (await rita.verdict(target="a", verdict="refute", reason="r"))["error"] == "conflict"
    await rita.status(id="a")
    assert (await rita.verdict(target="a", verdict="refute", reason="r"))["state"] == "ready"


@pytest.mark.parametrize("how", ["did not land", "gained a prerequisite"])
async def test_work_that_was_sent_back_counts_as_a_submission(world, how):
    ann, bob = world.agent("ann"), world.agent("bob")
    await world.add("a", review=True)
    first = await hand_in(ann, "a")
    if how == "did not land":
        assert (await world.agent("cy").review(target="a", verdict="endorse"))["ok"]
        assert (await (await Lander.start(world.agent("lee"))).fail(first))["ok"]
    else:
        await world.add("b")
        assert (await world.lead.edit_task(id="a", after=["b"]))["ok"]
        await ann.do("b")
    await hand_in(ann, "a")
    assert "more than once" in (await bob.review(target="a", verdict="endorse"))["message"]


@pytest.mark.parametrize("field", ["body", "title"])
@pytest.mark.parametrize("names_it", [True, False])
async def test_a_task_that_was_rewritten_must_be_read_again(world, field, names_it):
    bob = world.agent("bob")
    await world.add("a", review=True)
    await world.agent("ann").do()
    fence = (await bob.status(id="a"))["task"]["fence"]
    assert (await world.lead.edit_task(id="a", **{field: "and also the docs"}))["ok"]
    await bob.wait(until="review", timeout_s=0)
    for given in (fence, None):
        assert "rewritten" in (await bob.review(target="a", fence=given, verdict="endorse"))["message"]
    fence = (await bob.status(id="a"))["task"]["fence"]
    reply = await bob.review(target="a", fence=fence if names_it else None, verdict="endorse")
    assert (reply["state"], reply["fence"]) == ("done", fence)


async def test_a_decision_built_on_a_contested_version_is_in_doubt_after_the_source_is_rewritten(world):
    bob = world.agent("bob")
    await write(world)
    await bob.get_state(uris=X)
    await world.agent("cy").review(target=X, verdict="contest", reason="it is 10")
    await write(world)
    await bob.list_keys()
    reply = await bob.update_state(uri=BUILT, digest="d", sources=[X])
    assert (reply["sources"], reply["newer"]) == ([f"{X}@1"], [f"{X}@2"])
    assert (await bob.get_state(uris=BUILT))["entries"][0]["status"] == "doubtful"
    unread = await world.agent("dan").update_state(uri="a/note/n", digest="d", sources=[X])
    assert (unread["sources"], unread.get("newer")) == ([f"{X}@2"], None)


async def test_links_and_evidence_bind_to_what_was_read(world):
    bob = world.agent("bob")
    await write(world)
    await write(world, BUILT)
    await bob.get_state(uris=X)
    await write(world)
    linked = await bob.link_state(src=BUILT, rel="cites", dst=X)
    assert (linked["dst"], linked["newer"]) == ([f"{X}@1"], [f"{X}@2"])
    assert (await bob.link_state(src=X, rel="refines", dst=BUILT))["src"] == f"{X}@1"
    assert (await bob.review(target=BUILT, verdict="endorse", evidence=[X]))["evidence"] == [f"{X}@1"]
    assert (await world.events("trust.voted"))[0].text["evidence"] == [f"{X}@1"]


async def test_the_brief_tells_which_version_of_a_decision_was_read(world):
    bob = world.agent("bob")
    for _ in range(2):
        await write(world, BUILT)
    await bob.join()
    await write(world, BUILT)
    assert (await bob.update_state(uri=X, digest="d", sources=[BUILT]))["sources"] == [f"{BUILT}@2"]


async def test_a_writer_knows_its_own_version_but_not_what_it_appended_to_unread(world):
    bob = world.agent("bob")

    async def bound():
        return (await bob.update_state(uri=BUILT, digest="d", sources=[X]))["sources"]

    await write(world)
    await bob.get_state(uris=X)
    await bob.update_state(uri=X, body="more", append=True)
    assert await bound() == [f"{X}@2"]
    await write(world, expect_version=2)
    await bob.update_state(uri=X, body="more", append=True)
    assert await bound() == [f"{X}@2"]
    await bob.update_state(uri=X, digest="mine", expect_version=4)
    await write(world, expect_version=5)
    assert await bound() == [f"{X}@5"]


async def test_a_retry_gets_its_first_outcome_whatever_was_read_since(world):
    bob = world.agent("bob")

    async def calls():
        written = await bob.update_state(uri=BUILT, digest="d", sources=[X], key="w")
        return written["sources"], (await bob.review(target=X, verdict="endorse", key="r"))["version"]

    await write(world)
    first = await calls()
    await write(world)
    assert await calls() == first == ([f"{X}@1"], 1)
    await bob.get_state(uris=X)
    assert await calls() == first


async def test_the_record_is_bounded_and_what_it_forgot_must_be_named(world, monkeypatch):
    monkeypatch.setattr(limits, "READS_REMEMBERED", 1)
    monkeypatch.setattr(limits, "READERS_REMEMBERED", 2)
    shared = world.agent()
    for uri in (X, X, BUILT):
        await write(world, uri)
    for agent, uris in (("a", X), ("b", [X, BUILT]), ("c", X)):
        await shared.get_state(uris=uris, agent=agent)
    votes = [await shared.review(target=X, verdict="endorse", agent=agent) for agent in "abc"]
    assert [vote["ok"] for vote in votes] == [False, False, True]


async def test_evidence_that_names_no_entry_is_refused(world):
    bob = await world.granted("bob", topics=["a"])
    await write(world)
    await write(world, "hr/log/hidden")
    for missing in ("a/log/never-written", f"{X}@2", "hr/log/hidden", "bb://board/a/log/run.txt"):
        assert (await bob.review(target=X, verdict="endorse", evidence=[missing]))["error"] == "not_found"
    assert not await world.events("trust.voted")
    outside = ["src/api/a.py:12", "./src/api/Makefile", "https://ci.example/run/4", "ran it twice"]
    assert (await bob.review(target=X, verdict="endorse", evidence=outside))["not_entries"] == outside[:1]
    assert (await world.events("trust.voted"))[0].text["evidence"] == outside


@pytest.mark.parametrize(
    ("result", "change", "is_refused"),
    [
        (X, {"digest": "a limit", "body": "3 failed"}, True),
        (X, {"digest": "failed", "body": "more", "append": True}, True),
        (X, {"body": "more", "append": True}, False),
        (f"{X}@1", {"digest": "failed"}, False),
    ],
)
async def test_a_review_never_lands_on_results_that_were_rewritten_unseen(world, result, change, is_refused):
    ann, bob = world.agent("ann"), world.agent("bob")
    await world.add("a", review=True)
    await write(world, body="all passed")
    await ann.end(await ann.take(), results=[result, "see the log"])
    fence = (await bob.status(id="a"))["task"]["fence"]
    assert (await world.lead.update_state(uri=X, **change))["ok"]
    if is_refused:
        for given in (fence, None):
            assert (await bob.review(target="a", fence=given, verdict="endorse"))["error"] == "conflict"
        await bob.status(id="a")
    assert (await bob.review(target="a", verdict="endorse"))["state"] == "done"
