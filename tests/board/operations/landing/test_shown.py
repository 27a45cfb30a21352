"""The state `landing`, and the mark of a task that changed nothing, wherever tasks are shown."""

import pytest

from tests.support.cli import bare_cli, cli, clock  # noqa: F401
from tests.support.landing import BASE, TARGET, Lander, commit, hand_in


@pytest.fixture
async def lander(world):
    """One task has landed, one changed nothing, one did not land, and one waits."""
    await world.add("landed", "idle", "rejected", "waiting")
    await world.add("next", after=["idle", "waiting"])
    ann, lander = world.agent("ann"), await Lander.start(world.agent("lander"))
    await lander.land(await hand_in(ann, "landed"))
    await hand_in(ann, "idle", at=BASE)
    await lander.fail(await hand_in(ann, "rejected"), files=["a.py"])
    await hand_in(ann, "waiting")
    return lander


async def test_the_report_counts_landings_for_their_worker(world, lander):
    (row,) = (await world.operator.report())["agents"]
    assert {"agent": "ann", "done": 2, "unchanged": 1, "failures": 1}.items() <= row.items()
    await world.operator.review(target="idle", verdict="contest", reason="It needs a change.")
    (row,) = (await world.operator.report())["agents"]
    assert (row["done"], "unchanged" in row) == (1, False)


async def test_the_brief_and_a_wait_say_what_is_landing_and_why(world, lander):
    await lander.agent.release_landing(**lander.lease)
    expected = [{"id": "waiting", "why": "no lander; run `tallyboard land` with your checks"}]
    brief = await world.lead.join()
    assert brief["landing"] == expected
    assert {row["id"]: row.get("unchanged") for row in brief["results"]} == {"landed": None, "idle": True}
    waited = await world.lead.wait(ids=["waiting"], timeout_s=0)
    assert (waited["reason"], waited["landing"]) == ("deadline", expected)
    assert (await world.lead.wait(ids=["idle"]))["tasks"][0]["unchanged"]


async def test_the_timeline_and_graph_do_not_show_unlanded_work_as_done(world, lander):
    spans = (await world.operator.timeline())["spans"]
    assert [(one["id"], one["outcome"], one.get("unchanged")) for one in spans] == [
        ("landed", "done", None),
        ("idle", "done", True),
        ("rejected", "rejected", None),
        ("waiting", "landing", None),
    ]
    nodes = {one["id"]: one for one in (await world.operator.task_graph())["tasks"]}
    assert (nodes["waiting"]["state"], nodes["idle"]["unchanged"]) == ("landing", True)


async def test_a_queue_needs_the_person_while_it_is_stopped_or_has_no_lander(world, lander):
    async def needs():
        count = (await world.operator.overview())["needs"].get("landing", 0)
        rows = (await world.operator.attention())["needs"]
        assert len(rows) == count
        return [(row["key"], row["text"]) for row in rows]

    assert await needs() == []
    await lander.agent.stop_landing(**lander.lease, why="target_red", detail="make test fails")
    ((key, text),) = await needs()
    assert text == f"Landing on {TARGET} is stopped (target red), with 1 task(s) waiting.\nmake test fails"
    # A retry with other output is the same trouble.
    await lander.agent.stop_landing(**lander.lease, why="target_red", detail="make test fails after 3 s")
    assert (await needs())[0][0] == key
    await lander.agent.resume_landing(**lander.lease)
    await lander.agent.release_landing(**lander.lease)
    assert (await needs())[0][1] == f"Nobody is landing on {TARGET}, with 1 task(s) waiting."


async def test_hooks_and_the_guard_are_told_that_a_held_path_is_landing(world):
    await world.add("a", paths=["a.py"])
    await hand_in(world.agent("ann"), "a")
    (holder,) = (await world.lead.path_holders(paths=["a.py"]))["holders"]
    assert holder["reason"] == "task a (landing): do a"


def test_the_command_line_shows_both(cli):
    cli("config", "tasks.land_into", TARGET)
    for task_id, git in (("idle", {"unchanged": True}), ("waiting", {"commit": commit("work")})):
        cli("task", "add", task_id, "--id", task_id)
        cli.do(task_id, git=git)
    assert cli("status").count("Nobody is landing on") == 1
    assert "changed nothing" in cli("task", "list", "--state", "done")
    assert "changed nothing" in cli("task", "list", "--csv")
    assert "run `tallyboard land`" in cli("task", "list", "--state", "landing")
    assert "unchanged" in cli("task", "show", "idle")
    lease = {"target": TARGET, "fence": cli.call("claim_landing", target=TARGET)["fence"]}
    fence = cli.json("task", "show", "waiting")["task"]["fence"]
    cli.call("fail_landing", **lease, id="waiting", task_fence=fence, why="check", detail="one\ntwo")
    assert "\none\ntwo" in cli("task", "show", "waiting").partition("Did not land:")[2]
