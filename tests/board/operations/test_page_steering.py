"""What the page reads and does for spend, gates and schedules."""

import pytest

HOUR_S = 3600


async def use(agent, task, model="m", **usage):
    held = await agent.take(id=task)
    if usage:
        assert (await agent.report_usage(models=[{"model": model, **usage}]))["ok"]
    await agent.end(held)


def costs(rows):
    return {row["name"]: row["spend"]["cost"] for row in rows["rows"]}


async def test_a_chart_tells_idle_from_unknown_and_adds_up_to_its_total(world):
    await world.add("a", "b", "c", "d")
    ann, bob = world.agent("ann"), world.agent("bob")
    await use(ann, "a", cost_usd=2, input_tokens=10)
    world.clock.advance(2 * HOUR_S)
    await use(bob, "b")
    world.clock.advance(HOUR_S)
    await use(ann, "c", cost_usd=1, input_tokens=500)
    await use(ann, "d", "home-made", input_tokens=70)
    chart = await world.operator.spend_chart()
    assert [bar.get("spend", {}).get("cost") for bar in chart["bars"][-4:]] == [
        *("$2.00", None, "unknown", "at least $1.00")
    ]
    assert (chart["spend"]["cost"], chart["attempts_without_usage"]) == ("at least $3.00", 1)
    assert costs(chart["by"]["agent"]) == {"ann": "at least $3.00", "bob": "unknown"}
    assert costs(chart["by"]["model"]) == {"m": "$3.00", "home-made": "unknown", "unknown": "unknown"}
    by_tokens = (await world.operator.spend_chart(unit="tokens", offset=1, limit=2))["by"]["task"]
    assert (by_tokens["total"], [*costs(by_tokens)]) == (4, ["d", "a"])
    world.clock.advance(200 * 24 * HOUR_S)
    assert "spend" not in await world.operator.spend_chart(period="month")
    whole = await world.operator.spend_chart(period="all")
    assert (whole["spend"], whole["step_s"]) == (chart["spend"], 4 * 24 * HOUR_S)
    assert (await world.operator.spend_chart(at=str(first_done(await world.events()))))["spend"][
        "cost"
    ] == "$2.00"


def first_done(events):
    return next(event.seq for event in events if event.type == "task.done")


async def test_a_chart_keeps_to_the_readers_topics(world):
    await world.add("secret", topic="hr")
    await world.add("open", topic="api")
    await use(world.agent("ann"), "secret", cost_usd=5)
    await use(world.agent("bob"), "open", cost_usd=1)
    await world.operator.set_budget(limit="6")
    await world.operator.set_budget(topic="api", limit="2")
    chart = await (await world.granted("eve", topics=["api"])).spend_chart()
    assert (chart["spend"]["cost"], [one["topic"] for one in chart["budgets"]]) == ("$1.00", ["api"])
    assert len(chart["paused"]) == 1
    assert not any(word in str(chart) for word in ("secret", "ann", "$6"))


async def test_a_budget_is_changed_alone_and_only_from_the_limit_that_was_seen(world):
    async def topics():
        return (await world.operator.config(name="quotas.topic_usd"))["settings"][0]["value"]

    await world.operator.set_budget(topic="api", limit="$1,200.50", if_limit="none")
    await world.operator.set_budget(topic="web", limit=5)
    assert await topics() == {"api": "1200.5", "web": "5"}
    assert (await world.operator.set_budget(topic="web", limit=9, if_limit="4"))["error"] == "conflict"
    await world.operator.set_budget(topic="web", limit="none", if_limit="5.00")
    assert await topics() == {"api": "1200.5"}
    assert (await world.operator.set_budget(unit="tokens", limit="5,000,000"))["limit"] == "5000000"
    assert (await world.lead.set_budget(limit=1))["error"] == "forbidden"


@pytest.mark.parametrize(
    ("unit", "limit"), [("usd", "0"), ("usd", "7,50"), ("usd", "0,500"), ("usd", "nan"), ("tokens", "1.5")]
)
async def test_a_limit_that_could_be_misread_is_refused(world, unit, limit):
    assert (await world.operator.set_budget(unit=unit, limit=limit))["error"] == "invalid"


async def test_a_gate_is_put_on_tasks_and_taken_off_and_their_other_gates_stay(world):
    await world.add("a", gates=["ci"])
    await world.add("b")
    await world.add("hidden", topic="hr", gates=["ship"])
    planner = await world.granted("pat", role="planner", topics=["general"])
    assert (await planner.edit_gate(name="ship", add=["a", "b"]))["tasks"] == 2
    assert (await planner.edit_gate(name="ship", remove=["b", "hidden"]))["error"] == "not_found"
    assert [one["id"] for one in (await planner.behind_gate(name="ship"))["tasks"]] == ["a", "b"]
    await planner.edit_gate(name="ship", remove=["a", "b"])
    listed = (await planner.browse_gates())["gates"]
    assert [(one["gate"], one["states"]) for one in listed] == [("ci", {"blocked": 1})]


async def test_a_schedule_or_gate_that_has_changed_since_it_was_seen_is_left_alone(world):
    await world.lead.add_schedule(name="s", every_s=60, task={"title": "old"})
    (seen,) = (await world.lead.browse_schedules())["schedules"]
    await world.lead.remove_schedule(name="s")
    await world.lead.add_schedule(name="s", every_s=60, task={"title": "new"})
    assert (await world.lead.remove_schedule(name="s", if_seq=seen["seq"]))["error"] == "conflict"
    await world.lead.open_gate(name="g")
    assert (await world.lead.close_gate(name="g", if_seq=0))["error"] == "conflict"
