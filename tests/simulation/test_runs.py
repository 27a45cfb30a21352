"""The board agrees with the model, in runs that reach what they are meant to."""

import ast
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from tallyboard.board.protocol.operation import OPERATIONS, Command
from tallyboard.board.wiring import catalog
from tallyboard.kernel.registry import load_rules
from tests.simulation.moves import OPERATOR_WRITES, WRITES, Moves
from tests.simulation.run import STEPS, Run
from tests.support.processes import environment

ORDINARY = ("held", "none_ready", "conflict", "stale_claim", "paused", "invalid", "not_found", "forbidden")
EVENTS = {
    "task": "added edited linked ready blocked claimed progressed done submitted reviewed attempt_failed "
    "deferred returned parked expired failed cancelled reopened reported_late delay_passed "
    "answered set_aside import_agreed "
    "gate_opened gate_closed schedule_added schedule_removed turn_taken turn_skipped "
    "import_marked_done branch_started commit_pinned queued lander_started lander_ended landing_begun "
    "landing_aborted landed landing_failed landing_stopped landing_resumed",
    "paths": "claimed released queued handed_over left_queue",
    "entry": "written linked handed_over went_stale pinned",
    "mail": "sent copied marked",
    "thread": "confirmed paused resumed closed",
    "trust": "voted settled doubted scored",
    "grant": "issued revoked",
    "lease": "renewed extended",
    "receipt": "issued",
    "agent": "usage_reported",
    "content": "erased",
    "clock": "set_back",
    "setting": "changed",
    "call": "refused",
}
WAKES = ("mail_arrived", "task_ready", "finished", "changed", "claim_task", "claim_paths", "a watcher")
READS = (
    "why",
    "report",
    "events",
    "latest_events",
    "overview",
    "attention",
    "browse_agents",
    "conversations",
)
READS += ("browse_tasks", "task_graph", "timeline", "history", "troubles", "inbox", "threads", "trust")
READS += ("news", "await_mail", "path_holders", "brief", "landing_queue", "needs")
# Ordinary runs take many minutes to reach these.
RAREST = {"woke task_ready", "entry.went_stale", "note_export ok"}
RAREST |= {"stop_landing ok", "task.landing_stopped", "task.landing_resumed"}


def tools_succeeding():
    return {f"{op.name} ok" for op in load_rules(catalog()).extensions(OPERATIONS) if op.tool_sets}


async def play_until_reached(wanted, new_location, seeds, steps, at_least=1):
    """A new operation changes what each seed does, so more seeds follow while something is missing."""
    reach = Counter()
    for played, seed in enumerate(seeds, 1):
        # Shown if a time limit ends the test, which leaves no note on an error.
        print("Seed", seed)
        reach += (await Run(seed, new_location()).play(steps)).reach
        if played >= at_least and wanted <= set(reach):
            break
    assert wanted - set(reach) == set()


async def test_a_short_run_agrees_with_the_model(tmp_path):
    places = (str(tmp_path / f"board-{number}") for number in range(9))
    wanted = {
        *tools_succeeding(),
        *ORDINARY,
        "task.expired",
        "task.landed",
        "retry answered",
        "marker seen",
    } - {"paused"}
    await play_until_reached(wanted, places.__next__, range(1, 9), steps=300)


@pytest.mark.slow
async def test_runs_agree_with_the_model_when_imports_and_doubt_take_many_batches(tmp_path, monkeypatch):
    monkeypatch.setattr("tallyboard.policies.tasks.imports.adding.TASKS_PER_BATCH", 1)
    monkeypatch.setattr("tallyboard.policies.tasks.imports.finishing.RELEASED_PER_BATCH", 1)
    monkeypatch.setattr("tallyboard.policies.governance.doubt.STEPS_PER_BATCH", 1)
    monkeypatch.setitem(WRITES, "import_tasks", 12)
    places = (str(tmp_path / f"board-{number}") for number in range(9))
    wanted = {"task.import_released", "task.import_marked_done", "trust.doubted"}
    await play_until_reached(wanted, places.__next__, range(1, 9), steps=400, at_least=3)


@pytest.mark.slow
async def test_runs_agree_with_the_model_when_all_work_with_a_commit_must_land(tmp_path, monkeypatch):
    monkeypatch.setattr("tests.simulation.moves._SETTINGS", {"tasks.land_into": ("main",)})
    monkeypatch.setitem(OPERATOR_WRITES, "set_config", 60)
    monkeypatch.setitem(STEPS, "land", 15)
    places = (str(tmp_path / f"board-{number}") for number in range(9))
    wanted = {"setting.changed", "task.landed", "task.landing_failed", "lander died"}
    await play_until_reached(wanted, places.__next__, range(1, 9), steps=400)


@pytest.mark.slow
async def test_runs_agree_with_the_model_when_budgets_are_often_set(tmp_path, monkeypatch):
    monkeypatch.setitem(OPERATOR_WRITES, "set_config", 60)
    monkeypatch.setitem(WRITES, "report_usage", 25)
    monkeypatch.setattr("tests.simulation.run._READS", {"spend_totals": 30})
    places = (str(tmp_path / f"board-{number}") for number in range(9))
    await play_until_reached({"quota.warned", "spend_totals ok"}, places.__next__, range(1, 9), steps=250)


@pytest.mark.slow
@pytest.mark.timeout(600)
async def test_runs_agree_with_the_model_when_the_rarest_things_are_made_likely(tmp_path, monkeypatch):
    lifetimes = {"curation.lifetimes_s": ({"log": 60, "fact": 60},)}
    monkeypatch.setattr("tests.simulation.moves._SETTINGS", lifetimes)
    monkeypatch.setattr(Moves, "wait", lambda self, viewer: {"until": ["task"], "timeout_s": 0})
    monkeypatch.setitem(STEPS, "start_wait", 20)
    often = {"claim_task": 40, "claim_landing": 6, "stop_landing": 6, "resume_landing": 6, "note_export": 2}
    for name, weight in often.items():
        monkeypatch.setitem(WRITES, name, weight)
    places = (str(tmp_path / f"board-{number}") for number in range(20))
    await play_until_reached(RAREST, places.__next__, range(1, 20), steps=400)


@pytest.mark.slow
@pytest.mark.timeout(1800)
async def test_long_runs_agree_with_the_model_and_reach_everything(new_location):
    wanted = {
        *tools_succeeding(),
        *ORDINARY,
        *(f"{name} ok" for name in (*WRITES, *OPERATOR_WRITES, *READS) if name != "cancel_import"),
        *(f"{kind}.{name}" for kind, names in EVENTS.items() for name in names.split()),
        *(f"step {kind}" for kind in STEPS),
        *(f"woke {reason}" for reason in WAKES),
        *("retry answered", "read of the past", "replay compared", "marker seen", "kept alive"),
        *("reply lost before the commit", "reply lost after the commit", "lander died", "lander woke"),
    }
    first = 200 if new_location().startswith("postgresql:") else 100
    await play_until_reached(wanted - RAREST, new_location, range(first, first + 20), steps=1000, at_least=3)


@pytest.mark.slow
@pytest.mark.timeout(600)
async def test_a_seed_gives_the_same_run_on_each_store_and_another_seed_does_not(tmp_path, postgres_server):
    places = (tmp_path / "one", tmp_path / "two", f"{postgres_server.url}?board=same_seed")
    (same,) = {(await Run(7, str(place)).play(400)).fingerprint for place in places}
    assert (await Run(8, str(tmp_path / "other")).play(400)).fingerprint != same


def test_every_write_of_the_product_is_among_the_moves():
    writes = {op.name for op in load_rules(catalog()).extensions(OPERATIONS) if isinstance(op, Command)}
    # These need a second board. tests/board/peers/test_delivery.py has seeded runs with two.
    assert writes - {"add_peer", "remove_peer"} == {*WRITES, *OPERATOR_WRITES}


@pytest.mark.slow
def test_the_soak_goes_on_to_further_seeds_until_it_has_its_commands():
    line = [sys.executable, "-m", "tests.simulation.soak", "--commands=400", "--steps=40", "--jobs=1"]
    done = subprocess.run(line, env=environment(), capture_output=True, text=True, check=True)
    *_, before, last = (int(line.split()[0]) for line in done.stdout.splitlines())
    assert before < 400 <= last


@pytest.mark.slow
def test_the_soak_goes_on_after_a_failure_and_names_every_seed_that_failed():
    program = """
import multiprocessing
from tests.simulation import run, soak, test_planted_faults
multiprocessing.set_start_method("fork")
test_planted_faults.let_board_time_go_back(setattr)
run.STEPS["set_back"] = 1000
soak.main()
"""
    line = [sys.executable, "-c", program, "--first-seed=5", "--last-seed=7", "--steps=10", "--jobs=1"]
    done = subprocess.run(line, env=environment(), capture_output=True, text=True)
    assert (done.returncode, done.stdout.splitlines()[-1]) == (1, "Seeds that failed: 5 6 7"), done.stderr


@pytest.mark.parametrize(
    "module", ["model", "verdicts", "secrecy", "moves", "checks", "conditions", "landing", "landers", "spend"]
)
def test_the_model_imports_nothing_of_the_product(module):
    tree = ast.parse(Path(__file__).with_name(f"{module}.py").read_text())
    imports = [ast.unparse(node) for node in ast.walk(tree) if isinstance(node, ast.Import | ast.ImportFrom)]
    assert imports
    assert not [line for line in imports if "tallyboard" in line or "tests.support" in line]
