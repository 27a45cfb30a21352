"""`why` of a line, a commit and a file, in a real repository."""

import subprocess
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

TARGET = "tallyboard/landed"


def git(*words):
    identity = ("-c", "user.name=Pat", "-c", "user.email=pat@example.com")
    return subprocess.run(
        ["git", *identity, *words], check=True, capture_output=True, text=True
    ).stdout.strip()


def write(path, *lines, message="Edit"):
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_text("".join(f"{line}\n" for line in lines))
    git("add", path)
    git("commit", "-qm", message)
    return git("rev-parse", "HEAD")


@pytest.fixture
def cli(bare_cli):
    git("init", "-qb", "main")
    Path(".git/info/exclude").write_text("clock*\n")
    write("src/a.py", "mine", "}")
    git("branch", TARGET)
    bare_cli("init")
    return bare_cli


def land(cli, name, work, start=TARGET):
    """Gives what `work` did, and the merge commit. The checkout is left on main."""
    cli("task", "add", f"Do {name}", "--id", name)
    held = {"id": name, "fence": cli.call("claim_task", "ann", id=name)["task"]["fence"]}
    git("switch", "-qc", name, start)
    cli.call("start_branch", "ann", **held, target=TARGET, branch=name, base=git("rev-parse", "HEAD"))
    made = work()
    cli.call("release_task", "ann", **held, outcome="done", digest="ok")
    git("switch", "-q", TARGET)
    base = git("rev-parse", "HEAD")
    git("merge", "--no-ff", "-qm", f"Land {name}", name)
    merge, files = git("rev-parse", "HEAD"), git("diff", "--name-only", "-z", base).strip("\0").split("\0")
    lander = {"target": TARGET, "fence": cli.call("claim_landing", target=TARGET)["fence"], "commit": merge}
    checks = [{"command": "make test", "result": "passed"}]
    cli.call(
        "begin_landing",
        **lander,
        base=base,
        tasks=[held | {"merge_commit": merge, "files": files}],
        checks=checks,
    )
    cli.call("finish_landing", **lander, landed=True)
    git("switch", "-q", "main")
    git("branch", "-qD", name)
    return made, merge


def task_of(cli, *words):
    landed = cli.json("why", *words)["landed"]
    return landed[0]["task"] if landed else None


def land_two(cli):
    land(cli, "one", lambda: write("src/a.py", "mine", "}", "first", "also first"))
    land(cli, "two", lambda: write("src/a.py", "mine", "}", "first", "also first", "second"))


def test_a_line_is_traced_on_the_target_until_the_checkout_has_the_work(cli, monkeypatch):
    land_two(cli)
    shown = cli("why", "src/a.py:3")
    assert shown.startswith(f"src/a.py:3 in {TARGET}: first\nTask one wrote this line")
    assert "passed: make test" in shown
    assert cli("why", "src/a.py:1").startswith("src/a.py:1 in this checkout: mine\nNo task")
    assert "no line 6" in cli.run("why", "src/a.py:6").stderr
    git("merge", "-q", TARGET)
    write("src/a.py", "mine", "}", "mine too", "first", "also first", "second")
    monkeypatch.chdir("src")
    assert [task_of(cli, f"./a.py:{n}") for n in (3, 4, 6)] == [None, "one", "two"]
    assert task_of(cli, "a.py:4") == "one"
    assert "in" not in cli.json("why", "a.py:4")["line"]
    assert task_of(cli, "a.py:5", "--in", TARGET) == "two"


def test_a_line_of_the_same_number_is_the_targets_while_the_checkout_lacks_the_work(cli):
    land(cli, "one", lambda: write("src/a.py", "new", "mine", "}"))
    reply = cli.json("why", "src/a.py:1")
    assert (reply["task"]["id"], reply["line"]["in"], reply["line"]["text"]) == ("one", TARGET, "new")
    assert task_of(cli, "src/a.py:1", "--in", "HEAD") is None


@pytest.mark.parametrize("how", ["squash", "rebase"])
def test_a_line_is_still_traced_after_a_squash_or_a_rebase_and_a_rename(cli, how):
    land_two(cli)
    write("other", "x")
    if how == "squash":
        git("merge", "--squash", TARGET)
        assert task_of(cli, "src/a.py:5") == "two"
        git("commit", "-qm", "All of it")
    else:
        git("cherry-pick", *git("rev-list", "--no-merges", "--reverse", f"..{TARGET}").split())
    git("branch", "-f", TARGET)
    copied = ["two", "one"] if how == "squash" else ["two"]
    assert [row["task"] for row in cli.json("why", "commit:HEAD")["landed"]] == copied
    assert f"a squash or a rebase of: {', '.join(copied)}." in cli("why", "HEAD")
    land(cli, "three", lambda: write("src/a.py", "mine", "}", "first", "also first", "second", "third"))
    git("merge", "-q", TARGET)
    git("mv", "src/a.py", "src/é b.py")
    write("src/é b.py", "top", "mine", "}", "first", "also first", "second", "third")
    expected = [None, None, "one", "two", "three"]
    assert [task_of(cli, f"src/é b.py:{n}") for n in (1, 2, 4, 6, 7)] == expected
    assert "squashed or rebased" in cli("why", "src/é b.py:4")


def test_a_line_that_is_the_same_by_chance_is_no_tasks(cli):
    land(cli, "one", lambda: write("src/a.py", "mine", "}", "f {", "body", "end"))
    write("src/a.py", "mine", "}", "g {", "other", "more", "end")
    assert (task_of(cli, "src/a.py:6"), task_of(cli, "HEAD")) == (None, None)
    Path("new.py").write_text("draft\n")
    assert cli("why", "new.py:1").endswith("It is not committed.")


def test_a_line_is_traced_in_a_change_so_large_that_its_folder_was_recorded(cli, monkeypatch):
    monkeypatch.setattr("tallyboard.policies.landing.files.fold", lambda files: ["vendor/"])
    land(cli, "one", lambda: write("vendor/x.py", "x"))
    assert cli.json("why", "vendor/x.py:1")["line"]["text"] == "x"
    assert task_of(cli, "vendor/x.py") == "one"


def test_every_commit_of_a_branch_is_its_tasks_and_a_trailer_proves_nothing(cli):
    def catch_up():
        early = write("b", "1")
        git("merge", "-qm", "Take in the target", TARGET)
        return early, git("rev-parse", "HEAD")

    (first, last), merge = land(cli, "one", lambda: (write("a", "1"), write("a", "2")))
    (early, caught_up), _ = land(cli, "two", catch_up, start="main")
    forged = write("c", "1", message="Mine\n\nTallyboard-Task: one")
    for name in (first, first[:5], f"commit:{first}", last[:8], merge, f"{TARGET}~1"):
        assert task_of(cli, name) == "one", name
    assert (task_of(cli, early), task_of(cli, caught_up)) == ("two", "two")
    assert (task_of(cli, forged), task_of(cli, "main~1"), task_of(cli, "c:1")) == (None, None, None)
    assert (
        cli("why", forged)
        == f"No task that you may see landed this commit. It is {forged[:12]}, by Pat: Mine"
    )


def test_a_file_is_traced_from_a_replayed_export_without_git(cli, tmp_path_factory, monkeypatch):
    land_two(cli)
    cli("task", "add", "Odd", "--id", "main")
    assert cli.json("why", "main")["task"]["title"] == "Odd"
    elsewhere = tmp_path_factory.mktemp("auditor")
    cli("export", "--out", elsewhere / "journal.jsonl")
    monkeypatch.chdir(elsewhere)
    monkeypatch.setenv("PATH", "")
    cli("replay", "journal.jsonl", "--into", "copy")
    assert [row["task"] for row in cli.json("why", "src/a.py", "--board", "copy")["landed"]] == ["two", "one"]
    assert "needs git" in cli.run("why", "src/a.py:3", "--board", "copy").stderr
