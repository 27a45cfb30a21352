"""A process that stops while it holds the write lock."""

import signal

import pytest

from tallyboard.kernel import limits
from tests.crashes.children import freeze_in_a_write
from tests.support.world import World, eventually

pytestmark = pytest.mark.slow

RETRY = {"tasks": [{"id": "frozen", "title": "x"}], "key": "once"}


@pytest.mark.parametrize("ending", ["goes on", "is killed"])
async def test_others_read_and_are_told_busy_until_it_goes_on_or_is_killed(
    fork, tmp_path, monkeypatch, ending
):
    async with World(str(tmp_path / "board"), None) as world:
        await world.add("before")
        frozen = fork(freeze_in_a_write, world.location)
        assert frozen.receive() == "holding"
        await eventually(frozen.is_stopped)
        with monkeypatch.context() as patches:
            patches.setattr(limits, "LOCK_WAIT_S", 1)
            refused = await world.lead.add_tasks(tasks=[{"title": "refused", "body": "large " * 3000}])
        assert refused["error"] == "busy"
        assert "frozen" in refused["message"]
        assert list((tmp_path / "board" / "artifacts").iterdir()) == []
        # A process that starts now can read too, and nobody sees the half-made write.
        newcomer = world.agent("ann", process=await world.process())
        assert [task["id"] for task in (await newcomer.status())["tasks"]] == ["before"]
        assert world.verify().cursor == await world.head()

        if ending == "goes on":
            frozen.signal(signal.SIGCONT)
            assert frozen.receive()["ids"] == ["frozen"]
        frozen.end()
        await world.add("after")
        assert ("frozen" in await world.states()) == (ending == "goes on")
        assert (await world.agent("sleeper").add_tasks(**RETRY))["ok"]
        assert sorted(e.data["id"] for e in await world.events("task.added")) == ["after", "before", "frozen"]
        world.verify()


async def test_on_postgres_it_loses_the_lock_and_its_write_is_not_acknowledged(fork, postgres_server):
    async with World(f"{postgres_server.url}?board=frozen", None) as world:
        frozen = fork(freeze_in_a_write, world.location)
        assert frozen.receive() == "holding"
        await eventually(frozen.is_stopped)
        await world.add("meanwhile")
        frozen.signal(signal.SIGCONT)
        assert frozen.receive()["error"] in ("unavailable", "outcome_unknown")
        assert await world.states() == {"meanwhile": "ready"}
        assert (await world.agent("sleeper").add_tasks(**RETRY))["ids"] == ["frozen"]
        world.verify()
