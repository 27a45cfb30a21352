"""Uses a board on a disk that really fills, with ever less room: `python -m ... FOLDER`. Prints JSON."""

import asyncio
import json
import os
import sys
from collections import Counter
from contextlib import suppress
from pathlib import Path

from tallyboard.kernel import Refusal
from tests.support.world import World

PAGE_BYTES = 4096


def fill(filler, room_pages):
    with open(filler, "ab", buffering=0) as file, suppress(OSError):
        while True:
            file.write(bytes(16 * PAGE_BYTES))
    os.truncate(filler, max(0, filler.stat().st_size - room_pages * PAGE_BYTES))


async def main(folder):
    location, filler = str(folder / "board"), folder / "filler"
    outcomes, messages, stored, refused = Counter(), set(), {}, []

    def note(what, reply):
        outcomes[f"{what} {reply.get('error', 'ok')}"] += 1
        messages.add(reply.get("message"))
        return reply["ok"]

    async def write(caller, uri, body):
        if note("write", await caller.update_state(uri=uri, digest="d", body=body, key=uri)):
            stored[uri] = body
        else:
            refused.append((uri, body))

    for room_pages in (0, 1, 3, 8, 20, 50, 120):
        secret = f"disk/secret/{room_pages}"
        async with World(location, None) as world:
            callers = [world.lead, world.agent("lead", process=await world.process())]
            await world.lead.update_state(uri=secret, digest="d", body="hush " * 3000)
            fill(filler, room_pages)
            for number, size in enumerate((10, 3000, 1500, 10, 3000, 1500)):
                await write(callers[number % 2], f"disk/note/{room_pages}-{number}", "words " * size)
            note("erase", await world.operator.erase(uris=[secret], reason="a test"))
            note("read", await world.operator.list_keys())
        fill(filler, room_pages)
        try:
            async with World(location, None) as world:
                note("open", await world.operator.list_keys())
        except Refusal as refusal:
            note("open", refusal.reply())
        filler.unlink()
        async with World(location, None) as world:
            note("erase with room", await world.operator.erase(uris=[secret], reason="a test"))

    async with World(location, None) as world:
        written = [e.data["uri"] for e in await world.events("entry.written") if "/note/" in e.data["uri"]]
        report = {"written": written, "acknowledged": list(stored)}
        for uri, body in refused[:]:
            await write(world.lead, uri, body)
        read = [await world.lead.get_state(uris=[uri], mode="full", budget_tokens=20_000) for uri in stored]
        report["intact"] = [one["entries"][0]["body"] for one in read] == list(stored.values())
        report["stored_in_the_end"] = len(stored)
        world.verify()
    files = (path for path in folder.rglob("*") if path.is_file())
    report["secret_left"] = any(b"hush" in path.read_bytes() for path in files)
    print(json.dumps(report | {"outcomes": outcomes, "messages": sorted(messages - {None})}))


asyncio.run(main(Path(sys.argv[1])))
