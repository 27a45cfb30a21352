import asyncio
import random

import pytest

from tallyboard.board.dispatch import keepalive


async def test_waiting_claims_are_served_in_order_and_only_the_winner_takes_the_lock(world, monkeypatch):
    waiters = [await world.start_waiting(world.agent(f"w{n}").claim_task(wait_s=50)) for n in range(8)]
    writes, write = [], world.kernel.write

    async def counted(command, *more):
        writes.append(command)
        return await write(command, *more)

    monkeypatch.setattr(world.kernel, "write", counted)
    lead = world.agent("lead", process=await world.process())
    await lead.add_tasks(tasks=[{"id": "a", "title": "a"}, {"id": "b", "title": "b"}])
    assert [(await waiter)["task"]["id"] for waiter in waiters[:2]] == ["a", "b"]
    await world.dispatcher.idle()
    assert len(writes) == 2
    assert not any(waiter.done() for waiter in waiters[2:])
    world.dispatcher.waiting.end()
    assert {reply["error"] for reply in await asyncio.gather(*waiters[2:])} == {"none_ready"}


async def test_a_waiter_who_cannot_take_the_task_does_not_hold_up_those_behind(world):
    picky = await world.start_waiting(world.agent("picky").claim_task(labels=["gpu"], wait_s=50))
    gone = await world.start_waiting(world.agent("gone").claim_task(wait_s=50))
    plain = await world.start_waiting(world.agent("plain").claim_task(wait_s=50))
    gone.cancel()
    await world.add("a")
    assert (await plain)["task"]["id"] == "a"
    assert not picky.done()
    picky.cancel()


async def test_a_claim_won_while_waiting_lapses_after_a_minute_at_no_cost(world):
    ann = world.agent("ann", keeps_alive=True)
    # A client that gives up and asks again leaves two calls waiting.
    waiters = [await world.start_waiting(ann.claim_task(wait_s=50)) for _ in range(2)]
    await world.add("a", "b", max_attempts=1)
    assert [(r["task"]["id"], r["task"]["expires_in_s"]) for r in await asyncio.gather(*waiters)] == [
        ("a", 60)
    ] * 2
    world.clock.advance(59)
    await keepalive.renew(world.kernel, ann.session)
    world.clock.advance(1)
    reply = await world.agent("bob").claim_task()
    assert (reply["task"]["id"], reply["task"]["attempt"], "attempts" in reply) == ("a", 1, False)


async def test_any_call_confirms_a_claim_won_while_waiting_and_tells_of_it(world):
    ann = world.agent("ann")
    waiter = await world.start_waiting(ann.claim_task(wait_s=50, ttl_s=600))
    await world.add("a")
    assert "confirm" in await waiter
    assert (await ann.status())["holding"] == ["a"]
    world.clock.advance(599)
    assert (await world.task("a"))["holder"] == "ann"


async def test_a_waiting_claim_wakes_for_an_expiry_and_for_a_delay(world):
    await world.add("a")
    await world.add("b", delay_s=40)
    await world.agent("ann").take(ttl_s=30)
    by_id = await world.start_waiting(world.agent("bob").claim_task(id="a", wait_s=50))
    world.clock.advance(30)
    assert (await by_id)["task"]["attempt"] == 2
    anything = await world.start_waiting(world.agent("cy").claim_task(wait_s=50))
    world.clock.advance(10)
    assert (await anything)["task"]["id"] == "b"


async def test_a_wait_that_runs_out_says_so(world):
    ann = world.agent("ann")
    assert (await ann.claim_task(wait_s=0.01))["error"] == "none_ready"
    assert await ann.wait(timeout_s=0.01) == {
        "ok": True,
        "reason": "deadline",
        "drained": True,
        "cursor": await world.head(),
    }


async def test_revoking_a_token_ends_its_waiting_call(world):
    waiter = await world.start_waiting((await world.granted("ann")).claim_task(wait_s=50))
    await world.operator.revoke(name="ann")
    assert (await waiter)["error"] == "forbidden"


async def test_a_lead_waits_until_all_given_tasks_have_finished_and_gets_their_digests(world):
    await world.add("a", "b", "c", "unrelated", max_attempts=1)
    waiter = await world.start_waiting(world.lead.wait(ids=["a", "b", "c"], timeout_s=50))
    await world.agent("ann").do("a", digest="built")
    await world.agent("ann").do("b", "failed", "broke")
    assert not waiter.done()
    await world.operator.edit_task(id="c", state="cancelled")
    reply = await waiter
    assert reply["reason"] == "finished"
    assert [(t["id"], t["state"], t.get("digest")) for t in reply["tasks"]] == [
        ("a", "done", "built"),
        ("b", "failed", "broke"),
        ("c", "cancelled", None),
    ]


async def test_a_lead_learns_of_a_task_that_can_never_finish(world):
    await world.add("a")
    await world.add("b", after=["a"])
    await world.lead.edit_task(id="a", state="cancelled")
    assert (await world.lead.wait(ids=["b"], timeout_s=0))["stuck"] == [
        {"id": "b", "why": "after a (cancelled)"}
    ]


async def test_finished_without_ids_waits_for_the_whole_topic(world):
    await world.add("a", topic="api")
    await world.add("b")
    waiter = await world.start_waiting(world.lead.wait(until="finished", topic="api", timeout_s=50))
    await world.agent("ann").do("a")
    assert (await waiter)["counts"] == {"done": 1}


async def test_waiting_for_a_task_takes_none(world):
    waiter = await world.start_waiting(world.agent("ann").wait(timeout_s=50))
    await world.add("a")
    assert ((await waiter)["reason"], await world.states()) == ("task_ready", {"a": "ready"})


async def test_a_change_is_not_ones_own_event_a_renewal_or_a_refusal(world):
    await world.add("a")
    ann = world.agent("ann")
    task = await ann.take()
    waiter = await world.start_waiting(world.lead.wait(until="change", timeout_s=50))
    await world.add("own")
    await ann.take(ttl_s=60)
    await world.agent("bob").claim_task(id="a")
    await ann.end(task)
    assert [(event["type"], event["actor"]) for event in (await waiter)["events"]] == [("task.done", "ann")]


async def test_following_changes_by_cursor_misses_and_repeats_nothing(world):
    cursor, seen, ann = await world.head(), [], world.agent("ann")
    await world.add(*(f"n{n}" for n in range(25)))
    while (reply := await ann.wait(until="change", cursor=cursor, timeout_s=0))["reason"] == "changed":
        cursor = reply["cursor"]
        seen += [event["seq"] for event in reply["events"]]
    assert seen == [event.seq for event in await world.events("task.added", "task.ready")]


@pytest.mark.parametrize("budget", [150, 2000])
@pytest.mark.parametrize("marks", [True, False])
@pytest.mark.parametrize("until", [["mail", "change"], ["change", "mail"], ["mail"], ["change"]])
async def test_following_the_cursor_passes_no_message_or_change_unseen(local_world, until, marks, budget):
    world, chance = local_world, random.Random(1)
    ann, messages, notes = world.agent("ann"), set(), set()
    await ann.join()
    cursor = await world.head()
    for number in range(50):
        if chance.random() < 0.5:
            messages.add((await world.lead.say(to="ann", body=f"message {number}"))["id"])
        else:
            notes.add("entry:" + (await world.lead.update_state(uri=f"t/n/{number}", digest="d"))["uri"])
    seen = set()
    for _ in range(100):
        reply = await ann.wait(until=until, cursor=cursor, timeout_s=0, budget_tokens=budget)
        cursor = reply["cursor"]
        seen |= {one["id"] for one in reply.get("messages", ())}
        seen |= {one.get("about") for one in reply.get("events", ())}
        if marks and "ack_mail" in reply:
            await ann.ack_mail(ids=reply["ack_mail"]["ids"])
    assert reply["reason"] == "deadline"
    assert (messages <= seen, notes <= seen) == ("mail" in until, "change" in until)


async def test_a_wait_that_ends_for_something_else_keeps_its_cursor_before_what_is_unseen(world):
    ann = world.agent("ann")
    await ann.join()
    cursor = await world.head()
    await world.add("a")
    await world.lead.say(to="ann", body="hello")
    for other, reason in (("mail", "mail_arrived"), ("change", "changed")):
        first = await ann.wait(until=["task", other], cursor=cursor, timeout_s=0)
        assert first["reason"] == "task_ready"
        assert (await ann.wait(until=other, cursor=first["cursor"], timeout_s=0))["reason"] == reason


@pytest.mark.parametrize("until", [None, ["task", "mail"], ["mail", "change"]])
async def test_a_first_wait_gives_a_cursor_that_passes_no_older_message(world, until):
    ann, seen = world.agent("ann"), set()
    await ann.join()
    sent = {(await world.lead.say(to="ann", body="word " * 100))["id"] for _ in range(3)}
    await world.add("a")
    reply = await ann.wait(until=until, budget_tokens=200)
    await world.agent("bob").take()
    while reply["reason"] != "deadline":
        seen |= {one["id"] for one in reply.get("messages", ())}
        reply = await ann.wait(until=until, cursor=reply["cursor"], timeout_s=0, budget_tokens=200)
    assert seen == sent


async def test_a_page_of_changes_passes_no_message_and_an_earlier_change_holds_none_up(world):
    ann = world.agent("ann")
    await ann.join()
    asked = {"topic": "api", "cursor": await world.head(), "timeout_s": 0}
    await world.add("first", topic="api")
    await world.lead.say(to="ann", body="hello")
    await world.add(*"abcdefghij", topic="api")
    first = await ann.wait(**asked, until=["mail", "task", "change"], budget_tokens=150)
    second = await ann.wait(**asked, until=["mail", "change"], page=first["next_page"])
    assert (first["reason"], second["reason"]) == ("changed", "changed")
    asked["cursor"] = second["cursor"]
    assert (await ann.wait(**asked, until=["mail", "task", "change"]))["reason"] == "mail_arrived"


async def test_the_pages_of_finished_tasks_can_be_read_while_also_waiting_for_changes(world):
    ids = [f"n{number}" for number in range(30)]
    await world.add(*ids)
    for name in ids:
        await world.agent("ann").do(name)
    seen, reply = [], {"next_page": None}
    while "next_page" in reply:
        asked = {"until": ["finished", "change"], "ids": ids, "page": reply["next_page"]}
        reply = await world.lead.wait(**asked, budget_tokens=150)
        seen += [task["id"] for task in reply["tasks"]]
    assert (seen, asked["page"] is not None) == (ids, True)


async def test_a_planner_who_comes_back_is_shown_what_is_waiting(world):
    await world.add("a")
    await world.agent("ann").do("a", "blocked", "Which database?")
    assert "Which database?" in (await world.lead.join())["parked"][0]["why"]
    assert (await world.lead.status())["health"] == {"parked": 1}
    assert (await world.lead.wait(until="finished", timeout_s=0))["stuck"][0]["id"] == "a"


async def test_confirming_a_claim_does_not_cost_its_hand_over_again(world):
    ann = world.agent("ann")
    waiter = await world.start_waiting(ann.claim_task(wait_s=50))
    await world.add("a", body="long")
    assert (await waiter)["task"]["body"] == "long"
    confirmed = await ann.claim_task(id="a")
    assert (confirmed["task"]["expires_in_s"], "body" in confirmed["task"], "confirm" in confirmed) == (
        1800,
        False,
        False,
    )
    assert (await ann.take(id="a"))["body"] == "long"
