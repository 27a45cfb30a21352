"""Which board a command finds, and what it records of the checkout around it."""

import os
import subprocess
from pathlib import Path

import pytest


def git(*arguments):
    env = {**os.environ, "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    line = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.com", *map(str, arguments)]
    return subprocess.run(line, env=env, check=True, capture_output=True, text=True).stdout.strip()


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    """The current folder, with a worktree `side` beside it."""
    main = tmp_path.resolve() / "project"
    git("init", "-b", "main", main)
    monkeypatch.chdir(main)
    git("commit", "--allow-empty", "-m", "first")
    git("worktree", "add", "-b", "feature/x", "../side")
    return main


def test_one_board_from_the_checkout_a_subfolder_a_worktree_and_a_symlink(bare_cli, checkout, monkeypatch):
    (checkout / "src/deep").mkdir(parents=True)
    (checkout.parent / "link").symlink_to(checkout / "src")
    places = [checkout.parent / name for name in ("side", "project", "project/src/deep", "link")]
    for place in places:
        monkeypatch.chdir(place)
        assert bare_cli.json("init")["name"] == "project"
        bare_cli("task", "add", place.name)
    monkeypatch.chdir(checkout)
    assert git("status", "--porcelain") == ""
    git("clean", "-fdx")
    assert [task["title"] for task in bare_cli.json("status")["tasks"]] == [place.name for place in places]
    assert list(checkout.parent.rglob("board.db")) == [checkout / ".git/tallyboard/board.db"]


def test_outside_git_only_init_makes_a_board_and_it_is_found_from_below(bare_cli, tmp_path, monkeypatch):
    for words in ("status", "task add a", "export", "verify", "watch", "mcp", "serve --port 0"):
        result = bare_cli.run(*words.split())
        assert result.exit_code == 1
        assert "tallyboard init" in result.stderr
    assert not list(tmp_path.rglob("board.db"))
    head = bare_cli.json("init")["cursor"]
    Path("a/b").mkdir(parents=True)
    monkeypatch.chdir("a/b")
    assert bare_cli("head") == head


def test_in_git_a_command_that_finds_no_board_makes_none(bare_cli, checkout):
    for words in ("status", "task add a", "export", "rebuild"):
        assert "tallyboard init" in bare_cli.run(*words.split()).stderr
    assert not (checkout / ".git/tallyboard").exists()


def test_the_option_comes_before_the_environment_and_that_before_the_folder(cli):
    for name in ("option", "environment"):
        cli("init", "--board", name, "--name", name)
    env = {"TALLYBOARD_BOARD": "environment"}
    assert cli.json("head", "--board", "option", env=env)["name"] == "option"
    assert cli.json("head", env=env)["name"] == "environment"
    assert cli.json("head")["name"] == "demo"


@pytest.mark.parametrize(
    ("step", "branch"), [("status", "feature/x"), ("pack-refs --all", "feature/x"), ("switch --detach", None)]
)
def test_the_hand_over_says_where_the_work_is(bare_cli, checkout, monkeypatch, step, branch):
    bare_cli("init")
    bare_cli.call("add_tasks", tasks=[{"id": "a", "title": "a"}, {"title": "b", "after": ["a"]}])
    monkeypatch.chdir("../side")
    fence = bare_cli.call("claim_task", "ann")["task"]["fence"]
    git("commit", "--allow-empty", "-m", "the work")
    git(*step.split())
    commit = git("rev-parse", "HEAD")
    bare_cli.call("release_task", "ann", id="a", fence=fence, outcome="done", digest="ok")

    monkeypatch.chdir(checkout)
    (work,) = bare_cli.call("claim_task", "bob")["prerequisites"]
    assert (work.get("branch"), work["commit"]) == (branch, commit[:12])
    assert work["worktree"] == str(checkout.parent / "side")
    shown = bare_cli("task", "show", "t1")
    assert work["commit"] in shown
    assert work["worktree"] in shown


def test_a_board_in_a_folder_that_anyone_can_enter_is_closed_to_them(bare_cli):
    folder = Path("shared")
    folder.mkdir()
    folder.chmod(0o755)
    bare_cli("init", "--board", folder)
    bare_cli("note", "put", "a/note/b", "large " * 3000, "-d", "gist", "--board", folder)
    assert [(folder / name).stat().st_mode & 0o007 for name in ("board.db", "artifacts")] == [0, 0]
