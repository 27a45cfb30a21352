"""`doctor` starts what the client starts."""

import json
import os

import pytest

from tallyboard.fleet.clients.install import launcher
from tests.support.projects import move_home, repository

pytestmark = pytest.mark.slow


@pytest.fixture
def home(tmp_path, monkeypatch):
    return move_home(monkeypatch, tmp_path / "home")


@pytest.fixture
def cli(home, tmp_path, monkeypatch, bare_cli):
    monkeypatch.chdir(repository(tmp_path / "app"))
    # The server that it starts has the real clock.
    bare_cli.clock = None
    return bare_cli


def findings(cli):
    return {one["check"]: one for one in json.loads(cli.run("doctor", "--json").stdout)["findings"]}


def test_where_git_refuses_the_owner_the_client_has_its_tools_and_doctor_names_the_cause(cli, monkeypatch):
    cli("install", "--client", "claude", "--tools", "store")
    monkeypatch.setenv("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1")
    found = findings(cli)
    assert (found["mcp"]["status"], found["git"]["status"]) == ("ok", "fail")
    assert found["git"]["fix"] == f"git config --global --add safe.directory {os.getcwd()}"


def test_a_server_with_no_tools_is_a_failure(cli, monkeypatch):
    monkeypatch.setattr(launcher, "_case", lambda key, project: "")
    cli("install", "--client", "claude")
    found = findings(cli)["mcp"]
    assert (found["status"], "no tools" in found["message"]) == ("fail", True)


def test_an_argument_that_the_user_added_is_tried(cli, home):
    cli("install", "--client", "claude")
    config = json.loads((home / ".claude.json").read_text())
    config["mcpServers"]["tallyboard"]["args"].append("--chanel")
    (home / ".claude.json").write_text(json.dumps(config))
    assert findings(cli)["mcp"]["status"] == "fail"
