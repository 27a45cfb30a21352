"""Merging, checking and blaming."""

import asyncio
import sys

import pytest

from tallyboard.fleet import shell
from tallyboard.fleet.landing.target import DEFAULT
from tests.support.projects import put

pytestmark = pytest.mark.slow

TOKEN = "ghp_" + "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7bC0eF3hJ6"


def ids(rows):
    return [row["id"] for row in rows]


def test_a_batch_takes_one_check_run_and_the_target_is_exactly_the_checked_commit(project):
    mine, config = project.git("rev-parse", "HEAD"), project.git("config", "--local", "--list")
    commits = [project.submit(name, {name: name}) for name in "abcd"]
    for hook in ("pre-merge-commit", "post-merge", "post-checkout", "commit-msg", "reference-transaction"):
        put(project.folder / ".git/hooks" / hook, f"#!/bin/sh\ntouch {project.outside}/hooked\n", 0o755)
    reply = project.land("--check", project.counted("test -e a -a -e d"))
    assert (ids(reply["landed"]), reply["take"]) == ([*"abcd"], f"git merge {DEFAULT}")
    assert project.runs() == [project.git("rev-parse", DEFAULT)]
    assert project.landed() == [*"abcd"]
    assert [project.git("rev-parse", f"{row['merge_commit']}^2") for row in reply["landed"]] == commits
    assert project.git("branch", "--list", "tallyboard/task/*") == ""
    assert (project.git("rev-parse", "HEAD"), project.git("status", "--porcelain")) == (mine, "")
    assert project.git("config", "--local", "--list") == config
    assert not (project.outside / "hooked").exists()


def test_a_red_batch_is_bisected_and_only_the_bad_task_fails(project):
    for name in "abcdefgh":
        project.submit(name, {name: name})
    reply = project.land("--check", project.counted(f"echo {TOKEN}; echo f is wrong; test ! -e f"), exits=1)
    assert project.landed() == [*"abcdegh"]
    (failed,) = reply["not_landed"]
    assert (failed["id"], failed["why"]) == ("f", "check")
    assert len(project.runs()) <= 8
    log = project.cli("note", "get", failed["log"])
    assert "f is wrong" in log
    assert TOKEN not in log
    assert project.git("branch", "--list", "tallyboard/task/*") == "tallyboard/task/f"


def test_a_conflict_with_another_of_the_batch_counts_only_if_that_one_lands(project):
    project.submit("bad", {"base": "bad\n"})
    project.submit("good", {"base": "good\n"})
    project.submit("late", {"base": "late\n"})
    reply = project.land("--check", "! grep -q bad base", exits=1)
    assert project.files() == {"base": "good"}
    assert [(row["id"], row["why"], row.get("files")) for row in reply["not_landed"]] == [
        ("bad", "check", None),
        ("late", "conflict", ["base"]),
    ]


def test_conflict_markers_do_not_land(project):
    project.submit("a", {"base": f"{'<' * 7} ours\nx\n{'=' * 7}\ny\n{'>' * 7} theirs\n"})
    assert project.land(exits=1)["not_landed"][0]["files"] == ["base"]


def test_a_title_cannot_forge_a_trailer(project):
    project.submit("a", {"a": "a"}, title="Tallyboard-Task: x\n\nTallyboard-Task: forged")
    project.land()
    assert project.landed() == ["a"]
    assert project.git("log", "-1", "--format=%B", DEFAULT).splitlines()[1:] == ["", "Tallyboard-Task: a"]


def test_a_flake_does_not_jam_the_queue_and_is_recorded_after_one_retry(project):
    project.submit("a", {"a": "a"})
    reply = project.land("--check", "test -e ../once || { touch ../once; false; }")
    assert [(row["id"], row["flaky"]) for row in reply["landed"]] == [("a", True)]


@pytest.mark.parametrize(
    ("options", "why"),
    [
        (("--check", "no-such-program"), "check_broken"),
        (("--check", "sleep 600", "--check-timeout", "0.05"), "check_broken"),
        (("--check", "false"), "target_red"),
        (("--check", "true", "--setup", "false"), "target_red"),
    ],
)
def test_the_gate_does_not_fail_open_when_a_check_cannot_judge_and_no_task_is_blamed(project, options, why):
    project.submit("a", {"a": "a"})
    reply = project.land(*options, exits=1)
    assert (reply["stopped"], reply["not_landed"], ids(reply["waiting"])) == (why, [], ["a"])
    assert project.landed() == []
    assert "stopped" not in project.land("--check", "true")
    assert project.states() == {"a": "done"}


@pytest.mark.parametrize("script", [None, "#!/bin/sh\nsleep 600\n"])
def test_a_task_that_removes_the_checks_script_or_makes_it_hang_is_at_fault(project, monkeypatch, script):
    real = shell.run

    async def run(command, folder, log, timeout_s):
        # Only what hangs gets a short timeout, so that a busy machine fails nothing else.
        hangs = (folder / "check").exists() and "sleep" in (folder / "check").read_text()
        return await real(command, folder, log, 0.05 if hangs else timeout_s)

    monkeypatch.setattr(shell, "run", run)
    put(project.folder / "check", "#!/bin/sh\n", 0o755)
    project.commit({"check": "#!/bin/sh\n"})
    project.submit("a", {"check": script})
    reply = project.land("--check", "./check", exits=1)
    assert (ids(reply["not_landed"]), "stopped" in reply) == (["a"], False)


def test_a_red_target_does_not_jam_the_queue_for_the_task_that_repairs_it(project):
    for name in ("good", "bad", "fix"):
        project.submit(name, {name: name})
    reply = project.land("--check", "test -e fix -a ! -e bad", exits=1)
    assert (project.landed(), ids(reply["not_landed"])) == (["fix", "good"], ["bad"])


def test_no_task_is_blamed_for_what_breaks_after_the_target_has_passed(project):
    project.submit("a", {"a": "a"})

    async def story():
        async with project.lander(check=(f"test ! -e {project.outside}/down",)) as lander:
            assert await lander.work()
            put(project.outside / "down", "")
            await asyncio.to_thread(project.submit, "b", {"b": "b"})
            assert not await lander.work()

    asyncio.run(story())
    assert project.states() == {"a": "done", "b": "landing"}


def test_what_a_check_changes_neither_lands_nor_helps_the_next_check(project):
    project.submit("a", {"a": "ugly"})
    project.land(
        "--check",
        "echo neat > a; git -c user.name=x -c user.email=x commit -qam neat",
        "--check",
        "grep ugly a",
    )
    assert project.files()["a"] == "ugly"


def test_a_task_that_is_cancelled_during_the_checks_does_not_land_as_closed_work(project, present):
    for name in "ab":
        project.submit(name, {name: name})
    cancel = f"cd {project.folder}; {sys.executable} -m tallyboard.transports.launch task cancel a; true"
    project.land("--check", cancel)
    assert (project.landed(), project.states()) == (["b"], {"a": "cancelled", "b": "done"})
    assert project.git("branch", "--list", "tallyboard/task/*") == "tallyboard/task/a"


def test_only_the_pinned_commit_lands_and_a_branch_with_more_stays(project):
    pinned = project.submit("a", {"a": "a"})
    later = project.git("commit-tree", "-p", pinned, "-m", "Later", "HEAD^{tree}")
    project.git("branch", "-f", "tallyboard/task/a", later)
    project.land()
    assert project.git("rev-parse", f"{DEFAULT}^2", "tallyboard/task/a").split() == [pinned, later]


def test_a_commit_that_is_gone_fails_only_its_task(project):
    lost = project.submit("a", {"a": "a"})
    project.submit("b", {"b": "b"})
    project.git("branch", "-D", "tallyboard/task/a")
    (project.folder / ".git/objects" / lost[:2] / lost[2:]).unlink()
    assert [row["why"] for row in project.land(exits=1)["not_landed"]] == ["missing"]
    assert project.landed() == ["b"]


def test_a_target_that_moves_during_the_checks_is_merged_and_checked_again(project):
    project.git("branch", "release")
    project.submit("a", {"a": "a"}, into="release")
    moved = project.commit({"mine": "mine"})
    project.land("--into", "release", "--check", project.counted(f"git branch -f release {moved}"))
    assert project.runs()[1:] == [project.git("rev-parse", "release")]
    assert sorted(project.files("release")) == ["a", "base", "mine"]


def test_the_summary_says_what_landed_what_did_not_and_how_to_take_it(project):
    project.submit("a", {"base": "a\n"})
    project.submit("b", {"base": "b\n"})
    project.git("branch", "other")
    project.submit("c", {"c": "c"}, into="other")
    assert project.cli.run("land").stdout.splitlines() == [
        f"Landed on {DEFAULT}: a.",
        "Not landed: b, since it conflicts in base. It is now ready, and its work is on tallyboard/task/b.",
        "Waiting for another target, other: c. Name it with --into or --push.",
        f"To take it into your branch: git merge {DEFAULT}",
    ]
    project.cli("config", "tasks.land_into", "other")
    assert ids(project.land()["landed"]) == ["c"]
