"""Who gets the same shared process."""

import os
import subprocess

import pytest

from tallyboard.board.workspace.locate import Place, locate
from tallyboard.fleet.clients.hooks import socket_client
from tallyboard.kernel import limits
from tallyboard.transports.cli.options import TOOL_SETS
from tallyboard.transports.shared import address, host, thin


@pytest.mark.parametrize(
    "variable", ["HOME", "TMPDIR", "PGHOST", "AWS_PROFILE", "TALLYBOARD_HOST", "https_proxy"]
)
def test_what_the_process_would_read_decides(monkeypatch, variable):
    before = address.name("board")
    monkeypatch.setenv(variable, "/other")
    assert address.name("board") != before
    assert address.process_variables()[variable] == "/other"


def test_who_is_calling_does_not_decide_and_stays_out_of_the_process(monkeypatch):
    before = address.name("board")
    for name in ("TOKEN", "AGENT", "TASK_ID", "FENCE", "SLOT", "BOARD", "NOTIFY_URLS"):
        monkeypatch.setenv(f"TALLYBOARD_{name}", "mine")
    monkeypatch.setenv("MODEL_API_KEY", "mine")
    # A client's shell has another PATH than its servers, and `work` sets git's variables for each worktree.
    monkeypatch.setenv("PATH", "/shell/bin")
    monkeypatch.setenv("GIT_CONFIG_PARAMETERS", "mine")
    assert address.name("board") == before != address.name("another")
    assert "mine" not in address.process_variables().values()


@pytest.mark.parametrize(
    ("variable", "value", "is_relative"),
    [("PGPASSFILE", "pass", True), ("PGSSLROOTCERT", "ca.pem", True), ("PGSSLROOTCERT", "system", False)],
)
def test_a_file_in_the_callers_folder_is_passed_on_by_its_whole_path(
    monkeypatch, variable, value, is_relative
):
    monkeypatch.setenv(variable, value)
    assert address.process_variables()[variable] == (os.path.abspath(value) if is_relative else value)


async def test_a_url_that_names_a_file_in_the_callers_folder_is_not_shared():
    greeting = {"folder": os.getcwd(), "board": "postgresql:///db?host=/nowhere&sslrootcert=ca.pem"}
    with pytest.raises(FileNotFoundError, match="current folder"):
        await host.opened(greeting, "").__aenter__()


def test_installing_any_package_or_version_decides(monkeypatch, tmp_path):
    monkeypatch.setattr("sys.path", ["", str(tmp_path)])
    names = [address.name("board")]
    (tmp_path / "plug_in-1.0.dist-info").mkdir()
    names.append(address.name("board"))
    (tmp_path / "plug_in-1.0.dist-info").rename(tmp_path / "plug_in-1.1.dist-info")
    assert len({*names, address.name("board")}) == 3


@pytest.mark.slow
@pytest.mark.parametrize("given", [None, "../elsewhere", "~/board"])
def test_the_guess_is_where_the_board_is(tmp_path, monkeypatch, given):
    git = ["git", "-c", "user.name=A", "-c", "user.email=a@b", "-C", "main"]
    for folder in ("main/below", "plain/.tallyboard", "plain/below"):
        os.makedirs(folder)
    for words in ("init -q", "commit -q --allow-empty -m.", "worktree add -q ../linked"):
        subprocess.run([*git, *words.split()], check=True)
    for folder in ("main", "main/below", "linked", "plain/below"):
        monkeypatch.chdir(tmp_path / folder)
        place = Place.here()
        assert address.project(given, os.getcwd()) == (locate(given, place), str(place.root))


def test_the_pipe_knows_the_limit_and_the_tool_sets_without_importing_them():
    assert (limits.REQUEST_BYTES, tuple(TOOL_SETS.choices)) == (socket_client.MESSAGE_BYTES, thin.TOOL_SETS)
