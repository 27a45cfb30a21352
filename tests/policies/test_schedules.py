"""A schedule adds one task at each turn, with no daemon."""

from datetime import datetime

import pytest

from tallyboard.kernel import Refusal, limits
from tallyboard.policies import schedules


async def schedule(world, name="sync", title="Sync", task=None, **when):
    reply = await world.lead.add_schedule(name=name, task={"title": title, **(task or {})}, **when)
    assert reply["ok"], reply
    return reply


def move_to(world, time):
    world.clock.now_ms = int(datetime.fromisoformat(time).timestamp() * 1000)


async def next_in_s(world):
    return ((await world.lead.schedules())["schedules"][0]["next_at"] - world.clock()) / 1000


async def test_a_turn_adds_the_task_with_all_its_fields(world):
    await world.add("base", topic="db")
    fields = {"topic": "ops", "priority": 0, "labels": ["py"], "assignee": "ann", "review": True}
    fields |= {"max_attempts": 1, "gates": ["go"], "body": "All of it.", "paths": ["a.py"]}
    await schedule(world, every_s=600, task=fields | {"after": ["base"], "inputs": ["see the wiki"]})
    world.clock.advance(599.999)
    assert await world.states() == {"base": "ready"}
    world.clock.advance(0.001)
    task = await world.task("sync-1")
    assert {name: task[name] for name in fields} == fields
    assert (task["title"], task["why"]) == ("Sync", "gate go (closed), after base (ready)")
    assert "see the wiki" in await world.lead.text("status", id="sync-1")


async def test_missed_turns_make_one_task_and_the_beat_is_kept(world):
    await schedule(world, every_s=600)
    world.clock.advance(100 * 600 + 50)
    assert await world.states() == {"sync-1": "ready"}
    assert await next_in_s(world) == 550


@pytest.mark.parametrize("outcome", ["done", "failed"])
async def test_no_task_is_added_while_the_last_is_unfinished(local_world, outcome):
    await schedule(local_world, every_s=600, task={"max_attempts": 1})
    for _ in range(3):
        local_world.clock.advance(600)
        assert await local_world.states() == {"sync-1": "ready"}
    await local_world.agent("ann").do(outcome=outcome)
    assert await local_world.states() == {"sync-1": outcome}
    local_world.clock.advance(600)
    assert await local_world.states() == {"sync-1": outcome, "sync-2": "ready"}
    story = (await local_world.lead.why(target="schedule:sync"))["story"]
    kinds = [row["type"].rpartition("_")[2] for row in story]
    assert kinds == ["added", "taken", "skipped", "skipped", "taken"]
    assert "for the schedule sync" in await local_world.lead.text("why", target="sync-2")


async def test_a_waiting_claim_gets_the_turn_and_a_schedule_alone_is_drained(local_world):
    await schedule(local_world, every_s=30)
    ann = local_world.agent("ann")
    assert (await ann.claim_task())["drained"] is True
    assert (await ann.wait(until=["finished"], timeout_s=50))["reason"] == "finished"
    await ann.say(to=["lead"], body="Waiting.")
    waiting = await local_world.start_waiting(ann.wait(until=["mail", "task"], timeout_s=50))
    local_world.clock.advance(30)
    assert (await waiting)["id"] == "sync-1"


@pytest.mark.parametrize(
    ("start", "turns"),
    [
        ("2027-03-27T12:00Z", ["2027-03-28T03:00+02:00", "2027-03-29T02:30+02:00"]),
        ("2027-10-30T12:00Z", ["2027-10-31T02:30+02:00", "2027-11-01T02:30+01:00"]),
    ],
)
async def test_daylight_saving_neither_skips_nor_doubles_a_turn(local_world, start, turns):
    move_to(local_world, start)
    await schedule(local_world, cron="30 2 * * *", tz="Europe/Berlin")
    for _ in range(2 * 42):
        local_world.clock.advance(1800)
        if "ready" in (await local_world.states()).values():
            await local_world.agent("ann").do()
    added = [event.at / 1000 for event in await local_world.events("task.added")]
    assert added == [datetime.fromisoformat(turn).timestamp() for turn in turns]


async def test_a_clock_that_is_set_back_doubles_no_turn(local_world):
    move_to(local_world, "2027-02-01T08:00Z")
    await schedule(local_world, cron="0 9 * * *")
    move_to(local_world, "2027-02-01T07:30Z")
    assert await local_world.states() == {}
    move_to(local_world, "2027-02-01T08:45Z")
    assert (await local_world.states(), await next_in_s(local_world)) == ({}, 900)
    move_to(local_world, "2027-02-01T09:00Z")
    await local_world.agent("ann").do()
    for time in ("08:59", "09:00", "09:01"):
        move_to(local_world, f"2027-02-01T{time}Z")
        assert await local_world.states() == {"sync-1": "done"}


async def test_a_machine_without_the_zone_replays_the_board_and_puts_the_turn_off(local_world, monkeypatch):
    def no_zone(*_):
        raise Refusal("invalid", "There is no time zone.")

    await schedule(local_world, cron="@daily", tz="Asia/Tokyo")
    local_world.clock.advance(86400)
    with monkeypatch.context() as patches:
        patches.setattr(schedules, "next_cron_turn", no_zone)
        local_world.verify()
        assert await local_world.states() == {}
    local_world.clock.advance(600)
    assert await local_world.states() == {"sync-1": "ready"}


async def test_adding_again_is_harmless_and_a_name_counts_on_after_its_removal(world):
    await world.add("sync-1")
    await schedule(world, every_s=60)
    world.clock.advance(60)
    assert (await schedule(world, every_s=60))["changed"] is False
    assert (await world.lead.add_schedule(name="sync", every_s=61, task={"title": "Sync"}))[
        "error"
    ] == "conflict"
    await world.lead.remove_schedule(name="sync")
    assert (await world.lead.remove_schedule(name="sync"))["error"] == "not_found"
    await schedule(world, title="Anew", every_s=30)
    world.clock.advance(30)
    assert await world.states() == {"sync-1": "ready", "sync-2": "ready"}
    await world.agent("ann").do("sync-2")
    world.clock.advance(30)
    assert (await world.task("sync-3"))["title"] == "Anew"


async def test_a_schedule_is_replaced_only_as_it_was_seen(local_world):
    lead, new = local_world.lead, {"name": "sync", "every_s": 30, "task": {"title": "New"}}
    await lead.add_schedule(name="sync", every_s=60, task={"title": "Old", "topic": "ops"})
    seq = (await local_world.events("task.schedule_added"))[0].seq
    pat = await local_world.granted("pat", "planner", ["general"])
    assert (await pat.add_schedule(**new, replace_seq=seq))["error"] == "not_found"
    assert (await lead.add_schedule(**new, replace_seq=seq))["changed"]
    assert (await lead.add_schedule(**new | {"every_s": 5}, replace_seq=seq))["error"] == "conflict"
    local_world.clock.advance(30)
    assert (await local_world.task("sync-1"))["title"] == "New"


async def test_a_schedule_whose_text_was_erased_ends(local_world):
    await schedule(local_world, every_s=60)
    (added,) = await local_world.events("task.schedule_added")
    await local_world.operator.erase(seqs=[added.seq], reason="A mistake.")
    local_world.clock.advance(60)
    assert (await local_world.states(), (await local_world.lead.schedules())["schedules"]) == ({}, [])


async def test_schedules_are_for_planners_within_their_topics(local_world):
    await local_world.add("secret", topic="ops")
    await schedule(local_world, every_s=60, task={"topic": "ops"})
    ann, pat = await local_world.granted("ann"), await local_world.granted("pat", "planner", ["api"])
    mine = {"name": "mine", "every_s": 60}
    assert (await ann.add_schedule(**mine, task={"title": "T"}))["error"] == "forbidden"
    assert (await pat.add_schedule(**mine, task={"title": "T", "topic": "ops"}))["error"] == "forbidden"
    assert (await pat.add_schedule(**mine, task={"title": "T", "after": ["secret"]}))["error"] == "not_found"
    assert (await pat.remove_schedule(name="sync"))["error"] == "not_found"
    assert (await pat.add_schedule(**mine, task={"title": "T"}))["ok"]
    assert [(row["schedule"], row["topic"]) for row in (await pat.schedules())["schedules"]] == [
        ("mine", "api")
    ]


async def test_a_bad_schedule_is_refused_with_its_cause(local_world, monkeypatch):
    for given, said in (
        ({}, "Say when"),
        ({"every_s": 60, "cron": "@daily"}, "Say when"),
        ({"every_s": 0}, "every_s"),
        ({"every_s": 60, "tz": "UTC"}, "every time zone"),
        ({"cron": "61 * * * *"}, "bad minute"),
        ({"every_s": 60, "task": {"title": "T", "parent": "a"}}, "takes no parent"),
        ({"every_s": 60, "task": {"title": "T", "body": "x" * 10241}}, "at most 10240 bytes"),
        ({"every_s": 60, "task": {"title": "ghp_" + "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7bC0eF3hJ6"}}, "token"),
    ):
        reply = await local_world.lead.add_schedule(**{"name": "a", "task": {"title": "T"}} | given)
        assert said in reply["message"]
    monkeypatch.setattr(limits, "SCHEDULES", 1)
    await schedule(local_world, every_s=60)
    assert (await local_world.lead.add_schedule(name="b", every_s=60, task={"title": "T"}))[
        "error"
    ] == "too_large"
