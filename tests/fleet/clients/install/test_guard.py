import asyncio
import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters

from tallyboard.fleet.clients import guard
from tallyboard.fleet.clients.install import launcher
from tallyboard.fleet.clients.install.status import inspect
from tests.support.processes import ROOT
from tests.support.projects import git, put, repository, snapshot

PYTHON = f"#!{sys.executable}\n"
SAYS = "echo theirs >&2; test ! -e fail\n"
PYTHON_SAYS = "import os, sys; print('theirs', file=sys.stderr); sys.exit(os.path.exists('fail'))\n"


def stage(*names):
    for name in names:
        put(os.fsdecode(name), f"The text of {name!r}\n")
    git("add", ".")


@pytest.fixture
def held(cli):
    """Ann holds src/ alone, and docs/ shared."""
    stage("src/old.py", "free.py")
    git("commit", "-qm", "Add")
    cli("init")
    cli.call("claim_paths", "ann", paths=["src/"], reason="renaming \x1b[2J")
    cli.call("claim_paths", "ann", paths=["docs/"], shared=True)


def files(cli, *options):
    result = cli.run("guard", "--json", "--agent", "bob", "--mode", "warn", *options)
    return [holder["file"] for holder in json.loads(result.stdout)["holders"]]


@pytest.mark.parametrize(
    ("change", "file"),
    [
        (("rm", "src/old.py"), "src/old.py"),
        (("mv", "src/old.py", "new.py"), "src/old.py"),
        (("mv", "free.py", "src/new.py"), "src/new.py"),
    ],
)
def test_deletions_and_both_sides_of_a_rename_count(cli, held, change, file):
    git(*change)
    assert files(cli) == [file]


def test_paths_that_wait_for_a_review_are_named_with_a_way_to_merge(cli, held):
    cli("task", "add", "Build", "--id", "b", "--path", "lib/", "--review")
    cli.do("b")
    stage("lib/a.py")
    refused = cli.run("guard", "--agent", "lead")
    assert (refused.exit_code, "ann holds lib/ until its task is done (task b: Build)" in refused.stderr) == (
        1,
        True,
    )
    assert "TALLYBOARD_GUARD=warn" in refused.stderr
    assert cli.run("guard", "--agent", "lead", env={"TALLYBOARD_GUARD": "warn"}).exit_code == 0


def test_any_name_is_checked_from_any_folder_and_in_any_number(cli, held, monkeypatch):
    monkeypatch.setattr(guard, "PATHS_PER_CALL", 2)
    odd = ["src/-a *.py", "src/[id].tsx", "src/a\r\nb", "src/权限"]
    stage(*odd, b"src/\xff", "src2/a", "docs/a", "@types/a")
    put("src/unstaged", "")
    git("config", "diff.relative", "true")
    monkeypatch.chdir("docs")
    assert sorted(files(cli)) == sorted([*odd, "src/?"])


def test_it_blocks_by_default_only_when_it_knows_who_commits(cli, held):
    stage("src/a.py")
    for mode, agent, outcome in [
        (None, "bob", "block"),
        (None, "ann", "pass"),
        (None, None, "warn"),
        ("warn", "bob", "warn"),
        ("BLOCK", None, "block"),
        ("block", "ann", "pass"),
        ("off", "bob", "pass"),
    ]:
        result = cli.run("guard", env={"TALLYBOARD_GUARD": mode, "TALLYBOARD_AGENT": agent})
        assert result.exit_code == (outcome == "block")
        assert ("src/a.py: ann holds src/ for 30m more" in result.stderr) == (outcome != "pass")
        assert "\x1b" not in result.stderr
    wrong = cli.run("guard", env={"TALLYBOARD_GUARD": "blok"})
    assert (wrong.exit_code, "TALLYBOARD_GUARD" in wrong.stderr) == (2, True)


def test_a_claim_that_may_be_the_committers_own_only_warns():
    one_of_two = guard.Committer(None, ("ann", "bob"))
    assert guard.judge("block", one_of_two, [{"agent": "ann"}]) == "warn"
    assert guard.judge("block", one_of_two, [{"agent": "ann"}, {"agent": "cy"}]) == "block"


def test_an_expired_claim_stops_nobody(cli, held, clock):
    stage("src/a.py")
    clock.advance(31 * 60)
    assert files(cli) == []


def test_a_merge_answers_only_for_what_it_changes_itself(cli, held):
    git("checkout", "-qb", "side")
    stage("src/theirs.py")
    git("commit", "-qm", "Theirs")
    git("checkout", "-q", "main")
    git("merge", "--no-ff", "--no-commit", "side")
    stage("src/mine.py")
    assert files(cli) == ["src/mine.py"]


def test_it_passes_without_a_board_and_says_so_with_a_broken_one(cli, repo):
    stage("a")
    quiet = cli.run("guard", "--mode", "block")
    assert (quiet.exit_code, quiet.output, (repo / ".git/tallyboard").exists()) == (0, "", False)
    cli("init")
    for file in (repo / ".git/tallyboard").glob("*.db"):
        file.write_bytes(b"no database" * 1000)
    broken = cli.run("guard", "--mode", "block")
    assert (broken.exit_code, "was not checked" in broken.stderr) == (0, True)


def shell(hooks):
    put(hooks / "pre-commit", f"#!/usr/bin/env bash\nset -eu\n{SAYS}exit $?", 0o750)


def python_that_needs_its_name_and_neighbour(hooks):
    put(hooks / "neighbour.py", PYTHON_SAYS)
    text = "import sys; sys.dont_write_bytecode = True; assert __file__.endswith('/pre-commit')\n"
    put(hooks / "pre-commit", f"{PYTHON}{text}import neighbour\n", 0o755)


def polyglot(hooks):
    put(hooks / "pre-commit", f'#!/bin/sh\n"exec" "{sys.executable}" "$0"\n{PYTHON_SAYS}', 0o755)


def no_shebang(hooks):
    put(hooks / "pre-commit", SAYS, 0o755)


def relative_link(hooks):
    script = put(Path.cwd() / "scripts/check", f"#!/bin/sh\n{SAYS}", 0o755)
    hooks.mkdir(parents=True, exist_ok=True)
    (hooks / "pre-commit").symlink_to(os.path.relpath(script, hooks))


@pytest.fixture
def verdict(tmp_path, monkeypatch):
    """Stands where Tallyboard's program does: the chaining is under test, and a start takes a second."""
    program = put(tmp_path / "venv/tallyboard", '#!/bin/sh\necho "ours $1" >&2; test ! -e claimed\n', 0o755)
    monkeypatch.setattr(launcher, "this_command", lambda: [str(program)])


def commit(flag=None, **options):
    if flag:
        put(flag, "")
    done = git("commit", "-q", "--allow-empty", "-m", "Try", check=False, **options)
    if flag:
        os.remove(flag)
    return done.returncode == 0, done.stderr.split()


@pytest.mark.slow
@pytest.mark.parametrize("folder", [".git/hooks", ".githooks"])
@pytest.mark.parametrize(
    "write", [shell, python_that_needs_its_name_and_neighbour, polyglot, no_shebang, relative_link]
)
def test_an_existing_hook_still_runs_and_still_fails_the_commit(cli, repo, verdict, write, folder):
    if folder != ".git/hooks":
        git("config", "core.hooksPath", folder)
    write(repo / folder)

    def state():
        return snapshot(repo / folder, repo / "scripts"), (repo / ".git/config").read_text()

    before = state()
    assert "tallyboard guard" in cli("guard", "install", "--dry-run")
    assert state() == before

    cli("guard", "install")
    assert cli("guard", "install") == "Nothing to change."
    assert commit() == (True, ["ours", "guard", "theirs"])
    assert commit("fail") == (False, ["ours", "guard", "theirs"])
    assert commit("claimed") == (False, ["ours", "guard"])

    cli("uninstall")
    assert state() == before
    assert not (repo / f"{folder}.tallyboard").exists()


def test_a_hook_that_was_switched_off_stays_off(cli, repo, verdict):
    hook = put(repo / ".git/hooks/pre-commit", "#!/bin/sh\nexit 1\n", 0o644)
    cli("guard", "install")
    assert commit() == (True, ["ours", "guard"])
    cli("guard", "uninstall")
    assert not os.access(hook, os.X_OK)


def test_it_is_opt_in_and_is_found_again_when_overwritten(cli, repo, verdict):
    cli("install", "--client", "claude")
    assert commit() == (True, [])
    cli("install", "--guard")
    cli("uninstall", "--client", "claude")
    assert commit() == (True, ["ours", "guard"])
    put(repo / ".git/hooks/pre-commit", f"#!/bin/sh\n{SAYS}")
    assert [(one.state, one.fix) for one in inspect(repo) if one.client == "guard"] == [
        ("stale", "tallyboard guard install")
    ]


def test_hooks_for_all_repositories_guard_only_those_that_asked(
    cli, home, repo, tmp_path, verdict, monkeypatch
):
    git("config", "--global", "core.hooksPath", "~/hooks")
    cli("guard", "install")
    monkeypatch.chdir(repository(tmp_path / "other"))
    assert commit() == (True, [])
    cli("guard", "install")
    cli("guard", "uninstall")
    assert (commit(), commit(cwd=repo)) == ((True, []), (True, ["ours", "guard"]))
    monkeypatch.chdir(repo)
    cli("guard", "uninstall")
    assert not (home / "hooks").exists()


def test_hooks_that_are_turned_off_are_named(cli):
    git("config", "core.hooksPath", os.devnull)
    result = cli.run("guard", "install")
    assert (result.exit_code, "turns hooks off" in result.stderr) == (1, True)


@pytest.mark.slow
@pytest.mark.usefixtures("present")
def test_a_real_commit_in_a_later_worktree_is_refused(cli, held, tmp_path):
    cli("guard", "install")
    git("worktree", "add", "-q", later := tmp_path / "later")
    put(later / "src/old.py", "changed")
    # `-a` stages in an index of its own.
    refused = git("commit", "-am", "Change", cwd=later, check=False, TALLYBOARD_AGENT="bob")
    assert (refused.returncode, "ann holds src/" in refused.stderr) == (1, True)
    git("commit", "-am", "Change", cwd=later, TALLYBOARD_AGENT="ann")


@pytest.mark.slow
@pytest.mark.usefixtures("present")
async def test_an_agent_is_known_by_its_client_and_passes_its_own_claims(cli, held, repo, monkeypatch):
    await asyncio.to_thread(cli, "install", "--client", "claude", "--guard")
    monkeypatch.setenv("TALLYBOARD_DETECT", "on")
    program, *arguments = inspect(repo)[0].server
    # This process is the client: it starts the server, and the shell that commits.
    async with Client(StdioServerParameters(command=program, args=arguments, env=dict(os.environ))) as client:
        await client.call_tool("claim_paths", {"paths": ["mine/"]})
        stage("mine/a.py")
        assert commit() == (True, [])
        stage("src/a.py")
        passed, said = commit()
        assert (passed, "ann" in said) == (False, True)


@pytest.mark.parametrize("option", [("--mode", "block"), ("--agent", "ann")])
def test_installing_refuses_an_option_that_it_would_not_save(cli, repo, option):
    result = cli.run("guard", "install", *option)
    assert (result.exit_code, "TALLYBOARD_GUARD" in result.stderr) == (2, True)


@pytest.mark.parametrize("existing", [None, shell, no_shebang])
def test_a_commit_says_that_it_was_not_checked_when_the_launcher_is_gone(cli, repo, verdict, existing):
    if existing:
        existing(repo / ".git/hooks")
    cli("guard", "install")
    launcher.path().unlink()
    passed, said = commit()
    assert (passed, f"not checked against claims: {launcher.path()} is gone" in " ".join(said)) == (
        True,
        True,
    )
    assert ("theirs" in said) == bool(existing)
    cli("guard", "install")
    assert commit()[1][:2] == ["ours", "guard"]


def test_so_does_the_hook_for_the_pre_commit_framework(repo):
    text = Path(ROOT, ".pre-commit-hooks.yaml").read_text().partition("entry: >-")[2].partition("  #")[0]
    entry = shlex.split(" ".join(text.split()))
    git("config", launcher.SETTING, "/gone")
    done = subprocess.run(entry, capture_output=True, text=True)
    assert (done.returncode, "not checked against claims: /gone is gone" in done.stderr) == (0, True)


def test_an_older_line_is_reported_and_replaced(cli, repo, verdict):
    cli("guard", "install")
    hook = repo / ".git/hooks/pre-commit"
    current = hook.read_text()
    hook.write_text(re.sub("elif .*; fi", "fi", current))
    assert [one.state for one in inspect(repo) if one.client == "guard"] == ["stale"]
    cli("guard", "install")
    assert hook.read_text() == current


def test_a_board_that_was_named_and_is_missing_is_not_passed_in_silence(cli, repo):
    stage("a")
    result = cli.run("guard", "--board", "moved")
    assert (result.exit_code, "was not checked" in result.stderr) == (0, True)
