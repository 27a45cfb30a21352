"""Real pip, a local git URL and a throwaway home. The libraries are lent by the tests' own environment."""

import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from tests.support import processes

pytestmark = [pytest.mark.slow, pytest.mark.timeout(400)]

ROOT = Path(processes.ROOT)
FIRST_RELEASE = "1daa9ce"
LAYERS = ("kernel", "projections", "policies", "board", "fleet", "transports")
BACKEND = '[build-system]\nrequires = []\nbuild-backend = "quick_backend"\nbackend-path = ["."]\n\n'


def run(*words, status=0, **options):
    done = subprocess.run([*map(str, words)], capture_output=True, text=True, **options)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout


def publish(source):
    settings = source / "pyproject.toml"
    settings.write_text(
        re.sub(r"\[build-system].*?\n\n", BACKEND, settings.read_text(), count=1, flags=re.DOTALL)
    )
    shutil.copy(ROOT / "tests/support/quick_backend.py", source)
    run("git", "add", "--all", cwd=source)
    run("git", "-c", "user.name=Ann", "-c", "user.email=ann@example.com", "commit", "-m", "Next", cwd=source)
    return run("git", "rev-parse", "HEAD", cwd=source)[:12]


def test_from_the_first_release_through_a_new_commit_and_a_broken_one(tmp_path, monkeypatch):
    old = subprocess.run(["git", "-C", ROOT, "archive", FIRST_RELEASE], capture_output=True)
    if old.returncode:
        pytest.skip("this clone lacks the commit of release 0.1.0")
    source, home, project, prefix, programs = (
        tmp_path / name for name in ("source", "home", "shop", "v", "bin")
    )
    for folder in (source, home, project, programs):
        folder.mkdir()
    for name in ("systemctl", "launchctl"):
        (programs / name).write_text("#!/bin/sh\nexit 1\n")
        (programs / name).chmod(0o755)
    for name in ("CLAUDE_CONFIG_DIR", "PYTHONPATH", "PYTHONDONTWRITEBYTECODE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PATH", f"{programs}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    # pip reads this one backwards: 0 turns compiling off.
    monkeypatch.setenv("PIP_NO_COMPILE", "0")
    monkeypatch.chdir(project)
    run("git", "init", project)
    run("git", "init", "--initial-branch=stable", source)
    venv.create(prefix, symlinks=True)
    site = prefix / Path(sysconfig.get_path("purelib")).relative_to(sys.prefix)
    (site / "lent.pth").write_text(sysconfig.get_path("purelib"))
    tallyboard = prefix / "bin/tallyboard"
    pip = (prefix / "bin/python", "-m", "pip", "install", "--upgrade", f"git+{source.as_uri()}@stable")

    def update(*words, status=0):
        return json.loads(run(tallyboard, "update", "--json", *words, status=status, cwd=home))

    subprocess.run(["tar", "-x", "-C", source], input=old.stdout, check=True)
    publish(source)
    run(*pip)
    run(tallyboard, "install", "--client", "claude", "--guard")
    run(tallyboard, "task", "add", "Price the catalogue")

    # The changelog's first step.
    run("git", "rm", "-r", ".", cwd=source)
    for layer in LAYERS:
        shutil.copytree(ROOT / layer, source / layer, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(ROOT / "pyproject.toml", source)
    first = publish(source)
    run(*pip)
    refreshed = update("--refresh")["refreshed"]
    assert {str(home / ".claude/settings.json"), str(project / ".git/hooks/pre-commit")} <= {*refreshed}
    same = update()
    assert (same["changed"], same["refreshed"], first in same["version"]) == (False, [], True)

    # The number stays, and only the new code knows the new text.
    with (source / "fleet/clients/install/empty_server.py").open("a") as file:
        file.write("# Newer.\n")
    second = publish(source)
    newer = update()
    assert (newer["changed"], newer["was"], second in newer["version"]) == (True, same["version"], True)
    assert [Path(file).read_text()[-9:] for file in newer["refreshed"]] == ["# Newer.\n"]

    (source / "transports/cli/tasks.py").write_text("import a_library_that_is_missing\n")
    publish(source)
    message = update(status=1)["message"]
    assert f"stays at {newer['version']}" in message
    assert "a_library_that_is_missing" in message
    assert "Price the catalogue" in run(tallyboard, "task", "list")
    assert second in next(site.glob("tallyboard-*/direct_url.json")).read_text()
