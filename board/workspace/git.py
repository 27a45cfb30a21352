"""Facts about the git checkout around a folder.

They are read from git's files, because starting git would cost more than the claim that records them.
"""

import os
import re
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from contextvars import ContextVar
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from tallyboard.projections.tasks.events import Git

COMMIT = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
_CORE_WORKTREE = re.compile(r'^\s*worktree\s*=\s*"?(.+?)"?\s*$', re.MULTILINE)
_IGNORE_CASE = re.compile(r"^\s*ignorecase\s*(?:=\s*(\w+))?\s*(?:[#;].*)?$", re.MULTILINE | re.IGNORECASE)
_BRANCHES = "refs/heads/"
_CHUNK_BYTES = 8192
# All that HEAD says in a reftable repository, whose references only git can read.
_REFTABLE = f"ref: {_BRANCHES}.invalid"
# Inside a hook of git's these are set, and they would outrank the folder.
_ELSEWHERE = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR")

# A process that serves others sets it for each, so that git, its filters and its credentials are theirs.
CALLERS_VARIABLES: ContextVar[Mapping[str, str]] = ContextVar("variables", default=os.environ)


def git_environment() -> dict[str, str]:
    return {name: value for name, value in CALLERS_VARIABLES.get().items() if name not in _ELSEWHERE}


class Checkout(NamedTuple):
    worktree: Path
    git_dir: Path
    # Shared by all worktrees of the repository.
    common_dir: Path
    # Whether `facts` has to start git.
    is_reftable: bool = False

    def facts(self) -> Git:
        """Whatever is known of the worktree, branch and commit now."""
        head = _read(f"{self.git_dir}/HEAD")
        ref = head.removeprefix("ref: ") if head.startswith("ref: ") else ""
        if head == _REFTABLE:
            ref, commit = (
                self._git("symbolic-ref", "-q", "HEAD"),
                self._git("rev-parse", "-q", "--verify", "HEAD"),
            )
        else:
            commit = self._resolve(ref) if ref else head
        return _facts(self.worktree, ref, commit).copy()

    def worktrees(self) -> list[Path]:
        """This one, and every other of the repository."""
        common = self.common_dir
        named = [
            common.parent,
            *(common / main for main in _CORE_WORKTREE.findall(_read(f"{common}/config"))),
        ]
        with suppress(OSError):
            named += [
                (linked / _read(f"{linked}/gitdir")).parent for linked in (common / "worktrees").iterdir()
            ]
        worktrees = [self.worktree]
        for folder in named:
            with suppress(OSError, ValueError, RuntimeError):
                # Git remembers a deleted worktree, whose place something else may have taken.
                found = find_checkout(folder)
                if found and found.common_dir == common:
                    worktrees.append(found.worktree)
        return worktrees

    def ignores_case(self) -> bool:
        values = _IGNORE_CASE.findall(_read(f"{self.common_dir}/config"))
        return bool(values) and values[-1].lower() in ("", "true", "yes", "on", "1")

    def ignores(self, path: Path) -> bool:
        return bool(self._git("check-ignore", "--", f"./{path}"))

    def _resolve(self, ref: str) -> str:
        if loose := _read(f"{self.common_dir}/{ref}"):
            return loose
        packed = _read(f"{self.common_dir}/packed-refs") + "\n"
        end = packed.find(f" {ref}\n")
        return packed[packed.rfind("\n", 0, end) + 1 : end] if end > 0 else ""

    def _git(self, *arguments: str) -> str:
        with suppress(OSError, subprocess.SubprocessError):
            done = subprocess.run(
                ["git", *arguments],
                cwd=self.worktree,
                env=git_environment(),
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=5,
            )
            return done.stdout.decode(errors="replace").strip()
        return ""


@lru_cache(16)
def _facts(worktree: Path, ref: str, commit: str) -> Git:
    facts = Git(worktree=str(worktree).encode(errors="replace").decode())
    if ref.startswith(_BRANCHES):
        facts["branch"] = ref.removeprefix(_BRANCHES).encode(errors="replace").decode()
    if COMMIT.fullmatch(commit):
        facts["commit"] = commit
    return facts


def find_checkout(start: Path) -> Checkout | None:
    start = start.resolve()
    for folder in (start, *start.parents):
        marker = folder / ".git"
        link = _read(str(marker))
        git_dir = (
            (folder / link.removeprefix("gitdir: ")).resolve() if link.startswith("gitdir: ") else marker
        )
        if head := _read(f"{git_dir}/HEAD"):
            common_dir = (git_dir / _read(f"{git_dir}/commondir")).resolve()
            return Checkout(folder, git_dir, common_dir, head == _REFTABLE)
    return None


def _read(path: str) -> str:
    try:
        # A third of the system calls of `open`, in every claim and release.
        descriptor = os.open(path, os.O_RDONLY)
        try:
            chunks = [os.read(descriptor, _CHUNK_BYTES)]
            while len(chunks[-1]) == _CHUNK_BYTES:
                chunks.append(os.read(descriptor, _CHUNK_BYTES))
        finally:
            os.close(descriptor)
    except (OSError, ValueError):
        return ""
    text = os.fsdecode(b"".join(chunks)).strip()
    # A power cut can leave zeros, which no path may hold.
    return "" if "\0" in text else text
