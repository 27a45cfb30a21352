"""Fills a board under a limit on file size, then lifts it: `python -m ... LOCATION`. Prints JSON."""

import asyncio
import json
import resource
import sys
from pathlib import Path

from tallyboard.kernel import Refusal
from tests.support.clock import ManualClock
from tests.support.world import World


async def is_ready(world):
    try:
        await world.kernel.check()
    except Refusal:
        return False
    return True


async def main(location):
    seen = {"acknowledged": []}
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    async with World(location, ManualClock()) as world:
        largest = max(file.stat().st_size for file in Path(location).glob("board.db*"))
        resource.setrlimit(resource.RLIMIT_FSIZE, (largest + 200_000, before[1]))
        seen["artifact"] = await world.lead.add_tasks(tasks=[{"title": "x", "body": "x" * 1_000_000}])
        for _ in range(200):
            seen["row"] = await world.lead.add_tasks(tasks=[{"title": "x", "body": "x" * 9000}])
            if not seen["row"]["ok"]:
                break
            seen["acknowledged"] += seen["row"]["ids"]
        seen["ready_when_full"] = await is_ready(world)
        seen["read_when_full"] = list(await world.states())
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
        seen["ready_after"] = await is_ready(world)
        await world.add("after")
    print(json.dumps(seen))


asyncio.run(main(sys.argv[1]))
