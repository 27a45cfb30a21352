"""What a command imports is most of what it costs."""

import json
import subprocess
import sys

import pytest

from tests.support.processes import environment

pytestmark = pytest.mark.slow

EVERYDAY = "task status note send inbox brief paths call"
# No everyday command needs these.
HEAVY = """
    mcp starlette uvicorn anyio httpx2 psycopg boto3 numpy onnxruntime yaml chardet markdown_it psutil
    cryptography jsonschema rich.console tallyboard.board.importers tallyboard.board.operations.page
    tallyboard.board.operations.landing.commands tallyboard.board.operations.tasks.importing
    tallyboard.board.operations.report tallyboard.board.semantic tallyboard.board.remote
    tallyboard.fleet.runner tallyboard.fleet.landing tallyboard.fleet.clients.install
    tallyboard.transports.http tallyboard.transports.mcp
"""
# Nor these, until it opens a board in its own process.
OF_AN_OPEN_BOARD = """
    pydantic sqlite3 importlib.metadata tallyboard.board.wiring tallyboard.board.dispatch
    tallyboard.kernel.kernel tallyboard.kernel.past
"""


def imported_by(code):
    line = [sys.executable, "-c", f"{code}\nimport sys; print(*sys.modules)"]
    return set(subprocess.check_output(line, text=True).split())


def watched(tmp_path, *words):
    report = tmp_path / "imports.json"
    line = [sys.executable, "-m", "tests.support.watched_cli", report, *words]
    env = environment(TALLYBOARD_AGENT="ann", TALLYBOARD_SHARE="off")
    done = subprocess.run(line, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return json.loads(report.read_text())


def test_an_everyday_command_starts_without_what_an_open_board_needs():
    code = "from tallyboard.transports.cli import tallyboard as group\n"
    code += f"for name in {EVERYDAY.split()}: group.commands[name]"

    assert not imported_by(code) & {*HEAVY.split(), *OF_AN_OPEN_BOARD.split()}


def test_the_python_api_is_imported_without_any_operation():
    code = "from tallyboard.board import Board, SyncBoard\nimport sys\n"
    code += "assert not [name for name, one in sys.modules.items() if 'PROVIDES' in dir(one)]"

    assert not imported_by(code) & {*HEAVY.split(), "click"}


def test_everyday_commands_import_nothing_heavy_and_nothing_under_the_write_lock(cli, tmp_path, present):
    cli("init")
    cli("task", "add", "First")
    cli.call("update_state", uri="run/state/current", digest="Ship it.")
    fence = cli.call("claim_task", agent="ann")["task"]["fence"]
    done = {"id": "t1", "fence": fence, "outcome": "done", "digest": "Done.", "next": True}
    for words in (
        ["task", "list"],
        ["task", "add", "Zweite Größe"],
        ["call", "release_task", json.dumps(done)],
        ["call", "claim_task"],
        ["call", "update_state", '{"uri": "project/note/a", "digest": "A fact."}'],
        ["send", "--to", "lead", "Hello"],
    ):
        found = watched(tmp_path, *words)

        assert not {*found["imported"]} & {*HEAVY.split()}, words
        assert found["under_lock"] == [], words


def test_a_long_running_process_has_every_operation_before_its_first_call(cli):
    cli("init")
    code = """
import asyncio
from tallyboard.board.connect import connect
from tallyboard.board.workspace.locate import Place

async def main():
    async with connect(None, Place.here()) as board:
        board.start_upkeep()

asyncio.run(main())
"""
    operations = {
        name
        for name in imported_by("from tallyboard.board import wiring; wiring.operations()")
        if "tallyboard" in name
    }

    assert operations <= imported_by(code)
