"""The guard beside the real husky and the real pre-commit framework."""

import shutil
from pathlib import Path

import pytest

from tests.support.processes import ROOT
from tests.support.projects import put

pytestmark = pytest.mark.interop

THEIRS = "sh -c 'test ! -e fail'"
LOCAL = f"""repos:
- repo: local
  hooks:
  - {{id: theirs, name: theirs, language: system, always_run: true, entry: "{THEIRS}"}}
"""


@pytest.fixture
def box(box):
    put(box.repo / "held", "text")
    box.run("git", "add", ".")
    box.run("git", "commit", "-qm", "Add")
    box.tallyboard("init")
    box.tallyboard("call", "claim_paths", '{"paths":["held"]}', "--agent", "ann")
    return box


def commit(box, fails):
    return box.run("git", "commit", "--allow-empty", "-m", "Try", fails=fails, TALLYBOARD_AGENT="bob")


def check_theirs(box):
    commit(box, fails=False)
    put(box.repo / "fail", "")
    commit(box, fails=True)
    (box.repo / "fail").unlink()


def check_ours(box):
    box.run("git", "rm", "-q", "held")
    assert commit(box, fails=True).count("ann holds held") == 1
    box.run("git", "checkout", "-q", "HEAD", "--", "held")


@pytest.mark.parametrize("version", [8, 9])
def test_husky(box, version):
    modules = box.programs / "node_modules"
    husky = (
        ("node", modules / "husky/bin.js")
        if version == 9
        else ("node", modules / "husky8/lib/bin.js", "install")
    )
    box.run(*husky)
    text = THEIRS if version == 9 else f'#!/usr/bin/env sh\n. "$(dirname -- "$0")/_/husky.sh"\n\n{THEIRS}\n'
    script = put(box.repo / ".husky/pre-commit", text, 0o644 if version == 9 else 0o755)
    box.tallyboard("guard", "install")
    # As at each `npm install`.
    box.run(*husky)
    check_theirs(box)
    check_ours(box)
    assert str(box.home) not in script.read_text()
    box.tallyboard("uninstall")
    assert script.read_text() == text


@pytest.mark.parametrize("first", ["pre-commit", "guard"])
def test_the_framework_installed_before_or_after(box, first):
    put(box.repo / ".pre-commit-config.yaml", LOCAL)
    box.run("git", "add", ".")
    if first == "pre-commit":
        box.run("pre-commit", "install")
    box.tallyboard("guard", "install")
    box.run("pre-commit", "install")
    check_theirs(box)
    check_ours(box)
    assert "Nothing to change" in box.tallyboard("guard", "install")
    box.tallyboard("guard", "uninstall")
    assert [*(box.repo / ".git/hooks").glob("*.legacy")] == []
    check_theirs(box)


def test_as_one_of_the_frameworks_hooks(box):
    source = box.new_repository(box.repo.with_name("source"))
    shutil.copy(Path(ROOT, ".pre-commit-hooks.yaml"), source)
    for line in (("add", "."), ("commit", "-qm", "Add"), ("tag", "v1")):
        box.run("git", *line, cwd=source)
    put(
        box.repo / ".pre-commit-config.yaml",
        f"{LOCAL}- {{repo: {source}, rev: v1, hooks: [id: tallyboard-guard]}}\n",
    )
    box.run("git", "add", ".")
    box.run("pre-commit", "install")
    # Where Tallyboard is not found, it passes.
    commit(box, fails=False)
    box.tallyboard("install", "--client", "claude")
    check_theirs(box)
    check_ours(box)
