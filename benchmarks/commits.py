"""A repository's last commits as a plan: each waits for the earlier ones that changed the same files."""

import subprocess
from pathlib import Path
from typing import NamedTuple

from benchmarks.row import require

# It fails unless each file is as the commit found it, so a task that starts too early cannot pass.
APPLY = 'git diff-tree -p --binary "$TALLYBOARD_TASK_ID^" "$TALLYBOARD_TASK_ID" | git apply --index'


class History(NamedTuple):
    repository: Path
    base: str
    head: str
    # For each commit, oldest first, those that it waits for.
    after: dict[str, list[str]]

    def longest_chain(self) -> int:
        """Each link needs a check of its own, however well a queue batches."""
        depth: dict[str, int] = {}
        for commit, earlier in self.after.items():
            depth[commit] = 1 + max((depth[one] for one in earlier), default=0)
        return max(depth.values())

    def check_out(self, folder: Path) -> Path:
        """A repository that has all the commits, with `main` just before the first."""
        git(folder.parent, "init", "-q", "-b", "main", folder)
        git(folder, "fetch", "-q", "--no-tags", self.repository, f"{self.head}:refs/original")
        git(folder, "reset", "-q", "--hard", self.base)
        return folder

    def require_landed(self, folder: Path, branch: str) -> None:
        landed, original = git(folder, "rev-parse", f"{branch}^{{tree}}", f"{self.head}^{{tree}}").split()
        require(landed == original, f"the tree of {branch} is not the original's")


def git(folder: Path, *words: str | Path) -> str:
    done = subprocess.run(["git", *words], cwd=folder, capture_output=True, check=False)
    require(done.returncode == 0, f"git {words[0]} failed: {done.stderr[-300:]!r}")
    return done.stdout.decode(errors="surrogateescape")


def read(repository: Path, count: int, head: str = "HEAD") -> History:
    commits = git(repository, "rev-list", "--first-parent", "--reverse", f"-{count + 1}", head, "--").split()
    require(len(commits) > count, f"{repository} has no {count + 1} commits in a row")
    after: dict[str, list[str]] = {}
    before: dict[str, set[str]] = {}
    last_change: dict[str, str] = {}
    for commit in commits[1:]:
        files = git(repository, "diff-tree", "-r", "-z", "--name-only", f"{commit}^", commit).split("\0")[:-1]
        if not files:
            continue
        direct = {last_change[name] for name in files if name in last_change}
        implied = set().union(*(before[one] for one in direct))
        after[commit], before[commit] = sorted(direct - implied), direct | implied
        last_change |= dict.fromkeys(files, commit)
    return History(repository, commits[0], commits[-1], after)
