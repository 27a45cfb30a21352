import base64
import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tallyboard.board.user_state import folders
from tests.support.exports import joined, parsed, rechained
from tests.support.processes import all_at_once
from tests.support.rfc6962 import audit_path, tree_hash

SIGNED = ("--checkpoint", "note", "--key", "key")


@pytest.fixture
def lines(cli):
    """The export of a board with five tasks, whose checkpoint and key are in `note` and `key`."""
    cli.call("add_tasks", tasks=[{"id": name, "title": f"secret {name}"} for name in "abcde"])
    cli("checkpoint", "--out", "note")
    cli("checkpoint", "--public-key", "--out", "key")
    return parsed(cli("export"))


def refused(cli, *arguments):
    result = cli.run(*arguments)
    assert (result.exit_code, result.stdout) == (1, ""), result.output
    return result.stderr


def replace_board(cli, export):
    shutil.rmtree(".tallyboard")
    cli("replay", "-", "--into", ".tallyboard", input=export)


def cut(lines):
    return joined(lines[:-2])


def rewritten(lines):
    lines[2]["event"]["actor"] = "mallory"
    return rechained(lines)


def test_a_checkpoint_and_every_proof_agree_with_the_rfc(cli, lines):
    hashes = [bytes.fromhex(line["hash"]) for line in lines]
    origin, size, root, blank, signature = cli("checkpoint").split("\n")
    assert (int(size), base64.b64decode(root), blank) == (len(lines), tree_hash(hashes), "")
    assert origin == f"tallyboard/{lines[0]['event']['data']['id']}"
    assert signature.startswith(f"— {origin} ")
    for index, line in enumerate(lines):
        proof = cli.json("prove", index + 1)
        assert (proof["index"], proof["size"], proof["root"]) == (index, len(lines), tree_hash(hashes).hex())
        assert proof["path"] == [node.hex() for node in audit_path(index, hashes)]
        assert (proof["event"], proof["hash"]) == (line["event"], line["hash"])
        assert "secret" not in json.dumps(proof)
    assert tree_hash(hashes).hex() in cli("prove", 2)
    for seq in (0, 99, 10**30):
        assert "There is no event" in refused(cli, "prove", seq)


@pytest.mark.slow
def test_the_commands_work_on_either_store(bare_cli, new_location, monkeypatch):
    monkeypatch.setenv("TALLYBOARD_BOARD", new_location())
    bare_cli("init")
    bare_cli("task", "add", "one")
    Path("note").write_text(bare_cli("checkpoint"))
    key, head = bare_cli("checkpoint", "--public-key"), bare_cli("head")
    Path("proof").write_text(bare_cli("prove", 2, "--json"))
    found = bare_cli.json("verify", "--checkpoint", "note", "--key", key)
    assert found["against"] == {"saved_head": head, "checkpoints": [found["events"]]}
    bare_cli("verify", "--proof", "proof", "--checkpoint", "note", "--key", key)
    copy = bare_cli.json("backup")["out"]
    bare_cli("verify", "--board", copy, "--deep", "--checkpoint", "note", "--key", key)


@pytest.mark.parametrize(("forge", "cause"), [(cut, "cut short"), (rewritten, "rewritten")])
def test_a_checkpoint_catches_what_the_chain_cannot(cli, lines, forge, cause):
    Path("forged").write_bytes(forge(lines))
    assert "would pass" in cli("verify", "--file", "forged")
    assert cause in refused(cli, "verify", "--file", "forged", *SIGNED)
    cli("replay", "forged", "--into", "elsewhere")
    cli("verify", "--board", "elsewhere")
    assert cause in refused(cli, "verify", "--board", "elsewhere", *SIGNED)
    assert "damaged" in refused(cli, "prove", 1, "--board", "elsewhere", "--checkpoint", "note")


@pytest.mark.parametrize("forge", [cut, rewritten])
def test_the_saved_head_outlasts_a_forged_board_until_it_is_accepted(cli, lines, forge):
    head, note = cli("head"), Path("note").read_text()
    replace_board(cli, forge(lines))
    for _ in range(2):
        for command in (["verify"], ["checkpoint", "--out", "note"], ["backup", "copy"]):
            message = refused(cli, *command)
            assert f"saved head {head}" in message
            assert "verify --accept" in message
        assert "drops the evidence" in refused(cli, "task", "add", "more")
    assert (Path("note").read_text(), Path("copy").exists()) == (note, False)

    cli("verify", "--accept")
    assert f"Checked against the saved head {cli('head')}." in cli("verify")
    refused(cli, "verify", *SIGNED)


def test_no_second_root_is_signed_for_one_origin_and_size(cli, lines):
    assert cli("checkpoint") + "\n" == Path("note").read_text()
    cli("replay", "-", "--into", "fork", input=rewritten(lines))
    replace_board(cli, cli("export", "--board", "fork") + "\n")
    cli("verify", "--accept")
    for board in (".tallyboard", "fork"):
        assert "already signed another history" in refused(cli, "checkpoint", "--board", board)
    cli("task", "add", "more")
    cli("checkpoint")


def test_another_board_in_the_same_place_is_remarked_on(cli, lines):
    shutil.rmtree(".tallyboard")
    cli("init")
    (remark,) = cli.json("verify")["remarks"]
    assert lines[0]["event"]["data"]["id"] in remark
    assert "another board" in cli.run("checkpoint").stderr
    assert "the board was replaced" in refused(cli, "verify", *SIGNED)
    cli("verify", "--accept")
    assert cli.json("verify")["remarks"] == []


def test_a_broken_chain_is_neither_signed_nor_accepted(cli):
    cli("task", "add", "large", "--body", "word " * 5000)
    next(Path(".tallyboard/artifacts").iterdir()).unlink()
    for command in (["checkpoint"], ["verify", "--accept"]):
        assert "artifact is missing" in refused(cli, *command)


@pytest.mark.parametrize(
    "damage",
    ["DROP TABLE texts", "UPDATE journal SET hash = 7 WHERE seq = 2", "DELETE FROM journal WHERE seq = 2"],
)
def test_a_database_edited_by_hand_is_called_damaged(cli, damage):
    cli("task", "add", "one")
    with closing(sqlite3.connect(".tallyboard/board.db")) as db:
        db.executescript(f"DROP TRIGGER journal_no_update; DROP TRIGGER journal_no_delete; {damage}")
    for command in (["verify"], ["checkpoint"], ["prove", 1], ["backup"]):
        assert "damaged" in refused(cli, *command)


def test_checkpoints_hold_after_more_work_and_erasure_however_they_were_saved(cli, lines):
    cli("erase", 3, "--reason", "a secret")
    cli("checkpoint", "--out", "later")
    assert "2 signed checkpoints" in cli("verify", *SIGNED, "--checkpoint", "later")
    texts = {name: Path(name).read_text() for name in ("note", "key")}
    for encoding in ("utf-8-sig", "utf-16"):
        for name, text in texts.items():
            Path(name).write_text(text, encoding, newline="\r\n")
        cli("verify", *SIGNED)


def test_a_proof_is_checked_with_no_board(cli, lines):
    cli("task", "add", "later")
    proof, too_new = cli.json("prove", 4, "--checkpoint", "note"), cli.json("prove", 4)
    assert "Use a later one" in refused(cli, "prove", len(lines) + 1, "--checkpoint", "note")
    shutil.rmtree(".tallyboard")
    check = ("verify", "--proof", "proof", *SIGNED)
    Path("proof").write_text(json.dumps(proof, indent=2))
    assert "event 4 (task.added by lead)" in cli(*check)
    for wrong, cause in (
        (proof | {"event": proof["event"] | {"actor": "mallory"}}, "does not lead"),
        (proof | {"index": 2}, "does not lead"),
        (proof | {"path": []}, "does not lead"),
        (proof | {"path": [1]}, "no proof"),
        ([], "no proof"),
        (too_new, "Ask for one"),
    ):
        Path("proof").write_text(json.dumps(wrong))
        assert cause in refused(cli, *check)


def test_wrong_notes_and_keys_are_named(cli, lines, monkeypatch, tmp_path):
    Path("changed").write_text(Path("note").read_text().replace(f"\n{len(lines)}\n", "\n2\n"))
    assert "was changed" in refused(cli, "verify", "--checkpoint", "changed", "--key", "key")
    for other in ("key", ".tallyboard/board.db"):
        assert "not a signed checkpoint" in refused(cli, "verify", "--checkpoint", other, "--key", "key")
    assert "neither a verifier key" in refused(cli, "verify", "--checkpoint", "note", "--key", "nonsense")
    assert cli.run("verify", "--checkpoint", "note").exit_code == 2
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "forger"))
    cli("checkpoint", "--out", "note")
    assert "not signed by the key" in refused(cli, "verify", *SIGNED)


def test_the_key_is_the_owners_alone(cli, lines):
    (key,) = folders.config().glob("*.pem*")
    assert key.stat().st_mode & 0o777 == 0o600
    key.chmod(0o644)
    assert "chmod 600" in refused(cli, "checkpoint")
    key.chmod(0o600)
    key.write_text("garbled")
    assert "Restore it" in refused(cli, "checkpoint")
    assert key.read_text() == "garbled"


def test_a_workers_token_gets_no_proofs_and_an_auditors_accepts_nothing(cli, monkeypatch):
    tokens = {role: cli("grant", role, "--role", role) for role in ("worker", "auditor")}
    monkeypatch.setenv("TALLYBOARD_TOKEN", tokens["worker"])
    for command in (["checkpoint"], ["prove", 1], ["backup"]):
        assert "forbidden" in refused(cli, *command)
    monkeypatch.setenv("TALLYBOARD_TOKEN", tokens["auditor"])
    assert "forbidden" in refused(cli, "verify", "--accept")


def test_an_agents_shell_cannot_set_the_saved_head_aside(cli, monkeypatch):
    monkeypatch.delenv("TALLYBOARD_DETECT")
    monkeypatch.setenv("GEMINI_CLI", "1")
    cli("verify")
    assert "--as-operator" in refused(cli, "verify", "--accept")
    cli("verify", "--accept", "--as-operator")


def test_commands_work_with_nowhere_to_save_heads(cli, monkeypatch, tmp_path):
    Path("file").touch()
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "file"))
    assert cli.run("task", "add", "one").stderr == ""
    assert "XDG_STATE_HOME" in cli.json("verify")["remarks"][0]
    cli("backup", "copy")
    assert "XDG_STATE_HOME" in refused(cli, "verify", "--accept")


def test_a_backup_overwrites_nothing(cli):
    Path("empty").mkdir()
    cli("backup", "--out", "empty")
    assert "overwrites nothing" in refused(cli, "backup", "empty")
    assert "board's own folder" in refused(cli, "backup", ".tallyboard/copy")
    assert "is a folder" in refused(cli, "backup", "-")


@pytest.mark.slow
def test_processes_that_start_together_share_one_key_and_one_head(cli):
    results = all_at_once([["checkpoint", "--public-key"], ["task", "add", "one"]] * 6)
    assert {code for code, _ in results} == {0}
    assert len({said for _, said in results[::2]}) == 1
    found = cli.json("verify")
    assert found["against"] == {"saved_head": found["cursor"]}


def test_many_checkpoints_in_a_file_or_folder_must_all_hold(cli, lines):
    cli("task", "add", "later")
    notes = [cli("checkpoint") + "\n", Path("note").read_text()]
    Path("cut").write_bytes(joined(lines))
    Path("folder").mkdir()
    assert "holds no checkpoints" in refused(cli, "verify", "--checkpoint", "folder", "--key", "key")
    for number, note in enumerate(notes):
        Path(f"folder/{number}").write_text(note)
    Path("joined").write_text("".join(notes))
    Path("spaced").write_text("\n".join(reversed(notes)))
    for source in ("folder", "joined", "spaced"):
        many = ("verify", "--checkpoint", source, "--key", "key")
        assert cli.json(*many)["against"]["checkpoints"] == [len(lines), int(notes[0].split()[1])]
        assert "cut short" in refused(cli, *many, "--file", "cut")
        assert cli.run(*many, "--proof", "cut").exit_code == 2
    for broken in ("", notes[1] + notes[0].partition("—")[0], notes[1] + "stray\n" + notes[0]):
        Path("folder/2").write_text(broken)
        assert "folder/2" in refused(cli, "verify", "--checkpoint", "folder", "--key", "key")
