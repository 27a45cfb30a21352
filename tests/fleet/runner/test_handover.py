"""What a command under `work` is given, and what its returns count for."""

from pathlib import Path

import pytest

from tests.fleet.runner.test_work import add, work

pytestmark = pytest.mark.slow


def test_every_command_gets_the_goal_the_decisions_and_the_answers(cli):
    cli.run("init")
    cli.call("update_state", uri="run/state/current", digest="Ship it.", body="No new dependencies.")
    cli.call("update_state", uri="api/decision/db", digest="Use SQLite.", body="")
    add(cli, "top", labels=["py"])
    add(cli, "part", parent="top")
    cli.run("task", "answer", "top", "Port 8080.")
    assert work(cli, 'cat > "$TALLYBOARD_TASK_ID.txt"', "--label", "py")["counts"] == {"done": 2}
    for name in ("part", "top"):
        given = Path(f"{name}.txt").read_text()
        assert all(text in given for text in ("No new dependencies.", "Use SQLite.", "Port 8080."))


def test_a_runner_that_cannot_start_its_command_never_parks_the_task(cli):
    cli.run("init")
    cli.run("config", "tasks.max_returns", "1")
    add(cli, "a")
    assert cli.run("work", "--", "sh", "-c", "exit 127").exit_code != 0
    shown = cli.json("task", "show", "a")
    assert (shown["task"]["state"], shown["attempts"][0]["outcome"]) == ("ready", "returned")
