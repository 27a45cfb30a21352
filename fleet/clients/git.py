"""Asking git what only git knows: its layered settings, and the index."""

import os
import subprocess

from tallyboard.board.workspace.git import Checkout

_TIMEOUT_S = 60


class GitError(Exception):
    pass


def git(checkout: Checkout, *arguments: str, allowed: tuple[int, ...] = ()) -> str:
    try:
        done = subprocess.run(
            ["git", *arguments],
            cwd=checkout.worktree,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_TIMEOUT_S,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise GitError(f"git cannot be run ({error})") from None
    if done.returncode not in (0, *allowed):
        raise GitError(f"git says: {' '.join(os.fsdecode(done.stderr).split())}")
    return os.fsdecode(done.stdout).removesuffix("\n")
