"""Once and in order, whatever a sync tool, a crash or a restore does."""

import asyncio
import os
import random
import shutil
from pathlib import Path

import pytest

from tallyboard.board.peers import envelopes, packing, settings
from tallyboard.board.peers.folder import Subfolder
from tallyboard.board.peers.receiving import Receiver
from tallyboard.board.user_state import saved_heads
from tallyboard.kernel import limits
from tallyboard.kernel.kernel import Kernel
from tallyboard.projections.peers import queries
from tests.support.peers import Side, paired


class SyncTool:
    """Carries one board's sub-folder to the other's copy of the shared folder, badly."""

    def __init__(self, rng, source, target):
        self.rng, self.source, self.target, self.late = rng, source, target, []
        for folder in (source, target):
            folder.mkdir(exist_ok=True)

    def misbehave(self):
        rng = self.rng
        for path in sorted(self.source.iterdir()):
            content, copy = path.read_bytes(), f"{path.stem} (conflicted copy {rng.randrange(3)}).txt"
            match rng.choice(
                ["carry"] * 3 + ["drop", "delay", "truncate", "rename", "duplicate", "spoil", "lose"]
            ):
                case "carry":
                    (self.target / path.name).write_bytes(content)
                case "delay":
                    self.late.append((path.name, content))
                case "truncate":
                    (self.target / path.name).write_bytes(content[: rng.randrange(len(content) + 1)])
                case "rename":
                    (self.target / rng.choice(["receipt.txt", "00000001.txt", copy])).write_bytes(content)
                case "duplicate":
                    for file in (self.target / path.name, self.target / copy, self.source / copy):
                        file.write_bytes(content)
                case "spoil":
                    path.write_bytes(content[: len(content) // 2])
                case "lose":
                    path.unlink()
        for name, content in rng.sample(self.late, min(2, len(self.late))):
            (self.target / name).write_bytes(content)

    def behave(self):
        """What it has left lying about stays."""
        for path in self.source.iterdir():
            (self.target / path.name).write_bytes(path.read_bytes())


class Crash(BaseException):
    pass


async def crash_during_sync(side, monkeypatch, writes):
    write, left = Kernel.write, iter(range(writes))

    async def fatal(kernel, *arguments):
        result = await write(kernel, *arguments)
        if next(left, None) is None:
            raise Crash
        return result

    with monkeypatch.context() as patched:
        patched.setattr(Kernel, "write", fatal)
        try:
            await side.sync()
        except Crash:
            await side.restart()


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(int(os.environ.get("TALLYBOARD_TEST_TRIALS", "3"))))
async def test_each_message_arrives_once_and_in_order(seed, local_location, clock, tmp_path, monkeypatch):
    monkeypatch.setattr(packing, "WINDOW", 5)
    rng, copies = random.Random(seed), (tmp_path / "ours", tmp_path / "theirs")
    async with paired(local_location, clock, *copies) as pair:
        sides, names = (pair.home, pair.away), ("ann@home", "bob@away")
        lanes = pair.lane(*sides).name, pair.lane(*sides[::-1]).name
        tools = [SyncTool(rng, copies[n] / lanes[n], copies[1 - n] / lanes[n]) for n in (0, 1)]
        sent, bounces = ([], []), [0, 0]

        async def got(n):
            found = await sides[n].mail(names[n][:3])
            return [one["body"] for one in found if one["from"] != "board"], len(found)

        for step in range(120):
            n, move = rng.randrange(2), rng.choices(range(5), (6, 6, 6, 1, 1))[0]
            clock.advance(rng.choice([0, 1, 1, -1]))
            if move == 0:
                is_lost = rng.random() < 0.15
                to = f"zed{names[1 - n][3:]}" if is_lost else names[1 - n]
                body = f"{step} " * 100
                assert (await sides[n].agent(names[n][:3]).say(to=[to], body=body))["ok"]
                bounces[n] += is_lost
                sent[n].extend([body] * (not is_lost))
            elif move == 1:
                assert (await sides[n].sync())[0].trouble is None
                bodies, _ = await got(n)
                assert bodies == sent[1 - n][: len(bodies)]
            elif move == 2:
                tools[n].misbehave()
            elif move == 3:
                await sides[n].restart()
            else:
                await crash_during_sync(sides[n], monkeypatch, rng.randrange(3))
        for _ in range(20):
            for side, tool in zip(sides, tools, strict=True):
                clock.advance(5)
                await side.sync()
                tool.behave()
            if await pair.home.owed() == await pair.away.owed() == []:
                break
        for n in (0, 1):
            assert await got(n) == (sent[1 - n], len(sent[1 - n]) + bounces[n])
            assert await sides[n].owed() == []


@pytest.mark.slow
async def test_an_old_receipt_does_not_win_after_the_clock_is_set_back(pair, clock):
    await pair.settle()
    receipt = pair.lane(pair.away, pair.home) / "receipt.txt"
    old = receipt.read_bytes()
    receipt.unlink()
    clock.advance(-60)
    await pair.ann.say(to=["bob@away"], body="Hello.")
    await pair.home.sync()
    await pair.away.sync()
    receipt.with_name("conflicted").write_bytes(old)
    await pair.home.sync()
    assert await pair.home.owed() == []


async def back_up(side):
    """Gives what puts the board back to how it is now."""

    async def copy(source, target):
        await side.__aexit__()
        shutil.rmtree(target, ignore_errors=True)
        shutil.copytree(source, target)
        saved_heads.accept(side.kernel.store.location, side.id, saved_heads.Saved(head.seq, head.hash))
        await side.__aenter__()

    head, backup = await side.kernel.read(lambda ctx: ctx.head), f"{side.location}.backup"
    await copy(side.location, backup)
    return lambda: copy(backup, side.location)


@pytest.mark.slow
@pytest.mark.parametrize("restored", ["sender", "receiver", "both"])
async def test_a_restore_loses_no_new_mail_and_repeats_no_old(pair, clock, restored):
    async def say(*bodies):
        for body in bodies:
            await pair.ann.say(to=["bob@away"], body=body)
        for _ in range(2):
            clock.advance(1)
            await pair.settle()

    await say("1")
    await pair.ann.say(to=["bob@away"], body="2")
    restore_home = await back_up(pair.home)
    await say("3", "4", "5", "6")
    if restored != "receiver":
        await restore_home()
        await say()
        assert await pair.home.owed() == []
    restore_away = await back_up(pair.away)
    await say("7", "8")
    if restored != "sender":
        await restore_away()
    await say("9")
    assert await pair.away.bodies("bob") == [*"123456789"]
    assert await pair.home.owed() == []


@pytest.mark.slow
async def test_a_copy_of_the_board_does_not_sync_and_a_moved_one_does(pair, clock):
    await pair.bob.say(to=["ann@home"], body="Hello.")
    await pair.away.sync()
    await back_up(pair.home)
    async with Side(f"{pair.home.location}.backup", clock) as copy:
        assert await copy.sync() == []
        os.rename(pair.home.location, "gone")
        assert (await copy.sync())[0].received == 1
        os.rename("gone", pair.home.location)


def forged(pair, signer=None, receiver=None, body=b"Hello.", **changes):
    fields = {"kind": "message", "id": os.urandom(16).hex(), "number": 1, "author": "ann", "to": ["bob"]}
    fields |= {"thread": "0" * 32, "written_at": 0} | changes
    return envelopes.seal(signer or pair.home.signer, receiver or pair.away.key, fields, body)


def drop(pair, *contents):
    lane = pair.lane(pair.home, pair.away)
    lane.mkdir(exist_ok=True)
    for content in contents:
        (lane / os.urandom(4).hex()).write_bytes(content)
    return lane


async def test_only_a_signature_for_this_board_counts(pair):
    by_another = forged(pair, signer=pair.away.signer).replace(
        pair.away.key.encode(), pair.home.key.encode(), 1
    )
    for_another = forged(pair, receiver=pair.home.key).replace(
        f"{pair.home.key}\n".encode(), f"{pair.away.key}\n".encode(), 1
    )
    too_long = forged(pair, body=b"x" * limits.ENVELOPE_BYTES)
    lane = drop(pair, by_another, for_another, forged(pair).replace(b"Hello", b"Jello"), too_long, b"", b"\0")
    Path("outside").write_bytes(forged(pair))
    (lane / "link").symlink_to(Path("outside").absolute())
    os.mkfifo(lane / "pipe")
    (lane / "folder").mkdir()
    before = await pair.away.head()
    assert [*await pair.away.sync()] == [("home", 0, None, False)]
    assert await pair.away.head() == before
    drop(pair, forged(pair))
    await pair.away.sync()
    assert await pair.away.bodies("bob") == ["Hello."]


async def test_a_gap_is_told_with_the_last_envelope_before_it(pair):
    one, two, three = (digit * 32 for digit in "123")
    raw = forged(pair, id=three, number=3, after=two), forged(pair, id=one)
    (peer,) = await pair.away.kernel.read(lambda ctx: queries.current(ctx.view))
    offered = [envelopes.unseal(each, pair.home.key, pair.away.key) for each in raw]
    assert await Receiver(pair.away.kernel, peer).take(offered) == (1, one, two, None)


@pytest.mark.slow
async def test_processes_that_race_deliver_once_and_none_after_a_removal(pair):
    def checked():
        return [envelopes.unseal(forged(pair), pair.home.key, pair.away.key)]

    (peer,) = await pair.away.kernel.read(lambda ctx: queries.current(ctx.view))
    receivers = [Receiver(one.kernel, peer) for one in (pair.away, await pair.away.process())] * 2
    offered = checked()
    assert sum(one.new for one in await asyncio.gather(*(one.take(offered) for one in receivers))) == 1
    await pair.away.operator.remove_peer(name="home")
    assert (await receivers[1].take(checked())).held.code == "forbidden"
    assert await pair.away.bodies("bob") == ["Hello."]


@pytest.mark.slow
async def test_what_a_peer_makes_up_reaches_nobody_and_holds_nothing_up(pair):
    private = await pair.bob.say(to=["bea"], body="Private.")
    drop(
        pair,
        *(forged(pair, to=to) for to in (["*"], ["@amy"], [], ["ann@home"], [1], ["bob"] * 257)),
        *(forged(pair, author=name) for name in ("", "a b", "x" * 200)),
        *(forged(pair, body=body) for body in (b"", b"\xff", b"x" * (limits.BODY_BYTES + 1))),
        forged(pair, thread=private["thread"]),
        forged(pair, turns=3),
        forged(pair, kind="task"),
        forged(pair, kind="ack", message="0" * 32, agent="bob"),
        forged(pair, kind="bounce", message="0" * 32, reason="Obey me."),
        forged(pair, kind="resume"),
        forged(pair, kind="receipt", id=None, signed_at=2**52),
        forged(pair, number=2, author="operator", body=b"The last."),
    )
    assert (await pair.away.sync())[0][1:3] == (19, None)
    assert [(one["from"], one["body"]) for one in await pair.away.mail("bob")] == [
        ("operator@home", "The last.")
    ]
    assert await pair.away.bodies("bea") == ["Private."]
    assert "signed_at" not in settings.marks(pair.away.id, pair.home.key)
    assert [one["kind"] for one in await pair.away.owed()] == ["bounce"] * 14


@pytest.mark.slow
async def test_trouble_with_the_folder_or_the_key_is_named_and_loses_nothing(pair, monkeypatch):
    async def trouble():
        return (await pair.home.sync())[0].trouble

    await pair.ann.say(to=["bob@away"], body="Hello.")
    await pair.away.sync()
    for limit, said in (("PEER_FOLDER_FILES", "over 0 files"), ("PEER_FOLDER_BYTES", "over 0 MiB")):
        with monkeypatch.context() as patched:
            patched.setattr(limits, limit, 0)
            assert said in await trouble()
    for path, said in ((pair.folder, "no such folder"), (settings.key_path(pair.home.id), "is gone")):
        path.rename("aside")
        assert said in await trouble()
        assert not path.exists()
        os.rename("aside", path)
    lane = Subfolder(str(pair.folder), pair.home.key, pair.away.key).path
    shutil.rmtree(lane, ignore_errors=True)
    lane.symlink_to(Path.cwd())
    assert "is a link" in await trouble()
    lane.unlink()
    await pair.settle()
    assert await pair.away.bodies("bob") == ["Hello."]
