"""Usage and caps under `work`, with a command that prints what Claude Code would."""

import asyncio
import json
import shlex
import sys
from pathlib import Path

import pytest

from tallyboard.fleet.config import Config, load
from tallyboard.fleet.runner import meter
from tallyboard.fleet.runner.spending import Spending
from tallyboard.kernel import Refusal
from tallyboard.projections.spend.queries import Total
from tests.fleet.runner.test_work import prints, runner

slow = pytest.mark.slow


@pytest.fixture(autouse=True)
def quick_polls(monkeypatch):
    monkeypatch.setattr(meter, "POLL_S", 0.05)


@pytest.fixture
def tasks(cli):
    cli("config", "quotas.prices", '{"m":{"input":1000,"output":1000}}')
    cli.call("add_tasks", tasks=[{"id": name, "title": name, "max_attempts": 1} for name in "abcdef"])


def echo(row):
    return f"echo {shlex.quote(json.dumps(row | {'session_id': 's', 'uuid': 'u'}))}; "


def answer(number, tokens=1000, model="m"):
    """A dollar for each thousand tokens."""
    message = {"id": f"m{number}", "model": model, "content": [], "usage": {"input_tokens": tokens}}
    return echo({"type": "assistant", "message": message})


def result(cost, tokens=1000, model="m", **more):
    used = {model: {"inputTokens": tokens, "costUSD": cost}}
    return echo({"type": "result", "result": "Built it.", "total_cost_usd": cost, "modelUsage": used} | more)


def work(cli, script, *options, exits=0):
    ran = cli.run("work", "--json", *options, "--", "sh", "-c", script)
    assert ran.exit_code == exits, ran.output
    return json.loads(ran.stdout) | {"said": ran.stderr}


def cost(cli, task):
    return [row["cost"] for row in cli.json("task", "show", task)["spend"]]


@slow
@pytest.mark.parametrize("cap", [("--max-cost", "$5"), ("--max-tokens", 2500)])
def test_a_cap_allows_for_attempts_in_flight(cli, tasks, cap):
    summary = work(cli, result(2), "-j", 6, *cap, exits=1)
    assert (summary["counts"], summary["spend"]["cost"]) == ({"done": 3, "ready": 3}, "$6.00")
    assert f"reached its {cap[0]}" in summary["message"]
    assert work(cli, result(2), *cap)["counts"] == {"done": 6}
    assert "Cost: $12.00. Tokens: 6,000." in cli("spend")
    assert "$2.00" in cli("why", "a")


@slow
def test_the_cost_of_a_claim_that_a_killed_runner_left_is_a_floor(cli, tasks):
    cli.call("claim_task", id="a", agent="w-1")
    assert work(cli, result(2), "--agent", "w")["counts"] == {"done": 6}
    costs = {row["task"]: row["cost"] for row in cli.json("spend", "--by", "task")["rows"]}
    assert costs == dict.fromkeys("bcdef", "$2.00") | {"a": "at least $2.00"}


@slow
@pytest.mark.parametrize("limit", ["cap", "budget"])
def test_a_streaming_attempt_is_stopped_and_keeps_its_attempt_and_its_work(cli, tasks, limit):
    if limit == "budget":
        cli("config", "quotas.topic_usd", '{"general":2}')
    options = ("--agent", "w", *(("--max-cost", 2) if limit == "cap" else ()))
    summary = work(cli, f"touch half; {answer(1)}{answer(2)}sleep 600", *options, exits=1)
    assert (summary["error"], summary["outcomes"]) == ("paused", {"returned": 1})
    assert cli.json("task", "show", "a")["task"]["attempts_spent"] == 0
    assert cost(cli, "a") == ["at least $2.00 (estimate)"]
    cli("config", "quotas.topic_usd", '{"general":99}')
    assert work(cli, f"{result(1)} test -e half", "--agent", "w")["attempts"][0]["id"] == "a"


@slow
async def test_a_runner_that_stays_says_why_it_waits_each_time_that_the_budget_is_spent(world):
    await world.add("a", "b", "c")
    await world.operator.set_config(name="quotas.topic_usd", value={"general": 1})
    async with runner(world, result(1).replace('"s"', "\"'$$'\""), "--stay") as process:
        await prints(process, "Waiting: 2 ready, but not for these agents now. The cost budget")
        await world.operator.set_config(name="quotas.topic_usd", value={"general": 2})
        await prints(process, "Waiting: 1 ready, but not for these agents now. The cost budget")


@slow
def test_an_attempt_that_ends_over_the_cap_is_done(cli, tasks):
    summary = work(cli, result(9) + "sleep 0.5", "--max-cost", 1, exits=1)
    assert summary["outcomes"] == {"done": 1}


@slow
def test_failed_and_timed_out_attempts_are_recorded(cli, tasks):
    script = f"""case $TALLYBOARD_TASK_ID in a) {result(3)} exit 1;; b) {answer(1)} sleep 600;;
        c) {echo({"type": "system"})} exit 1;; esac"""
    summary = work(cli, script, "--timeout", 3, "--halt-after", 3, exits=1)
    assert [cost(cli, task) for task in "abc"] == [["$3.00"], ["at least $1.00 (estimate)"], ["unknown"]]
    assert summary["spend"]["cost"] == "at least $4.00 (estimate)"


@slow
@pytest.mark.parametrize(
    ("script", "cause"), [("true", "reported no usage"), (result(0, model="unknown"), "no known price")]
)
def test_a_cap_that_cannot_be_kept_halts_the_run(cli, tasks, script, cause):
    summary = work(cli, script, "-j", 3, "--max-cost", 5, exits=1)
    assert (summary["outcomes"], cause in summary["message"]) == ({"done": 1}, True)


@slow
@pytest.mark.parametrize("budget", ["daily_usd", "daily_tokens"])
def test_a_command_that_prints_only_text_cannot_get_round_a_budget(cli, tasks, budget):
    cli("config", f"quotas.{budget}", "5")
    summary = work(cli, "echo Built it.", exits=1)
    assert (summary["outcomes"], "budget cannot be kept" in summary["message"]) == ({"done": 1}, True)
    assert work(cli, "exit 1", exits=1)["outcomes"] == {"failed": 3}
    free = summary["message"].split("`")[1]
    assert work(cli, f"{Path(sys.executable).parent}/{free}")["outcomes"] == {"done": 2}


@slow
def test_the_end_of_a_run_says_that_its_cap_missed_an_attempt(cli, tasks):
    script = f'test "$TALLYBOARD_TASK_ID" = b || {{ {result(1)} }}'
    ran = cli.run("work", "--max-cost", 9, "--", "sh", "-c", script)
    assert "Cost: at least $5.00" in ran.stdout
    assert "misses some of this run, since the command reported no usage" in ran.stdout


@slow
def test_a_subscriptions_zero_is_priced_and_tokens_stand_in_for_an_unknown_cost(cli, tasks):
    assert work(cli, result(0), "--max-cost", 2, exits=1)["spend"]["cost"] == "$2.00 (estimate)"
    summary = work(cli, result(0, model="unknown"), "--max-cost", 2, "--max-tokens", 2000, exits=1)
    assert (summary["outcomes"], summary["said"].count("no known price")) == ({"done": 2}, 1)


@slow
def test_any_command_can_report_and_be_stopped(cli, tasks):
    program = Path(sys.executable).with_name("tallyboard")
    report = shlex.join([str(program), "call", "report_usage", '{"models":[{"model":"x","cost_usd":1}]}'])
    assert work(cli, report, "--max-cost", 2, exits=1)["outcomes"] == {"done": 2}
    assert "reported no tokens" in work(cli, report, "--max-tokens", 2, exits=1)["message"]
    summary = work(cli, f"while {report}; do :; done", "--max-cost", 2, exits=1)
    assert (summary["outcomes"], summary["spend"]["cost_usd"] >= 2) == ({"returned": 1}, True)


@slow
def test_a_client_that_is_signed_out_spends_no_attempt(cli, tasks):
    summary = work(cli, result(0, 0, is_error=True, api_error_status=401) + "exit 1", exits=1)
    assert (summary["counts"], "/login" in summary["message"]) == ({"ready": 6}, True)


async def test_attempts_run_side_by_side_once_they_can_be_watched_and_silent_ones_count_as_average():
    spending, dollar = Spending(Config(max_cost=2)), Total(input=1, micro_usd=10**6, reports=1)
    assert await spending.admit("a")
    second = asyncio.ensure_future(spending.admit("b"))
    await asyncio.sleep(0)
    assert not second.done()
    spending.update("a", dollar)
    assert await second
    assert (spending.count("a", dollar, True), spending.reached) == (None, None)
    assert spending.count("b", Total(), False) is None
    assert (spending.total.cost_text, await spending.admit("c")) == ("at least $1.00", False)


def test_caps_are_read_from_the_file_and_bad_ones_are_refused(cli):
    Path("tallyboard.toml").write_text('max_cost = "$7.50"\nmax_tokens = 2_000_000\n')
    config = load(Path.cwd(), {})
    assert (config.max_cost, config.max_tokens) == (7.5, 2_000_000)
    for bad in ("0", "-1", "nan", "true", '"5,50"'):
        Path("tallyboard.toml").write_text(f"max_cost = {bad}\n")
        with pytest.raises(Refusal, match="US dollars above 0"):
            load(Path.cwd(), {})
    assert "US dollars above 0" in cli.run("work", "--max-cost", "inf", "--", "true").stderr
