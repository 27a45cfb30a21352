"""The target, and what the person may do to it and to their own branch."""

import asyncio

import pytest

from tallyboard.fleet.landing.target import DEFAULT
from tallyboard.kernel import Refusal
from tests.support.projects import put

pytestmark = pytest.mark.slow


def landed(project, **files):
    for name, text in files.items():
        project.submit(name, {name: text})
        project.land()


def squash(project):
    project.git("merge", "--squash", DEFAULT)
    project.git("commit", "-qm", "Squashed")


def squash_and_edit(project):
    project.git("merge", "--squash", DEFAULT)
    put(project.folder / "a", "edited before the commit")
    project.git("commit", "-qa", "--no-edit")


def rebase(project):
    project.git("cherry-pick", *project.git("rev-list", "--reverse", "--no-merges", f"..{DEFAULT}").split())


def merge(project):
    project.git("merge", "--no-edit", DEFAULT)


def test_it_starts_from_the_persons_branch_and_takes_in_its_commits(project):
    assert project.tip() == project.git("rev-parse", "main")
    landed(project, a="a")
    mine = project.commit({"mine": "mine"})

    async def at_once():
        return await asyncio.gather(*(project.target().tip() for _ in range(4)))

    (tip,) = set(asyncio.run(at_once()))
    assert (sorted(project.files(tip)), project.git("rev-parse", "main")) == (["a", "base", "mine"], mine)


@pytest.mark.parametrize("take", [merge, squash, squash_and_edit, rebase])
def test_work_goes_on_from_the_persons_branch_once_they_have_taken_it_and_edited_it(project, take):
    landed(project, a="a", b="b")
    project.submit("early", {"early": "early"})
    project.commit({"before": "before"})
    take(project)
    mine = project.commit({"a": "edited", "b": None})
    assert project.tip() == mine
    project.land()
    assert project.files() == project.files("main") | {"early": "early"}
    assert project.landed(f"main..{DEFAULT}") == ["early"]


def test_what_landed_after_the_squash_stays(project):
    landed(project, a="a")
    taken = project.tip()
    landed(project, b="b")
    project.git("merge", "--squash", taken)
    project.git("commit", "-qm", "Squashed")
    project.commit({"a": "edited"})
    assert project.files(project.tip()) == {"a": "edited", "b": "b", "base": "one"}


def test_an_amended_commit_is_no_conflict_and_an_undone_merge_loses_nothing(project):
    landed(project, a="a")
    put(project.folder / "base", "amended")
    project.git("commit", "-qa", "--amend", "-m", "Amended")
    assert project.files(project.tip()) == {"a": "a", "base": "amended"}
    merge(project)
    project.git("reset", "--hard", "ORIG_HEAD")
    project.commit({"mine": "mine"})
    assert sorted(project.files(project.tip())) == ["a", "base", "mine"]


def test_a_rewound_branch_restarts_a_target_that_has_nothing_of_its_own(project):
    assert project.commit({"oops": "x"}) == project.tip()
    project.git("reset", "--hard", "HEAD~1")
    assert project.tip() == project.git("rev-parse", "main")


def test_a_rewound_commit_is_dropped_at_once_and_only_once(project):
    project.commit({"oops": "x"})
    landed(project, a="a")
    project.git("reset", "--hard", "HEAD~1")
    assert sorted(project.files(project.tip())) == ["a", "base"]
    landed(project, oops="x")
    project.commit({"mine": "mine"})
    assert sorted(project.files(project.tip())) == ["a", "base", "mine", "oops"]


def test_a_rewound_commit_comes_back_when_the_person_restores_it(project):
    landed(project, a="a")
    oops = project.commit({"oops": "x"})
    project.tip()
    project.git("reset", "--hard", "HEAD~1")
    assert sorted(project.files(project.tip())) == ["a", "base"]
    project.git("reset", "--hard", oops)
    assert sorted(project.files(project.tip())) == ["a", "base", "oops"]


@pytest.mark.parametrize("take", [merge, squash, rebase])
def test_landed_work_stays_when_the_branch_is_rewound_to_before_they_took_it(project, take):
    landed(project, a="a")
    before = project.commit({"before": "before"})
    take(project)
    project.tip()
    project.git("reset", "--hard", before)
    assert sorted(project.files(project.tip())) == ["a", "base", "before"]
    project.commit({"mine": "mine"})
    assert sorted(project.files(project.tip())) == ["a", "base", "before", "mine"]


def conflict(project):
    landed(project, base="theirs")
    project.submit("b", {"b": "b"})
    project.commit({"base": "mine"})
    reply = project.land(exits=1)
    assert reply["stopped"] == "source_conflict"
    assert all(part in reply["detail"] for part in ("in base", f"git merge {DEFAULT}", "land --reset"))


def test_a_conflict_with_the_persons_branch_stops_landing_until_they_have_merged(project):
    conflict(project)
    project.git("merge", "-Xours", "--no-edit", DEFAULT)
    project.land()
    assert project.files() == {"b": "b", "base": "mine"}


def test_reset_keeps_the_old_tip_and_a_waiting_task_does_not_bring_it_back(project):
    conflict(project)
    old = project.tip()
    reply = project.land("--reset")
    assert project.git("rev-parse", reply["kept"], DEFAULT).split() == [old, project.git("rev-parse", "main")]
    assert "stopped" not in project.call("landing_queue")["targets"][0]
    assert f"is kept on {reply['kept']}" in project.cli("export")
    project.land()
    assert (project.files(), project.landed()) == ({"b": "b", "base": "mine"}, ["b"])
    assert "can be reset" in project.land("--reset", "--into", "main", exits=1)["message"]


def test_earlier_work_that_merges_the_bridge_brings_nothing_dropped_back(project):
    landed(project, dropped="x")
    earlier = project.submit("b", {"b": "b"})
    tip = project.land("--reset")["tip"]
    tree = project.git(
        "merge-tree", "--write-tree", earlier, asyncio.run(project.target().bridge(tip, earlier))
    )
    assert sorted(project.files(tree)) == ["b", "base"]


def test_another_branch_is_followed_only_once_no_landed_work_would_be_lost(project):
    landed(project, a="a")
    project.git("switch", "-qc", "feature")
    feature = project.commit({"feature": "x"})
    assert sorted(project.files(project.tip())) == ["a", "base"]
    assert "follows main, and not feature" in project.cli("land")
    project.git("switch", "-q", "main")
    squash(project)
    project.git("switch", "-q", "feature")
    project.land()
    assert "feature" not in project.files()
    assert project.tip() == feature


@pytest.mark.parametrize("state", ["changed", "staged", "untracked", "ignored"])
def test_a_target_that_is_checked_out_and_dirty_waits_and_names_the_checkout_and_files(project, state):
    name = "base" if state in ("changed", "staged") else "new/file"
    project.commit({"other": "other"})
    project.submit("a", {name: "theirs"}, into="main")
    put(project.folder / name, "unsaved")
    put(project.folder / "other", "unsaved")
    if state == "staged":
        project.git("add", name)
    if state == "ignored":
        put(project.folder / ".git/info/exclude", "new\n")
    project.git("config", "merge.autoStash", "true")
    reply = project.land("--into", "main", exits=1)
    assert reply["stopped"] == "checkout_dirty"
    assert f"{project.folder}, where local changes are in the way: {name}." in reply["detail"]
    assert (project.folder / name).read_text() == "unsaved"
    project.git("checkout", "HEAD", name) if name == "base" else (project.folder / name).unlink()
    assert "take" not in project.land("--into", "main")
    assert (project.folder / name).read_text() == "theirs"
    assert (project.git("status", "--porcelain"), project.git("stash", "list")) == ("M other", "")


def test_the_person_may_check_out_the_target_and_commit_on_it(project):
    landed(project, a="a")
    project.submit("b", {"b": "b"})
    project.git("switch", "-q", DEFAULT)
    project.commit({"mine": "mine"})
    assert "Switch that" in project.land("--reset", exits=1)["message"]
    assert project.land()["take"] == f"git switch main && git merge {DEFAULT}"
    assert (sorted(project.files("HEAD")), project.git("status", "--porcelain")) == (
        ["a", "b", "base", "mine"],
        "",
    )


def test_a_detached_head_is_a_start_and_an_unborn_branch_or_a_bad_name_is_refused(project):
    project.git("switch", "-q", "--orphan", "unborn")
    with pytest.raises(Refusal, match="Commit first"):
        project.tip()
    project.git("switch", "-q", "--detach", "main")
    landed(project, a="a")
    assert sorted(project.files()) == ["a", "base"]
    assert "name of a branch" in project.land("--into=-x", exits=1)["message"]
    assert "no remote" in project.land("--push", "nowhere", exits=1)["message"]


def test_clones_land_through_one_queue_and_unpushed_commits_stay_private(clones):
    here, there, remote = clones
    here.commit({"private": "x"})
    here.submit("a", {"a": "a"}, push="origin")
    there.submit("b", {"b": "b"}, push="origin")
    assert here.land("--push", "origin")["take"] == f"git merge origin/{DEFAULT}"
    assert (sorted(remote.files()), remote.landed()) == (["a", "b", "base"], ["a", "b"])
    assert remote.git("branch", "--list", "tallyboard/task/*") == ""
    there.commit({"pushed": "x"})
    there.git("push", "-q")
    assert sorted(here.files(here.tip(push="origin"))) == ["a", "b", "base", "pushed"]
    old = remote.git("rev-parse", DEFAULT)
    here.land("--reset", "--push", "origin")
    assert (sorted(remote.files()), remote.git("rev-parse", f"{DEFAULT}^2")) == (["base", "pushed"], old)


def test_a_refused_push_or_a_remote_that_is_away_blames_no_task(clones):
    here, there, remote = clones
    there.submit("a", {"a": "a"}, push="origin", into="main")
    options = ("--push", "origin", "--into", "main")
    away = remote.folder.rename(here.outside / "away")
    assert here.land(*options, exits=1)["stopped"] == "remote_unreachable"
    away.rename(remote.folder)
    hook = put(remote.folder / "hooks/pre-receive", "#!/bin/sh\necho protected >&2; exit 1\n", 0o755)
    reply = here.land(*options, exits=1)
    assert (reply["stopped"], "protected" in reply["detail"], here.states()) == (
        "push_refused",
        True,
        {"a": "landing"},
    )
    hook.unlink()
    here.land(*options)
    assert remote.landed("main") == ["a"]


def test_a_task_cannot_choose_its_checks_by_land_being_run_on_its_branch(project):
    project.commit({"tallyboard.toml": 'check = "test ! -e bad"'})
    project.submit("a", {"tallyboard.toml": None, "bad": "x"})
    project.git("switch", "-q", "tallyboard/task/a")
    assert "changes tallyboard.toml" in project.land(exits=1)["message"]
    project.git("branch", "-D", DEFAULT)
    assert "does not exist yet" in project.land(exits=1)["message"]
    project.git("switch", "-q", "main")
    assert project.land(exits=1)["not_landed"][0]["why"] == "check"


def test_work_that_is_on_the_target_already_is_not_called_unchanged(project):
    project.git("merge", "-q", project.submit("a", {"a": "a"}))
    assert project.land()["landed"][0]["file_count"] == 1


def pick_one(project):
    project.git("checkout", DEFAULT, "--", "b")
    project.git("commit", "-qm", "Only b")


@pytest.mark.parametrize("take", [merge, squash, squash_and_edit, rebase, pick_one])
def test_undoing_a_take_and_a_later_commit_drops_only_the_persons_own_changes(project, take):
    before = project.git("rev-parse", "main")
    landed(project, a="a", b="b")
    take(project)
    project.tip()
    later = project.commit({"later": "x"})
    landed(project, c="c")
    project.git("reset", "--hard", before)
    project.commit({"mine": "mine"})
    work = {"a": "a", "b": "b", "c": "c", "base": "one"}
    assert project.files(project.tip()) == work | {"mine": "mine"}
    project.git("reset", "--hard", later)
    assert project.files(project.tip()) == work | project.files("main")


def test_a_squash_may_be_amended_and_one_that_is_undone_for_a_rival_change_stops_landing(project):
    landed(project, a="a")
    squash(project)
    project.tip()
    project.git("commit", "-q", "--amend", "-m", "Reworded")
    assert project.tip() == project.git("rev-parse", "main")
    project.git("reset", "--hard", "HEAD~1")
    project.commit({"a": "mine"})
    reply = project.land(exits=1)
    assert (reply["stopped"], project.files()["a"]) == ("source_conflict", "a")
    assert "main was rewritten" in reply["detail"]
    project.land("--reset")
    project.git("commit", "-q", "--amend", "-m", "Reworded")
    assert project.tip() == project.git("rev-parse", "main")


def test_a_rewrite_keeps_what_the_person_committed_on_the_target(project):
    project.commit({"oops": "x"})
    landed(project, a="a")
    project.submit("b", {"b": "b"}, title="Start afresh")
    project.land()
    project.git("switch", "-q", DEFAULT)
    project.commit({"mine": "mine"})
    project.git("switch", "-q", "main")
    project.git("reset", "--hard", "HEAD~1")
    assert sorted(project.files(project.tip())) == ["a", "b", "base", "mine"]


@pytest.mark.parametrize("push", [None, "origin"])
def test_after_a_reset_why_says_so_and_a_rewrite_brings_nothing_back(clones, push):
    here, options = clones[0], ("--push", push) if push else ()
    here.commit({"mine": "mine"})
    here.git("push", "-q", "origin", "main")
    here.submit("a", {"file": "a"}, push=push)
    here.land(*options)
    assert "reset" not in here.cli("why", "file")
    kept = here.land("--reset", *options)["kept"]
    assert here.cli.json("why", "file")["landed"][0]["kept"] == kept
    assert "until `land --reset`" in here.cli("why", "file")
    here.git("commit", "-q", "--amend", "-m", "Reworded")
    here.git("push", "-qf", "origin", "main")
    assert sorted(here.files(here.tip(push=push))) == ["base", "mine"]
    if not push:
        here.git("merge", "--no-edit", kept)
        here.tip()
        assert "reset" not in here.cli("why", "file")


def test_a_misspelt_target_is_refused_and_a_copy_of_nothing_is_pointed_out(clones):
    here, _, remote = clones
    for command in (("land",), ("work", "--worktree", "--json")):
        for push in ((), ("--push", "origin")):
            result = here.cli.run(*command, "--into", "mian", *push, *["true"] * (len(command) > 1))
            assert (result.exit_code, "no branch" in result.output) == (1, True), result.output
    assert here.git("branch", "--list", "mian") == remote.git("branch", "--list", "mian") == ""
    put(here.folder / ".env", "x")
    copy = ("--copy", ".env", "--copy", ".evn")
    for words in (("land", *copy), ("work", "--worktree", *copy, "true")):
        (said,) = [line for line in here.cli.run(*words).stderr.splitlines() if "matches no" in line]
        assert ".evn" in said


def test_work_that_reached_the_target_through_the_persons_branch_stays_when_they_undo_that(project):
    project.git("merge", "-q", project.submit("a", {"a": "a"}))
    project.land()
    project.git("reset", "--hard", "HEAD~1")
    assert sorted(project.files(project.tip())) == ["a", "base"]
