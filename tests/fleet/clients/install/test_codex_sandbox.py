"""Commands in Codex's sandbox may write the board, and nothing more."""

import asyncio
import socket
import tomllib

import pytest

from tallyboard.board.event_loop import EventLoop
from tallyboard.fleet.clients.install.status import inspect
from tests.support.projects import put, repository

CODEX = ("--client", "codex")


def roots(config):
    return (
        tomllib.loads(config.read_text("utf-8-sig")).get("sandbox_workspace_write", {}).get("writable_roots")
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    "before",
    [
        'model = "m"',
        '\ufeff# mine\r\nmodel = "m"\r\n',
        "[sandbox_workspace_write]\nnetwork_access = false\n\n# next\n[other]\na = 1\n",
        '[sandbox_workspace_write]\nwritable_roots = [\n  "/mine", # why\n]\n',
        "sandbox_workspace_write = { writable_roots = [] }\n",
    ],
)
def test_each_project_adds_its_board_and_takes_it_out_again(cli, home, repo, tmp_path, monkeypatch, before):
    config, other = home / ".codex/config.toml", repository(tmp_path / "other")
    put(config, "").write_bytes(before.encode())
    own = roots(config) or []
    boards = [f"{folder}/.git/tallyboard" for folder in (repo, other)]
    for folder in (repo, other, other):
        monkeypatch.chdir(folder)
        cli("install", *CODEX)
    assert roots(config) == own + boards
    monkeypatch.chdir(repo)
    cli("uninstall")
    assert roots(config) == own + boards[1:]
    monkeypatch.chdir(other)
    cli("uninstall")
    assert config.read_bytes() == before.encode()


@pytest.mark.parametrize(
    ("before", "options"),
    [('default_permissions = "mine"\n', ()), ("", ("--board", "shared")), ("", ("--scope", "project"))],
)
def test_no_other_folder_or_kind_of_settings_is_opened(cli, home, before, options):
    config = put(home / ".codex/config.toml", before)
    cli("install", *CODEX, *options)
    assert roots(config) is None


def test_the_old_place_of_a_moved_project_is_closed_again(cli, home, repo, tmp_path, monkeypatch):
    cli("install", *CODEX)
    monkeypatch.chdir(repo.rename(tmp_path / "moved"))
    cli("install", *CODEX)
    assert roots(home / ".codex/config.toml") == [f"{tmp_path}/moved/.git/tallyboard"]


def test_the_user_can_keep_a_board_out_of_the_sandbox(cli, home, repo, tmp_path, monkeypatch):
    cli("install", *CODEX)
    config = home / ".codex/config.toml"
    config.write_text(config.read_text().partition("[sandbox_workspace_write]")[0])
    assert [one.state for one in inspect(repo)] == ["installed"]
    monkeypatch.chdir(repository(tmp_path / "other"))
    cli("install", *CODEX)
    assert roots(config) == [f"{tmp_path}/other/.git/tallyboard"]


def test_the_server_gets_the_variables_that_codex_would_withhold(cli, home):
    cli("install", *CODEX)
    server = tomllib.loads((home / ".codex/config.toml").read_text())["mcp_servers"]["tallyboard"]
    assert {"TALLYBOARD_BACKUPS", "TALLYBOARD_SNAPSHOTS", "HTTPS_PROXY", "NO_PROXY"} <= {*server["env_vars"]}


def test_a_thread_wakes_the_loop_where_sending_is_forbidden(monkeypatch):
    def forbidden(*arguments):
        raise PermissionError

    monkeypatch.setattr(socket.socket, "send", forbidden)
    loop = EventLoop()
    try:
        loop.call_soon_threadsafe(int)
        assert loop._ssock.recv(8) == b"\0"
        assert loop.run_until_complete(asyncio.to_thread(int, "7")) == 7
    finally:
        loop.close()
