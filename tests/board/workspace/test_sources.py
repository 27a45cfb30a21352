import os
import shutil
import subprocess

import pytest

from tallyboard.board.workspace import sources
from tallyboard.board.workspace.git import find_checkout
from tallyboard.board.workspace.locate import Place
from tallyboard.board.workspace.sources import open_source
from tallyboard.kernel import Refusal
from tallyboard.kernel.limits import FILE_BYTES


def git(folder, *arguments):
    identity = ["-c", "user.name=A", "-c", "user.email=a@example.com", "-c", "commit.gpgsign=false"]
    subprocess.run(["git", *identity, *map(str, arguments)], cwd=folder, check=True, capture_output=True)


def write(path, content=b"hello"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path


def at(folder):
    return Place(folder.resolve(), find_checkout(folder))


def read(path, folder, allowed=(), board="postgresql://db/boards"):
    with open_source(str(path), at(folder), list(map(str, allowed)), str(board)) as source:
        return source.path, b"".join(source.chunks())


def refusal(*arguments, **options):
    with pytest.raises(Refusal) as caught:
        read(*arguments, **options)
    return caught.value


@pytest.fixture
def repo(tmp_path):
    git(tmp_path, "init", "repo")
    git(tmp_path / "repo", "commit", "--allow-empty", "-m", "Begin")
    return tmp_path / "repo"


def test_a_relative_path_starts_at_the_callers_folder_and_is_shown_from_the_worktree(repo):
    write(repo / "src/a.txt")
    assert read("a.txt", repo / "src") == ("src/a.txt", b"hello")


def test_every_worktree_reads_every_other_until_it_is_deleted(repo, tmp_path):
    for name in ("one", "two"):
        git(repo, "worktree", "add", tmp_path / name)
    for folder in (repo, tmp_path / "two"):
        assert read(write(folder / "a.txt"), tmp_path / "one")[0] == "a.txt"
    shutil.rmtree(tmp_path / "two")
    assert refusal(write(tmp_path / "two/a.txt"), repo).code == "forbidden"


def test_a_worktree_inside_a_bare_repository_is_readable_but_the_repository_is_not(repo, tmp_path):
    git(tmp_path, "clone", "--bare", repo, "bare")
    git(tmp_path / "bare", "worktree", "add", "work")
    work = tmp_path / "bare/work"
    assert read(write(work / "a.txt"), work)[0] == "a.txt"
    assert refusal("../config", work, [tmp_path]).code == "forbidden"


def test_outside_is_refused_alike_whether_or_not_it_exists(repo, tmp_path):
    absent = refusal("../other/a.txt", repo)
    (repo / "link").symlink_to(write(tmp_path / "other/a.txt"))
    assert refusal("../other/a.txt", repo).reply() == absent.reply()
    assert "tallyboard config files.allowed '[\"/folder\"]'" in absent.message
    assert refusal("link", repo, ["", ".."]).code == "forbidden"
    assert read("link", repo, [tmp_path / "other"]) == ("a.txt", b"hello")


def test_outside_git_only_the_starting_folder_is_read(tmp_path):
    assert read(write(tmp_path / "here/a.txt"), tmp_path / "here")[0] == "a.txt"
    assert refusal(write(tmp_path / "here-too/a.txt"), tmp_path / "here").code == "forbidden"


@pytest.mark.parametrize(
    "name", [".env", ".ENV.local", "prod.Env", ".envrc", "x/.GIT/config", ".tallyboard/db", "shared/db"]
)
def test_private_files_are_refused_under_any_name(tmp_path, name):
    (tmp_path / "link").symlink_to(write(tmp_path / name))
    for path in (name, "link"):
        assert refusal(path, tmp_path, [tmp_path], tmp_path / "shared").code == "forbidden"


def test_a_private_name_is_refused_wherever_it_leads(tmp_path):
    (tmp_path / ".env").symlink_to(write(tmp_path / "settings"))
    assert refusal(".env", tmp_path).code == "forbidden"


def test_a_git_folder_under_another_name_is_private(tmp_path):
    git(tmp_path, "init", "--separate-git-dir", tmp_path / "store", "work")
    assert refusal("../store/config", tmp_path / "work", [tmp_path]).code == "forbidden"


def test_only_regular_files_are_read(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "loop").symlink_to("loop")
    for path in ("pipe", "loop", ".", "", "a\0b", "\ud800", "x" * 300, "x/" * 3000):
        assert refusal(path, tmp_path).code == "invalid"
    assert refusal("absent/a.txt", tmp_path).code == "not_found"


@pytest.mark.parametrize("swapped", ["here/logs", "here/logs/a.txt"])
def test_a_link_put_in_place_after_the_check_is_not_followed(tmp_path, monkeypatch, swapped):
    write(tmp_path / "here/logs/a.txt")
    write(tmp_path / "else/logs/a.txt", b"secret")
    really_open = sources._open

    def swap_and_open(*arguments):
        (tmp_path / swapped).rename(tmp_path / "gone")
        (tmp_path / swapped).symlink_to(tmp_path / swapped.replace("here", "else"))
        return really_open(*arguments)

    monkeypatch.setattr(sources, "_open", swap_and_open)
    refusal("logs/a.txt", tmp_path / "here")


def test_a_file_is_refused_when_it_is_or_grows_too_large(tmp_path):
    path = write(tmp_path / "a.log")
    with open_source("a.log", at(tmp_path), [], "") as source:
        os.truncate(path, FILE_BYTES + 1)
        with pytest.raises(Refusal, match="too_large"):
            sum(map(len, source.chunks()))
    assert refusal(path, tmp_path).code == "too_large"
