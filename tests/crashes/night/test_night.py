"""A plan through `work -j 8 --worktree` with a scripted agent, while all that can go wrong in a night does.

`make night` runs it with 500 tasks.
"""

import asyncio
import json
import os
import re
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from tests.crashes.night import gauges, plan, project, target
from tests.crashes.night.agent import CENTS
from tests.crashes.night.night import Night
from tests.crashes.night.project import SLOTS, TARGET, tallyboard
from tests.support import shared
from tests.support.repository import sh

TASKS = int(os.environ.get("TALLYBOARD_TEST_TASKS", "32"))
SEED = int(os.environ.get("TALLYBOARD_TEST_SEED", "1"))
TASKS_PER_KILL = 25

# A short night has too few samples to tell a small leak from warming up, or from work in flight.
IS_LONG = TASKS >= 250
# How far a gauge may rise in the calm half: at once, as caches fill, and for each task.
BOUNDS = {
    "KiB of memory": (12_000 if IS_LONG else 200_000, 40),
    "descriptors": (40 if IS_LONG else 150, 0),
    "board: KiB on disk": (5_000 if IS_LONG else 30_000, 60),
    "git: KiB on disk": (100, 20),
    "worktrees: KiB on disk": (50, 1),
    "logs: KiB on disk": (20, 0),
    # Up to four backups of the board, and one in the making.
    "other state: KiB on disk": (10_000, 150),
    "cache: KiB on disk": (5_000, 60),
}


@pytest.fixture(autouse=True)
def _leaves_no_process(tmp_path):
    yield
    for process in gauges.processes_of(tmp_path):
        with suppress(psutil.Error):
            process.kill()


@pytest.mark.slow
@pytest.mark.timeout(max(900, 10 * TASKS))
async def test_a_night_of_conflicts_and_kills_lands_each_task_once_and_leaves_nothing_behind(
    tmp_path, monkeypatch
):
    kills = plan.kills(TASKS // TASKS_PER_KILL)
    tasks = plan.tasks(TASKS, len(kills), SEED)
    project.make(tmp_path, monkeypatch, tasks)
    night = Night(tmp_path, tasks)
    await night.run(kills)
    notes = [json.loads(line) for line in (tmp_path / "agents.jsonl").read_text().splitlines()]
    events = [json.loads(line) for line in tallyboard("events", "--json").splitlines()]
    states = {row["id"]: row["state"] for row in json.loads(tallyboard("task", "list", "--json"))["tasks"]}
    print(f"\n{TASKS} tasks, seed {SEED}: {dict(Counter(states.values()))}, in {len(events)} events")

    everything_happened(night, kills, tasks, notes, events)
    each_done_task_is_on_the_target_once(tasks, states, notes, tmp_path)
    nothing_is_stuck_or_wasted(night, tasks, states, notes, events)
    the_spend_adds_up(night, notes, states)
    tallyboard("verify", "--deep")
    sh("git fsck --no-dangling")
    await nothing_is_left(tmp_path, states, len(kills))
    nothing_has_grown(max(night.samples, key=len))


def everything_happened(night, kills, tasks, notes, events):
    happened = night.happened + Counter(
        f"landings refused for a {one['data']['why']}"
        for one in events
        if one["type"] == "task.landing_failed"
    )
    happened["conflicts resolved"] = sum(note["what"] == "met a conflict" for note in notes)
    happened["flakes"] = len((night.folder / "flaked").read_text().split())
    happened["agents started"] = sum(note["what"] == "begins" for note in notes)
    print(dict(happened))
    kinds, victims = Counter(task["kind"] for task in tasks.values()), Counter(one.victim for one in kills)
    assert happened["kills of the runner"] == victims["runner"] > 1
    assert happened["kills of the shared process"] == victims["shared"] > 1
    assert happened["kills of the land"] == sum(bool(one.land_at) for one in kills) > 1
    assert happened["answers"] >= kinds["asks"] > 0
    assert happened["flakes"] == kinds["flakes"] > 0
    assert happened["landings refused for a check"] > kinds["breaks"] > 0
    assert happened["conflicts resolved"] > 0
    assert happened["budgets spent"] == 2


def each_done_task_is_on_the_target_once(tasks, states, notes, folder):
    tips, history = target.tips(), target.history()
    print(f"The check is run on all {len(tips)} tips of the target")
    assert target.failing(tips, folder / "clone") == []
    assert tips == [commit for commit in history if commit in tips], "it has only moved forward"
    done = Counter(name for name, state in states.items() if state == "done")
    assert target.lines() == done
    assert Counter(filter(None, history.values())) == done
    place = {key: number for number, pair in enumerate(history.items()) for key in pair}
    for note in (note for note in notes if note["what"] == "begins"):
        assert all(place[name] <= place[note["base"]] for name in tasks[note["id"]]["after"]), note
    assert sh("git status --porcelain; git rev-parse HEAD") == tips[0], "the person's checkout is untouched"


def nothing_is_stuck_or_wasted(night, tasks, states, notes, events):
    hopeless = {name: "failed" for name, task in tasks.items() if task["kind"] == "hopeless"}
    assert states == dict.fromkeys(tasks, "done") | hopeless | {"stranded": "blocked"}
    needs = json.loads(tallyboard("status", "--json"))["needs"]
    assert {need["id"] for need in needs} - {"stranded"} == set(hopeless)
    assert {ending.get("error") for ending in night.endings} <= {None, "paused"}
    assert [note for note in notes if note["what"] == "refused" or note.get("was_told") is False] == []
    at_fault = {"check": {"hopeless", "breaks", "clashes"}, "conflict": {"conflicts"}}
    for data in (one["data"] for one in events if one["type"] == "task.landing_failed"):
        assert tasks[data["id"]]["kind"] in at_fault[data["why"]], data
    written = Counter(one["about"] for one in events if one["type"] == "entry.written")
    assert {written[f"entry:{note['uri']}"] for note in notes if note["what"] == "has stored"} == {1}
    for log in night.folder.glob("logs/*.err"):
        assert not re.search("Traceback|Warning|Landing has stopped", log.read_text()), log


def the_spend_adds_up(night, notes, states):
    spends = [note for note in notes if note["what"] == "spends"]
    most = Counter(note["id"] for note in spends)
    # A killed runner may not have read what its command had just printed.
    least = Counter(note["id"] for note in spends if note["runner"] not in night.killed)
    spend = json.loads(tallyboard("spend", "--by", "task", "--json"))
    counted = Counter({row["task"]: round(row.get("cost_usd", 0) * 100 / CENTS) for row in spend["rows"]})
    print(f"The board has the cost of {counted.total()} of {most.total()} agents: {spend['total']['cost']}")
    assert (least - counted, counted - most) == ({}, {})
    assert round(spend["total"]["cost_usd"] * 100) == counted.total() * CENTS
    assert spend["total"]["tokens"] == counted.total() * 1000
    morning = json.loads(tallyboard("report", "--json"))["summary"]
    ends = Counter(states.values())
    assert (morning["landed"], morning["failed"]) == (ends["done"], ends["failed"])
    assert morning["spend"]["cost_usd"] == spend["total"]["cost_usd"]


async def nothing_is_left(folder, states, kills):
    # The shared process lingers a little. One that waits for the next backup is meant to stay.
    for _ in range(900):
        if not (running := gauges.processes_of(folder, but="backup_process.py")):
            break
        await asyncio.sleep(0.2)
    assert running == []
    kept = {f"tallyboard/task/{name}" for name, state in states.items() if state == "failed"}
    assert set(sh("git for-each-ref --format='%(refname:short)'").split()) == {"main", TARGET, *kept}
    state = Path(os.environ["XDG_STATE_HOME"], "tallyboard")
    worktrees = [path for path in state.glob("worktrees/*/*") if path.is_dir()]
    assert len(worktrees) == len([*Path(".git/worktrees").iterdir()]) <= SLOTS + 1
    assert [*(folder / "tmp").iterdir(), *shared.sockets()] == []
    assert [path for path in Path(".git").rglob("*.lock") if path.parent.name != "tallyboard"] == []
    # The output of a command whose runner was killed is on no board, so it stays.
    assert len([*state.glob("work/*/*/*")]) <= kills * SLOTS


def nothing_has_grown(samples):
    """`samples` are by the count of done tasks. Their first third is for warming up."""
    counts = sorted(samples)[len(samples) // 3 :]
    tasks = counts[-1] - counts[0]
    print(f"From {counts[0]} to {counts[-1]} done tasks, with no kill, in {len(counts)} samples:")
    growth = gauges.growth([samples[count] for count in counts])
    for name, (before, after) in growth.items():
        print(f"  {name}: {before:,} to {after:,}")
    for name, (before, after) in growth.items():
        at_once, each = next(bound for end, bound in BOUNDS.items() if name.endswith(end))
        assert after - before <= at_once + each * tasks, name
