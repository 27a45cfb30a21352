"""The sample team's week: the nights before its hour, what they cost, and how the person steers."""

import random

from docs import sample_board
from docs.sample_board import do
from tests.support.world import Caller, World

CHORES = (
    "Remove the unused coupon code",
    "Index orders by customer",
    "Retry failed receipt mails",
    "Cache the tax tables",
    "Split the cart module",
    "Pin the build's images",
    "Translate the error pages",
    "Trace slow searches",
)
AGENTS = ("api-1", "api-2", "web-1", "web-2", "db-1", "qa-1")
# US dollars for a million tokens, all kinds taken together.
MODELS = {"claude-opus-4-5": 2.4, "claude-sonnet-4-5": 1.3, "gpt-5-codex": 0.7}
_HOUR_S = 3600


async def report(agent: Caller, task: str, fence: int, dice: random.Random) -> None:
    model, tokens = dice.choice([*MODELS]), dice.randrange(200_000, 900_000)
    usage = {"model": model, "input_tokens": tokens, "cost_usd": round(tokens * MODELS[model] / 1e6, 2)}
    await do(agent, "report_usage", models=[usage], task=task, fence=fence)


async def _nights(world: World, dice: random.Random) -> None:
    for number, hours in enumerate((1, 22, 2, 1, 21, 1, 2, 21, 3, 1, 20, 2, 1, 1, 14, 2, 1, 2)):
        name, agent = f"chore-{number + 1}", world.agent(AGENTS[number % len(AGENTS)])
        await world.lead.add_tasks(
            tasks=[{"id": name, "topic": "ops", "title": CHORES[number % len(CHORES)]}]
        )
        held = await agent.take(id=name)
        world.clock.advance(dice.randrange(300, 1200))
        await report(agent, name, held["fence"], dice)
        await agent.end(held, "done", "Done, with tests.")
        world.clock.advance(hours * _HOUR_S)


async def play(world: World) -> None:
    dice = random.Random(1)
    await _nights(world, dice)
    await sample_board.play(world)
    for claim in await world.events("task.claimed"):
        if not claim.data["id"].startswith("chore"):
            await report(world.agent(claim.actor), claim.data["id"], claim.seq, dice)
    person = world.operator
    await do(person, "set_budget", limit=30)
    await do(person, "set_budget", topic="web.**", limit=12)
    await do(person, "edit_gate", name="production", add=["rollout", "limits"])
    await do(person, "open_gate", name="staging", reason="The smoke tests pass.")
    await do(person, "add_schedule", name="triage", every_s=6 * _HOUR_S, task={"title": "Triage new issues"})
    await do(
        person,
        "add_schedule",
        name="deps",
        cron="0 6 * * mon",
        tz="Europe/Berlin",
        task={"title": "Update dependencies"},
    )
