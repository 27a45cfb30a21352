import asyncio
import fcntl
import json
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from tallyboard.board.render import tokens
from tallyboard.board.user_state import backups
from tallyboard.fleet.admin import handshake, support_bundle
from tallyboard.fleet.admin.doctor import checks, disk
from tallyboard.kernel.stores import open_store

pytestmark = pytest.mark.slow

REAL_MCP = handshake.over_stdio


@pytest.fixture(autouse=True)
def _quick_and_alone(monkeypatch, tmp_path):
    """Few tests start `mcp`. No client of this machine is seen, and any disk will do."""

    async def not_started(*how):
        return "nothing"

    monkeypatch.setattr(handshake, "over_stdio", not_started)
    monkeypatch.setattr(disk, "_mounts", lambda: [("/", "ext4")])
    monkeypatch.setattr(disk, "LOW_BYTES", 0)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent))
    for name in ("CLAUDE_CONFIG_DIR", "CODEX_HOME"):
        monkeypatch.delenv(name, raising=False)


def troubles(cli, *options):
    """By check. Every one names its remedy."""
    result = cli.run("doctor", "--json", *options)
    reply = json.loads(result.stdout)
    assert result.exit_code == (not reply["ok"])
    found = [one for one in reply["findings"] if one["status"] in ("warn", "fail")]
    assert all(one["fix"] for one in found)
    return {one["check"]: one for one in found}


def fix(finding):
    subprocess.run(["/bin/sh", "-c", finding["fix"]], env=os.environ | {"PATH": os.defpath}, check=True)


def edit(sql):
    with closing(sqlite3.connect(".tallyboard/board.db")) as db:
        db.executescript(sql)


def test_a_sound_board_passes_with_a_real_round_trip_that_writes_nothing(bare_cli, new_location, monkeypatch):
    monkeypatch.setattr(handshake, "over_stdio", REAL_MCP)
    # The server that it starts has the real clock.
    bare_cli.clock = None
    Path("mcp.py").write_text("raise SystemExit('a file of the project')")
    board = ("--board", new_location())
    head = bare_cli.json("init", *board)["cursor"]
    assert "answered a call" in bare_cli("doctor", "--strict", *board)
    assert bare_cli("head", *board) == head


def test_the_server_that_it_starts_makes_no_backup_where_backups_are_off(bare_cli, monkeypatch):
    monkeypatch.setattr(handshake, "over_stdio", REAL_MCP)
    bare_cli.clock = None
    bare_cli("init")
    bare_cli("task", "add", "One")
    assert "answered a call" in bare_cli("doctor")
    assert backups.every_series() == []


def test_an_mcp_server_that_cannot_start_is_a_failure(cli, monkeypatch):
    monkeypatch.setattr(handshake, "over_stdio", REAL_MCP)
    monkeypatch.setattr(handshake, "PROGRAM", (*handshake.PROGRAM, "no-such-command"))
    assert "did not answer" in troubles(cli)["mcp"]["message"]


def test_with_no_board_it_makes_none(bare_cli):
    assert troubles(bare_cli, "--board", "my board")["board"]["fix"] == "tallyboard init --board 'my board'"
    assert not Path("my board").exists()


def test_backups_are_wanted_once_there_is_something_to_lose(cli, clock):
    assert troubles(cli) == {}
    cli("task", "add", "one")
    assert "never" in troubles(cli)["backup"]["message"]
    assert (cli.run("doctor").exit_code, cli.run("doctor", "--strict").exit_code) == (0, 1)
    cli("backup", "copy")
    clock.advance(8 * 86400)
    assert troubles(cli) == {}
    cli("task", "add", "two")
    assert "8 days and 2 events" in troubles(cli)["backup"]["message"]
    shutil.rmtree("copy")
    assert "no longer" in troubles(cli)["backup"]["message"]


def test_lost_projections_a_missing_plug_in_and_a_cut_journal_are_found(cli):
    cli("task", "add", "one")
    edit("DROP TABLE tasks")
    assert troubles(cli)["board"]["fix"] == "tallyboard rebuild"
    cli("rebuild")
    assert "board" not in troubles(cli)
    edit("INSERT INTO settings VALUES ('policy.gone', 'true')")
    assert troubles(cli)["board"]["fix"] == "tallyboard policy disable gone"
    edit("DROP TRIGGER journal_no_delete; DELETE FROM journal WHERE seq > 2")
    assert "saved head" in troubles(cli)["chain"]["message"]
    assert "backup" not in troubles(cli)


def test_a_changed_row_of_a_projection_is_found_where_a_replay_is_quick(cli, monkeypatch):
    cli("grant", "ci", "--role", "worker")
    cli("revoke", "ci")
    assert "projections" not in troubles(cli)
    edit("UPDATE grants SET state = 'valid'")
    assert troubles(cli)["projections"]["fix"] == "tallyboard rebuild"
    monkeypatch.setattr(checks, "COMPARED_EVENTS", 1)
    assert "verify --deep" in cli("doctor")


def test_a_restore_is_advised_unless_the_board_is_a_restored_one(cli):
    cli("task", "add", "one")
    assert cli.json("backup", "copy")["events"] == 3
    cli("task", "add", "two")
    edit("DROP TRIGGER journal_no_delete")
    # Back to the backup's end, and then beyond it.
    for last in (3, 2):
        edit(f"DELETE FROM journal WHERE seq > {last}; DELETE FROM texts WHERE seq > {last}")
        assert troubles(cli)["chain"]["fix"] == "tallyboard restore"
    shutil.move(".tallyboard", "set-aside")
    cli("backup", ".tallyboard", "--board", "copy")
    assert troubles(cli)["chain"]["fix"] == "tallyboard verify --accept"
    cli("verify", "--accept")
    assert troubles(cli) == {}


def test_each_clients_config_is_checked(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    for folder in (".cursor", ".gemini"):
        (tmp_path / "home" / folder).mkdir(parents=True)
    assert troubles(cli)["cursor"]["fix"] == "tallyboard install --client cursor"
    cli("install", "--client", "cursor")
    assert troubles(cli) == {}
    cli("install", "--client", "cursor", "--board", "elsewhere")
    assert troubles(cli)["clients"]["fix"] == f"export TALLYBOARD_BOARD={Path('elsewhere').resolve()}"
    assert troubles(cli, "--board", "elsewhere") == {}
    (config,) = tmp_path.rglob("mcp.json")
    config.write_text('{"token": "zebra" zebra')
    assert troubles(cli)["cursor"]["status"] == "fail"
    assert "zebra" not in cli("support-bundle", "--out", "-")


def test_the_folder_is_checked(cli, monkeypatch, tmp_path):
    Path(".tallyboard").chmod(0o755)
    fix(troubles(cli)["file system"])
    assert troubles(cli) == {}
    monkeypatch.setattr(
        disk, "_mounts", lambda: [("/", "ext4"), (str(tmp_path), "ext4"), (str(tmp_path), "nfs4")]
    )
    assert "nfs4" in troubles(cli)["file system"]["message"]
    monkeypatch.setattr(disk, "LOW_BYTES", 2**62)
    assert "MiB free" in troubles(cli)["file system"]["message"]


def test_a_broken_tokenizer_and_state_folder_are_found(cli, monkeypatch):
    monkeypatch.setattr(tokens, "_VOCABULARY_SHA256", "other")
    monkeypatch.setattr(tokens, "_load", tokens._load.__wrapped__)
    monkeypatch.setenv("XDG_STATE_HOME", str(Path(".tallyboard/board.db").absolute()))
    assert {"tokenizer", "state folder"} == troubles(cli).keys()


def test_a_held_lock_is_found_on_either_store(bare_cli, new_location, monkeypatch):
    monkeypatch.setattr(checks, "LOCK_WAIT_S", 0.05)
    location = new_location()
    bare_cli("init", "--board", location)
    store = open_store(location, create=False)
    with store.writing(30, bulk=True):
        assert "keeps the write lock" in troubles(bare_cli, "--board", location)["lock"]["message"]
    asyncio.run(store.close())


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells who holds a lock")
def test_the_process_that_froze_with_the_lock_is_named(cli, monkeypatch):
    monkeypatch.setattr(checks, "LOCK_WAIT_S", 0.05)
    code = (
        f"import fcntl, os; lock = open('.tallyboard/write.lock'); fcntl.flock(lock, {fcntl.LOCK_EX}); "
        f"os.kill(os.getpid(), {int(signal.SIGSTOP)})"
    )
    with subprocess.Popen([sys.executable, "-c", code]) as frozen:
        try:
            os.waitpid(frozen.pid, os.WUNTRACED)
            found = troubles(cli)["lock"]
            assert found["fix"] == f"kill -CONT {frozen.pid}"
            fix(found)
            assert frozen.wait() == 0
        finally:
            frozen.kill()
    monkeypatch.setattr(checks, "LOCK_WAIT_S", 30)
    assert troubles(cli) == {}


@pytest.mark.parametrize("damage", ["none", "text", "file", "gone"])
def test_a_bundle_holds_no_token_text_or_home_whatever_state_the_board_is_in(
    cli, tmp_path, monkeypatch, damage
):
    token = cli("grant", "zebra-grant", "--role", "auditor")
    cli.call("add_tasks", "zebra-agent", tasks=[{"id": "zebra", "title": "zebra", "topic": "zebra"}])
    cli.call("update_state", "zebra-agent", uri="zebra/note/zebra", digest="zebra", body="zebra " * 3000)
    if damage == "none":
        monkeypatch.setenv("TALLYBOARD_TOKEN", token)
    elif damage == "text":
        edit("UPDATE texts SET text = 'zebra'; UPDATE meta SET value = CAST(x'7a65627261ff' AS TEXT)")
    elif damage == "file":
        Path(".tallyboard/board.db").write_text("zebra" * 1000)
    else:
        shutil.rmtree(".tallyboard")
    file = Path(cli.json("support-bundle")["out"])
    text, document = file.read_text(), json.loads(file.read_text())

    assert file.stat().st_mode & 0o777 == 0o600
    assert [secret for secret in ("zebra", token, str(tmp_path)) if secret in text] == []
    assert document["versions"]["sqlite"] == sqlite3.sqlite_version
    assert ("fail" in {one["status"] for one in document["findings"]}) == (damage != "none")
    if damage == "none":
        assert (document["board"]["rows"]["tasks"], document["findings"][0]["message"]) == (
            1,
            "~/.tallyboard",
        )


def test_redaction_takes_passwords_and_tokens_out_of_any_message(monkeypatch):
    monkeypatch.setenv("PGPASSWORD", "hunter2")
    said = ["postgresql://ann:pw@db/x?password=pw&a=b", {"tbk_0a1b": "hunter2!"}]
    assert support_bundle.redacted(said) == [
        "postgresql://[removed]@db/x?password=[removed]&a=b",
        {"[removed]": "[removed]!"},
    ]
