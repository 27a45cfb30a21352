import asyncio
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tallyboard.projections.trust.score import Doubt, Standing, TrackRecord, assess

A, B, C = "t/note/a", "t/note/b", "t/note/c"


async def seen(world, uri):
    (entry,) = (await world.operator.get_state(uris=uri))["entries"]
    return entry["status"], entry["trust"]


async def statuses(world, *uris):
    return [(await seen(world, uri))[0] for uri in uris]


async def write(agent, uri, *sources, **more):
    assert (await agent.update_state(uri=uri, digest=f"about {uri}", sources=sources, **more))["ok"]


async def contest(agent, target):
    return await agent.review(target=target, verdict="contest", reason="it is wrong")


async def mail_of(agent):
    return [message["body"] for message in (await agent.read_mail())["messages"]]


@pytest.fixture
def team(world):
    return [world.agent(name) for name in ("ann", "bob", "cy")]


async def test_own_repeated_and_same_grant_votes_add_nothing_and_none_carries_over(world, team):
    ann, bob, _ = team
    token = await world.token("workers")
    await write(ann, A)
    await write(world.agent("x1", token), B)
    assert (await ann.review(target=A, verdict="endorse"))["trust"] == 50
    assert (await world.agent("x2", token).review(target=B, verdict="endorse"))["trust"] == 50
    assert [(await bob.review(target=A, verdict="endorse"))["trust"] for _ in range(2)] == [56, 56]
    workers = [world.agent(f"x{n}", token) for n in range(3)]
    assert [(await one.review(target=A, verdict="endorse"))["trust"] for one in workers] == [60, 60, 60]
    await write(ann, A)
    assert [await seen(world, A), await seen(world, f"{A}@1")] == [("unverified", 50), ("unverified", 60)]


async def test_a_vote_repeated_with_new_evidence_replaces_the_first_and_counts_once(world, team):
    ann, bob, _ = team
    await write(ann, A)
    first = await contest(bob, A)
    more = {"target": A, "verdict": "contest", "reason": "it is wrong", "evidence": ["run.py:12"]}
    assert (await bob.review(**more))["trust"] == first["trust"]
    assert (await contest(bob, A))["note"] == (await bob.review(**more))["note"]
    assert len(await world.events("trust.voted")) == 2
    assert len(await mail_of(ann)) == 1
    (vote,) = (await bob.show_entry(uri=A))["opinions"]
    assert vote["evidence"] == [{"text": "run.py:12"}]
    await contest(world.operator, A)
    assert "stands already" in (await world.operator.review(**more))["note"]


WEIGHTS = st.integers(0, 10**6)


@given(WEIGHTS, WEIGHTS, st.integers(0, 50), WEIGHTS, WEIGHTS, st.integers(1, 19))
def test_peers_alone_keep_a_score_between_20_and_80_and_each_vote_counts_its_own_way(
    support, opposition, sources, right, wrong, weight
):
    def score(more_for=0, more_against=0):
        doubts = [Doubt(A, 1, 1, None)] * sources
        return assess(
            Standing(support + more_for, opposition + more_against), doubts, TrackRecord(right, wrong)
        )[0]

    assert 20 <= score(more_against=weight) <= score() <= score(more_for=weight) <= 80
    assert 1 <= TrackRecord(right, wrong).vote_weight <= 19


async def test_only_a_reviewer_or_the_operator_settles_never_their_own_work_and_that_overrides_peers(
    world, team
):
    ann, bob, cy = team
    rita = await world.granted("rita", "reviewer")
    await write(ann, A)
    await write(rita, B)
    assert (await bob.review(target=A, verdict="contest"))["error"] == "invalid"
    assert (await contest(bob, A))["status"] == "contested"
    assert (await rita.review(target=A, verdict="endorse"))["status"] == "verified"
    assert ((await contest(cy, A))["trust"], (await contest(rita, B))["status"]) == (95, "contested")
    assert (await rita.review(target=B, verdict="endorse"))["error"] == "forbidden"
    assert (await rita.review(target=A, verdict="withdraw"))["status"] == "contested"
    await contest(world.operator, A)
    assert (await rita.review(target=A, verdict="endorse"))["error"] == "forbidden"
    assert await seen(world, A) == ("refuted", 5)


async def test_records_move_only_with_settled_outcomes_and_weight_votes_and_new_entries(world, team):
    ann, bob, cy = team

    async def records():
        return {
            one["agent"]: one.get("record") for one in (await world.operator.status(view="agents"))["agents"]
        }

    await write(ann, A)
    await bob.review(target=A, verdict="endorse")
    await contest(cy, A)
    assert set((await records()).values()) == {None}
    await world.operator.review(target=A, verdict="endorse")
    await world.agent("late").review(target=A, verdict="endorse")
    assert await records() == {"ann": "1/1", "bob": "1/1", "cy": "0/1", "late": None}
    await write(ann, B)
    await bob.review(target=B, verdict="endorse")
    await contest(cy, B)
    explained = await world.operator.trust(of=B)
    weights = [one["weight"] for one in explained["evidence"]]
    assert weights == [20, -20, 6, 13, -6]
    assert explained["trust"] == 20 + 60 * sum(w for w in weights if w > 0) // sum(map(abs, weights))
    await contest(world.operator, A)
    assert await records() == {"ann": "0/1", "bob": "0/1", "cy": "1/1", "late": None}
    assert [one["about"] for one in (await world.operator.trust(of="cy"))["evidence"]] == [f"entry:{A}@1"]


async def test_doubted_sources_that_are_not_named_are_counted(world, team):
    ann, bob, cy = team
    sources = [f"api/finding/s{number}" for number in range(5)]
    for source in sources:
        await write(ann, source)
    await write(bob, B, *sources)
    for source in sources:
        await contest(cy, source)
    (entry,) = (await ann.get_state(uris=B, mode="full"))["entries"]
    assert (len(entry["doubted_sources"]), entry["more_doubted"]) == (3, 2)


async def test_doubt_flows_at_any_depth_tells_each_author_once_and_is_lifted_again(world, team):
    ann, bob, cy = team
    await write(ann, A)
    await write(bob, B, A)
    await write(bob, C, B)
    assert await seen(world, C) == ("unverified", 50)
    for lift in (
        lambda: cy.review(target=A, verdict="withdraw"),
        lambda: world.operator.review(target=A, verdict="endorse"),
    ):
        await contest(cy, A)
        assert await statuses(world, A, B, C) == ["contested", "doubtful", "doubtful"]
        assert (await ann.status())["health"] == {"contested": 1, "doubtful": 2}
        assert (await ann.get_state(uris=C, mode="full"))["entries"][0]["doubted_sources"] == [f"{A}@1"]
        await lift()
        assert [await seen(world, B), await seen(world, C)] == [("unverified", 50)] * 2
    (message,) = await mail_of(bob)
    assert f"{A}@1 is contested. In doubt: {B}@1, {C}@1." in message
    assert (["You wrote it" in message for message in await mail_of(ann)], await mail_of(cy)) == ([True], [])


async def test_what_is_derived_or_appended_later_is_doubtful_too_but_a_rewrite_is_not(world, team):
    ann, bob, _ = team
    await write(ann, A, body="wrong")
    await contest(bob, A)
    await write(ann, B, A)
    await ann.update_state(uri=A, append=True, body="more")
    assert await statuses(world, A, B) == ["doubtful", "doubtful"]
    await write(ann, A, body="right")
    assert await statuses(world, A, B) == ["unverified", "doubtful"]


async def test_only_a_later_verdict_on_its_source_unsettles_a_verified_entry(world, team):
    ann, bob, _ = team
    await write(ann, A)
    await write(ann, B, A)
    await world.operator.review(target=B, verdict="endorse")
    await contest(bob, A)
    assert (await statuses(world, B), (await ann.status())["health"]) == (["verified"], {"contested": 1})
    await contest(world.operator, A)
    assert (await statuses(world, B), (await ann.status())["health"]) == (["doubtful"], {"doubtful": 1})
    assert (await world.operator.review(target=B, verdict="endorse"))["status"] == "verified"


async def test_tasks_that_used_a_disputed_entry_are_flagged_and_their_holders_told(world, team):
    ann, bob, cy = team
    await write(cy, A)
    await write(cy, B, A)
    await world.add("finished", "running", inputs=[B])
    await world.add("next", after=["finished"])
    await ann.do("finished")
    await bob.take(id="running")
    await contest(world.agent("dee"), A)
    assert (await world.task("finished"))["doubted_inputs"] == [f"{B}@1"]
    assert (await ann.claim_task())["prerequisites"][0]["doubted_inputs"] == [f"{B}@1"]
    assert ("task finished" in (await mail_of(ann))[0], "task running" in (await mail_of(bob))[0]) == (
        True,
        True,
    )
    await world.agent("dee").review(target=A, verdict="withdraw")
    assert "doubted_inputs" not in await world.task("finished")


async def test_doubt_tells_nobody_of_a_topic_that_they_may_not_see(world):
    ann, bob = await world.granted("ann", topics=["web"]), await world.granted("bob", topics=["secret"])
    await write(bob, "secret/note/root")
    await write(ann, "web/note/leaf")
    await world.lead.link_state(src="web/note/leaf", rel="derived_from", dst="secret/note/root")
    await contest(bob, "secret/note/root")
    hers = [await ann.read_mail(), await ann.get_state(uris="web/note/leaf", mode="full"), await ann.events()]
    assert ("secret" in str(hers), "doubtful" in str(hers), len(hers[0]["messages"])) == (False, True, 1)
    assert "web" not in str([await bob.read_mail(), await bob.events(), await bob.status()])


@pytest.mark.parametrize("seed", range(3))
async def test_exactly_what_rests_on_a_dispute_is_doubtful_also_through_cycles(local_world, seed):
    world, chance = local_world, random.Random(seed)
    uris, sources, disputed = [f"t/n/e{n}" for n in range(10)], {}, set()
    critic = world.agent("critic")
    for uri in uris:
        await write(world.lead, uri)
    for _ in range(40):
        one, other = chance.sample(uris, 2)
        if chance.random() < 0.4:
            await world.lead.link_state(src=one, rel="derived_from", dst=other)
            sources.setdefault(one, set()).add(other)
        else:
            await (critic.review(target=one, verdict="withdraw") if one in disputed else contest(critic, one))
            disputed ^= {one}
        tainted = set(disputed)
        for _ in uris:
            tainted |= {uri for uri in uris if sources.get(uri, set()) & tainted}
        wanted = [
            "contested" if uri in disputed else "doubtful" if uri in tainted else "unverified" for uri in uris
        ]
        assert [entry["status"] for entry in (await critic.get_state(uris=uris))["entries"]] == wanted
    assert (await critic.status()).get("health", {}).get("doubtful", 0) == wanted.count("doubtful")
    world.verify()


async def test_refuted_and_superseded_entries_leave_lists_search_and_the_brief_but_stay_readable(world, team):
    ann, bob, _ = team
    old, new, wrong = (f"t/decision/{name}" for name in ("old", "new", "wrong"))
    for uri in (old, new, wrong):
        await write(ann, uri)
    await write(ann, A)
    await ann.link_state(src=A, rel="depends_on", dst=old)
    await ann.link_state(src=new, rel="supersedes", dst=old)
    await contest(world.operator, wrong)
    await contest(bob, new)

    async def listed():
        replies = (await ann.list_keys(kind="decision"), await ann.search_keys(q="decision"))
        tables = (*(reply["entries"] for reply in replies), (await ann.join())["decisions"])
        assert not any("omitted" in reply for reply in replies)
        return {
            tuple((entry["uri"], entry.get("status", "unverified")) for entry in table) for table in tables
        }

    assert await listed() == {((new, "contested"),)}
    (entry,) = (await ann.get_state(uris=old))["entries"]
    assert (entry["status"], entry["successor"]) == ("superseded", [f"{new}@1"])
    assert (await ann.get_state(uris=wrong, mode="full"))["entries"][0]["disputes"] == [
        {"agent": "operator", "reason": "it is wrong"}
    ]
    assert [entry["uri"] for entry in (await ann.list_keys(hidden=True))["entries"]] == [wrong, old]
    assert (await ann.status())["health"]["dangling"] == 1
    assert (await ann.link_state(src=old, rel="supersedes", dst=new))["error"] == "conflict"
    await contest(world.operator, new)
    assert await listed() == {((old, "unverified"),)}
    await write(ann, wrong)
    assert len((await ann.list_keys(kind="decision"))["entries"]) == 2


async def test_a_peer_cannot_hide_a_verified_entry_and_a_contradiction_shows_on_both(world, team):
    ann = team[0]
    await write(ann, A)
    await write(ann, B)
    await world.operator.review(target=A, verdict="endorse")
    assert (await ann.link_state(src=B, rel="supersedes", dst=A))["error"] == "forbidden"
    await ann.link_state(src=B, rel="contradicts", dst=A)
    assert [entry["contradicts"] for entry in (await ann.get_state(uris=[A, B]))["entries"]] == [
        [f"{B}@1"],
        [f"{A}@1"],
    ]


async def test_each_rule_can_be_switched_off_by_itself(world, team):
    ann, bob, _ = team
    await write(ann, A)
    await write(ann, B, A)
    await world.operator.set_config(name="policy.doubt", value=False)
    await contest(bob, A)
    await world.operator.set_config(name="policy.verdicts", value=False)
    assert "switched off" in (await contest(bob, B))["message"]
    assert await statuses(world, A, B) == ["contested", "unverified"]


async def test_doubt_catches_up_with_what_happened_while_it_was_off(world, team):
    ann, bob, cy = team
    other, late = "t/note/other", "t/note/late"
    for uri, *sources in ((A,), (B, A), (other,), (C, other)):
        await write(ann, uri, *sources)
    await contest(bob, A)
    await world.operator.set_policy(name="doubt", on=False)
    await bob.review(target=A, verdict="withdraw")
    await contest(world.operator, other)
    await write(cy, late, C)
    await world.operator.set_policy(name="doubt", on=True)
    assert await statuses(world, B, C, late) == ["unverified", "doubtful", "doubtful"]
    assert len(await mail_of(cy)) == 1


async def test_an_entry_dangles_once_what_its_body_leans_on_has_left_the_lists(world, team):
    ann = team[0]
    await write(ann, A)
    await write(ann, B, body="one")
    await ann.link_state(src=B, rel="depends_on", dst=A)
    await ann.update_state(uri=B, append=True, body="two")
    await contest(world.operator, A)
    assert (await ann.status())["health"] == {"dangling": 1}
    assert [(one["trouble"], one["uri"]) for one in (await ann.troubles())["entries"]] == [("dangling", B)]
    assert (await (await world.granted("web", topics=["web"])).troubles())["entries"] == []
    await write(ann, B)
    assert "health" not in await ann.status()


async def test_a_vote_counts_for_its_voters_record_if_no_verdict_stood_when_it_was_cast(world, team):
    ann, bob, _ = team
    await write(ann, A)
    for verdict in ("verify", "withdraw"):
        await world.operator.verdict(target=A, verdict=verdict)
    await contest(bob, A)
    await contest(world.operator, A)
    assert (await world.operator.trust(of="bob"))["right"] == 1


@pytest.mark.parametrize("seed", range(2))
async def test_whatever_peers_vote_only_each_outside_voters_last_word_counts_and_no_record_moves(
    local_world, seed
):
    world, chance = local_world, random.Random(seed)
    tokens = {grant: await world.token(grant) for grant in ("authors", "ring")}
    voters = [(grant, world.agent(f"{grant}{n}", token)) for grant, token in tokens.items() for n in range(3)]
    voters += [(f"solo{n}", world.agent(f"solo{n}")) for n in range(3)]
    author, last = voters[0][1], {}
    await write(author, A)
    for _ in range(60):
        (voter, agent), vote = chance.choice(voters), chance.choice(["endorse", "contest", "withdraw"])
        if chance.random() < 0.1:
            await write(author, A)
            last.clear()
        await agent.get_state(uris=A)
        if (voter, vote) != ("authors", "endorse"):
            last[voter] = vote
        pro, con = (20 + 10 * list(last.values()).count(side) for side in ("endorse", "contest"))
        assert (await agent.review(target=A, verdict=vote, reason="r"))["trust"] == 20 + 60 * pro // (
            pro + con
        )
    assert not any("record" in one for one in (await world.operator.status(view="agents"))["agents"])


@pytest.mark.slow
async def test_doubt_goes_round_a_cycle_of_10_000_and_is_lifted_again(local_world):
    world, uris = local_world, [f"t/n/e{n}" for n in range(10_001)]
    ann, bob = world.agent("ann"), world.agent("bob")
    for first in range(0, len(uris), 100):
        await asyncio.gather(*(write(ann, uri) for uri in uris[first : first + 100]))
    for first in range(0, len(uris), 100):
        numbers = range(len(uris))[first : first + 100]
        await asyncio.gather(
            *(ann.link_state(src=uris[n], rel="derived_from", dst=uris[n - 1]) for n in numbers)
        )
    await contest(bob, uris[0])
    assert ((await bob.status())["health"], len(await mail_of(ann))) == (
        {"contested": 1, "doubtful": 10_000},
        1,
    )
    await bob.review(target=uris[0], verdict="withdraw")
    assert "health" not in await bob.status()


async def test_a_dispute_of_an_appended_body_reaches_what_rests_on_its_earlier_part(world):
    ann, bob = world.agent("ann"), world.agent("bob")

    async def status(uri):
        return (await bob.get_state(uris=[uri]))["entries"][0]["status"]

    await ann.update_state(uri="t/fact/a", digest="long ago")
    await bob.update_state(uri="t/plan/old", digest="d", sources=["t/fact/a"])
    await ann.update_state(uri="t/fact/a", digest="now")
    await bob.update_state(uri="t/plan/new", digest="d", sources=["t/fact/a"])
    await ann.update_state(uri="t/fact/a", append=True, digest="reworded")
    await world.operator.verdict(target="t/fact/a@3", verdict="refute", reason="no")
    assert [await status("t/plan/old"), await status("t/plan/new")] == ["unverified", "doubtful"]
    assert ["In doubt: t/plan/new@1" in message for message in await bob.unread_bodies()] == [True]
    assert ["You wrote it" in message for message in await ann.unread_bodies()] == [True]
    await world.operator.verdict(target="t/fact/a@3", verdict="withdraw")
    assert await status("t/plan/new") == "unverified"


async def test_refuting_an_appended_successor_brings_back_what_it_superseded(world):
    async def listed():
        return [entry["uri"] for entry in (await world.lead.list_keys())["entries"]]

    for name in ("old", "new"):
        await world.lead.update_state(uri=f"t/fact/{name}", digest="d")
    await world.lead.link_state(src="t/fact/new", rel="supersedes", dst=["t/fact/old"])
    await world.lead.update_state(uri="t/fact/new", append=True, body="more")
    await world.operator.verdict(target="t/fact/new@2", verdict="refute", reason="no")
    assert await listed() == ["t/fact/old"]
    await world.operator.verdict(target="t/fact/new@2", verdict="withdraw")
    assert await listed() == ["t/fact/new"]
