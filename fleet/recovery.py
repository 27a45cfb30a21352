"""Repairing what a power cut may have left in a repository, once after each start of the machine.

What the board has acknowledged was synced. The rest may be stale locks, torn objects, branches that point
at nothing, and worktrees whose files are not what was written.
"""

import asyncio
import re
import secrets
import shutil
import zlib
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from pathlib import Path

import psutil

from tallyboard.board.user_state import files
from tallyboard.board.workspace import git_sync
from tallyboard.board.workspace.git import COMMIT, Checkout, find_checkout
from tallyboard.fleet import git, worktree
from tallyboard.fleet.config import Config
from tallyboard.fleet.landing.target import DEFAULT
from tallyboard.fleet.worktree import Worktree
from tallyboard.kernel import limits

Say = Callable[[str], None]

# It is written after a repair, and all who use the repository share its lock.
_MARK = "tallyboard-repaired"
_LOCKS = ("*.lock", "packed-refs.new", "refs/**/*.lock", "reftable/*.lock", "worktrees/*/*.lock")
_OUR_REFS = ("refs/heads/tallyboard/**/*", "refs/remotes/*/tallyboard/**/*")
# Git adds a number where the name is taken.
_OUR_WORKTREE = re.compile(r"slot\.[0-9]+|lander-[0-9a-f]+-[0-9]+-[0-9a-f]+")
_LOGGED = re.compile(r"^[0-9a-f]{40,64} ([0-9a-f]{40,64}) ", re.MULTILINE)


@asynccontextmanager
async def repaired(checkout: Checkout, config: Config, say: Say) -> AsyncIterator[None]:
    """Around any use of the fleet's branches and worktrees. None is repaired while another is in here."""
    path, booted = checkout.common_dir / _MARK, psutil.boot_time()
    with path.open("a") as mark:
        async with git.locked(checkout, "repair"):
            try:
                files.lock(mark, timeout_s=0)
            except BlockingIOError:
                pass
            else:
                if not (status := path.stat()).st_size or status.st_mtime < booted:
                    _remove_locks(checkout, booted)
                    since_ns = status.st_mtime_ns if status.st_size else 0
                    await asyncio.to_thread(_remove_torn_objects, checkout, since_ns)
                    await _repair_branches(checkout, say)
                    await _repair_worktrees(checkout, config, say)
                    await git.sync(checkout)
                    path.write_text("\n")
            files.lock(mark, shared=True)
        yield


def _remove_locks(checkout: Checkout, booted: float) -> None:
    """Only from before the start, since no process can still be at work on those."""
    common = checkout.common_dir
    for lock in [path for pattern in _LOCKS for path in common.glob(pattern)]:
        with suppress(FileNotFoundError):
            if lock.stat().st_mtime < booted:
                lock.unlink()


def _remove_torn_objects(checkout: Checkout, since_ns: int) -> None:
    """Git would take such a file for the object, and never write that again."""
    for path in list(git_sync.loose_objects(checkout, since_ns)):
        with suppress(FileNotFoundError):
            if _is_torn(path):
                (aside := checkout.common_dir / "tallyboard-torn").mkdir(exist_ok=True)
                path.replace(aside / f"{path.parent.name}{path.name}")


def _is_torn(path: Path) -> bool:
    inflater = zlib.decompressobj()
    with path.open("rb") as file, suppress(zlib.error):
        while not inflater.eof and (chunk := inflater.unconsumed_tail or file.read(limits.MIB)):
            inflater.decompress(chunk, limits.MIB)
    return not inflater.eof


async def _repair_branches(checkout: Checkout, say: Say) -> None:
    """An agent's own commits move its branch before anything is synced."""
    common = checkout.common_dir
    for path in [path for pattern in _OUR_REFS for path in common.glob(pattern)]:
        if path.is_dir() or path.suffix == ".lock":
            continue
        ref, log = str(path.relative_to(common)), common / "logs" / path.relative_to(common)
        tip, logged = path.read_text("latin-1").strip(), []
        with suppress(FileNotFoundError):
            logged = _LOGGED.findall(log.read_text("latin-1"))
        tips = list(dict.fromkeys([tip, *reversed(logged)]))
        whole = await anext((one for one in tips if await _is_whole(checkout, one)), None)
        if logged and logged[-1] != whole and not await _is_whole(checkout, logged[-1]):
            # `git gc` would fail on it.
            log.unlink()
        if whole != tip:
            path.unlink()
            if whole:
                await git.run(checkout.worktree, "update-ref", ref, whole)
            fate = f"is back at {whole[:12]}" if whole else "is gone"
            say(f"The machine stopped before the last commit of {ref} was on the disk. The branch {fate}.")


async def _is_whole(checkout: Checkout, commit: str) -> bool:
    if not (COMMIT.fullmatch(commit) and await git.resolve(checkout.worktree, commit)):
        return False
    # All of the target is on the disk, so the walk can end there.
    options = ("--objects", "--quiet", "--missing=allow-promisor")
    landed = await git.resolve(checkout.worktree, f"refs/heads/{DEFAULT}")
    known = [f"^{landed}"] if landed else []
    return (await git.run(checkout.worktree, "rev-list", *options, commit, *known, "--", check=False)).ok


async def _repair_worktrees(checkout: Checkout, config: Config, say: Say) -> None:
    """A torn file looks like an edit, so nothing of a worktree that was in use may reach a branch."""
    for tree in _worktrees(checkout, config):
        if await tree.is_intact():
            continue
        if tree.path.name.startswith("slot"):
            (place := tree.path.parent / "saved" / secrets.token_hex(4)).mkdir(parents=True)
            cause = "The machine stopped while a worktree was in use"
            if tree.checkout is None:
                cause = "Git no longer knows a worktree, as after a new clone in the same place"
            (tree.path / ".git").unlink(missing_ok=True)
            tree.path.rename(place := place / tree.path.name)
            say(f"{cause}. Its files are kept in {place}.")
        else:
            shutil.rmtree(tree.path)
    # Git's own folder for one that is gone may be torn, and fail commands in every other worktree.
    kept = {found.git_dir for path in checkout.worktrees() if (found := find_checkout(path))}
    for folder in (checkout.common_dir / "worktrees").glob("*"):
        if _OUR_WORKTREE.fullmatch(folder.name) and folder not in kept:
            shutil.rmtree(folder)


def _worktrees(checkout: Checkout, config: Config) -> Iterator[Worktree]:
    """Ours, also where git has lost them, or an earlier run had another folder for them."""
    home = worktree.home(checkout, config)
    for path in sorted({*home.glob("*"), *checkout.worktrees()}):
        if _OUR_WORKTREE.fullmatch(path.name):
            tree = Worktree(checkout, path.name, replace(config, worktree_dir=path.parent))
            # Two repositories may have been given one folder.
            found = find_checkout(path)
            is_anothers = (
                found and found.worktree == path and checkout.common_dir not in found.git_dir.parents
            )
            if tree.branch or (path.parent == home and not is_anothers):
                yield tree
