"""Workers with only the servers' URLs and a token. Each reply that acknowledges a write goes in a file.

Arguments: the URLs, that file, a file whose size is how many tasks they may begin in all, a file whose
appearing ends the work, and the workers' names.
"""

import asyncio
import json
import sys
from pathlib import Path

from tallyboard.board import Board

_PASSING = ("unavailable", "outcome_unknown", "busy")


class Quota:
    def __init__(self, path):
        self._path = Path(path)
        self._taken = 0

    def take(self):
        is_left = self._taken < self._path.stat().st_size
        self._taken += is_left
        return is_left

    def give_back(self):
        self._taken -= 1


async def work(urls, name, out, quota, finished):
    async with Board(",".join(urls), agent=name) as board:

        async def call(tool, **arguments):
            """The client retries for 30 s. After that, this does as the refusal says."""
            while (reply := await board.call(tool, arguments)).get("error") in _PASSING:
                if "key" in reply:
                    arguments["key"] = reply["key"]
            return reply

        def acknowledged(what, **facts):
            print(json.dumps({"what": what, "agent": name, **facts}), file=out, flush=True)

        await call("join")
        acknowledged("joined")
        while not finished.exists():
            if not quota.take():
                await asyncio.sleep(0.05)
                continue
            reply = await call("claim_task", wait_s=2)
            if reply.get("error") == "none_ready":
                quota.give_back()
                await asyncio.sleep(0.05)
                continue
            assert reply["ok"], reply
            task, fence = reply["task"]["id"], reply["task"]["fence"]
            acknowledged("claimed", id=task, fence=fence)
            if task.endswith("0"):
                # Unlike a claim or a release, this would be seen if it happened twice.
                reply = await call("update_state", uri=f"work/note/{task}", digest=name, body=task * 4000)
                assert reply["ok"], reply
                acknowledged("wrote", id=task)
            reply = await call(
                "release_task", id=task, fence=fence, outcome="done", digest=f"{task} by {name}"
            )
            assert reply["ok"], reply
            acknowledged("done", id=task, fence=fence)


async def main(urls, record, allowed, finished, *names):
    quota = Quota(allowed)
    with open(record, "a") as out:
        ways = (urls.split(","), urls.split(",")[::-1])
        await asyncio.gather(
            *(work(ways[n % 2], name, out, quota, Path(finished)) for n, name in enumerate(names))
        )


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
