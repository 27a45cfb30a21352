import pytest

from tallyboard.projections.spend import queries
from tallyboard.projections.spend.queries import Filter

PRICES = {"m": {"input": 2, "output": 10, "cache_read": 0.5}}


def used(model="m", cost=None, **counts):
    return [{"model": model, "cost_usd": cost, **{f"{kind}_tokens": n for kind, n in counts.items()}}]


async def total(world, **chosen):
    return await world.kernel.read(lambda ctx: queries.total(ctx.view, Filter(**chosen)))


async def by(world, name):
    found = await world.kernel.read(lambda ctx: queries.by(ctx.view, name, Filter()))
    return {key: one.cost_text for key, one in found.items()}


async def test_a_source_counts_once_and_is_never_lowered(world):
    ann, bob = world.agent("ann"), world.agent("bob")
    for caller, tokens, cost in ((ann, 100, 1), (ann, 100, 1), (bob, 250, 2.5), (ann, 10, 0.1), (ann, 0, 0)):
        assert (await caller.report_usage(source="s", models=used(input=tokens, cost=cost)))["ok"]
    assert (await total(world)).tokens == 250
    assert await by(world, "agent") == {"bob": "$1.50", "ann": "$1.00"}
    assert len(await world.events("agent.usage_reported")) == 2


async def test_reports_without_a_source_add_up_and_a_key_makes_a_retry_safe(world):
    for key in (None, None, "k", "k"):
        await world.lead.report_usage(models=used(output=7, cost=0.25), key=key)
    assert await by(world, "model") == {"m": "$0.75"}


async def test_a_grant_cannot_use_up_the_source_of_another(world):
    for name in ("ann", "bob"):
        await (await world.granted(name)).report_usage(source="s", models=used(input=5, cost=1))
    assert await by(world, "agent") == {"ann": "$1.00", "bob": "$1.00"}


@pytest.mark.parametrize("cost", [None, 0])
async def test_no_cost_is_an_estimate_or_unknown_and_never_nothing(world, cost):
    await world.operator.set_config(name="quotas.prices", value=PRICES)
    await world.lead.report_usage(models=used("unknown", cost, input=50))
    assert (await total(world)).cost_text == "unknown"
    million = dict.fromkeys(("input", "output", "cache_read", "cache_write"), 10**6)
    await world.lead.report_usage(models=used("m", cost, **million))
    assert await by(world, "model") == {"m": "$14.50 (estimate)", "unknown": "unknown"}
    assert (await total(world)).cost_text == "at least $14.50 (estimate)"


@pytest.mark.parametrize(
    ("model", "final", "shown"),
    [("m", 2.5, "$2.50"), ("m", 2, "$2.00"), ("m", 1, "$2.00 (estimate)"), ("unknown", 1, "$1.00")],
)
async def test_the_clients_cost_takes_the_place_of_what_was_streamed(world, model, final, shown):
    await world.operator.set_config(name="quotas.prices", value=PRICES)
    for tokens in (400_000, 10**6):
        await world.lead.report_usage(source="s", models=used(model, input=tokens), partial=True)
    assert not (await total(world)).is_complete
    await world.lead.report_usage(source="s", models=used(model, final, input=10**6))
    assert (await total(world)).cost_text == shown


async def test_usage_goes_to_the_callers_own_attempt_also_after_it_has_ended(world):
    await world.add("a", "b", topic="api")
    ann, bob = world.agent("ann"), world.agent("bob")
    first = await ann.take(id="a")
    assert (await ann.report_usage(models=used(input=1, cost=1)))["task"] == "a"
    await ann.end(first, "returned")
    second = await bob.take(id="a")
    assert "task" not in await ann.report_usage(models=used(input=1, cost=4))
    await ann.report_usage(task="a", models=used(input=1, cost=2))
    refused = await ann.report_usage(task="a", fence=second["fence"], models=used(input=1))
    assert "never held a" in refused["message"]
    assert await by(world, "task") == {"": "$4.00", "a": "$3.00"}
    assert await world.kernel.read(lambda ctx: queries.attempts_without_usage(ctx.view, Filter())) == 1
    await bob.report_usage(models=[], partial=True)
    rows = await world.kernel.read(lambda ctx: queries.of_task(ctx.view, "a"))
    assert [(fence, model, one.cost_text, one.tokens_text) for fence, _, model, one in rows] == [
        (first["fence"], "m", "$3.00", "2"),
        (second["fence"], "unknown", "unknown", "unknown"),
    ]
    outsider = await world.granted("cy", topics=["web"])
    assert (await outsider.report_usage(task="a", models=used(input=1)))["error"] == "not_found"


@pytest.mark.parametrize(
    "arguments",
    [
        {"models": used(input=-1)},
        {"models": used(cost=-1)},
        {"models": used(cost="nan")},
        {"models": used(input=1) * 2},
        {"models": used(input=1), "fence": 3},
    ],
)
async def test_a_bad_report_is_refused(local_world, arguments):
    assert (await local_world.lead.report_usage(**arguments))["error"] == "invalid"


@pytest.mark.parametrize("rate", [-1, True, "nan", "1e999", 10_001, 1e-7, None, [1]])
async def test_a_bad_price_is_refused(local_world, rate):
    reply = await local_world.operator.set_config(
        name="quotas.prices", value={"m": {"input": rate, "output": 1}}
    )
    assert "US dollars for a million tokens" in reply["message"]


@pytest.mark.slow
@pytest.mark.parametrize("model", ["claude-sonnet-4-5", "anthropic/claude-sonnet-4-5"])
async def test_the_bundled_prices_take_a_sum_of_requests_at_the_lowest_tier(local_world, model):
    counts = dict.fromkeys(("input", "output", "cache_read", "cache_write"), 10**6)
    await local_world.lead.report_usage(models=[*used(model, **counts), *used("no-such-model", input=1)])
    assert await by(local_world, "model") == {model: "$22.05 (estimate)", "no-such-model": "unknown"}
