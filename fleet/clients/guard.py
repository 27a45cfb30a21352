"""Judges a commit by the exclusive claims that other agents have on its files."""

import os
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import Any, Literal, NamedTuple

from tallyboard.board.workspace.git import Checkout
from tallyboard.fleet.clients import identity
from tallyboard.fleet.clients.git import git

MODES = ("off", "warn", "block")
# So that a request stays within its limit, however long the names are.
PATHS_PER_CALL = 1000

Outcome = Literal["pass", "warn", "block"]
Holder = dict[str, Any]


class Committer(NamedTuple):
    # None unless it is certain.
    name: str | None
    # Whose claims may be the committer's own.
    candidates: tuple[str, ...] = ()

    @classmethod
    def find(cls, given: str | None) -> "Committer":
        if name := given or identity.current_agent() or os.environ.get("TALLYBOARD_AGENT"):
            return cls(name)
        shell = identity.current_shell()
        return cls(None, shell.names if shell else ())


def staged(checkout: Checkout) -> list[str]:
    """With deletions and both sides of a rename. Of a merge, only what differs from every parent."""
    paths = _differing(checkout)
    with suppress(FileNotFoundError):
        for parent in (checkout.git_dir / "MERGE_HEAD").read_text().split():
            paths &= _differing(checkout, parent)
    return sorted(paths)


def _differing(checkout: Checkout, *commit: str) -> set[str]:
    options = ("--cached", "--name-only", "--no-renames", "--ignore-submodules=none", "-z")
    # A name that is not UTF-8 is spelled as it is in a claim.
    listed = git(checkout, "diff", *options, *commit, "--").encode(errors="replace").decode()
    return set(listed.split("\0")) - {""}


async def holders(
    ask: Callable[[str, dict[str, Any]], Awaitable[dict[str, Any]]], paths: Sequence[str], who: Committer
) -> list[Holder]:
    found: list[Holder] = []
    for start in range(0, len(paths), PATHS_PER_CALL):
        reply = await ask("path_holders", {"paths": paths[start : start + PATHS_PER_CALL], "agent": who.name})
        found += reply["holders"]
    return found


def judge(mode: str | None, who: Committer, held: Sequence[Holder]) -> Outcome:
    if not held:
        return "pass"
    # Nobody is stopped by a claim that may be their own.
    if all(holder["agent"] in who.candidates for holder in held):
        return "warn"
    return "block" if mode == "block" or (mode is None and who.name) else "warn"
