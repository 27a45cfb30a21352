"""Fast-forwarding a checkout that has the target checked out."""

import asyncio
from pathlib import PurePosixPath

from tallyboard.board.workspace import git_sync
from tallyboard.board.workspace.git import Checkout
from tallyboard.fleet.landing.repository import Repository, complaint
from tallyboard.fleet.landing.stop import Stop
from tallyboard.kernel.refusal import listing

_UNFINISHED = {
    "rebase-merge": "rebase",
    "rebase-apply": "rebase",
    "MERGE_HEAD": "merge",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
}


async def require_clear(repository: Repository, checkout: Checkout, branch: str, old: str, new: str) -> None:
    """Stops if the move from `old` to `new` would touch something of the person's."""
    where = f"{branch} is checked out in {checkout.worktree}"
    for marker, what in _UNFINISHED.items():
        if (checkout.git_dir / marker).exists():
            raise Stop("checkout_dirty", f"{where}, where a {what} is under way. Finish or abort it.")
    options = ("--porcelain", "-z", "--no-renames", "--untracked-files=all", "--ignored=matching")
    status = await repository.run("--no-optional-locks", "status", *options, folder=checkout.worktree)
    if not (local := status.names):
        return
    changed = await _differing(repository, checkout, "diff-tree", "-r", old, new)
    folders = {str(folder) for path in changed for folder in PurePosixPath(path).parents}
    # A fast-forward that was killed half-way has staged files that are right already.
    unlike = await _differing(repository, checkout, "diff-index", "--cached", new)
    in_the_way = []
    for state, path in ((line[:2], line[3:]) for line in local):
        if path.endswith("/"):
            inside = (one for one in changed if f"{one}/".startswith(path))
            in_the_way += [one for one in inside if (checkout.worktree / one).exists()]
        elif path in changed:
            in_the_way += [path] if path in unlike or state[1] != " " else []
        elif path in folders or not changed.isdisjoint(map(str, PurePosixPath(path).parents)):
            in_the_way.append(path)
    if in_the_way:
        names = listing(sorted(set(in_the_way)))
        raise Stop(
            "checkout_dirty", f"{where}, where local changes are in the way: {names}. Commit or move them."
        )


async def _differing(repository: Repository, checkout: Checkout, command: str, *arguments: str) -> set[str]:
    done = await repository.run(command, "--name-only", "-z", *arguments, "--", folder=checkout.worktree)
    return set(done.names)


async def fast_forward(repository: Repository, checkout: Checkout, branch: str, old: str, new: str) -> bool:
    """False if the branch is no longer at `old`."""
    await require_clear(repository, checkout, branch, old, new)
    facts = checkout.facts()
    if (facts.get("branch"), facts.get("commit")) != (branch, old):
        return False
    # Whatever the person's configuration says about their own merges.
    options = (
        "--ff-only",
        "--no-squash",
        "--no-autostash",
        "--no-overwrite-ignore",
        "--no-verify-signatures",
    )
    merge = ("-c", "core.fsync=reference,index", "merge", "--quiet", *options, new)
    done = await repository.run(*merge, folder=checkout.worktree, check=False)
    if done.status and checkout.facts().get("commit") == old:
        cause = f"git cannot fast-forward it ({complaint(done)})"
        raise Stop(
            "checkout_dirty", f"{branch} is checked out in {checkout.worktree}, and {cause}. Fix that."
        )
    if done.ok:
        # Or the branch could outlast a power cut, and its files look like changes that undo it.
        changed = await _differing(repository, checkout, "diff-tree", "-r", old, new)
        await asyncio.to_thread(git_sync.sync_files, checkout.worktree, changed)
        await asyncio.to_thread(git_sync.sync_files, checkout.git_dir, ["index"])
    return done.ok
