"""A board that has lost events, or is lost whole, and the ways back."""

import asyncio
import fcntl
import os
import re
import shlex
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from tallyboard.board.user_state import backup_scheduler, backups, folders, saved_heads
from tallyboard.board.wiring import catalog
from tallyboard.fleet.admin.doctor import checks
from tallyboard.fleet.admin.doctor.check import Subject
from tallyboard.kernel import limits
from tallyboard.kernel.stores import open_store
from tests.support.cli import bare_cli, cli, clock, present, url, world  # noqa: F401
from tests.support.projects import git
from tests.support.world import World, eventually


def refused(cli, *arguments):
    result = cli.run(*arguments)
    assert result.exit_code == 1, result.output
    return result.stderr


def put_back(copy, location):
    shutil.rmtree(location)
    shutil.copytree(copy, location)


def named(command, message):
    """The words of the command that a message names."""
    return shlex.split(re.search(rf"`tallyboard ({command}[^`]*)`", message)[1])


def back_up(clock, location=".tallyboard"):
    """What the background process does."""

    async def once():
        store = open_store(os.path.realpath(location), create=False)
        try:
            with store.reading() as view:
                board = saved_heads.board_id(view)
            return await backup_scheduler.back_up(store, board, catalog(), clock)
        finally:
            await store.close()

    return asyncio.run(once())


def kept():
    return sorted(one for series in backups.every_series() for one in series.backups())


def holds(folder, text):
    return any(text in path.read_bytes() for path in Path(folder).rglob("*") if path.is_file())


@pytest.fixture(autouse=True)
def _any_disk_will_do(monkeypatch):
    monkeypatch.setattr(backup_scheduler, "_SPARE_DISK_BYTES", 0)


@pytest.fixture
def project(bare_cli, monkeypatch, tmp_path):
    """Its board has two tasks, and `older` is a copy with one."""
    Path("project").mkdir()
    monkeypatch.chdir("project")
    bare_cli("init")
    bare_cli("task", "add", "first")
    shutil.copytree(".tallyboard", tmp_path / "older")
    bare_cli("task", "add", "second")
    return bare_cli


@pytest.mark.parametrize("moves", [0, 1, 2])
def test_an_older_copy_is_read_and_takes_no_writes_until_it_is_accepted(project, tmp_path, moves):
    cli = project
    for move in range(moves):
        cli("head")
        os.chdir(Path.cwd().rename(tmp_path / f"moved {move}"))
    put_back(tmp_path / "older", ".tallyboard")
    for _ in range(2):
        message = refused(cli, "task", "add", "third")
        assert "Accepting drops the evidence" in message
        listed = cli.run("task", "list")
        assert ("first" in listed.stdout, "has lost events" in listed.stderr) == (True, True)
        assert "has lost events" in cli.call("join", "ann")["warning"]
        assert "saved head" in refused(cli, "verify")
    assert cli("head").startswith("3.")
    cli(*named("verify", message))
    assert cli.run("task", "add", "third").stderr == ""


def test_a_moved_board_is_checked_though_a_new_one_has_its_old_place(project, tmp_path):
    Path.cwd().rename(tmp_path / "moved")
    project("init", "--board", tmp_path / "project/.tallyboard")
    os.chdir(tmp_path)
    put_back("older", "moved/.tallyboard")
    assert "has lost events" in refused(project, "task", "add", "x", "--board", "moved/.tallyboard")


def test_copies_made_on_purpose_take_writes(project, tmp_path):
    cli = project
    cli("backup", tmp_path / "backup")
    cli("export", "--out", tmp_path / "export")
    cli("task", "add", "third")
    cli("task", "add", "its own", "--board", tmp_path / "older")
    shutil.rmtree(".tallyboard")
    cli("replay", tmp_path / "export", "--into", tmp_path / "new/.tallyboard")
    cli("restore", tmp_path / "backup", "--board", tmp_path / "restored")
    (tmp_path / "backup").rename(tmp_path / "another disk")
    for copy in ("older", "new/.tallyboard", "restored", "another disk"):
        cli("verify", "--board", tmp_path / copy)
        assert cli.run("task", "add", "more", "--board", tmp_path / copy).stderr == ""


@pytest.mark.slow
def test_the_last_commit_of_a_killed_process_is_missed(cli):
    code = (
        "import asyncio, os\nfrom tallyboard.board import Board\n"
        "async def main():\n"
        "    async with Board('.tallyboard') as board:\n"
        "        await board.add_tasks(tasks=[{'title': 'acknowledged'}])\n"
        "        os.kill(os.getpid(), 9)\n"
        "asyncio.run(main())"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == -9
    Path(".tallyboard/board.db-wal").unlink()
    assert "has lost events" in refused(cli, "task", "add", "one")


async def test_a_running_process_notices_a_loss_and_then_that_it_was_accepted(world, bare_cli):
    await world.add("a", "b")
    await world.lead.take(id="a")
    await world.lead.say(to=["lead"], body="lost")
    # As when a database fails over to a replica that lacks what another process committed.
    board = await world.kernel.read(lambda ctx: saved_heads.board_id(ctx.view))
    head = await world.kernel.read(lambda ctx: ctx.head)
    other = saved_heads.LastCommit(world.kernel.store.location, board)
    other.write(head._replace(seq=head.seq + 1))
    other.close()

    world.clock.advance(limits.CLAIM_DEFAULT_S + 1)
    assert (await world.lead.add_tasks(tasks=[{"title": "c"}]))["error"] == "damaged"
    assert "has lost events" in (await world.operator.status())["warning"]
    assert await world.head() == head.cursor
    await world.kernel.check()
    await asyncio.to_thread(bare_cli, "verify", "--accept", "--board", world.location)
    await world.add("c")
    assert "warning" not in await world.operator.status()


def test_a_new_board_in_the_place_of_a_lost_one_names_the_way_back(bare_cli, clock, tmp_path):
    cli, clone = bare_cli, tmp_path / "it's a clone"

    def clone_again():
        shutil.rmtree(clone, ignore_errors=True)
        git("init", "-q", clone, cwd=tmp_path)
        os.chdir(clone)

    clone_again()
    cli("init")
    cli("task", "add", "precious", "--body", "large " * 5000)
    back_up(clock, ".git/tallyboard")
    state = cli("state")
    clone_again()
    assert named("restore", refused(cli, "task", "list")) == named("restore", refused(cli, "verify"))
    assert "This is a new board" in cli.run("init").stderr
    joined = cli.call("join", "ann")
    assert "begin" not in joined
    cli("task", "add", "meanwhile")

    restored = cli.json(*named("restore", joined["warning"]))
    assert cli("state") == state
    assert "meanwhile" in cli("task", "list", "--board", restored["set_aside"])
    assert cli.run("task", "add", "next").stderr == ""
    assert cli.json("verify", "--deep")["remarks"] == []
    assert git("status", "--porcelain").stdout == ""


def test_a_lost_board_can_be_given_up(cli):
    cli("task", "add", "one")
    shutil.rmtree(".tallyboard")
    cli(*named("verify", cli.run("init").stderr))
    assert "The board is empty" in cli.call("join", "ann")["begin"]


def test_restore_takes_the_newest_backup_and_says_what_is_still_lost(project, clock, tmp_path):
    cli = project
    assert "No backup" in refused(cli, "restore")
    back_up(clock)
    assert "has all that its newest backup has" in refused(cli, "restore")
    cli("task", "add", "third")
    head = cli("head")
    put_back(tmp_path / "older", ".tallyboard")
    assert not back_up(clock)
    restored = cli.run(*named("restore", refused(cli, "task", "add", "x")))
    assert (kept()[0].folder in restored.stdout, head in restored.stderr) == (True, True)
    assert "second" in cli("task", "list")
    cli("task", "add", "fourth")
    (listed,) = cli.json("restore", "--list", env={"TALLYBOARD_TOKEN": "tbk_any"})["backups"]
    assert (listed["location"], listed["events"]) == (os.path.realpath(".tallyboard"), 5)


def test_a_restore_that_fails_changes_nothing(project, tmp_path):
    cli, head = project, project("head")
    Path("source").mkdir()
    Path("source/main.py").touch()
    assert "other files" in refused(cli, "restore", tmp_path / "older", "--board", "source")
    assert "own folder" in refused(cli, "restore", ".tallyboard")
    assert "not_found" in refused(cli, "restore", "nowhere")
    with closing(sqlite3.connect(tmp_path / "older/board.db")) as db, db:
        db.execute("UPDATE texts SET text = 'x'")
    assert "damaged" in refused(cli, "restore", tmp_path / "older")
    assert (cli("head"), sorted(os.listdir())) == (head, [".tallyboard", "source"])


async def test_a_process_that_had_the_board_open_does_not_undo_a_restore(bare_cli, clock, tmp_path):
    async with World(str(tmp_path / "board"), clock) as world:
        await world.add("a")
        await asyncio.to_thread(bare_cli, "backup", "copy", "--board", "board")
        await world.add("b")
        await asyncio.to_thread(bare_cli, "restore", "copy", "--board", "board")
        assert "Restart" in (await world.lead.add_tasks(tasks=[{"title": "c"}]))["message"]
        # A hook's call may come first, and it shows the agent no warning.
        for read in (world.lead.news, world.lead.read_mail, world.lead.list_keys):
            assert "replaced while in use" in (await read())["warning"]
    await asyncio.to_thread(bare_cli, "task", "add", "c", "--board", "board")


def test_backups_are_thinned_out_and_bounded_across_boards(cli, clock, monkeypatch):
    for seconds in (0, 3 * 86400, 7200, 60, 60, 60):
        clock.advance(seconds)
        cli("task", "add", "one")
        back_up(clock)
    assert [(clock() - one.at) // 1000 for one in kept()] == [3 * 86400 + 7380, 7380, 180, 0]
    assert {path.stat().st_mode & 0o777 for path in (folders.state(), Path(kept()[0].folder))} == {0o700}

    newest = kept()[-1]
    monkeypatch.setattr(backups, "MOST_BACKUPS", 3)
    for name in ("a", "b"):
        clock.advance(1)
        cli("init", "--board", name)
        back_up(clock, name)
        shutil.rmtree(name)
    assert (len(kept()), newest in kept()) == (3, True)
    monkeypatch.setattr(backups, "MOST_BYTES", backups.size(newest.folder))
    clock.advance(1)
    back_up(clock)
    assert [one.cursor for one in kept()] == [cli("head")]
    assert len(backups.every_series()) == 1


@pytest.mark.slow
def test_the_real_caps_hold_at_400_backups_4_gib_and_a_board_of_2_gib(cli, clock):
    def sparse(path, size):
        with open(path, "wb") as file:
            file.truncate(size)

    cli("task", "add", "one")
    others = [backups.root() / f"other-{at}/{at}-1.{'0' * 12}" for at in range(1, 401)]
    for folder in others:
        folder.mkdir(parents=True)
    assert back_up(clock)
    assert [folder.exists() for folder in others] == [False] + [True] * 399
    for folder in others[1:3]:
        sparse(folder / "board.db", 2048 * limits.MIB)
    assert back_up(clock)
    assert [folder.exists() for folder in others[:4]] == [False, False, True, True]
    sparse(".tallyboard/large", 2048 * limits.MIB)
    assert not back_up(clock)
    assert "larger than 2048 MiB" in str([series.about() for series in backups.every_series()])


def test_doctor_shows_the_backups_and_why_one_failed(cli, clock, monkeypatch):
    def finding():
        async def look():
            store = open_store(os.path.realpath(".tallyboard"), create=False)
            try:
                return await anext(checks._automatic_backups(Subject(None, None, clock(), None), store))
            finally:
                await store.close()

        return asyncio.run(look())

    cli("task", "add", "one")
    assert finding().status == "skip"
    monkeypatch.delenv("TALLYBOARD_BACKUPS")
    back_up(clock)
    assert "The newest has 3 events" in finding().message
    monkeypatch.setattr(backups, "BOARD_BYTES", 1)
    back_up(clock)
    assert (finding().status, len(kept())) == ("warn", 1)


def test_artifacts_that_are_kept_elsewhere_count_towards_the_size_limit(cli, clock, monkeypatch):
    cli("task", "add", "one", "--body", "large " * 5000)
    # As with a bucket, the board's folder does not show them.
    monkeypatch.setattr(backups, "size", lambda folder: 0)
    monkeypatch.setattr(backups, "BOARD_BYTES", 20_000)
    assert not back_up(clock)
    monkeypatch.setattr(backups, "BOARD_BYTES", 40_000)
    assert back_up(clock)


def test_erasing_reaches_the_backups_also_from_before_a_move(project, clock, tmp_path):
    cli = project
    back_up(clock)
    cli("task", "add", "hunter2", "--body", "hunter2 " * 3000)
    seq = cli.json("verify")["events"] - 1
    back_up(clock)
    os.chdir(Path.cwd().rename(tmp_path / "moved"))
    back_up(clock)
    shutil.copytree(kept()[-1].folder, Path(kept()[-1].folder).with_name("..new.partial.12345678"))
    assert len(kept()) == 3
    cli("erase", seq, "--reason", "a secret")
    assert not holds(folders.state(), b"hunter2")
    assert len(kept()) == 1
    assert back_up(clock)


def test_an_erasure_that_was_cut_short_reaches_the_backups_at_the_next_opening(cli, clock, monkeypatch):
    cli("task", "add", "hunter2")
    back_up(clock)
    with monkeypatch.context() as patches:
        patches.setattr("tallyboard.board.operations.erasure.reach_copies", lambda store: 1 / 0)
        refused(cli, "erase", 2, "--reason", "a secret")
    assert holds(folders.state(), b"hunter2")
    cli("head")
    assert not holds(folders.state(), b"hunter2")


@pytest.mark.slow
def test_erasing_reaches_what_a_killed_backup_left(cli):
    cli("task", "add", "hunter2", "--body", "hunter2 " * 3000)
    code = (
        "import os, pathlib\nfrom tallyboard.transports.cli import main\n"
        "pathlib.Path.rename = lambda *_: os.kill(os.getpid(), 9)\n"
        "main(['backup', 'elsewhere/[copy]'])"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == -9
    assert holds("elsewhere", b"hunter2")
    cli("erase", 2, "--reason", "a secret")
    assert os.listdir("elsewhere") == []


@pytest.mark.slow
async def test_short_commands_alone_get_their_last_change_backed_up(bare_cli, monkeypatch):
    monkeypatch.delenv("TALLYBOARD_BACKUPS")
    monkeypatch.setattr(backup_scheduler, "FIRST_DELAY_S", 0.0)
    monkeypatch.setattr(backup_scheduler, "_LONGEST_PAUSE_S", 0)
    await asyncio.to_thread(bare_cli, "init")
    assert backups.every_series() == []
    for title in ("one", "two", "three"):
        await asyncio.to_thread(bare_cli, "task", "add", title)
        head = await asyncio.to_thread(bare_cli, "head")
    await eventually(lambda: head in [one.cursor for one in kept()], 100)
    # Its process ends, and starts no other.
    lock = os.open(backups.every_series()[0].folder, os.O_RDONLY)
    await asyncio.to_thread(fcntl.flock, lock, fcntl.LOCK_EX)
    os.close(lock)


@pytest.mark.slow
async def test_a_backup_that_erasing_removed_is_replaced_without_the_usual_pause(cli, clock, monkeypatch):
    monkeypatch.setattr(backup_scheduler, "PAUSE_S", 3600.0)
    await asyncio.to_thread(cli, "task", "add", "hunter2")
    await asyncio.to_thread(back_up, clock)
    monkeypatch.delenv("TALLYBOARD_BACKUPS")
    await asyncio.to_thread(cli, "task", "add", "starts a process that pauses")
    await asyncio.to_thread(cli, "erase", 2, "--reason", "a secret")
    try:
        (backup,) = await eventually(kept, 100)
        assert not holds(backup.folder, b"hunter2")
    finally:
        # Which ends any process that still pauses.
        shutil.rmtree(".tallyboard")


def test_erasing_reaches_a_board_that_was_set_aside_and_keeps_its_other_events(cli):
    cli("task", "add", "hunter2", "--body", "hunter2 " * 3000)
    cli("backup", "monday")
    cli("task", "add", "only there")
    aside = cli.json("restore", "monday")["set_aside"]
    cli("erase", 2, "--reason", "a secret")
    assert not holds(aside, b"hunter2")
    assert "only there" in cli("task", "list", "--board", aside)
    cli("verify", "--deep", "--board", aside)


def test_erasing_names_a_board_that_was_set_aside_and_cannot_be_opened(cli):
    cli("task", "add", "hunter2")
    cli("backup", "monday")
    aside = cli.json("restore", "monday")["set_aside"]
    with Path(aside, "board.db").open("r+b") as database:
        database.write(b"damage" * 20)
    assert aside in refused(cli, "erase", 2, "--reason", "a secret")
    assert not holds(".tallyboard", b"hunter2")
    shutil.rmtree(aside)
    cli("erase", 2, "--reason", "a secret")


def test_restoring_brings_back_no_erased_text_and_no_ended_token(cli):
    cli("task", "add", "hunter2", "--body", "hunter2 " * 3000)
    for name in ("kept", "revoked", "replaced"):
        cli("grant", name, "--role", "worker")
    cli("backup", "monday")
    cli("erase", 2, "--reason", "a secret")
    cli("revoke", "revoked")
    cli("revoke", "replaced")
    cli("grant", "replaced", "--role", "worker")
    cli("restore", "monday")
    assert not holds(".tallyboard", b"hunter2")
    revoked = {one["name"] for one in cli.json("state")["grants"] if one["revoked"]}
    assert revoked == {"revoked", "replaced"}
    cli("verify", "--deep")
