"""The sample team's plan as a night's run, in which each task lands. The commits are made up."""

import random

from docs.sample_board import PLAN, do
from docs.sample_week import report
from tests.support.landing import Lander, commit, on_branch
from tests.support.world import World

SLOTS = 4
LANDED, WAITING = 14, 2


async def play(world: World) -> None:
    dice = random.Random(1)
    tasks = [
        {"id": name, "topic": topic, "title": title, "after": after.split()}
        for name, topic, _, after, _, title in PLAN
    ]
    await do(world.lead, "add_tasks", tasks=tasks)
    lander = await Lander.start(world.agent("lander"), ttl_s=24 * 3600)
    for number, (name, *_) in enumerate(PLAN[: LANDED + WAITING]):
        agent = world.agent(f"claude-{number % SLOTS + 1}")
        task = await on_branch(agent, name)
        world.clock.advance(dice.randrange(60, 600))
        await report(agent, name, task["fence"], dice)
        await agent.end(task, git={"branch": f"task/{name}", "commit": commit(name)})
        if number < LANDED:
            checks = [{"command": "make test", "result": "flaky" if name == "address" else "passed"}]
            files = [f"{name}/{index}.py" for index in range(dice.randrange(1, 9))]
            await lander.land(task, to=f"merge {name}", files=files, checks=checks)
