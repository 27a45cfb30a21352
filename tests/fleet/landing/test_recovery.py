"""Each thing that a power cut can leave, by itself. tests/crashes/power/ has them as they really come."""

import asyncio
import os
import shutil

import pytest

from tallyboard.board.workspace.git import find_checkout
from tallyboard.fleet import recovery
from tallyboard.fleet.config import Config
from tallyboard.fleet.worktree import Worktree

pytestmark = pytest.mark.slow

BRANCH = "tallyboard/task/a"


def restart(project):
    for path in (project.folder / ".git").rglob("*"):
        os.utime(path, (1e9, 1e9))


def repairing(project):
    return recovery.repaired(find_checkout(project.folder), Config(), project.say)


def repair(project):
    async def enter():
        async with repairing(project):
            pass

    asyncio.run(enter())


def slot(project, number, branch=None):
    tree = Worktree(find_checkout(project.folder), f"slot.{number}", Config())
    asyncio.run(tree.switch(project.git("rev-parse", "HEAD"), branch))
    return tree


def test_landing_goes_on_past_stale_locks_and_an_empty_object_but_a_new_lock_stays(project):
    commit, git_dir = project.submit("a", {"a": "a"}), project.folder / ".git"
    # It is the tree that the merge has to write.
    project.commit({"mine": "mine"})
    tree = project.git("merge-tree", "--write-tree", "HEAD", commit)
    (torn := git_dir / "objects" / tree[:2] / tree[2:]).unlink()
    for path in (torn, git_dir / "refs/heads/tallyboard/landed.lock", git_dir / "packed-refs.lock"):
        path.touch()
    restart(project)
    (git_dir / "index.lock").touch()

    project.land()

    assert project.files().items() >= {"a": "a", "mine": "mine"}.items()
    assert [path.name for path in git_dir.rglob("*.lock") if "tallyboard" not in path.parts] == ["index.lock"]


@pytest.mark.parametrize("damage", ["empty branch", "lost file"])
def test_a_branch_goes_back_to_its_last_whole_commit(project, damage):
    project.git("switch", "-qc", BRANCH)
    first, second = project.commit({"a": "first"}), project.commit({"a": "second"})
    blob = project.git("rev-parse", "HEAD:a")
    project.git("switch", "-q", "-")
    if damage == "empty branch":
        (project.folder / ".git/refs/heads" / BRANCH).write_text("")
    else:
        (project.folder / ".git/objects" / blob[:2] / blob[2:]).unlink()
    restart(project)

    repair(project)

    whole = second if damage == "empty branch" else first
    assert project.git("rev-parse", BRANCH) == whole
    assert [whole[:12] in line for line in project.said] == [True]


def test_only_a_worktree_that_was_in_use_or_is_torn_is_set_aside(project):
    project.commit({"kept": "whole"})
    busy, torn, idle = slot(project, 1, BRANCH), slot(project, 2, "b"), slot(project, 3, "c")
    for tree in (torn, idle):
        asyncio.run(tree.save("Done"))
    (busy.path / "work").write_text("half")
    before = (torn.path / "kept").stat()
    (torn.path / "kept").write_bytes(bytes(before.st_size))
    os.utime(torn.path / "kept", ns=(before.st_atime_ns, before.st_mtime_ns))
    restart(project)

    repair(project)

    assert [tree.path.exists() for tree in (busy, torn, idle)] == [False, False, True]
    (saved,) = busy.path.parent.glob("saved/*/slot.1")
    assert (saved / "work").read_text() == "half"
    assert str(saved) in project.said[0]
    assert "work" not in project.files(BRANCH)


def test_a_worktree_that_git_has_forgotten_is_not_blamed_on_the_machine(project):
    shutil.rmtree(slot(project, 1, BRANCH).checkout.git_dir)
    repair(project)
    assert [line.partition(",")[0] for line in project.said] == ["Git no longer knows a worktree"]


def test_nothing_is_repaired_twice_in_one_boot_or_under_a_run(project):
    repair(project)
    busy = slot(project, 1, BRANCH)
    repair(project)

    async def beside_a_run():
        async with repairing(project):
            # As if the clock had jumped ahead.
            restart(project)
            async with repairing(project):
                pass

    asyncio.run(beside_a_run())
    assert busy.branch == BRANCH


@pytest.mark.parametrize("name", ["commondir", "gitdir", "HEAD"])
def test_a_worktree_that_git_has_half_lost_is_made_again(project, name):
    tree = slot(project, 1)
    (tree.checkout.git_dir / name).write_bytes(bytes(6))
    restart(project)

    repair(project)

    assert slot(project, 1, BRANCH).branch == BRANCH
    project.git("fsck")
