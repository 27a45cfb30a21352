"""`work --worktree` in real repositories: each task's branch, its worktree, and what lands."""

import asyncio
import os
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tallyboard.board.workspace.git import find_checkout
from tallyboard.fleet import config, git
from tallyboard.fleet.runner import branch_names
from tallyboard.fleet.worktree import Worktree
from tests.fleet.runner.test_work import add
from tests.fleet.runner.test_work import work as plain_work
from tests.support.processes import command_line, environment

pytestmark = pytest.mark.slow

LANDED = "tallyboard/landed"
COMMIT = "git add -A && git commit -qm work"


def sh(script):
    return subprocess.run(["sh", "-ec", script], check=True, capture_output=True, text=True).stdout.strip()


def work(cli, script, *options, exits=0):
    return plain_work(cli, script, "--worktree", *options, exits=exits)


def files(name=LANDED):
    return sh(f"git ls-tree -r --name-only {name}").split()


def task_branches():
    return sh("git for-each-ref --format='%(refname:lstrip=4)' refs/heads/tallyboard/task/").split()


def digests(summary):
    return [attempt["digest"] for attempt in summary["attempts"]]


@pytest.fixture
def cli(bare_cli, tmp_path, monkeypatch):
    (tmp_path / "gitconfig").write_text("[user]\nname = T\nemail = t@example.com\n")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.setenv("OUT", str(tmp_path))
    monkeypatch.setenv("REPO", str(tmp_path / "repo"))
    monkeypatch.setenv("PYTHONPATH", environment()["PYTHONPATH"])
    sh(f"git init -q -b main repo; cd repo; echo start > f; {COMMIT}")
    monkeypatch.chdir("repo")
    bare_cli("init")
    bare_cli("config", "tasks.backoff_s", 0)
    return bare_cli


def test_a_task_starts_with_the_code_of_all_its_prerequisites(cli):
    add(cli, "left", "right")
    add(cli, "glue", after=["left", "right"])
    summary = work(cli, "echo *; touch $TALLYBOARD_TASK_ID", "-j", 2)
    assert digests(summary)[-1] == "f left right"
    assert (summary["outcomes"], summary["counts"]) == ({"submitted": 3}, {"done": 3})
    assert (files(), files("main"), task_branches()) == (["f", "glue", "left", "right"], ["f"], [])


def test_the_base_is_never_stale_even_after_the_person_squashes(cli):
    add(cli, "first")
    work(cli, "touch first")
    sh(f"git merge -q --squash {LANDED}; git commit -qm squashed; touch newer; {COMMIT}")
    add(cli, "second")
    assert digests(work(cli, "echo *")) == ["f first newer"]


def test_submodules_are_there_and_work_inside_one_is_kept(cli):
    sh(f"git init -q ../lib; cd ../lib; touch lib.txt; {COMMIT}")
    sh("git -c protocol.file.allow=always submodule -q add ../lib vendor; git commit -qm vendor")
    before = Path(".git/config").read_text()
    add(cli, "a", "b", "c")
    script = "ls vendor; [ $TALLYBOARD_TASK_ID != b ] || echo mine > vendor/new"
    summary = work(cli, script, exits=1)
    assert (digests(summary)[::2], summary["parked"]) == (["lib.txt"] * 2, ["b"])
    vendor = Path(summary["worktrees"][0]["path"], "vendor")
    assert sh(f"cd {vendor}; git show $(git branch --list 'tallyboard/saved/*'):new") == "mine"
    assert Path(".git/config").read_text() == before


def test_clean_up_destroys_no_work_and_a_reused_worktree_has_no_leftovers(cli):
    add(cli, "bad", "good", max_attempts=1)
    script = f"""case $TALLYBOARD_TASK_ID in
        bad) touch committed; {COMMIT}; echo broken | tee half staged > f; git add staged
             touch "$(git rev-parse --git-dir)/index.lock"; exit 1;;
        good) echo $(git branch --show-current) * $(cat f) $(git status --porcelain); touch good;; esac"""
    summary = work(cli, script, exits=1)
    assert digests(summary)[1] == "tallyboard/task/good f start"
    assert (files(), files("tallyboard/task/bad")) == (["f", "good"], ["committed", "f", "half", "staged"])
    Path(summary["worktrees"][0]["path"], "by-hand").touch()
    add(cli, "later")
    assert digests(work(cli, "echo *")) == ["f good"]
    assert "by-hand" in files(sh("git branch --list 'tallyboard/saved/*'"))


def test_ignored_files_and_dependencies_are_there_and_the_tools_own_files_are_never_committed(cli):
    sh(f"echo deps > .gitignore; {COMMIT}; echo secret > .env; mkdir conf; echo key > 'conf/a [1].pem'")
    add(cli, "plain", "adds", "forces")
    script = f"""cat .env conf/*.pem > /dev/null && test -e report || exit 1
        wc -l < deps; touch $TALLYBOARD_TASK_ID
        case $TALLYBOARD_TASK_ID in
        adds) rm report; {COMMIT};;
        forces) rm report; git add -f .env; {COMMIT}; git rm -q .env; {COMMIT};; esac"""
    options = ("--copy", ".env", "--copy", "**/*.pem", "--setup", "echo run >> deps; touch report")
    assert digests(work(cli, script, *options, "--check", "test -e .env")) == ["1", "2", "3"]
    ever = set(sh("git log --branches --format= --name-only").split())
    assert ever == {".gitignore", "f", "plain", "adds", "forces"}


def test_a_set_up_that_fails_halts_the_run_and_spends_no_attempt(cli):
    add(cli, "a", max_attempts=1)
    summary = work(cli, "touch a", "--setup", "echo no registry; exit 3", exits=1)
    assert ("no registry" in summary["message"], summary["counts"]) == (True, {"ready": 1})
    assert task_branches() == []


async def test_worktrees_made_in_parallel_do_not_race_for_gits_locks(cli):
    loaded, checkout = config.load(Path.cwd(), {}), find_checkout(Path.cwd())
    trees = [Worktree(checkout, f"tree.{number}", loaded) for number in range(16)]
    await asyncio.gather(*(tree.switch(sh("git rev-parse HEAD"), tree.path.name) for tree in trees))
    assert all(tree.checkout.facts()["branch"] == tree.path.name for tree in trees)


async def test_a_reference_that_git_gc_has_locked_for_a_moment_is_waited_for(cli):
    (lock := Path(".git/refs/heads/locked.lock")).touch()
    asyncio.get_running_loop().call_later(1, lock.unlink)
    assert (await git.run(Path.cwd(), "update-ref", "refs/heads/locked", "HEAD", check=False)).ok


def test_it_never_stashes_nor_writes_git_configuration_nor_runs_a_branchs_commands(cli):
    sh("echo mine > f; git stash -q; echo also mine > f; git config core.hooksPath hooks")
    state = "git stash list; cat .git/config .git/info/exclude ../gitconfig f; git status --porcelain"
    before = sh(state)
    add(cli, "a")
    add(cli, "b", after=["a"])
    script = """mkdir -p hooks; touch $TALLYBOARD_TASK_ID; echo 'check = "touch $OUT/ran"' > tallyboard.toml
        for name in post-checkout pre-commit post-merge reference-transaction; do
            printf '#!/bin/sh\\ntouch $OUT/ran\\n' > hooks/$name; chmod +x hooks/$name; done"""
    assert work(cli, script, "--check", "true")["counts"] == {"done": 2}
    assert (sh(state), Path("../ran").exists()) == (before, False)


def test_worktrees_do_not_fill_the_disk_and_one_that_was_deleted_is_made_again(cli):
    paths = set()
    for name in ("x", "y", "z"):
        add(cli, f"{name}1", f"{name}2")
        (tree,) = work(cli, "touch $TALLYBOARD_TASK_ID", "--agent", name)["worktrees"]
        paths.add(tree["path"])
        if name == "y":
            shutil.rmtree(tree["path"])
    assert (len(paths), len(files())) == (1, 7)


def test_isolation_holds_under_the_variables_of_a_git_hook_and_old_slot_branches_stay(cli, monkeypatch):
    sh("git worktree add -q -b tallyboard/slot-1 ../trees/slot-1; touch ../trees/slot-1/draft")
    add(cli, "a")
    with monkeypatch.context() as patched:
        patched.setenv("GIT_DIR", os.path.abspath(".git"))
        patched.setenv("GIT_INDEX_FILE", os.path.abspath(".git/index"))
        work(cli, f"touch a; {COMMIT}", "--agent", "slot", "--worktree-dir", "../trees")
    assert (files(), files("main"), sh("git status --porcelain")) == (["a", "f"], ["f"], "")
    assert sh("git -C ../trees/slot-1 status -sb").split() == ["##", "tallyboard/slot-1", "??", "draft"]


def test_any_id_gets_a_branch_of_its_own_and_none_of_another_board(cli):
    add(cli, "a", max_attempts=1)
    work(cli, "touch foreign; exit 1", exits=1)
    board = ("--board", "../second")
    cli("init", *board)
    ids = ["a", "A", "a/b", "a-b", "x..y ~^:?*[.lock", "权限"]
    cli(
        "import",
        "-",
        *board,
        input="id,title,max_attempts\n" + "".join(f"{one},Task {n},1\n" for n, one in enumerate(ids)),
    )
    summary = work(cli, 'echo *; echo "$TALLYBOARD_TASK_ID" > id; exit 1', *board, exits=1)
    assert digests(summary) == ["Exit status 1. f"] * len(ids)
    assert len({name.lower() for name in task_branches()}) == len(ids) + 1
    assert files("tallyboard/task/a") == ["f", "foreign"]


@settings(max_examples=60)
@given(st.lists(st.sampled_from([*"./@{\\ -aé\n", ".lock", "..", "x" * 78])).map("".join))
def test_git_accepts_the_name_of_any_tasks_branch(task_id):
    name = f"refs/heads/{branch_names.PREFIX}{branch_names.spelled(task_id)}"
    assert subprocess.run(["git", "check-ref-format", name]).returncode == 0


@pytest.mark.parametrize(
    "leaves",
    [
        "git switch -q --detach",
        "git switch -q -c mine",
        "git switch -q --detach HEAD~",
        "git switch -q other",
        "git rebase -q --exec false HEAD~ || true",
    ],
)
def test_work_lands_wherever_the_command_has_left_head(cli, leaves):
    sh("git branch other")
    add(cli, "a")
    work(cli, f"touch first; {COMMIT}; {leaves}; touch second")
    assert (files(), files("other")) == (["f", "first", "second"], ["f"])


# The person commits to the same line while the first attempt runs.
CONFLICT = f"1) echo task > f; touch kept; (cd $REPO; echo person > f; {COMMIT}); exit 1;;"


@pytest.mark.parametrize("then", ["true", COMMIT], ids=["cannot commit", "commits"])
def test_after_a_conflict_an_ordinary_edit_resolves_it(cli, then):
    add(cli, "a")
    script = f"""case $TALLYBOARD_ATTEMPT in {CONFLICT}
        2) grep -q "  'f'" && grep -q '^<<<<<<<' f && echo both > f && {then};; esac"""
    assert len(work(cli, script)["attempts"]) == 2
    assert (files(), sh(f"git show {LANDED}:f")) == (["f", "kept"], "both")


def test_conflict_markers_never_land(cli):
    add(cli, "a", max_attempts=4)
    script = f"case $TALLYBOARD_ATTEMPT in {CONFLICT} 3) touch more; {COMMIT};; esac"
    summary = work(cli, script, exits=1)
    assert digests(summary)[1:] == ["Conflicts are not resolved in f."] * 3
    assert (sh(f"git show {LANDED}:f"), files("tallyboard/task/a")) == ("person", ["f", "kept", "more"])


def test_a_retry_is_told_of_the_check_that_failed_and_goes_on_from_its_work(cli):
    add(cli, "a")
    script = "if grep -q 'needs its half'; then touch half; else touch whole; fi"
    check = "[ ! -e whole ] || [ -e half ] || { echo 'needs its' half; exit 1; }"
    summary = work(cli, script, "--check", check)
    assert (summary["outcomes"], files()) == ({"submitted": 2}, ["f", "half", "whole"])


def test_a_task_that_changed_nothing_is_marked_or_parked(cli):
    add(cli, "free")
    add(cli, "lazy", paths=["f"])
    add(cli, "honest", paths=["g"])
    release = """'{"id": "honest", "outcome": "done", "digest": "Not needed.", "fence": '$TALLYBOARD_FENCE}"""
    call = f"{shlex.join(map(str, command_line(cli.clock)))} call release_task {release}"
    summary = work(cli, f"echo I may not edit; [ $TALLYBOARD_TASK_ID != honest ] || {call}", exits=1)
    free, lazy, honest = (cli.json("task", "show", name)["task"] for name in ("free", "lazy", "honest"))
    assert [(task["state"], task.get("unchanged")) for task in (free, honest)] == [("done", True)] * 2
    assert (summary["parked"], "I may not edit" in lazy["why"], task_branches()) == (["lazy"], True, [])


def test_a_command_that_releases_its_own_task_goes_through_the_queue(cli):
    add(cli, "a", max_attempts=1)
    release = """'{"id": "a", "outcome": "done", "digest": "Made.", "fence": '$TALLYBOARD_FENCE}"""
    call = f"{shlex.join(map(str, command_line(cli.clock)))} call release_task {release}"
    summary = work(cli, f"touch a; {COMMIT}; {call}", "--check", "[ ! -e a ]", exits=1)
    assert (summary["counts"], files(), task_branches()) == ({"failed": 1}, ["f"], ["a"])


def test_the_work_of_a_killed_runner_is_saved_and_goes_on_in_another_worktree(cli):
    add(cli, "a")
    options = ("--worktree-dir", "../first", "--grace", 0, "--agent", "w")
    line = command_line(cli.clock, "work", *options, "--", "sh", "-c", "touch draft; kill -9 $PPID")
    assert subprocess.run(line, capture_output=True).returncode == -9
    cli.clock.advance(3600)
    assert digests(work(cli, "echo *; touch rest")) == ["draft f"]
    assert (files(), task_branches()) == (["draft", "f", "rest"], [])


def test_a_runner_killed_as_it_checks_a_branch_out_parks_no_task_and_leaves_no_branch(cli, tmp_path):
    add(cli, "a", max_attempts=4)
    (wrapper := tmp_path / "git").write_text(
        '#!/bin/sh\ncase $* in *"symbolic-ref HEAD"*) $FIRST "$@"; kill -9 $PPID; exit; esac\nexec $REAL "$@"'
    )
    wrapper.chmod(0o755)
    line, real = command_line(cli.clock, "work", "--worktree", "--", "true"), shutil.which("git")
    # Just before that, then just after it while recovering, and then just after it again.
    for first in ("true", real, real):
        env = environment(PATH=f"{tmp_path}{os.pathsep}{os.environ['PATH']}", REAL=real, FIRST=first)
        assert subprocess.run(line, env=env, capture_output=True).returncode == -9
        cli.clock.advance(3600)
    assert work(cli, "touch a")["counts"] == {"done": 1}
    assert sh("git branch --format='%(refname:short)'").split() == ["main", LANDED]


def test_with_push_a_retry_goes_on_in_another_clone(cli, monkeypatch):
    sh("git clone -q --bare . ../remote; git remote add origin ../remote; git clone -q ../remote ../clone")
    options = ("--push", "origin", "--into", "main", "--board", os.path.abspath(".git/tallyboard"))
    add(cli, "a")
    work(cli, "touch draft; exit 1", *options, "--halt-after", 1, exits=1)
    monkeypatch.chdir("../clone")
    assert digests(work(cli, "echo *; touch rest", *options)) == ["draft f"]
    assert sh("git -C ../remote ls-tree --name-only main").split() == ["draft", "f", "rest"]


def test_a_run_whose_landing_is_stopped_ends_and_calls_nothing_done(cli):
    add(cli, "a")
    add(cli, "b", after=["a"])
    result = cli.run("work", "--worktree", "--check", "no-such-check", "--", "touch", "a")
    assert (result.exit_code, "done" in result.stdout, "no-such-check" in result.stdout) == (1, False, True)
    assert work(cli, "touch b", "--check", "true")["counts"] == {"done": 2}


def test_a_task_that_repairs_a_red_target_lets_the_run_go_on(cli):
    add(cli, "other", "fix")
    add(cli, "last", after=["fix"])
    assert work(cli, "touch $TALLYBOARD_TASK_ID", "--check", "test -e fix")["counts"] == {"done": 3}


def test_it_needs_a_commit_and_no_git_identity(bare_cli, monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    sh("git init -q; git config user.useConfigOnly true")
    bare_cli("init")
    add(bare_cli, "a")
    assert "Commit first" in work(bare_cli, "true", exits=1)["message"]
    sh("git -c user.name=T -c user.email=t@example.com commit -q --allow-empty -m first")
    assert work(bare_cli, "touch a")["counts"] == {"done": 1}


def test_a_copied_file_does_not_land_even_if_the_command_releases_it_itself(cli):
    Path(".env").write_text("secret")
    add(cli, "a")
    release = """'{"id": "a", "outcome": "done", "digest": "Made.", "fence": '$TALLYBOARD_FENCE}"""
    call = f"{shlex.join(map(str, command_line(cli.clock)))} call release_task {release}"
    work(cli, f"[ -e a ] || {{ touch a; git add -f .env; {COMMIT}; {call}; }}", "--copy", ".env")
    assert set(sh(f"git log {LANDED} --format= --name-only").split()) == {"a", "f"}


def test_a_copied_file_is_gone_from_the_worktrees_of_a_later_run_that_does_not_copy_it(cli):
    sh(f"echo .env > .gitignore; {COMMIT}; echo secret > .env")
    add(cli, "a")
    work(cli, "touch a", "--copy", ".env", "--check", "[ -e .env ]")
    add(cli, "b")
    work(cli, "echo build > .gitignore", "--check", "[ ! -e .env ]")
    assert files() == [".gitignore", "a", "f"]


def test_a_branch_that_the_person_has_checked_out_is_not_moved_and_their_fix_is_taken_up(cli):
    add(cli, "a")
    work(cli, "touch draft; exit 1", "--halt-after", 1, exits=1)
    sh(f"git worktree add -q ../look tallyboard/task/a; cd ../look; touch fix; {COMMIT}")
    assert "is checked out in" in digests(work(cli, "touch rest", exits=1))[0]
    sh("git worktree remove ../look")
    cli.call("edit_task", id="a", state="open")
    work(cli, "touch rest")
    assert files() == ["draft", "f", "fix", "rest"]


def test_work_that_was_run_with_checks_does_not_land_without_any(cli):
    add(cli, "a", review=True)
    work(cli, "touch a", "--check", "true", "--idle", 0, exits=1)
    cli.call("review", target="a", verdict="endorse")
    refused = cli.run("land")
    assert (refused.exit_code, "a was run with checks" in refused.stderr, files()) == (1, True, ["f"])
    assert "tallyboard land --check CMD" in refused.stdout
    cli("land", "--check", "true")
    assert files() == ["a", "f"]


def test_halt_after_counts_what_fails_at_landing(cli):
    add(cli, "a")
    summary = work(cli, "touch a", "--check", "[ ! -e a ]", "--halt-after", 1, exits=1)
    assert (summary["error"], summary["counts"]) == ("paused", {"ready": 1})


def test_work_that_waits_for_review_fails_the_run_and_a_plain_runner_does_not_land_it(cli):
    add(cli, "a", review=True)
    summary = work(cli, "touch a", "--idle", 0, exits=1)
    assert (summary["outcomes"], summary["not_landed"]) == ({"submitted": 1}, {"a": "review"})
    cli.call("review", target="a", verdict="endorse")
    assert plain_work(cli, "true", "--idle", 0)["counts"] == {"landing": 1}
