"""A process under a memory cap: `python -m tests.limits.capped CLOCK` and a command, or `python`."""

import asyncio
import json
import sys

from tallyboard.board import Board
from tallyboard.transports.cli import main
from tests.limits.cases import CASES, as_python
from tests.support import memory
from tests.support.clock import FileClock

# Threads' stacks count in full, used or not.
MEBIBYTES = 450


async def call_from_python(clock):
    async with Board(clock=clock) as board:
        for name, size in map(json.loads, sys.stdin):
            case = CASES[name]
            reply = await board.call(case.tool, {"agent": "ann"} | as_python(case.arguments(size)))
            print(json.dumps({key: reply.get(key) for key in ("ok", "error", "message")}), flush=True)


if __name__ == "__main__":
    memory.cap(MEBIBYTES)
    clock, arguments = FileClock(sys.argv[1]), sys.argv[2:]
    if arguments == ["python"]:
        asyncio.run(call_from_python(clock))
    else:
        main(arguments, clock)
