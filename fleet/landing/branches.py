"""Deleting the branches of tasks that have landed. One that has any other commit stays."""

from collections.abc import Collection
from contextlib import suppress

from tallyboard.fleet.landing.repository import BRANCHES, TRAILER
from tallyboard.fleet.landing.stop import Stop
from tallyboard.fleet.landing.target import Target

TASKS = "tallyboard/task/"
_LANDINGS_SWEPT = 2000


async def delete(target: Target, landed: Collection[str]) -> None:
    """Those that are at one of the `landed` commits, and are not checked out."""
    repository = target.repository
    listed = await repository.read("for-each-ref", "--format=%(refname) %(objectname)", BRANCHES + TASKS)
    in_use = repository.checkouts()
    lines = [
        f"delete {ref} {commit}"
        for ref, commit in (line.split(" ") for line in listed.split("\n") if line)
        if commit in landed and ref.removeprefix(BRANCHES) not in in_use
    ]
    # Whatever stays is swept later.
    if lines:
        await repository.run("update-ref", "--stdin", lines=lines, check=False)
    if target.remote:
        with suppress(Stop):
            tips = await target.remote.tips(f"{TASKS}*")
            if gone := {branch: "" for branch, commit in tips.items() if commit in landed}:
                await target.remote.push(gone)


async def sweep(target: Target) -> None:
    """Those that a killed lander left, that another clone landed, or that were checked out at the time."""
    options = (
        "--ignore-missing",
        "--first-parent",
        "--parents",
        f"--grep=^{TRAILER}: ",
        f"-{_LANDINGS_SWEPT}",
    )
    merges = await target.repository.read("rev-list", *options, target.ref, "--")
    if landed := {parent for line in merges.splitlines() for parent in line.split()[2:]}:
        await delete(target, landed)
