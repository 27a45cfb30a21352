"""Running git for the fleet: in the folder that is named, and never asking anything of a person."""

import asyncio
import os
import subprocess
from collections.abc import AsyncIterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from pathlib import Path
from typing import NamedTuple

from tallyboard.board.user_state import files
from tallyboard.board.workspace import git_sync
from tallyboard.board.workspace.git import Checkout
from tallyboard.fleet.environment import without_secrets
from tallyboard.kernel import Refusal

# They would point git in every worktree at the checkout that we were started in.
_PLACES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX")
_NO_PROMPTS = {"GIT_TERMINAL_PROMPT": "0", "GIT_EDITOR": "true", "GCM_INTERACTIVE": "never", "LC_ALL": "C"}
_IDENTITY = {"user.name": "Tallyboard", "user.email": "tallyboard@localhost"}
_COMMITTING = frozenset({"commit", "commit-tree", "merge", "cherry-pick", "rebase"})
# Or a power cut could leave a branch empty, where it should be at its old commit or its new one.
_SYNCED_REFS = ("-c", "core.fsync=reference", "-c", "core.fsyncMethod=fsync")
# An agent's commit can start `git gc`, which locks each reference in turn. Git would wait only 0.1 s or 1 s.
_PATIENT = ("-c", "core.filesRefLockTimeout=10000", "-c", "core.packedRefsTimeout=10000")
_TIMEOUT_S = 1800
_POLL_S = 0.01
_SHOWN_CHARS = 400
# Of our own, so that slow pushes cannot hold up the calls that renew claims.
_THREADS = ThreadPoolExecutor(80, "git")


class GitError(Refusal):
    pass


class Result(NamedTuple):
    status: int
    # Without the last line's end.
    out: str
    err: str

    @property
    def ok(self) -> bool:
        return self.status == 0

    @property
    def names(self) -> list[str]:
        """The output of a command that was given -z."""
        return [name for name in self.out.split("\0") if name]


def environment() -> dict[str, str]:
    """Ours, for a program that works in another checkout."""
    return {name: value for name, value in without_secrets(os.environ).items() if name not in _PLACES}


async def run(
    folder: Path,
    *arguments: str,
    check: bool = True,
    stdin: str = "",
    env: Mapping[str, str] | None = None,
    hooks: bool = False,
) -> Result:
    """Hooks are off unless asked for, since in a worktree they can be files of a task's branch."""
    options = [*_SYNCED_REFS, *_PATIENT, *([] if hooks else ["-c", f"core.hooksPath={os.devnull}"])]
    if _COMMITTING.intersection(arguments):
        known = (await run(folder, "config", "--name-only", "--get-regexp", r"^user\.", check=False)).out
        own = _IDENTITY | ({"user.email": os.environ["EMAIL"]} if os.environ.get("EMAIL") else {})
        options += [word for key in own if key not in known.split() for word in ("-c", f"{key}={own[key]}")]

    def call() -> subprocess.CompletedProcess[bytes]:
        return subprocess.run(
            ["git", "-C", str(folder), *options, *arguments],
            input=os.fsencode(stdin),
            env={**environment(), **_NO_PROMPTS, **(env or {})},
            capture_output=True,
            # Ctrl-C must not leave a step half made.
            start_new_session=True,
            timeout=_TIMEOUT_S,
        )

    running = asyncio.get_running_loop().run_in_executor(_THREADS, call)
    try:
        done = await asyncio.shield(running)
    except asyncio.CancelledError:
        # Whoever cleans up must not meet it still at work.
        await asyncio.wait([running])
        raise
    except (OSError, subprocess.TimeoutExpired) as error:
        raise GitError("unavailable", f"Git cannot be run ({error}). Fix that first.") from None
    out, err = os.fsdecode(done.stdout).removesuffix("\n"), done.stderr.decode(errors="replace").strip()
    if check and done.returncode:
        cause = " ".join((err or done.stdout.decode(errors="replace")).split())[-_SHOWN_CHARS:]
        raise GitError("unavailable", f"Git failed in {folder} ({cause}). Fix that first.")
    return Result(done.returncode, out, err)


async def sync(checkout: Checkout, *refs: str) -> None:
    """New objects, and these references. Before one moves, and before the board is told of a commit."""
    try:
        await asyncio.get_running_loop().run_in_executor(_THREADS, git_sync.sync, checkout, *refs)
    except Refusal as refusal:
        raise GitError(refusal.code, refusal.message) from None


async def resolve(folder: Path, name: str) -> str | None:
    """The commit of that name, if there is one."""
    arguments = ("rev-parse", "-q", "--verify", "--end-of-options", f"{name}^{{commit}}")
    return (await run(folder, *arguments, check=False)).out or None


async def contains(folder: Path, commit: str, ancestor: str) -> bool:
    if commit == ancestor:
        return True
    return (await run(folder, "merge-base", "--is-ancestor", ancestor, commit, check=False)).ok


async def conflict_markers(folder: Path, base: str, commit: str) -> list[str]:
    """The files to which `commit` adds conflict markers, since it parted from `base`."""
    span = f"{base}...{commit}"
    suspects = await run(folder, "diff", "--name-only", "-z", "--no-textconv", "-G^(<{7}|>{7})( |$)", span)
    found = []
    for name in suspects.names:
        # Git's own test heeds `conflict-marker-size`, by which a file may hold such lines on purpose.
        report = await run(folder, "diff", "--check", span, "--", f":(top,literal){name}", check=False)
        if ": leftover conflict marker" in report.out:
            found.append(name)
    return found


@asynccontextmanager
async def locked(checkout: Checkout, name: str) -> AsyncIterator[None]:
    """Keeps out all others who use this name in the repository, in any process."""
    with open(checkout.common_dir / f"tallyboard-{name}.flock", "a") as file:
        while True:
            try:
                files.lock(file, timeout_s=0)
                break
            except BlockingIOError:
                # Waiting in a thread could use up the threads that the holder needs.
                await asyncio.sleep(_POLL_S)
        yield
