import shutil
import subprocess
import sys

import pytest

from tallyboard.board.semantic import models
from tallyboard.board.user_state import folders
from tests.support.semantic import model_folder  # noqa: F401

DISK = "server ran out of storage space"


def test_task_search_shows_tasks_and_note_search_entries(cli):
    cli("task", "add", "Speed up the report", "--id", "slow")
    cli.do("slow", outcome="failed", digest="Caching gave stale sums")
    cli("note", "put", "t/note/a", "-d", "Caching is off")
    cli("note", "put", "t/output/b", "-d", "Caching log")
    shown = cli("task", "search", "cache")
    assert ("Caching gave stale sums" in shown, "t/note/a" in shown) == (True, False)
    assert cli("task", "search", "violin") == "Nothing was found."
    for options, uri in (((), "t/note/a"), (("--kind", "output"), "t/output/b")):
        reply = cli.json("note", "search", "cache", *options)
        assert ([row["uri"] for row in reply["entries"]], "tasks" in reply) == ([uri], False)
    assert "Did you mean 'slow'?" in cli.run("task", "show", "SLOW").stderr


def test_semantic_on_names_what_is_missing(cli, tmp_path, monkeypatch):
    assert "holds no model" in cli.run("semantic", "on", tmp_path).stderr
    monkeypatch.setattr(models, "_PACKAGES", ("no_such_package",))
    assert "tallyboard[semantic]" in cli.run("semantic", "on").stderr


@pytest.mark.slow
@pytest.mark.parametrize("from_folder", [False, True])
def test_one_command_switches_meaning_on_and_one_off(cli, model_folder, from_folder):
    cli("note", "put", "t/note/a", "-d", "Logs filled the volume on the queue host")
    assert cli.json("note", "search", DISK)["found"] == 0
    cli("semantic", "on", *[model_folder] * from_folder)
    assert cli.json("note", "search", DISK)["found"] == 1
    cli("verify", "--deep")
    cli("semantic", "off")
    assert cli.json("note", "search", DISK)["found"] == 0


@pytest.mark.slow
def test_switching_on_again_keeps_a_model_from_a_folder(cli, model_folder, tmp_path, monkeypatch):
    folder = shutil.copytree(model_folder, tmp_path / "model")
    with (folder / "tokenizer.json").open("a") as file:
        file.write("\n")
    model = cli.json("semantic", "on", folder)["model"]
    with monkeypatch.context() as offline:
        offline.delattr(models, "download")
        assert cli.json("semantic", "on")["model"] == model
    # As on another machine of the same board.
    shutil.rmtree(folders.state() / "models")
    models._loaded.cache_clear()
    assert "Name its folder" in cli.run("semantic", "on").stderr
    assert cli.json("config", "search.model")["settings"][0]["value"] == model


@pytest.mark.slow
def test_a_damaged_model_is_refused_and_changes_nothing(cli, model_folder, tmp_path):
    shutil.copy(model_folder / "tokenizer.json", tmp_path)
    (tmp_path / "model.onnx").write_text("version https://git-lfs.github.com/spec/v1\n")
    assert "Cannot run" in cli.run("semantic", "on", tmp_path).stderr
    assert cli.json("config", "search.model")["settings"][0]["value"] == ""


@pytest.mark.slow
def test_only_a_search_by_meaning_loads_the_runtime(cli, model_folder):
    cli("semantic", "on", model_folder)

    def loads(*words):
        command = [
            sys.executable,
            "-X",
            "importtime",
            "-c",
            "import tallyboard.transports.cli as c; c.main()",
        ]
        imported = subprocess.run([*command, *words], capture_output=True, text=True, check=True).stderr
        return [name for name in ("numpy", "onnxruntime", "huggingface_hub") if name in imported]

    assert loads("note", "put", "t/note/a", "-d", "Some words") == loads("note", "search", "POL-358") == []
    assert loads("note", "search", DISK) == ["numpy", "onnxruntime"]
