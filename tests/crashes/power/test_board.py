"""Power loss while two processes write, store artifacts and erase."""

import asyncio
import json
import sys
from collections import Counter
from functools import partial

import pytest

from tallyboard.kernel import erasure
from tests.crashes.power import cuts
from tests.crashes.power.record import record
from tests.crashes.test_kills import check_round, word_of, words_in_files
from tests.support.processes import environment
from tests.support.world import World

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600 + 5 * cuts.CUTS)]

# What each is for, and the paths whose syncs are taken out of the record.
SYNCS = {
    "SQLite's log": r"/board/board\.db-wal$",
    "SQLite's checkpoint": r"/board/board\.db$",
    "an artifact": r"/board/artifacts/.",
    "the artifacts' folder": r"/board/artifacts$",
    "the board's folder": r"/board$",
    "the folder above it": r"/boards$",
}


def check(root, seen, said, seed=None):
    asyncio.run(look(root, seen, said))


async def look(root, seen, said):
    lines, location = [json.loads(line) for line in said], root / "boards/new/board"
    calls = {line[3]["key"]: line[1:] for line in lines if len(line) > 1}
    erasures = [(given["uris"][0], reply) for _, tool, given, reply in calls.values() if tool == "erase"]
    gone = {word_of(uri) for uri, reply in erasures if reply and reply["ok"]}
    assert not gone & words_in_files(root), "erased text is back"
    assert ["made"] not in lines or (location / "board.db").exists(), "the board is gone"
    async with World(str(location), None) as world:
        assert not await world.kernel.read(lambda ctx: erasure.pending(ctx.view))
        await check_round(world, calls, 0, seen)
        await world.add("after")
        assert "warning" not in await world.operator.status()
        world.verify()
    assert not {word_of(uri) for uri, _ in erasures} & words_in_files(root), "erased text is left"
    if ["backed up"] in lines:
        async with World(str(root / "backup"), None) as world:
            await check_round(world, calls, 0, Counter())
            world.verify()
    seen["erased"] += len(gone)


def test_no_cut_loses_an_acknowledged_write_and_each_missing_sync_is_caught(root, said):
    line = [sys.executable, "-m", "tests.crashes.power.writers", said, root / "boards/new/board"]
    disk, seen = record(root, [*line, root / "backup"], said, env=environment()), Counter()
    cuts.require_faithful(disk)

    cuts.survive(disk, partial(check, root, seen))

    print(f"{cuts.CUTS} cuts of {len(disk.changes)} changes and {len(disk.syncs)} syncs: {dict(seen)}")
    assert seen["acknowledged"]
    assert seen["erased"]
    for pattern in SYNCS.values():
        cuts.require_missed(disk, partial(check, root, Counter()), pattern, r'\["answered')
