import os
import shutil
from pathlib import Path

import pytest

from tallyboard.board.user_state import folders

REPLACING = ("export", "checkpoint", "checkpoint --public-key", "note get a/note/x", "support-bundle")
WRITING = (*REPLACING, "worklog THREAD")


@pytest.fixture
def write(cli, monkeypatch):
    async def no_findings(subject):
        return
        yield

    # The checks start processes, and have tests of their own.
    monkeypatch.setattr("tallyboard.fleet.admin.doctor.checks.examine", no_findings)
    cli("note", "put", "a/note/x", "word " * 5000, "-d", "Kept as an artifact")
    cli.call("join", "bob")
    thread = cli.call("say", "ann", to="bob", body="hello")["thread"]
    return lambda words, out, *more: cli.run(*words.replace("THREAD", thread).split(), "--out", out, *more)


@pytest.mark.parametrize("words", WRITING)
def test_another_file_needs_force_and_the_commands_own_output_does_not(cli, write, words):
    (source := Path("app.py")).write_text("print('mine')\n")
    refused = write(words, source)
    assert (refused.exit_code, "--force" in refused.stderr) == (1, True)
    assert (source.read_text(), list(Path().glob(".app.py*"))) == ("print('mine')\n", [])
    assert write(words, source, "--force").exit_code == 0
    assert source.read_text() != "print('mine')\n"
    cli("note", "put", "a/note/x", "changed", "-d", "The second version")
    cli("erase", "a/note/x@1", "--reason", "a leak")
    assert write(words, source).exit_code == 0


def test_one_commands_output_is_not_anothers(write):
    for number, words in enumerate(REPLACING):
        assert write(words, f"out{number}").exit_code == 0
        for other in set(WRITING) - {words}:
            assert write(other, f"out{number}").exit_code == 1, (words, other)


@pytest.mark.parametrize("words", WRITING)
def test_no_board_backup_or_key_is_written_over_by_any_name(cli, write, words):
    cli("backup", "copy")
    cli("checkpoint")
    shutil.copy(key := folders.config() / "signing-key.pem", "tls.key")
    precious = [key, Path("tls.key"), Path("copy/board.db"), Path(".tallyboard/board.db")]
    precious += Path(".tallyboard/artifacts").iterdir()
    os.symlink("copy", "alias")
    names = [*Path("alias/artifacts").iterdir(), "copy/board.db-wal", ".tallyboard/write.lock"]
    names += [f"/dev/..{key}", next(folders.state().glob("*/*.json"))]
    for number, path in enumerate(precious):
        os.symlink(path, f"soft{number}.md")
        os.link(path, f"hard{number}.md")
        names += [path, f"soft{number}.md", f"hard{number}.md"]
    before = [path.read_bytes() for path in precious]
    for name in names:
        assert "never written over" in write(words, name, "--force").stderr, name
    assert [path.read_bytes() for path in precious] == before


def test_a_worklog_is_not_appended_through_a_hard_link(cli, write):
    cli("backup", "copy")
    os.link(next(Path("copy/artifacts").iterdir()), "log.md")
    assert "hard link" in write("worklog THREAD", "log.md", "--force").stderr


def test_a_saved_body_that_was_edited_is_the_users_file(write):
    write("note get a/note/x", "draft")
    Path("draft").write_text("my edits")
    assert write("note get a/note/x", "draft").exit_code == 1


@pytest.mark.parametrize("words", ["export", "checkpoint"])
def test_the_record_of_a_longer_or_another_journal_is_kept(cli, write, words):
    cli("backup", "older")
    cli("task", "add", "later")
    cli("init", "--board", "other")
    write(words, "kept")
    before = Path("kept").read_bytes()
    for board in ("older", "other"):
        assert "--force" in write(words, "kept", "--board", board).stderr
    assert Path("kept").read_bytes() == before


def test_an_empty_file_and_a_device_need_no_force(write):
    Path("empty").touch()
    assert [write("export", out).exit_code for out in ("empty", "/dev/null")] == [0, 0]


def test_a_worktree_is_the_users_also_where_config_and_state_share_a_folder(write, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(folders.state().parent))
    (worktree := folders.state() / "worktrees/shop/w-1").mkdir(parents=True)
    (worktree / "plan").write_text("old")
    assert write("note get a/note/x", worktree / "plan", "--force").exit_code == 0
