"""What only git can tell about a checkout's commits and changes. Nothing here writes to the repository."""

import re
import subprocess
from collections.abc import Mapping

from tallyboard.board.workspace.git import Checkout, git_environment
from tallyboard.kernel import Refusal, limits

_HASH = re.compile(r"[0-9a-f]{7,64}")
# Without context, a patch is the same wherever it was applied.
_PATCH = ("--patch", "--unified=0", "--no-color", "--no-ext-diff", "--no-textconv", "--no-renames")


def git(checkout: Checkout, *arguments: str, stdin: str = "", required: bool = False) -> str | None:
    """Its output, or None if it says no. With `required`, that is a refusal."""
    try:
        done = subprocess.run(
            ["git", "--no-optional-locks", *arguments],
            cwd=checkout.worktree,
            env=git_environment(),
            input=stdin.encode(),
            capture_output=True,
            timeout=limits.GIT_INSPECTION_S,
        )
    except (OSError, ValueError, subprocess.TimeoutExpired) as error:
        raise Refusal("unavailable", f"git cannot be run in {checkout.worktree} ({error}).") from None
    if done.returncode and required:
        said = " ".join(done.stderr.decode(errors="replace").split())
        raise Refusal("unavailable", f"git failed in {checkout.worktree}: {said}")
    return None if done.returncode else done.stdout.decode(errors="replace").rstrip("\n")


def lines(checkout: Checkout, *arguments: str) -> list[str]:
    return (git(checkout, *arguments, required=True) or "").splitlines()


def resolve(checkout: Checkout, revision: str) -> str | None:
    return git(checkout, "rev-parse", "--quiet", "--verify", "--end-of-options", f"{revision}^{{commit}}")


def contains(checkout: Checkout, tip: str | None, commit: str) -> bool:
    """`commit` may be any agent's text."""
    if tip is None or not _HASH.fullmatch(commit):
        return False
    return git(checkout, "merge-base", "--is-ancestor", commit, tip) is not None


def uncommitted(checkout: Checkout) -> list[str]:
    """With new files, unless they are ignored."""
    options = ("--porcelain", "--untracked-files=normal", "--ignore-submodules=dirty", "--no-renames", "-z")
    return [one[3:] for one in (git(checkout, "status", *options, required=True) or "").split("\0") if one]


def missing(checkout: Checkout, commits: Mapping[str, str]) -> list[str]:
    """The names of the commits whose changes the checkout lacks, even rebased or squashed."""
    absent = {commit for commit in set(commits.values()) if not _has_changes_of(checkout, commit)}
    return [name for name, commit in commits.items() if commit in absent]


def _has_changes_of(checkout: Checkout, commit: str) -> bool:
    if contains(checkout, "HEAD", commit):
        return True
    base = _HASH.fullmatch(commit) and git(checkout, "merge-base", "HEAD", commit)
    if not base:
        return False
    log = ("log", *_PATCH, "--no-merges", "--format=commit %H", f"--max-count={limits.COMMITS_COMPARED}")
    here = _patch_ids(checkout, *log, f"{base}..HEAD")
    return (
        _patch_ids(checkout, "diff", *_PATCH, base, commit) <= here
        or _patch_ids(checkout, *log, f"{base}..{commit}") <= here
    )


def _patch_ids(checkout: Checkout, *command: str) -> set[str]:
    patches = git(checkout, *command, "--", required=True)
    listed = git(checkout, "patch-id", "--stable", stdin=f"{patches}\n", required=True) or ""
    return {line.split()[0] for line in listed.splitlines()}
