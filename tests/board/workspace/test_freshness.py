import shutil

import pytest

from tallyboard.board.workspace import freshness
from tests.board.workspace.test_sources import at, git, write
from tests.support.world import World


@pytest.fixture(params=["now", "0.1.0"], autouse=True)
def written_by(request, monkeypatch):
    facts = freshness.facts
    if request.param == "0.1.0":
        monkeypatch.setattr(freshness, "facts", lambda s: {k: v for k, v in facts(s).items() if k != "root"})


@pytest.fixture
def repo(tmp_path):
    git(tmp_path, "init", "repo")
    write(tmp_path / "repo/src/a é.py")
    write(tmp_path / "repo/.gitignore", b"*.log")
    git(tmp_path / "repo", "add", ".")
    git(tmp_path / "repo", "commit", "-m", "Begin")
    return tmp_path / "repo"


async def store(world, folder, path):
    assert (await world.agent("w", place=at(folder)).update_state(uri="t/f/a", source_path=str(path)))["ok"]


async def state(world, folder):
    return (await world.agent("r", place=at(folder)).get_state(uris="t/f/a"))["entries"][0].get("file_is")


async def test_each_worktree_is_told_about_its_own_copy(local_world, repo, tmp_path):
    git(repo, "worktree", "add", other := tmp_path / "other")
    await store(local_world, other / "src", "a é.py")
    assert [await state(local_world, folder) for folder in (repo, other)] == [None, None]
    write(repo / "src/a é.py", b"howdy")
    assert [await state(local_world, folder) for folder in (repo / "src", other)] == ["changed", None]
    (repo / "src/a é.py").unlink()
    assert await state(local_world, repo) == "gone"
    git(repo, "checkout", ".")
    git(repo, "worktree", "remove", other)
    assert await state(local_world, repo) is None


async def test_an_ignored_file_is_looked_for_where_it_was_made(local_world, repo, tmp_path):
    git(repo, "worktree", "add", other := tmp_path / "other")
    await store(local_world, other, write(other / "run.log"))
    assert await state(local_world, repo) is None
    write(other / "run.log", b"more lines")
    assert await state(local_world, repo) == "changed"


@pytest.mark.parametrize("carry", [shutil.move, shutil.copytree])
async def test_a_project_takes_its_files_along(repo, tmp_path, clock, carry):
    async with World(str(repo / ".git/tallyboard"), clock) as world:
        await store(world, repo, "src/a é.py")
    carry(repo, moved := tmp_path / "moved")
    async with World(str(moved / ".git/tallyboard"), clock) as world:
        assert await state(world, moved) is None
        write(moved / "src/a é.py", b"howdy")
        assert await state(world, moved) == "changed"


async def test_a_file_of_another_project_or_folder_is_looked_for_where_it_was(local_world, repo, tmp_path):
    git(tmp_path, "init", "unrelated")
    await store(local_world, repo, "src/a é.py")
    assert await state(local_world, tmp_path / "unrelated") is None
    await local_world.operator.set_config(name="files.allowed", value=[str(tmp_path / "logs")])
    await store(local_world, repo, write(tmp_path / "logs/.gitignore"))
    assert await state(local_world, repo) is None
    shutil.rmtree(tmp_path / "logs")
    assert await state(local_world, repo) == "gone"
