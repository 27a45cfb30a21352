"""The limits on what a board holds and is sent, at their real size and past it, under a memory cap."""

import asyncio
import itertools
import json
import os
import shutil

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from tallyboard.board.peers import envelopes
from tallyboard.board.peers.receiving import Receiver
from tallyboard.board.protocol.reads import Reads
from tallyboard.board.protocol.session import Session
from tallyboard.policies.landing import files, inspection
from tallyboard.projections.peers import queries
from tallyboard.projections.tasks import queries as tasks
from tallyboard.transports.shared import wire
from tests.limits.capped import MEBIBYTES
from tests.limits.cases import MIB, names
from tests.support import landing, shared
from tests.support.peers import paired

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("capped_memory")]


def new_key():
    return envelopes.public_key(Ed25519PrivateKey.generate())


@pytest.mark.parametrize(
    ("tool", "most", "arguments"),
    [
        ("add_schedule", 250, lambda name: {"name": name, "every_s": 9e6, "task": {"title": "t"}}),
        ("add_peer", 64, lambda name: {"name": name, "public_key": new_key()}),
        ("edit_gate", 256, lambda name: {"name": name, "add": ["a"]}),
    ],
)
async def test_one_more_than_a_board_may_hold_is_refused(local_world, tool, most, arguments):
    await local_world.add("a")
    call, (*within, last) = getattr(local_world.operator, tool), names(most + 1)
    assert all(reply["ok"] for reply in await asyncio.gather(*(call(**arguments(name)) for name in within)))
    head, refused = await local_world.head(), await call(**arguments(last))
    assert (refused["error"], str(most) in refused["message"]) == ("too_large", True)
    assert await local_world.head() == head


async def test_a_peers_name_has_32_characters(local_world):
    for chars, is_taken in ((32, True), (33, False), (3 * MIB, False)):
        reply = await local_world.operator.add_peer(name="x" * chars, public_key=new_key())
        assert (reply["ok"], len(reply.get("message", "")) < 500) == (is_taken, True)


@pytest.mark.parametrize(("count", "kept"), [(2000, 2000), (2001, 1002), (200_000, 1199)])
def test_a_landing_names_2000_files_and_then_their_folders(count, kept):
    assert len(files.fold(f"src/{number // 1000}/{number}" for number in range(count))) == kept


@pytest.mark.parametrize("chars", [4000, 4001, 3 * MIB])
async def test_the_last_4000_characters_of_a_failed_check_are_kept(local_world, chars):
    await local_world.add("a")
    task = await landing.hand_in(local_world.agent("ann"), "a")
    lander = await landing.Lander.start(local_world.agent("bob"))
    assert (await lander.fail(task, detail="end".rjust(chars, "x")))["ok"]
    kept = "end".rjust(3999, "x").rjust(4000, "x" if chars == 4000 else "…")
    assert any(kept in (event.text or {}).values() for event in await local_world.events())


async def test_a_release_is_told_apart_from_the_latest_200_that_have_not_landed(local_world):
    await local_world.add("mine", *(ids := names(250)))
    for name in ids:
        await landing.hand_in(local_world.agent("ann"), name)
    around = await local_world.kernel.read(
        lambda ctx: inspection._surroundings(ctx, tasks.get(ctx.view, "mine"))
    )
    assert {*around["unlanded"].values()} == {*ids[50:]}


def test_a_session_remembers_512_reads_for_each_of_256_agents():
    reads = Reads()
    for agent in names(257):
        reads.note(agent, [(name, 1, "newer") for name in names(513)])
    assert [len(reads.of(agent)) for agent in names(257)] == [0] + [512] * 256


async def test_a_reply_in_the_default_budget_has_10000_bytes_and_255_lines(local_world):
    for name, body in (("long", "internationalization " * 50_000), ("tall", "a\n" * 500_000)):
        await local_world.lead.update_state(uri=f"a/b/{name}", digest="d", body=body[:MIB])
        asked = {"uris": [f"a/b/{name}"], "mode": "full"}
        text = await (
            await local_world.dispatcher.call(Session("test", operator=True), "get_state", asked)
        ).text()
        fullest = max(len(text.encode()) / 10_000, len(text.splitlines()) / 255)
        assert 0.8 < fullest <= 1


@pytest.fixture
async def pair(clock, tmp_path):
    numbers = itertools.count()
    async with paired(lambda: str(tmp_path / f"board-{next(numbers)}"), clock, tmp_path / "shared") as pair:
        pair.lane(pair.home, pair.away).mkdir(exist_ok=True)
        yield pair


def fields(number, **more):
    return {"kind": "later", "id": f"{number:032x}", "number": number, **more}


async def test_an_envelope_has_2_mebibytes(pair):
    path = pair.lane(pair.home, pair.away) / "one"
    empty = len(envelopes.seal(pair.home.signer, pair.away.key, fields(1)))
    for number, (size, new) in enumerate(((2 * MIB, 1), (2 * MIB + 1, 0), (2**36, 0)), 1):
        body = b"x" * (min(size, 3 * MIB) - empty)
        path.write_bytes(envelopes.seal(pair.home.signer, pair.away.key, fields(number), body))
        os.truncate(path, size)
        assert [*await pair.away.sync()] == [("home", new, None, False)]


@pytest.mark.parametrize(("size", "most", "named"), [(200, 1000, "1000 files"), (MIB, 64, "64 MiB")])
async def test_a_peers_folder_is_read_only_so_far(pair, size, most, named):
    lane = pair.lane(pair.home, pair.away)
    for count in (most, most + 1, most + 900):
        shutil.rmtree(lane)
        lane.mkdir()
        for name in names(count):
            (lane / name).write_bytes(envelopes.heading(pair.home.key, pair.away.key))
            os.truncate(lane / name, size)
        (outcome,) = await pair.away.sync()
        assert outcome.trouble is None if count == most else f"over {named}" in str(outcome.trouble)


async def test_5000_envelopes_are_taken_in_an_hour_and_the_rest_in_the_next(pair, clock):
    (peer,) = await pair.away.kernel.read(lambda ctx: queries.current(ctx.view))
    receiver = Receiver(pair.away.kernel, peer)
    offered = [envelopes.Envelope(pair.home.key, fields(number), b"") for number in range(1, 5003)]
    taken = await receiver.take(offered)
    assert (taken.new, taken.held is not None) == (5000, True)
    clock.now_ms += 3_600_001
    assert (await receiver.take(offered)).new == 2


async def test_a_line_to_the_shared_process_has_8_mebibytes():
    shared.run("init")
    async with shared.agent() as agent:
        (process,) = shared.running()
        greeting = wire.greeting("status").strip()
        assert json.loads(shared.answer_to(greeting.ljust(8 * MIB), b"\n").strip()[1:])["agents"] == 1
        assert shared.answer_to(greeting.ljust(8 * MIB + 1), b"\n") == b""
        assert shared.answer_to(greeting, *[b" " * MIB] * (MEBIBYTES + 50), b"\n") == b""
        assert ((await agent.join())["ok"], shared.running()) == (True, [process])
        assert process.memory_info().rss < MEBIBYTES * MIB
