"""When notices are sent, to real commands, on a clock that the test moves."""

import asyncio
import json
from pathlib import Path

import pytest

from tallyboard.board.protocol.session import Session
from tallyboard.fleet.config import Config, Gate, Notify
from tallyboard.fleet.notices import delivery, targets
from tallyboard.fleet.notices.notifier import Notifier
from tallyboard.kernel import Refusal

pytestmark = pytest.mark.slow

KEEP = "test ! -e down; cat >> told"


class Run:
    def __init__(self, world, *commands, **options):
        config, self.now, self.said = Config(notify=Notify(command=commands or (KEEP,), **options)), 0, []
        session, found = Session("cli", operator=True), targets.configured(config)
        self.notifier = Notifier(
            world.dispatcher, session, config, Path.cwd(), self.said.append, found, lambda: self.now
        )

    async def after(self, *pauses_s):
        for pause_s in pauses_s:
            self.now += pause_s
            await self.notifier.step()
            await self.notifier.idle()


def notices():
    return (
        [json.loads(line) for line in Path("told").read_text().splitlines()] if Path("told").exists() else []
    )


def told():
    return [sorted(need["id"] for need in notice["needs"]) for notice in notices()]


async def fail(world, *names):
    await world.add(*names, max_attempts=1)
    for name in names:
        await world.agent("ann").do(name, "failed")


async def test_a_burst_makes_one_notice_without_what_was_settled_meanwhile_or_is_ignored(world):
    run = Run(world, ignore=("mail",))
    await fail(world, "a", "settled")
    await run.after(0, 10)
    await fail(world, "b")
    await world.lead.edit_task(id="settled", state="open")
    await world.lead.say(to=["operator"], body="Hello")
    await run.after(10)
    assert told() == []
    await run.after(10, 100, 100)
    assert told() == [["a", "b"]]
    await world.agent("ann").do("settled", "failed")
    await run.after(0, 30)
    assert (told()[1:], notices()[1]["waiting"], run.said) == ([["settled"]], 3, [])


async def test_a_gate_that_the_run_polls_is_told_only_after_an_hour(world):
    run = Run(world)
    run.notifier.config.gates["ci"] = Gate("false")
    await world.add("merge", gates=["ci"])
    await world.add("deploy", gates=["approve"])
    await run.after(0, 30, 3000)
    assert (told(), notices()[0]["waiting"]) == ([["approve"]], 1)
    await run.after(600)
    assert told() == [["approve"], ["ci"]]


async def test_two_runners_and_a_later_one_tell_each_thing_once(world):
    await fail(world, "a")
    await asyncio.gather(*(Run(world, f"sleep 0.3; {KEEP}").after(0, 30) for _ in range(2)))
    await Run(world, f"sleep 0.3; {KEEP}").after(0, 30)
    assert told() == [["a"]]


async def test_a_target_that_is_down_is_tried_again_and_holds_up_no_other(world):
    Path("down").touch()
    await fail(world, "a")
    run = Run(world, f"echo >> tries; {KEEP}", "cat >> other")
    await run.after(0, 30, 0, 14, 1, 0, 29)
    assert (Path("tries").read_text(), told()) == ("\n\n", [])
    Path("down").unlink()
    await run.after(1, 0)
    assert (told(), len(Path("other").read_text().splitlines())) == ([["a"]], 1)
    assert run.said == [
        "A notice to command 1 failed, and will be sent again: it exited with 1.",
        "Notices to command 1 get through again.",
    ]


async def test_a_command_that_hangs_is_ended(world, monkeypatch):
    monkeypatch.setattr(delivery, "TIMEOUT_S", 0.2)
    await fail(world, "a")
    run = Run(world, "sleep 600")
    await run.after(0, 30, 0)
    assert run.said[0].endswith("it took over 0.2 s.")


async def test_an_ending_that_could_not_be_told_is_told_by_the_next_run(world, patient):
    Path("down").touch()
    await fail(world, "a")
    run = Run(world)
    with pytest.raises(ZeroDivisionError):
        async with run.notifier.during("work"):
            raise ZeroDivisionError
    assert "waits for the next run" in run.said[0]
    Path("down").unlink()
    await Run(world).after(0, 30, 30)
    assert [[end["how"] for end in notice["ended"]] for notice in notices()] == [["crashed"], []]
    assert told() == [[], ["a"]]


async def test_a_service_that_fails_at_every_start_says_so_once(world, patient, monkeypatch):
    monkeypatch.setattr("tallyboard.fleet.notices.notifier._REPEAT_S", 10**12)
    for _ in range(2):
        with pytest.raises(Refusal):
            async with Run(world).notifier.during("supervise"):
                raise Refusal("unavailable", "Cannot fetch https://me:s3cret@git.example/x.")
    (notice,) = notices()
    assert notice["ended"][0]["text"] == "Cannot fetch https://git.example/x."
