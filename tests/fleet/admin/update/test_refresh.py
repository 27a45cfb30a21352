import json
import shutil
import subprocess
from pathlib import Path

import pytest

from tallyboard.fleet.clients.install import manifest
from tallyboard.fleet.clients.install.clients import CLIENTS

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    for name in ("CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME", "COPILOT_HOME", "PI_CODING_AGENT_DIR"):
        monkeypatch.delenv(name, raising=False)
    return tmp_path / "home"


def git(*words):
    subprocess.run(["git", "-c", "user.name=Ann", "-c", "user.email=a@example.com", *words], check=True)


@pytest.mark.parametrize("kind", ["plain", "clone", "submodule", "bare"])
def test_each_kind_of_project_is_refreshed_from_anywhere(bare_cli, kind, tmp_path, monkeypatch):
    git("init", "first")
    git("-C", "first", "commit", "--allow-empty", "-m", "One")
    project = tmp_path / ("first/shop" if kind == "submodule" else "shop")
    if kind == "submodule":
        git("-C", "first", "-c", "protocol.file.allow=always", "submodule", "add", tmp_path / "first", "shop")
    elif kind == "bare":
        git("clone", "--bare", "first", "bare.git")
        git("-C", "bare.git", "worktree", "add", project)
    elif kind == "clone":
        git("clone", "first", project)
    project.mkdir(exist_ok=True)
    monkeypatch.chdir(project)
    bare_cli("install", "--client", "claude", "--scope", "project")
    worker = next(project.glob(".claude/agents/*"))
    current = worker.read_text()
    worker.write_text(f"{current}An older line.\n")
    monkeypatch.chdir(tmp_path)
    reply = bare_cli.json("update", "--refresh")
    assert (reply["refreshed"], worker.read_text()) == ([str(worker)], current)
    assert f"Commit the changed files in {project}." in reply["notes"]


@pytest.mark.parametrize("scope", ["user", "project"])
def test_every_client_is_found_and_already_current(bare_cli, scope):
    bare_cli("install", "--scope", scope, *(f"--client={name}" for name in CLIENTS))
    reply = bare_cli.json("update", "--refresh")
    assert (reply["refreshed"], reply["notes"]) == ([], [])


def test_nothing_comes_back_that_was_removed_or_is_another_installations(
    bare_cli, home, tmp_path, monkeypatch
):
    for name, client in (("kept", "claude"), ("gone", "codex"), ("theirs", "cursor")):
        git("init", tmp_path / name)
        monkeypatch.chdir(tmp_path / name)
        bare_cli("install", "--client", client, "--guard")
    shutil.rmtree(tmp_path / "gone")
    installs = json.loads(manifest.path().read_text())
    installs["projects"][str(tmp_path / "theirs/.git")]["command"] = ["/elsewhere/tallyboard"]
    manifest.path().write_text(json.dumps(installs))
    removed = [home / ".claude.json", home / ".cursor/hooks.json", tmp_path / "kept/.git/hooks/pre-commit"]
    for file in removed:
        file.unlink()
    assert "Claude Code was left alone" in bare_cli("update", "--refresh")
    assert not any(map(Path.exists, [*removed, tmp_path / "gone"]))


def test_a_board_that_was_taken_out_of_codexs_sandbox_comes_back_only_by_install(bare_cli, home, tmp_path):
    git("init")
    bare_cli("install", "--client", "codex")
    config, root = home / ".codex/config.toml", f'"{tmp_path}/.git/tallyboard"'
    config.write_text(config.read_text().replace(root, ""))
    assert bare_cli.json("update", "--refresh")["refreshed"] == []
    bare_cli("install", "--client", "codex")
    assert root in config.read_text()
