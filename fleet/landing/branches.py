"""Deleting the branches of tasks that have landed. One that has any other commit stays."""

from collections.abc import Collection
from contextlib import suppress

from tallyboard.fleet.landing.repository import BRANCHES
from tallyboard.fleet.landing.stop import Stop
from tallyboard.fleet.landing.target import Target

TASKS = "tallyboard/task/"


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
    repository = target.repository
    patterns = [BRANCHES + TASKS, *([target.remote.tracking(TASKS)] if target.remote else [])]
    merged = await repository.read(
        "for-each-ref", f"--merged={target.ref}", "--format=%(objectname)", *patterns
    )
    if merged:
        # A branch that is at a tip of the target has no work yet, and a slot may be about to use it.
        tips = await repository.read("rev-list", "--first-parent", target.ref, "--")
        await delete(target, set(merged.split()) - set(tips.split()))
