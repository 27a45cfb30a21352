"""`install --board URL`, and what a teammate with and without the setting meets."""

import asyncio
import json
import subprocess
import sys
from pathlib import Path

import pytest

from tallyboard.board.workspace import remote_config
from tallyboard.fleet.clients.install import launcher
from tallyboard.transports.http import server
from tallyboard.transports.http.bind import Binding
from tests.support.certificates import Issuer
from tests.support.postgres import free_port
from tests.support.projects import git, snapshot
from tests.support.world import World

ADVICE = "tallyboard install --board URL"


@pytest.fixture
def run(cli):
    """On a thread, since the server is on this loop."""

    async def run(*words, token=None, **variables):
        return await asyncio.to_thread(cli.run, *words, env={"TALLYBOARD_TOKEN": token, **variables})

    return run


@pytest.fixture
async def token(world):
    return await world.token("dana", "planner")


@pytest.fixture
async def installed(run, url, token):
    result = await run("install", "--board", url, "--client", "claude", "--scope", "project", token=token)
    assert result.exit_code == 0, result.output


@pytest.fixture
def teammate(installed, repo, tmp_path, monkeypatch):
    git("add", "-A")
    git("commit", "-qm", "Use the team's board")
    git("clone", "-q", repo, tmp_path / "clone")
    monkeypatch.chdir(tmp_path / "clone")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "their config"))


def holding(text, *folders):
    return [path for path, (_, held) in snapshot(*folders).items() if held and text in str(held)]


@pytest.mark.slow
async def test_the_token_goes_to_the_user_and_only_the_id_to_the_repository(
    world, run, url, token, home, repo
):
    await run("install", "--client", "claude", "--board", "old")
    await run("init")
    result = await run("install", "--board", f"{url}/", token=token)
    assert f"the board 'test' at {url}" in result.stdout
    assert "create  ~/.config/tallyboard/boards.json" in result.stdout
    assert "Commit the project's files" in result.stdout
    assert "tallyboard stays as it is" in result.stdout
    assert json.loads(Path(remote_config.MARKER).read_text()) == {
        "board": (await world.operator.head())["board"],
        "name": "test",
    }
    assert holding(token, home, repo) == holding(url, home, repo) == [remote_config.settings_path()]
    assert remote_config.settings_path().stat().st_mode & 0o777 == 0o600
    assert "board=''" in launcher.path().read_text()
    await run("task", "add", "a")
    assert [event.grant for event in await world.events("task.added")] == ["dana"]
    for again in (("install",), ("install", "--board", url)):
        assert (await run(*again)).stdout == "Nothing to change.\n"


async def test_a_dry_run_or_a_refusal_changes_nothing_and_shows_no_token(run, url, token, home, repo):
    (home / ".config").mkdir()
    before = snapshot(home, repo)
    shown = (await run("install", "--board", url, "--dry-run", token=token)).stdout
    assert f"{url}, with its token" in shown
    assert remote_config.MARKER in shown
    assert token not in shown
    for given, why in ((None, "needs a token"), ("tbk_wrong", "not one of this board's")):
        assert why in (await run("install", "--board", url, "--client", "claude", token=given)).stderr
    assert snapshot(home, repo) == before
    assert not (repo / ".git/tallyboard").exists()


@pytest.mark.slow
async def test_another_boards_url_does_not_move_the_project_by_accident(
    world, installed, run, clock, tmp_path
):
    marker = Path(remote_config.MARKER).read_text()
    async with (
        World(str(tmp_path / "other"), clock) as other,
        server.serving(other.dispatcher, server.bind("127.0.0.1", 0)) as url,
    ):
        token = await other.token("dana")
        assert "delete that file first" in (await run("install", "--board", url, token=token)).stderr
        assert (Path(remote_config.MARKER).read_text(), remote_config.saved_at(url)) == (marker, None)
        Path(remote_config.MARKER).unlink()
        await run("install", "--board", url, token=token)
        assert (await run("head")).stdout.strip() == await other.head()


@pytest.mark.slow
async def test_uninstall_keeps_the_teams_marker_and_forgets_the_token_only_if_asked(
    installed, run, url, home
):
    assert "--forget deletes them" in (await run("uninstall")).stdout
    assert (await run("head")).exit_code == 0
    assert f": {url}, with its token" in (await run("uninstall", "--forget", "--dry-run")).stdout
    assert remote_config.saved_at(url)
    await run("uninstall", "--forget")
    assert not remote_config.settings_path().parent.exists()
    assert ADVICE in (await run("head")).stderr
    assert (await run("uninstall", "--forget")).stdout == "Nothing to change.\n"


async def test_a_teammate_without_the_setting_is_told_so_and_gets_no_board(world, teammate, run, url):
    commands = (
        "status",
        "init",
        "task add a",
        "mcp",
        "web",
        "install",
        "install --dry-run",
        "service install",
    )
    for words in commands:
        result = await run(*words.split())
        assert (result.exit_code, ADVICE in result.stderr) == (1, True), (words, result.output)
    assert not Path(".git/tallyboard").exists()
    assert (await run("install", "--board", url, token=await world.token("eli"))).exit_code == 0
    assert git("status", "--porcelain").stdout == ""
    assert json.loads((await run("call", "join")).stdout)["agent"] == "eli"


@pytest.mark.slow
async def test_hooks_and_doctor_tell_such_a_teammate_too_and_brief_one_who_has_it(world, teammate, run, url):
    async def hook(event):
        line = [
            sys.executable,
            "-c",
            "from tallyboard.transports.launch import main; main()",
            "hook",
            "claude",
        ]
        given = json.dumps({"hook_event_name": event, "session_id": "s", "cwd": str(Path.cwd())})
        return await asyncio.to_thread(
            subprocess.run, line, input=given, capture_output=True, text=True, check=True
        )

    assert (
        ADVICE in json.loads((await hook("SessionStart")).stdout)["hookSpecificOutput"]["additionalContext"]
    )
    assert ADVICE in (await hook("UserPromptSubmit")).stderr
    board, *_ = json.loads((await run("doctor", "--json")).stdout)["findings"]
    assert (board["status"], board["fix"].endswith(ADVICE)) == ("fail", True)
    assert not Path(".git/tallyboard").exists()
    await run("install", "--board", url, token=await world.token("eli"))
    await world.add("a")
    assert "do a" in (await hook("SessionStart")).stdout


async def test_service_says_that_a_remote_board_has_its_server(installed, run):
    for action in ("install", "status", "uninstall"):
        assert "has a server already" in (await run("service", action)).stderr
    assert "on its own machine" in (await run("restore")).stderr


@pytest.mark.slow
async def test_web_and_doctor_use_the_saved_token_and_issuer_and_pass_over_a_dead_server(
    world, run, tmp_path
):
    issuer, token = Issuer(tmp_path / "tls"), await world.token("dana", "reader")
    binding = Binding.decide("127.0.0.1", ["127.0.0.1"], issuer.cert, issuer.key)

    async def findings():
        found = json.loads((await run("doctor", "--json")).stdout)["findings"]
        return [f"{one['check']} {one['status']}" for one in found]

    async with server.serving(world.dispatcher, server.bind("127.0.0.1", 0), binding=binding) as url:
        both = f"https://127.0.0.1:{free_port()},{url}"
        await run("install", "--board", both, token=token, TALLYBOARD_CA_FILE=issuer.file)
        assert json.loads((await run("web", "--no-browser", "--json")).stdout)["link"].startswith(
            f"{url}/web/enter"
        )
        remote_config.settings_path().chmod(0o644)
        found = await findings()
        assert found[:5] == ["board ok", "server warn", "server ok", "token warn", "chain skip"]
        assert found[-1] == "mcp ok"
        await world.operator.revoke(name="dana")
        assert {"board fail", "mcp skip"} <= set(await findings())
        bundle = (await run("support-bundle", "--out", "-")).stdout
        assert "revoked" in bundle
        assert token not in bundle


@pytest.mark.parametrize("kind", ["open", "with its own tokens", "a copy"])
async def test_install_and_doctor_refuse_urls_of_different_boards(world, run, clock, tmp_path, kind):
    token = None if kind == "open" else await world.token("dana")
    if kind == "a copy":
        await run("backup", tmp_path / "other", "--board", world.location)
        await world.add("a")
    async with (
        World(str(tmp_path / "other"), clock) as other,
        server.serving(world.dispatcher, server.bind("127.0.0.1", 0), is_open=not token) as one,
        server.serving(world.dispatcher, server.bind("127.0.0.1", 0), is_open=not token) as same,
        server.serving(other.dispatcher, server.bind("127.0.0.1", 0), is_open=not token) as two,
    ):
        for urls in (f"{one},{two}", f"{two},{same},{one}"):
            assert "different boards" in (await run("install", "--board", urls, token=token)).stderr
            assert (remote_config.saved_at(urls), Path(remote_config.MARKER).exists()) == (None, False)
        board, *_ = json.loads((await run("doctor", "--json", "--board", urls, token=token)).stdout)[
            "findings"
        ]
        assert (board["status"], "different boards" in board["message"]) == ("fail", True)
        assert (await run("install", "--board", f"{one},{same}", token=token)).exit_code == 0
