import ast
import json
import logging
from pathlib import Path

import pytest

from tallyboard.board.workspace.locate import Place
from tallyboard.fleet.admin import log
from tallyboard.kernel import Refusal
from tests.support.processes import next_line, started

logger = logging.getLogger("tallyboard")
OUR_CODE = log._OUR_CODE


@pytest.fixture(autouse=True)
def this_file_is_ours(monkeypatch):
    monkeypatch.setattr(log, "_OUR_CODE", (*OUR_CODE, __file__))


def recording(board=None):
    return log.recording("mcp", board, Place.here())


def messages(cli, *options):
    return [json.loads(line)["message"] for line in cli("logs", "--json", *options).splitlines()]


async def test_a_failure_is_logged_with_its_place_and_without_its_text(world, monkeypatch):
    def fail(self, given):
        raise KeyError(given["tasks"][0]["title"])

    monkeypatch.setattr("tallyboard.board.protocol.arguments.Arguments.parse", classmethod(fail))
    text = "zebra"
    with recording():
        assert (await world.lead.add_tasks(tasks=[{"title": text}]))["error"] == "internal"
        logging.getLogger("some.library").warning(f"cannot parse {text}")
        logger.warning("cannot use %s after %d tries: %s", text, 3, Refusal("busy", text))
        logger.error(
            "cannot use %r", {"title": text}, exc_info=ExceptionGroup(text, [OSError(2, text, text)])
        )
        exec(compile("logger.error(text)", "plug_in.py", "exec"))

    assert text not in log.path().read_text()
    assert log.path().stat().st_mode & 0o777 == 0o600
    entries = log.Reader(None).new()
    assert [entry["message"] for entry in entries] == [
        "started",
        "add_tasks failed",
        "[withheld]",
        "cannot use [withheld] after 3 tries: Refusal (busy)",
        "cannot use '[withheld]'",
        "[withheld]",
        "stopped",
    ]
    (error,) = entries[1]["errors"]
    assert (error["type"], error["frames"][-1].split()[-1]) == ("KeyError", "fail")


def test_every_template_of_ours_is_a_literal():
    levels = ("warning", "error", "exception", "critical")
    calls = [
        (f"{path}:{node.lineno}", node.args[0])
        for folder in OUR_CODE
        for path in Path(folder).rglob("*.py")
        if "logging" in (source := path.read_text())
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.Call) and getattr(node.func, "attr", "") in levels
        if "log" in ast.unparse(node.func.value).lower()
    ]
    assert len(calls) > 10
    assert [where for where, template in calls if not isinstance(template, ast.Constant)] == []


def test_a_recurring_fault_is_counted(monkeypatch):
    with recording():
        for quiet_s in (60, 60, 60, 0):
            monkeypatch.setattr(log, "_QUIET_S", quiet_s)
            logger.warning("again")
    assert [entry.get("repeats") for entry in log.Reader(None).new()[1:-1]] == [None, 2]


def test_the_log_is_bounded_and_a_follower_misses_nothing(monkeypatch):
    monkeypatch.setattr(log, "FILE_BYTES", 1000)
    reader, seen = log.Reader(None), []
    with recording():
        for number in range(100):
            logger.warning("%d", number)
            seen += reader.new() if number % 3 == 0 else []
    assert [entry["message"] for entry in seen] == ["started", *map(str, range(100))]
    assert sum(file.stat().st_size for file in log.path().parent.glob("log*")) < 2500


def test_logs_shows_this_boards_latest_and_passes_over_a_torn_line(cli):
    assert "Nothing has been logged" in cli.run("logs").stderr
    with recording("other"):
        pass
    with log.path().open("a") as file:
        file.write('{"at":\n')
    with pytest.raises(Refusal), recording():
        raise Refusal("forbidden", "tbk_secret")
    assert messages(cli) == ["started", "stopped by an error"]
    assert (len(messages(cli, "--all")), len(messages(cli, "-n", 1)), messages(cli, "-n", 0)) == (4, 1, [])
    assert "Refusal (forbidden)" in cli("logs")


def test_a_process_runs_with_nowhere_to_log(monkeypatch, tmp_path, caplog):
    Path("file").touch()
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "file"))
    with recording():
        logger.warning("still here")
    assert caplog.messages == ["still here"]


@pytest.mark.slow
@pytest.mark.parametrize("server", [("serve", "--port", 0), ("mcp",)])
async def test_following_shows_a_real_server_start(world, server):
    board = ("--board", world.location)
    async with (
        started(world.clock, "logs", "--follow", "--json", *board) as follower,
        started(world.clock, *server, *board) as process,
    ):
        entry = json.loads(await next_line(follower))
    assert (entry["process"], entry["pid"], entry["message"]) == (server[0], process.pid, "started")
