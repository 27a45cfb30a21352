"""The workload of the landing benchmark."""

import os

import pytest

from benchmarks import commits
from benchmarks.row import Invalid


def test_a_commit_waits_for_the_last_change_to_each_of_its_files(tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    commits.git(tmp_path, "init", "-q")
    names = {}
    for number, files in enumerate(["x", "a", "b", "ab", "", "ac", "d"]):
        for name in files:
            (tmp_path / name).write_text(str(number))
        commits.git(tmp_path, "add", ".")
        commits.git(tmp_path, "-c", "user.name=A", "-c", "user.email=a@b", "commit", "--allow-empty", "-qm.")
        names[commits.git(tmp_path, "rev-parse", "HEAD").strip()] = files

    history = commits.read(tmp_path, 6)
    after = {names[commit]: {names[one] for one in earlier} for commit, earlier in history.after.items()}
    assert after == {"a": set(), "b": set(), "ab": {"a", "b"}, "ac": {"ab"}, "d": set()}
    assert history.longest_chain() == 3
    history.require_landed(tmp_path, "HEAD")
    with pytest.raises(Invalid, match="not the original's"):
        history.require_landed(tmp_path, "HEAD^")
    with pytest.raises(Invalid, match="has no 8 commits"):
        commits.read(tmp_path, 7)
