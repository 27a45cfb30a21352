"""Agents on stdio, the shared process and HTTP contend on one board, while processes are killed and frozen.

`make races` runs it at full size.
"""

import asyncio
import os
import pickle
import time
from collections import Counter
from contextlib import AsyncExitStack
from itertools import cycle

import pytest

from tallyboard.fleet.admin import log
from tests.crashes.races import nemesis, order, workload
from tests.crashes.races.history import History, with_receipts
from tests.crashes.races.ways import Http, Stdio
from tests.support.world import World

CALLS = int(os.environ.get("TALLYBOARD_TEST_CALLS", "1000"))
SEED = int(os.environ.get("TALLYBOARD_TEST_SEED", "1"))
# Of faults.
ROUNDS = max(1, CALLS // 2500)
WAYS = {"alone0": Stdio, "thin0": Stdio, "server": Http, "alone1": Stdio, "thin1": Stdio}


def reach(history, events):
    """What a run is for. It goes on until all of this has happened."""
    outcomes = Counter((call.tool, call.outcome) for call in history.calls)
    types = Counter(event.type for event in events)
    faults = Counter(f"{fault.kind} {fault.victim}" for fault in history.faults)
    acknowledged = Counter(call.mark for call in history.calls if call.outcome == "ok")
    unknown = [call for call in history.calls if call.outcome == "unknown"]
    return {
        "tasks contended": outcomes["claim_task", "held"],
        "paths contended": outcomes["claim_paths", "held"],
        "entries contended": outcomes["update_state", "conflict"],
        "claims expired": types["task.expired"],
        "stale fences": outcomes["release_task", "stale_claim"],
        "unknown outcomes": len(unknown),
        "of which written": len(with_receipts(unknown, events)),
        "keys answered twice": sum(times > 1 for times in acknowledged.values()),
        **{name: faults[name] for kind in nemesis.KINDS for name in (f"{kind} {v}" for v in nemesis.VICTIMS)},
    }


async def race(world):
    token = await workload.prepare(world)
    history, is_over = History(len(await world.events())), asyncio.Event()
    ways = [kind(name, world.location, token) for name, kind in WAYS.items()]
    freezes_s = nemesis.FREEZES_S + (nemesis.LONG_FREEZE_S,) * (ROUNDS > 1)
    striking = nemesis.Nemesis(SEED, ways, history, world.kernel.store, freezes_s)
    async with AsyncExitStack() as stack:
        for way in ways:
            stack.push_async_callback(way.kill)
        await asyncio.gather(*(way.start() for way in ways))
        async with asyncio.TaskGroup() as group:
            for name, home in zip(workload.AGENTS, cycle(ways)):
                group.create_task(workload.Agent(name, SEED, home, ways, history).work(is_over))
            await striking.run(ROUNDS, CALLS)
            for _ in range(10):
                if not all(reach(history, await world.events()).values()):
                    await striking.run(1, 500)
            is_over.set()
    return history


def clock_offset_ms():
    return max(time.time() - time.monotonic() for _ in range(100)) * 1000


@pytest.mark.slow
@pytest.mark.timeout(900 + CALLS // 10)
async def test_histories_under_kills_and_freezes_are_linearizable_and_agree_with_the_model(
    new_location, tmp_path
):
    offset_ms = clock_offset_ms()
    async with World(new_location(), None) as world:
        history = await race(world)
        events = await world.events()
        world.verify()
    if abs(clock_offset_ms() - offset_ms) > 1:
        pytest.skip("the machine's clock was set meanwhile, so the recorded times are no order")
    # The seed gives the same choices again, but not the same races.
    (tmp_path / "history.pickle").write_bytes(pickle.dumps((history, events)))
    print(f"\nSeed {SEED}: {len(history.calls)} calls and {len(events)} events are in {tmp_path}")
    print(reached := reach(history, events), Counter(call.outcome for call in history.calls), sep="\n")
    order.check(history, events)
    assert all(reached.values()), reached
    assert [line for line in log.path().read_text().splitlines() if '"level":"error"' in line] == []
