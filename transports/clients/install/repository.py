"""Asking git, and our settings in a repository's own config."""

import subprocess
from dataclasses import dataclass
from pathlib import Path

from tallyboard.board.files.git import Checkout
from tallyboard.transports.clients.install.part import Unusable

_GIT_TIMEOUT_S = 30


def git(checkout: Checkout, *arguments: str, allowed: tuple[int, ...] = ()) -> str:
    try:
        done = subprocess.run(
            ["git", *arguments],
            cwd=checkout.worktree,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="surrogateescape",
            timeout=_GIT_TIMEOUT_S,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise Unusable(f"git cannot be run ({error})") from None
    if done.returncode not in (0, *allowed):
        raise Unusable(f"git says: {' '.join(done.stderr.split())}")
    return done.stdout.removesuffix("\n")


@dataclass
class Setting:
    checkout: Checkout
    name: str
    # Empty where it is not set.
    before: str
    after: str
    verb: str = "change"

    @classmethod
    def changes(cls, checkout: Checkout, name: str, value: str) -> list["Setting"]:
        before = git(checkout, "config", "--local", "--get", name, allowed=(1,))
        return [] if before == value else [cls(checkout, name, before, value)]

    @property
    def path(self) -> Path:
        return self.checkout.common_dir / "config"

    def diff(self) -> str:
        values = (("-", self.before), ("+", self.after))
        lines = [f"{sign}{self.name} = {value}" for sign, value in values if value]
        return "\n".join([f"--- {self.path}", f"+++ {self.path}", *lines])

    def make(self) -> None:
        how = ("--replace-all", self.name, self.after) if self.after else ("--unset-all", self.name)
        git(self.checkout, "config", "--local", *how)
