"""`kill -9` while several processes write: nothing acknowledged is lost, half done or done twice."""

import random
import re
import signal
import time
from collections import Counter
from pathlib import Path

import pytest

from tallyboard.kernel import erasure, journal
from tallyboard.kernel.receipts import key_hash
from tests.crashes.children import ask, write_without_end
from tests.support.world import World

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

WRITERS = 3
ROUNDS_ON_A_BOARD = 20
MAIN_EVENT = {
    "add_tasks": "task.added",
    "claim_task": "task.claimed",
    "release_task": "task.done",
    "say": "mail.sent",
    "update_state": "entry.written",
    "erase": "content.erased",
}


def kill_while_writing(fork, location, number):
    """Each call that was tried, by its key, with its reply if that came."""
    chance = random.Random(number)
    writers = [fork(write_without_end, location, f"r{number}w{index}") for index in range(WRITERS)]
    for writer in writers:
        # With 0 it may die while it opens the board. The later ones must get on after the death of the first.
        for _ in range(chance.choice((0, 1, 3, 5, 8))):
            writer.receive()
        time.sleep(chance.random() * 0.004)
        assert writer.end() == -signal.SIGKILL
    return {said[3]["key"]: said[1:] for writer in writers for said in writer.said}


def words_in_files(location):
    """Only while this process has no connection: closing a file drops its locks on it."""
    files = (path for path in Path(location).rglob("*") if path.is_file())
    return {word.decode() for path in files for word in re.findall(rb"zq\w+?x", path.read_bytes())}


def word_of(uri):
    return "zq" + uri.rpartition("/")[2]


async def check_round(world, calls, after, seen):
    def since(ctx):
        return list(journal.events(ctx.view, after))

    def receipts(events):
        return [event.data["key_hash"] for event in events if event.type == "receipt.issued"]

    committed = receipts(await world.kernel.read(since))
    for key, (agent, tool, arguments, reply) in calls.items():
        if reply is None:
            seen["died after its commit" if key_hash(key) in committed else "died before its commit"] += 1
            seen[f"died in {tool}"] += 1
            retried = await ask(world.dispatcher, agent, tool, arguments)
            assert retried["ok"], retried
        elif reply["ok"] or tool != "erase":
            assert reply["ok"], reply
            assert key_hash(key) in committed
            assert (await world.operator.events(after=reply["cursor"], limit=1))["ok"]
            seen["acknowledged"] += 1
        else:
            assert reply["error"] == "busy"

    events = await world.kernel.read(since)
    assert sorted(receipts(events)) == sorted(map(key_hash, calls))
    written = Counter(event.type for event in events if event.type in MAIN_EVENT.values())
    assert written == Counter(MAIN_EVENT[tool] for _, tool, _, _ in calls.values())
    erased = {arguments["uris"][0] for _, tool, arguments, _ in calls.values() if tool == "erase"}
    for _, tool, arguments, _ in calls.values():
        if tool == "update_state":
            uri = arguments["uri"]
            (entry,) = (await world.operator.get_state(uris=[uri], mode="full", budget_tokens=20_000))[
                "entries"
            ]
            assert entry["body"] == ("[erased]" if uri in erased else arguments["body"])
    return events[-1].seq if events else after


async def play(fork, location, numbers, seen):
    async with World(location, None) as world:
        head = len(await world.events())
    for number in numbers:
        calls = kill_while_writing(fork, location, number)
        erasures = [(given["uris"][0], reply) for _, tool, given, reply in calls.values() if tool == "erase"]
        gone = {word_of(uri) for uri, reply in erasures if reply and reply["ok"]}
        if gone and Path(location).is_dir():
            assert not gone & words_in_files(location)
            seen["erased before the kill"] += 1
        async with World(location, None) as world:
            assert not await world.kernel.read(lambda ctx: erasure.pending(ctx.view))
            head = await check_round(world, calls, head, seen)
        if erasures and Path(location).is_dir():
            assert not {word_of(uri) for uri, _ in erasures} & words_in_files(location)
    async with World(location, None) as world:
        assert world.verify().events == head


async def test_200_rounds_of_kill_9_lose_nothing(fork, tmp_path):
    seen = Counter()
    for first in range(0, 200, ROUNDS_ON_A_BOARD):
        await play(fork, str(tmp_path / f"board-{first}"), range(first, first + ROUNDS_ON_A_BOARD), seen)
    wanted = {"died after its commit", "died before its commit", "erased before the kill"}
    assert set(seen) >= wanted | {f"died in {tool}" for tool in MAIN_EVENT}
    assert seen["acknowledged"] > 200


async def test_kill_9_loses_nothing_on_postgres(fork, postgres_server):
    seen = Counter()
    await play(fork, f"{postgres_server.url}?board=killed", range(12), seen)
    assert seen["acknowledged"]
    assert seen["died before its commit"]
