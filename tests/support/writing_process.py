"""Adds tasks, printing each id once it is acknowledged: `python -m ... LOCATION NAME COUNT`.

It says when it is loaded and then waits for a line, so that several can start at one instant.
"""

import asyncio
import sys

from tallyboard.board import Board


async def main(location, name, count):
    print("loaded", flush=True)
    sys.stdin.readline()
    async with Board(location, agent=name, create=True) as board:
        for number in range(int(count)):
            reply = await board.add_tasks([{"id": f"{name}-{number}", "title": "x"}])
            sys.stdout.write(reply["ids"][0] + "\n")
            sys.stdout.flush()


asyncio.run(main(*sys.argv[1:]))
