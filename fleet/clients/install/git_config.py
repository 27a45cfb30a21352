"""Our settings in a repository's own git config."""

from dataclasses import dataclass
from pathlib import Path

from tallyboard.board.workspace.git import Checkout
from tallyboard.fleet.clients.git import git


@dataclass
class GitSetting:
    checkout: Checkout
    name: str
    # Empty where it is not set.
    before: str
    after: str
    verb: str = "change"

    @classmethod
    def changes(cls, checkout: Checkout, name: str, value: str) -> list["GitSetting"]:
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
