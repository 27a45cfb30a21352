"""The git plumbing that landing needs. None of it touches a checkout, or runs the repository's hooks."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from tallyboard.board.workspace.git import Checkout, find_checkout
from tallyboard.fleet import git

BRANCHES = "refs/heads/"
TRAILER = "Tallyboard-Task"


class Merged(NamedTuple):
    tree: str
    conflicts: list[str]


def fields(text: str) -> list[str]:
    """Of what git prints with -z."""
    return [field for field in text.split("\0") if field]


def complaint(done: git.Result) -> str:
    """Without git's advice and the remote's address, which would crowd out the cause."""
    noise = ("hint:", "To ", "error: failed to push some refs")
    lines = [line for line in done.err.splitlines() if not line.startswith(noise)]
    return " ".join(" ".join(lines).split())[-300:]


class Repository:
    def __init__(self, checkout: Checkout) -> None:
        self.checkout = checkout

    async def run(
        self, *arguments: str, check: bool = True, lines: Sequence[str] = (), folder: Path | None = None
    ) -> git.Result:
        return await git.run(
            folder or self.checkout.worktree,
            *("-c", "log.showSignature=false", *arguments),
            check=check,
            # Only its pre-push hook uploads the files of Git LFS.
            hooks=arguments[0] == "push" and (self.checkout.common_dir / "lfs").is_dir(),
            stdin="".join(f"{line}\n" for line in lines),
        )

    async def read(self, *arguments: str, lines: Sequence[str] = ()) -> str:
        return (await self.run(*arguments, lines=lines)).out.strip()

    async def resolve(self, *names: str) -> list[str | None]:
        """The commit that each name stands for, if there is one."""
        found = await self.read("cat-file", "--batch-check", lines=[f"{name}^{{commit}}" for name in names])
        return [line.split()[0] if line.split()[1:2] == ["commit"] else None for line in found.splitlines()]

    async def tree(self, commit: str) -> str:
        return await self.read("rev-parse", f"{commit}^{{tree}}")

    async def contains(self, tip: str, commit: str) -> bool:
        return await git.contains(self.checkout.worktree, tip, commit)

    async def fork_point(self, ref: str, commit: str) -> str | None:
        """The newest ancestor of `commit` that `ref` once pointed at, even if it has been rewritten since."""
        return (await self.run("merge-base", "--fork-point", ref, commit, check=False)).out.strip() or None

    async def commit(self, tree: str, parents: Sequence[str], message: str) -> str:
        options = [word for parent in dict.fromkeys(parents) for word in ("-p", parent)]
        return await self.read("commit-tree", *options, tree, lines=[message])

    async def merge(self, ours: str, theirs: str, base: str | None = None) -> Merged | None:
        """None if they share no history. `base`, an ancestor of `theirs`, counts as merged already."""
        if base:
            # `merge-tree --merge-base` would need git 2.40.
            ours = await self.commit(f"{ours}^{{tree}}", [ours, base], "Scratch")
        options = ("--write-tree", "--name-only", "--no-messages", "-z")
        # What was reviewed must land, and not what `git replace` has put in its place.
        arguments = ("--no-replace-objects", "merge-tree", *options, ours, theirs)
        done = await self.run(*arguments, check=False)
        if not done.out:
            if not (await self.run("merge-base", ours, theirs, check=False)).out:
                return None
            done = await self.run(*arguments)
        tree, *conflicts = fields(done.out)
        # Some conflicts, such as that of a folder that was split, belong to no file.
        return Merged(tree, conflicts or ["."] * done.status)

    async def swap(self, ref: str, old: str | None, new: str, why: str = "tallyboard") -> bool:
        """Compare-and-swap. False if `ref` is no longer at `old`. `why` goes in the reflog."""
        arguments = ("update-ref", "--create-reflog", "-m", why, ref, new, old or "")
        if (await self.run(*arguments, check=False)).status:
            if await self.resolve(ref) != [old]:
                return False
            await self.run(*arguments)
        return True

    def checkouts(self) -> dict[str, Checkout]:
        """By the branch that each has checked out, or is rebasing."""
        found = {}
        for checkout in filter(None, map(find_checkout, self.checkout.worktrees())):
            names = [checkout.git_dir / kind / "head-name" for kind in ("rebase-merge", "rebase-apply")]
            rebased = (name.read_text(errors="replace").strip() for name in names if name.exists())
            if branch := checkout.facts().get("branch") or next(rebased, "").removeprefix(BRANCHES):
                found[branch] = checkout
        return found
