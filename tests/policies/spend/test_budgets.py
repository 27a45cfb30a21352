import shlex

import pytest

from tallyboard.board.extension_points import NEEDS
from tallyboard.board.protocol.request import decode
from tallyboard.kernel import ALL_TOPICS
from tallyboard.projections.spend.queries import DAY_MS


def dollars(cost, tokens=1000):
    return [{"model": "m", "input_tokens": tokens, "cost_usd": cost}]


async def limit(world, name, value):
    reply = await world.operator.set_config(name=f"quotas.{name}", value=value)
    assert reply["ok"], reply


async def needs(world):
    def find(ctx):
        return [n for each in ctx.extensions(NEEDS) for n in each(ctx, ALL_TOPICS) if n.kind == "budget"]

    return await world.kernel.read(find)


@pytest.mark.parametrize(("name", "most"), [("daily_usd", 10), ("daily_tokens", 10_000)])
async def test_a_days_budget_warns_once_then_stops_claims_until_midnight(world, clock, name, most):
    await world.add("a", "b")
    await limit(world, name, most)
    ann = world.agent("ann")
    task = await ann.take()
    for cost, levels in ((7, []), (1, ["low"]), (1, ["low"]), (1, ["low", "spent"]), (5, ["low", "spent"])):
        assert (await ann.report_usage(models=dollars(cost, cost * 1000)))["ok"]
        assert [event.data["level"] for event in await world.events("quota.warned")] == levels
    assert (await ann.end(task))["ok"]
    refused = await ann.claim_task(wait_s=0)
    assert refused["drained"]
    assert "until midnight UTC" in refused["paused"] in refused["message"]
    assert (await ann.claim_task(id="b"))["error"] == "paused"
    assert [(need.id, need.priority) for need in await needs(world)] == [("today", 0)]
    clock.advance((DAY_MS - clock() % DAY_MS) / 1000 - 1)
    assert not (await ann.claim_task())["ok"]
    clock.advance(1)
    assert await needs(world) == []
    assert await ann.do() == "b"


async def test_a_topics_budget_holds_back_only_its_tasks_until_the_needs_command_raises_it(world):
    await world.add("a", "b", topic="api.auth")
    await world.add("c", topic="web")
    await world.add("d", topic="web", after=["b"])
    await limit(world, "topic_usd", {"api.**": 2.5, "other": 1})
    ann = world.agent("ann")
    await ann.do("a")
    await ann.report_usage(task="a", models=dollars(2.5))
    await ann.report_usage(models=dollars(100))
    assert await ann.do() == "c"
    assert (await ann.claim_task(topic="web"))["drained"]
    [need] = await needs(world)
    assert need.text == "The cost budget for api.** is spent, so no task starts: $2.50 of $2.50."
    _, _, name, value = shlex.split(need.command.replace("USD", "3"))
    await world.operator.set_config(name=name, value=decode(value))
    assert [one.priority for one in await needs(world)] == [3]
    assert [await ann.do(), await ann.do()] == ["b", "d"]
    assert [row["limit"] for row in (await ann.spend_totals())["budgets"]] == ["$3.00", "$1.00"]


async def test_attempts_in_flight_are_allowed_for_at_the_mean_of_those_that_ended(world):
    await world.add(*"abcde")
    await limit(world, "topic_usd", {"general": 10})
    ann, bob, cy = map(world.agent, ("ann", "bob", "cy"))
    await ann.report_usage(task=await ann.do(), models=dollars(4))
    first, _ = await ann.take(), await bob.take()
    refused = await cy.claim_task()
    assert (refused["error"], refused["drained"]) == ("none_ready", False)
    assert "attempts in flight" in (await cy.claim_task(id="d"))["message"]
    [need] = await needs(world)
    assert "partly spent: $4.00 of $10.00. The rest is kept for the attempts in flight" in need.text
    await ann.report_usage(models=dollars(1))
    assert not (await cy.claim_task())["ok"]
    await ann.end(first)
    assert await needs(world) == []
    assert (await cy.take())["id"] == "d"


async def test_a_cost_budget_says_when_it_misses_a_model_without_a_price(world):
    await world.add("a")
    await limit(world, "daily_usd", 5)
    await world.lead.report_usage(models=[{"input_tokens": 5, "cost_usd": 0}])
    [need] = await needs(world)
    assert need.text == "The cost budget for today leaves out unknown, whose price is unknown."
    _, _, name, value = shlex.split(need.command.replace("USD_A_MILLION", "2"))
    await world.operator.set_config(name=name, value=decode(value))
    assert await needs(world) == []
    await world.lead.report_usage(models=[{"input_tokens": 10**6}])
    assert (await world.lead.spend_totals())["total"]["cost"] == "at least $2.00 (estimate)"


async def test_a_grant_sees_no_figures_of_other_topics(world):
    await world.add("a", topic="api")
    await world.add("b", topic="web")
    await limit(world, "daily_usd", 5)
    await world.lead.report_usage(task="a", models=dollars(4))
    await world.lead.report_usage(models=dollars(3))
    ann = await world.granted("ann", topics=["web"])
    reply = await ann.spend_totals(by="task")
    assert reply["total"] == {"cost": "unknown"}
    assert not {"rows", "budgets"} & reply.keys()
    assert "$" not in reply["paused"]
    assert (await (await world.granted("bob", topics=["*"])).spend_totals())["total"]["cost"] == "$4.00"


async def test_details_and_why_give_each_attempt_and_a_claim_does_not(world):
    await world.add("a")
    ann = world.agent("ann")
    await ann.do("a", "returned")
    task = await ann.take(id="a")
    for cost, partial in ((1, True), (1.5, False)):
        await ann.report_usage(source="s", models=dollars(cost), partial=partial)
    await ann.end(task, "returned")
    for reply in (await ann.status(id="a"), why := await ann.why(target="a")):
        assert [(row.get("model"), row["cost"]) for row in reply["spend"]] == [
            ("m", "$1.50"),
            (None, "unknown"),
        ]
    told = [row["what"] for row in why["story"] if row["type"] == "agent.usage_reported"]
    assert told == ["reported usage: +0 tokens of m (+$0.50)"]
    assert "spend" not in await ann.claim_task(id="a")
    for by in ("task", "agent", "model", "topic", "day"):
        reply = await ann.spend_totals(by=by, since="1h ago")
        assert ([row["cost_usd"] for row in reply["rows"] if by in row], reply["attempts_without_usage"]) == (
            [1.5],
            2,
        )
        assert reply["total"]["cost"] == "at least $1.50"


@pytest.mark.parametrize(
    ("name", "value"),
    [("daily_usd", "5 dollars"), ("daily_usd", -1), ("topic_usd", 5), ("topic_tokens", {"a": 1.5})],
)
async def test_a_bad_budget_is_refused(local_world, name, value):
    reply = await local_world.operator.set_config(name=f"quotas.{name}", value=value)
    assert reply["error"] == "invalid"
    assert f"quotas.{name} takes" in reply["message"]
