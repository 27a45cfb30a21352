"""A git worktree for each slot. It is made once, used again by later runs, and never removed."""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from tallyboard.board.user_state import folders
from tallyboard.board.workspace.git import Checkout, find_checkout
from tallyboard.board.workspace.locate import Place
from tallyboard.fleet.runner.slot_names import short_hash
from tallyboard.kernel import Refusal

_AUTHOR = ("-c", "user.name=Tallyboard", "-c", "user.email=tallyboard@localhost")


class Snapshot(NamedTuple):
    commit: str
    # Of all files that git does not ignore, committed or not.
    tree: str


def _git(folder: Path, *arguments: str, index: Path | None = None) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        ["git", "-C", folder, *arguments],
        env=os.environ | {"GIT_INDEX_FILE": str(index)} if index else None,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        # Ctrl-C must not leave a checkout half made.
        start_new_session=True,
    )


class Worktree:
    def __init__(self, place: Place, agent: str, parent: Path | None) -> None:
        if place.checkout is None:
            raise Refusal("invalid", "--worktree needs a git repository. Run it in one, or leave that out.")
        self._origin: Checkout = place.checkout
        self._within = place.folder.relative_to(place.checkout.worktree)
        name = re.sub(r"[^\w-]", "-", agent)
        project = f"{place.project}-{short_hash(str(place.checkout.common_dir), 6)}"
        self.path = (parent or folders.state() / "worktrees" / project).resolve() / name
        self.branch = f"tallyboard/{name}"

    def prepare(self) -> Place:
        """Gives the same subfolder that the runner was started in, if the worktree has it."""
        checkout = find_checkout(self.path)
        if checkout is None or (checkout.worktree, checkout.common_dir) != (
            self.path,
            self._origin.common_dir,
        ):
            self._add()
        self._catch_up()
        folder = self.path / self._within
        return Place(folder if folder.is_dir() else self.path, find_checkout(self.path))

    def has_changes(self) -> bool:
        """To tracked files. If git cannot tell, it may have."""
        status = _git(self.path, "status", "--porcelain", "--untracked-files=no")
        return bool(status.returncode or status.stdout)

    def snapshot(self) -> Snapshot:
        with self._all_staged() as (_, found):
            return found

    def set_aside(self, before: Snapshot, task_id: str) -> str | None:
        """Move what was left uncommitted since `before` to a new branch, and give its name."""
        with self._all_staged() as (index, now):
            wanted = before.tree if now.commit == before.commit else self._run("rev-parse", "HEAD^{tree}")
            if now.tree == wanted:
                return None
            message = f"Unfinished work on {task_id}"
            commit = self._run(*_AUTHOR, "commit-tree", "-p", now.commit, "-m", message, now.tree)
            self._run("branch", "--force", branch := f"tallyboard-unfinished/{commit[:12]}", commit)
            self._run("read-tree", "-m", "-u", now.tree, wanted, index=index)
        self._run("reset", "--quiet")
        return branch

    @contextmanager
    def _all_staged(self) -> Iterator[tuple[Path, Snapshot]]:
        """In a copy of the index, so that the worktree's own is left as it is."""
        with tempfile.TemporaryDirectory() as folder:
            index = Path(folder, "index")
            shutil.copy2(self.path / self._run("rev-parse", "--git-path", "index"), index)
            # A file that git cannot add, such as a repository with no commit, stays where it is.
            _git(self.path, "add", "--all", "--ignore-errors", index=index)
            yield index, Snapshot(self._run("rev-parse", "HEAD"), self._run("write-tree", index=index))

    def _run(self, *arguments: str, index: Path | None = None) -> str:
        if (done := _git(self.path, *arguments, index=index)).returncode:
            cause = " ".join(done.stderr.split())[-300:]
            raise Refusal("unavailable", f"Git failed in the worktree {self.path} ({cause}). Fix that first.")
        return done.stdout.strip()

    def _add(self) -> None:
        origin = self._origin.worktree
        if "commit" not in self._origin.facts():
            raise Refusal("invalid", "The repository has no commit to make a worktree from. Commit first.")
        has_branch = _git(origin, "rev-parse", "-q", "--verify", f"refs/heads/{self.branch}").returncode == 0
        # Git remembers a worktree whose folder was deleted, and --force takes its place.
        listed = _git(origin, "worktree", "list", "--porcelain").stdout.splitlines()
        force = ["--force"] if f"worktree {self.path}" in listed else []
        target = [str(self.path), self.branch] if has_branch else ["-b", self.branch, str(self.path)]
        if (done := _git(origin, "worktree", "add", "--quiet", *force, *target)).returncode:
            cause = " ".join(done.stderr.split())[-300:]
            raise Refusal(
                "unavailable", f"Git cannot make the worktree {self.path} ({cause}). Fix that first."
            )

    def _catch_up(self) -> None:
        """Only a fast-forward of a clean worktree on its own branch, which can lose nothing."""
        checkout, wanted = find_checkout(self.path), self._origin.facts().get("commit")
        facts = checkout.facts() if checkout else {}
        is_behind = facts.get("branch") == self.branch and facts.get("commit") != wanted
        if wanted and is_behind and not self.has_changes():
            _git(self.path, "merge", "--quiet", "--ff-only", "--no-overwrite-ignore", wanted)
